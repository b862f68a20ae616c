package engine

import (
	"sync/atomic"
	"time"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/shard"
)

const (
	allowMode = algorithms.Prompt | algorithms.Brief
	// trustedWait is the wait above which a denial stands on the cached time.
	// A shorter one might be an artefact of a late timer, and is checked.
	trustedWait = int64(time.Second)
	// patience is how many times a caller looks at a word that another writer
	// is about to replace, before it stops waiting for that writer.
	patience = 64
)

// decide answers one call. It makes one attempt at the common case, a tracked
// key at the cached time, and leaves all else to resolve.
func (s *store) decide(fp uint64, cost int64, mode algorithms.Mode) algorithms.Verdict {
	t := s.shards.For(fp).Table()
	state, f := t.Find(fp), &t.Frame
	if state == nil {
		goto slow
	}
	if word, now := atomic.LoadUint64(state), s.cache.Load(); int64(word) > 0 {
		if !f.covers(now) || uint64(cost-1) >= f.quickCost {
			goto slow
		}
		if f.regime != s.regime.Load() {
			goto slow
		}
		next, v := f.meter.Step(word, now, cost, mode)
		if next == word {
			if v.RetryAfter == 0 || v.RetryAfter > trustedWait {
				return v
			}
		} else if atomic.CompareAndSwapUint64(state, word, next) {
			// The cache's timer is late just when every core is busy here, so
			// one admission in 256, picked by its bits, does the timer's work.
			if (next^fp)*0x9e3779b97f4a7c15>>56 == 0 {
				s.clock.Refresh()
			}
			return v
		}
	}
slow:
	var at place
	return s.resolve(&at, fp, cost, mode)
}

// place is a key's word, in a table that was current at the instant now.
type place struct {
	shard *shard.Shard[frame]
	table *table
	state *uint64 // nil if the key has no slot
	word  uint64
	now   int64
}

// resolve answers any call, on the precise time, and leaves in at the word and
// the instant that the answer is about.
func (s *store) resolve(at *place, fp uint64, cost int64, mode algorithms.Mode) algorithms.Verdict {
	for stuck := 0; ; stuck++ {
		last := at.word
		s.locate(at, fp)
		if at.word != last {
			stuck, mode = 0, mode&^algorithms.Force
		} else if stuck > patience {
			mode |= algorithms.Force
		}
		next, v := at.step(cost, mode)
		if s.commit(at, fp, next) {
			return v
		}
	}
}

// step is the meter's Step, for any cost.
func (at *place) step(cost int64, mode algorithms.Mode) (uint64, algorithms.Verdict) {
	f := &at.table.Frame
	if cost > 0 && (cost <= f.regime.Capacity || mode&algorithms.Charge != 0) {
		return f.meter.Step(at.word, at.now, min(cost, f.regime.Ceiling), mode)
	}
	next, v := f.meter.Step(at.word, at.now, 0, algorithms.Peek)
	v.RetryAfter, v.Delay = 0, 0
	if cost != 0 {
		v.RetryAfter = int64(Never)
	}
	return next, v
}

// update replaces a key's word with what change makes of it.
func (s *store) update(fp uint64, change func(at *place) uint64) {
	var at place
	for {
		s.locate(&at, fp)
		if s.commit(&at, fp, change(&at)) {
			return
		}
	}
}

// locate finds a key's word, rebuilding its table if that is frozen or out of
// date. The order matters: the word is loaded before the clock, so that it was
// not written at a later time, and the clock before the regime; see regime.since.
func (s *store) locate(at *place, fp uint64) {
	at.shard = s.shards.For(fp)
	for {
		t := at.shard.Table()
		at.table, at.state, at.word = t, t.Find(fp), 0
		if at.state != nil {
			at.word = atomic.LoadUint64(at.state)
		}
		if s.precise {
			at.now = s.clock.NowNano()
		} else {
			at.now = s.clock.Refresh()
		}
		if at.word&shard.Frozen == 0 && t.Frame.covers(at.now) && t.Frame.regime == s.regime.Load() {
			return
		}
		s.rebuild(at.shard, t)
	}
}

// commit stores next in place of the located word. If it reports false nothing
// has changed, and the caller starts again.
func (s *store) commit(at *place, fp, next uint64) bool {
	switch next {
	case at.word:
		return true
	case algorithms.Again:
		return false
	case algorithms.Full:
		s.rebuild(at.shard, at.table)
		return false
	}
	s.reach(stepComputed)
	if at.state == nil {
		if at.state = at.table.Claim(fp); at.state == nil {
			s.rebuild(at.shard, at.table)
			return false
		}
		s.reach(stepClaimed)
	}
	var won bool
	var grown int64
	if heap := at.table.Frame.heap; heap != nil {
		won, grown = heap.Swap(at.state, at.word, next)
	} else {
		won = atomic.CompareAndSwapUint64(at.state, at.word, next)
	}
	if !won {
		s.reach(stepLost)
		return false
	}
	s.reach(stepStored)
	over := at.word == 0 && s.keys.Add(1) > int64(s.maxKeys)
	over = grown != 0 && s.entries.Add(grown) > int64(s.maxEntries) || over
	at.word = next
	if over {
		s.evict(fp, at)
	}
	return true
}
