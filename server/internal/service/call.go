package service

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/reservation"
)

// Bounds that hold under every protocol.
const (
	MaxKey   = 1024 // bytes
	MaxBatch = 1000
	MaxTTL   = 24 * time.Hour
)

// Call asks one limit about one key. Its strings may be views of a reused buffer.
type Call struct {
	Limit, Key string
	Cost       int64
	TTL        time.Duration // of a reservation
	Reserve    bool          // in a batch
}

// DefaultCall has the values of the parameters that a client leaves out.
var DefaultCall = Call{Limit: "default", Cost: 1, TTL: 15 * time.Minute}

// CheckKey returns an error unless a call may have that key.
func CheckKey(key string) error {
	switch {
	case key == "":
		return errors.New("missing key")
	case len(key) > MaxKey:
		return fmt.Errorf("key is %d bytes long; the most is %d", len(key), MaxKey)
	}
	return nil
}

func (c *Call) key() keys.Key { return keys.FromText(view.Bytes(c.Key)) }

// Answer is the result of a call, and the id of the reservation if it made one.
type Answer struct {
	limits.Result
	ID reservation.ID
}

// Verb is what a call does.
type Verb int

// The verbs.
const (
	Take    Verb = iota // spends the cost if it fits
	Peek                // gives Take's answer, and spends nothing
	Charge              // spends the cost in any case
	Reserve             // takes, and gives an id by which to settle the true cost
)

// Decide answers one call, in a.
func (s *Service) Decide(a *Answer, verb Verb, c *Call) error {
	l, err := s.limiter(c.Limit)
	if err != nil {
		return err
	}
	switch verb {
	case Take:
		l.TakeInto(&a.Result, c.key(), c.Cost)
	case Peek:
		a.Result = l.Peek(c.key(), c.Cost)
	case Charge:
		a.Result, err = l.Charge(c.key(), c.Cost)
	case Reserve:
		if err := s.allot(1); err != nil {
			return err
		}
		var hold limits.Hold
		hold, a.Result, err = l.Reserve(c.key(), c.Cost)
		a.ID = s.keep(a.Allowed, hold, c.TTL)
	}
	if err != nil {
		return &Error{Impossible, err}
	} else if a.RetryAfter == engine.Never {
		return neverFits(l)
	}
	return nil
}

// Settle gives a reservation's true cost, and reports whether this was the first time.
func (s *Service) Settle(id string, cost int64) (settled bool, err error) {
	outcome := s.reservations.Settle(id, cost)
	if outcome == reservation.Unknown {
		return false, Errorf(NotFound, "the reservation is unknown or has expired")
	}
	return outcome == reservation.Settled, nil
}

// allot sets aside room for n reservations. Each must then be passed to keep.
func (s *Service) allot(n int) error {
	if n == 0 || s.reservations.Allot(n) {
		return nil
	}
	return Errorf(Busy, "the daemon is at its limit of %d outstanding reservations: settle them, or shorten their ttl", s.cfg.MaxReservations)
}

func (s *Service) keep(taken bool, hold limits.Hold, ttl time.Duration) reservation.ID {
	if taken {
		return s.reservations.Add(hold, ttl)
	}
	s.reservations.Release(1)
	return reservation.ID{}
}

func (s *Service) limiter(name string) (*limits.Limiter, error) {
	if l := s.Set.Limiter(name); l != nil {
		return l, nil
	}
	var names []string
	for _, l := range s.Set.Limiters() {
		names = append(names, l.Name())
	}
	return nil, Errorf(NotFound, "unknown limit %.64q: the limits are %.500s", name, strings.Join(names, ", "))
}

func neverFits(l *limits.Limiter) error {
	return Errorf(Impossible, "the cost can never fit: limit %q has a capacity of %d", l.Name(), l.Limit().Capacity())
}
