// Package sampler chooses the events that are worth the cost of measuring: all of
// them while they are few, and a random share of the rest.
package sampler

import (
	"math/rand/v2"
	"sync/atomic"
	"time"
)

const (
	perSecond = 2000 // events that are all chosen
	oneIn     = 128  // of the others
)

var start = time.Now()

// Sampler is safe for concurrent use. Make one with [New].
type Sampler struct {
	left    atomic.Int64 // of perSecond
	renewAt atomic.Int64 // since start
}

// New returns a sampler that has seen no event.
func New() *Sampler {
	s := new(Sampler)
	s.renew()
	return s
}

// Weight is 0 if a group of n events is to be passed over, and else how many events each of
// them stands for. It is the inverse of their chance, so weighted totals are unbiased.
func (s *Sampler) Weight(n int) int64 {
	weight := int64(1)
	if s.left.Load() > 0 {
		s.left.Add(-int64(n))
	} else if weight = oneIn; rand.Uint32()%oneIn != 0 {
		return 0
	}
	s.renew()
	return weight
}

func (s *Sampler) renew() {
	if now, due := time.Since(start), s.renewAt.Load(); int64(now) >= due && s.renewAt.CompareAndSwap(due, int64(now+time.Second)) {
		s.left.Store(perSecond)
	}
}
