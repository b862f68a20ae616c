package service

import (
	"slices"

	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
)

// Pipeline gathers calls that a client sent without waiting for their answers, so that those
// on shared limits make one trip. Each is decided by itself and in order, and unlike in a
// batch, a fault in one refuses no other. Reusing a Pipeline reuses its memory.
type Pipeline struct {
	// Batch has the calls as its Claims, and after Flush their Results, the IDs of those that reserve, and Usages.
	Batch
	clients   []string // by call, for the record
	keys      []byte   // those that had to be encoded
	reserving bool
	// throttled is the limit under the latest throttle. Reset drops it, so that a reload is seen.
	throttle  limits.Throttle
	throttled *limits.Limiter
}

// Len returns the number of calls that are queued.
func (p *Pipeline) Len() int { return len(p.Claims) }

// Reset drops the calls, which must have been flushed.
func (p *Pipeline) Reset() {
	p.Claims, p.clients, p.keys, p.reserving = p.Claims[:0], p.clients[:0], p.keys[:0], false
	p.throttled = nil
}

func (p *Pipeline) add(l *limits.Limiter, key keys.Key, cost int64, reserve bool, client string) *limits.Claim {
	n := len(p.Claims)
	p.Claims, p.clients = slices.Grow(p.Claims, 1)[:n+1], append(p.clients, client)
	p.Claims[n].Set(l, key, cost, reserve, false)
	return &p.Claims[n]
}

// Queue adds a call that has the verb Take, Reserve, Peek, Charge or Usage. Its strings must stay as they are until Flush.
func (s *Service) Queue(p *Pipeline, verb limits.Verb, c *Call) error {
	l, err := s.limiterFor(c)
	if err == nil {
		err = s.checkClaim(l, verb, c.Cost)
	}
	reserve := verb == limits.Reserve
	if err == nil && reserve {
		err = s.allot(1)
	}
	if err != nil {
		return err
	}
	if claim := p.add(l, c.key(), c.Cost, reserve, c.Client); reserve {
		claim.TTL, p.reserving = c.TTL, true
	} else {
		claim.Verb = verb
	}
	return nil
}

// Flush decides the calls that are queued.
func (s *Service) Flush(p *Pipeline) {
	p.TakeEach()
	weight := s.spenders.Weight(p.Len())
	for i := range p.Results {
		if r := &p.Results[i]; weight > 0 || !limits.Spent(r) {
			if repeat := s.noteClaim(&p.Claims[i], r, p.clients[i], weight); repeat && weight == 0 {
				continue // a flood of denials need not pay for lastSeen each time
			}
			if t, ok := limits.ThrottleOf(r.Limiter); ok && p.Claims[i].Cost > 0 {
				s.lastSeen.put(p.Claims[i].Key, t)
			}
		}
	}
	if p.reserving {
		s.keepAll(&p.Batch, false, false)
	}
}
