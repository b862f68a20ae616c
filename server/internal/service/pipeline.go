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
	// Batch has the calls as its Claims, and after Flush their Results, and the IDs of those that reserve.
	Batch
	clients   []string // by call, for the record
	keys      []byte   // those that had to be encoded
	reserving bool
	lastRate  throttleRate
}

// Len returns the number of calls that are queued.
func (p *Pipeline) Len() int { return len(p.Claims) }

// Reset drops the calls, which must have been flushed.
func (p *Pipeline) Reset() {
	p.Claims, p.clients, p.keys, p.reserving = p.Claims[:0], p.clients[:0], p.keys[:0], false
	p.lastRate.current = false
}

func (p *Pipeline) add(l *limits.Limiter, key keys.Key, cost int64, reserve bool, client string) *limits.Claim {
	n := len(p.Claims)
	p.Claims, p.clients = slices.Grow(p.Claims, 1)[:n+1], append(p.clients, client)
	p.Claims[n].Set(l, key, cost, reserve, false)
	return &p.Claims[n]
}

// Queue adds a call that takes or reserves. Its strings must stay as they are until Flush.
func (s *Service) Queue(p *Pipeline, c *Call) error {
	l, err := s.limiterFor(c)
	if err == nil {
		err = s.checkClaim(l, c)
	}
	if err == nil && c.Reserve {
		err = s.allot(1)
	}
	if err != nil {
		return err
	}
	p.add(l, c.key(), c.Cost, c.Reserve, c.Client).TTL = c.TTL
	p.reserving = p.reserving || c.Reserve
	return nil
}

// Flush decides the calls that are queued.
func (s *Service) Flush(p *Pipeline) {
	p.TakeEach()
	weight := s.spenders.Weight(p.Len())
	for i := range p.Results {
		if r := &p.Results[i]; weight > 0 || !limits.Spent(r) {
			s.noteClaim(&p.Claims[i], r, p.clients[i], weight)
		}
	}
	if p.reserving {
		s.keepAll(&p.Batch, false, false)
	}
}
