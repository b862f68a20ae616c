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
	// Client, in place of Key, means the budget that a rule keyed by client spends.
	Client, Tier string
	Rate         limits.Rate
}

// DefaultCall has the values of the parameters that a client leaves out.
var DefaultCall = Call{Limit: "default", Cost: 1, TTL: 15 * time.Minute}

// CheckKey returns an error unless a call may have that text for the named parameter.
func CheckKey(name, text string) error {
	switch {
	case text == "":
		return errors.New("missing " + name)
	case len(text) > MaxKey:
		return fmt.Errorf("%s is %d bytes long; the most is %d", name, len(text), MaxKey)
	}
	return nil
}

func (c *Call) key() keys.Key {
	if c.Client != "" {
		return keys.OfClient(c.Client)
	}
	return keys.FromText(view.Bytes(c.Key))
}

// hasRate makes no comparison of structs, which would slow a batch by 4%.
func (c *Call) hasRate() bool {
	r := &c.Rate
	return len(c.Client)|len(c.Tier)|len(r.Rate)|len(r.Zone)|r.Anchor != 0 || r.Burst|r.Concurrent != 0
}

// limiterFor returns the call's limit, under the rate that applies.
func (s *Service) limiterFor(c *Call) (*limits.Limiter, error) {
	l, err := s.limiter(c.Limit)
	if err != nil || !c.hasRate() {
		return l, err
	}
	return s.Set.LimiterFor(c.Limit, c.Client, c.Tier, c.Rate)
}

// Usage returns where a call's key stands, and the limit under the call's rate.
func (s *Service) Usage(c *Call) (l *limits.Limiter, usage engine.Usage, err error) {
	if l, err = s.limiterFor(c); err == nil {
		usage = l.Usage(c.key())
	}
	return l, usage, err
}

// Answer is the result of a call, and the id of the reservation if it made one.
type Answer struct {
	limits.Result
	ID ID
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
	l, err := s.limiterFor(c)
	if err != nil {
		return err
	} else if l.CountsPlaces() && (verb == Take || verb == Charge) {
		return needsReserve(l)
	}
	key := c.key()
	switch verb {
	case Take:
		l.TakeInto(&a.Result, key, c.Cost)
	case Peek:
		a.Result = l.Peek(key, c.Cost)
	case Charge:
		a.Result, _ = l.Charge(key, c.Cost) // it never fails
	case Reserve:
		if err := s.allot(1); err != nil {
			return err
		}
		var hold limits.Hold
		hold, a.Result = limits.ReserveFor(l, key, c.Cost, c.TTL)
		a.ID = s.keep(a.Allowed, a.Shadowed, &hold, c.TTL)
	}
	if a.RetryAfter == engine.Never {
		return neverFits(l)
	}
	if weight := s.spenders.Weight(1); weight > 0 || !limits.Spent(&a.Result) {
		s.noteCall(c, &a.Result, key, weight)
	}
	return nil
}

func (s *Service) limiter(name string) (*limits.Limiter, error) {
	if l := s.Set.Limiter(name); l != nil {
		return l, nil
	}
	const most = 20
	all := s.Set.Registry().All
	var names []string
	for _, l := range all[:min(len(all), most)] {
		names = append(names, l.Name())
	}
	if len(all) > most {
		names = append(names, fmt.Sprintf("and %d more", len(all)-most))
	}
	return nil, Errorf(NotFound, "unknown limit %.64q: the limits are %s", name, strings.Join(names, ", "))
}

func neverFits(l *limits.Limiter) error {
	return Errorf(Impossible, "the cost can never fit: limit %q has a capacity of %d", l.Name(), l.Limit().Capacity())
}

func needsReserve(l *limits.Limiter) error {
	return Errorf(Impossible, "limit %q counts calls in flight: reserve a place, and settle it when the call has ended", l.Name())
}
