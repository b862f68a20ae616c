package service

import (
	"fmt"
	"slices"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/limits"
)

// ErrBatchTooLong refuses a batch of more than MaxBatch calls.
var ErrBatchTooLong = Errorf(TooLarge, "a batch holds at most %d requests", MaxBatch)

// Batch holds the answers to several calls. Reusing one reuses its memory.
type Batch struct {
	limits.Batch
	// IDs[i] is the reservation that call i made, if it made one.
	IDs []ID
	// Binding is the call with the tightest result, or -1 if there is no call.
	Binding int
}

// Batch decides the calls into b: each by itself, or with all, all or none.
// A fault in any call refuses the batch before anything is charged.
func (s *Service) Batch(b *Batch, calls []Call, all bool) error {
	reserving, err := s.claim(b, calls)
	if err == nil {
		err = s.allot(reserving)
	}
	if err != nil {
		return err
	}
	denied := false
	if all {
		b.Binding = b.TakeAll()
		denied = b.Binding >= 0 && !b.Results[b.Binding].Allowed
	} else {
		b.Binding = b.TakeEach()
	}
	s.noteBatch(b, calls)
	waived := all && b.Binding >= 0 && b.Results[b.Binding].Shadowed
	s.keepAll(b, denied, waived)
	if denied || waived {
		b.PeekAllowed()
	}
	if denied && b.Results[b.Binding].RetryAfter == engine.Never {
		return fmt.Errorf("requests[%d], with the others on its key: %w", b.Binding, neverFits(b.Claims[b.Binding].Limiter))
	}
	return nil
}

// claim turns the calls into b's claims, and counts those that reserve.
func (s *Service) claim(b *Batch, calls []Call) (reserving int, err error) {
	var l *limits.Limiter
	hadRate := false
	b.Claims = slices.Grow(b.Claims[:0], len(calls))[:len(calls)]
	for i := range calls {
		c := &calls[i]
		if hasRate := c.hasRate(); l == nil || c.Limit != l.Name() || hasRate || hadRate {
			l, err = s.limiterFor(c)
			hadRate = hasRate
		}
		if err == nil && (c.Cost > 1 || l.CountsPlaces()) {
			err = s.checkClaim(l, c.verb(), c.Cost)
		}
		if c.Reserve {
			reserving++
		}
		if err != nil {
			return 0, fmt.Errorf("requests[%d]: %w", i, err)
		}
		b.Claims[i].Set(l, c.key(), c.Cost, c.Reserve, false)
		b.Claims[i].TTL = c.TTL
	}
	return reserving, nil
}

func (c *Call) verb() limits.Verb {
	if c.Reserve {
		return limits.Reserve
	}
	return limits.Take
}

// checkClaim refuses a call that l could never admit.
func (s *Service) checkClaim(l *limits.Limiter, verb limits.Verb, cost int64) error {
	switch {
	case cost > 1 && verb != limits.Charge && cost > l.Limit().Capacity() && !l.Unlimited() && !s.cfg.Shadow:
		return neverFits(l)
	case l.CountsPlaces() && (verb == limits.Take || verb == limits.Charge):
		return needsReserve(l)
	}
	return nil
}

// keepAll sets b's IDs. denied and waived say what became of a batch that is all or none.
func (s *Service) keepAll(b *Batch, denied, waived bool) {
	b.IDs = append(b.IDs[:0], make([]ID, len(b.Claims))...)
	for i := range b.Claims {
		if c := &b.Claims[i]; c.Reserve {
			b.IDs[i] = s.keep(b.Results[i].Allowed && !denied, waived || b.Results[i].Shadowed, &b.Holds[i], c.TTL)
		}
	}
}
