package engine

import (
	"sync/atomic"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/clock"
)

// regime is a limit, and the stretch of time in which it is in force.
type regime struct {
	algorithms.Traits
	limit Limit
	rule  algorithms.Rule
	// since is 1 more than the instant at which the regime began, or 0 until
	// someone needs it. It is read from the clock only after the regime is
	// published. Decisions read the clock before they check the regime, so none
	// under the old one has used a later time.
	since atomic.Int64
	// next is set before that regime is published. Holds follow it.
	next atomic.Pointer[regime]
}

func newRegime(limit Limit, o options) (*regime, error) {
	rule, err := limit.rule(o.maxEntries)
	if err != nil {
		return nil, err
	}
	return &regime{Traits: rule.Traits(), limit: limit, rule: rule}, nil
}

// start returns the instant at which a published regime began.
func (r *regime) start(c clock.Clock) int64 {
	if r.since.Load() == 0 {
		r.since.CompareAndSwap(0, c.NowNano()+1)
	}
	return r.since.Load() - 1
}

// setLimit publishes a regime, after which a decision that finds an older
// table converts it first. It then converts all the rest, and its callers take
// turns, so no table with keys is ever more than one regime behind.
func (s *store) setLimit(limit Limit) error {
	old := s.regime.Load()
	if limit == old.limit {
		return nil
	}
	r, err := newRegime(limit, s.options)
	if err != nil {
		return err
	}
	if err := old.limit.CheckCarryOver(limit); err != nil {
		return err
	}
	old.next.Store(r)
	s.regime.Store(r)
	s.reach(stepAnnounced)
	r.start(s.clock)
	for i := range s.shards {
		s.current(&s.shards[i])
	}
	s.waiters.wakeAll()
	return nil
}
