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
	patience = 16
)

// decide answers one call, in d unless that is nil, and reports whether it was
// allowed. It is resolve cut down to the common case, a tracked key and no
// contention, with everything in registers.
func (s *store) decide(d *Decision, fp uint64, cost int64, mode algorithms.Mode) bool {
	t := s.shards.For(fp).Table()
	if state, f := t.Find(fp), &t.Frame; state != nil && uint64(cost-1) < f.capacity {
		word, now := atomic.LoadUint64(state), s.cache.Load()
		for trusted := trustedWait; ; now = 0 {
			if now <= 0 {
				now, trusted = s.read(), 0
			}
			if int64(word) <= 0 || !f.covers(now) {
				break
			}
			if f.regime != s.regime.Load() {
				break
			}
			next, v := f.meter.Step(word, now, cost, mode)
			// Stores made after the CAS would stall a caller that copies d.
			d.set(v)
			if next == word {
				if stands(v, trusted) {
					return v.RetryAfter == 0
				}
				continue
			}
			if f.heap != nil {
				if s.commit(&place{t, state, word, now, 0}, fp, next) {
					return true
				}
				break
			}
			if !atomic.CompareAndSwapUint64(state, word, next) {
				s.lose()
				break
			}
			if refreshes(next ^ fp) {
				s.clock.Refresh()
			}
			return true
		}
	}
	var at place
	v := s.resolve(&at, fp, cost, mode)
	d.set(v)
	return v.RetryAfter == 0
}

// stands reports whether v needs no second look at a fresher time.
func stands(v algorithms.Verdict, trusted int64) bool {
	return uint64(v.RetryAfter-1) >= uint64(trusted)
}

// refreshes picks one admission in 256, by its bits, to refresh the clock's
// cache. The cache's own timer is late just when every core is busy here.
func refreshes(bits uint64) bool { return bits*0x9e3779b97f4a7c15>>56 == 0 }

// lose follows a lost race for a word. It lets the winner keep the cache line
// for about a microsecond: cores that take turns on one key do less than one
// core alone.
func (s *store) lose() {
	s.reach(stepLost)
	for range 4000 {
	}
}

// read returns the precise time.
func (s *store) read() int64 {
	if s.precise {
		return s.clock.NowNano()
	}
	return s.clock.Refresh()
}

// place is a key's word, in a table that was current at the instant now.
type place struct {
	table *table
	state *uint64 // nil if the key has no slot
	word  uint64
	now   int64
	// trusted is the wait above which a denial at now stands. Once it is 0,
	// now is precise, and so is every later reading for this place.
	trusted int64
}

// resolve answers any call, and leaves in at the word and the instant that the
// answer is about.
func (s *store) resolve(at *place, fp uint64, cost int64, mode algorithms.Mode) algorithms.Verdict {
	at.trusted = trustedWait
	for stuck := 0; ; stuck++ {
		last := at.word
		s.locate(at, fp)
		if at.word != last {
			stuck, mode = 0, mode&^algorithms.Force
		} else if stuck > patience {
			mode |= algorithms.Force
		}
		next, v := at.step(cost, mode)
		if !stands(v, at.trusted) {
			at.trusted = 0
		} else if s.commit(at, fp, next) {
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

// update replaces a key's word with what change makes of it at the precise time.
func (s *store) update(fp uint64, change func(at place) uint64) {
	var at place
	for {
		s.locate(&at, fp)
		if s.commit(&at, fp, change(at)) {
			return
		}
	}
}

// locate finds a key's word, rebuilding its table if that is frozen or out of
// date. The order matters: the word is loaded before the clock, so that a
// precise reading is never older than the word, and the clock before the regime;
// see regime.since.
func (s *store) locate(at *place, fp uint64) {
	sh := s.shards.For(fp)
	for {
		t := sh.Table()
		at.table, at.state, at.word = t, t.Find(fp), 0
		if at.state != nil {
			at.word = atomic.LoadUint64(at.state)
		}
		if at.now = s.cache.Load(); at.trusted == 0 || at.now <= 0 || !t.Frame.covers(at.now) {
			at.now, at.trusted = s.read(), 0
		}
		if at.word&shard.Frozen == 0 && t.Frame.covers(at.now) && t.Frame.regime == s.regime.Load() {
			return
		}
		s.rebuild(sh, t)
	}
}

// commit stores next in place of the located word. If it reports false nothing
// has changed, and the caller starts again.
func (s *store) commit(at *place, fp, next uint64) bool {
	switch next {
	case at.word:
		return true
	case algorithms.Again:
		s.lose()
		return false
	case algorithms.Full:
		s.rebuild(s.shards.For(fp), at.table)
		return false
	}
	s.reach(stepComputed)
	if at.state == nil {
		if at.state = at.table.Claim(fp); at.state == nil {
			s.rebuild(s.shards.For(fp), at.table)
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
		s.lose()
		return false
	}
	s.reach(stepStored)
	over := at.word == 0 && s.keys.Add(1) > int64(s.maxKeys)
	over = grown != 0 && s.entries.Add(grown) > int64(s.maxEntries) || over
	at.word = next
	if at.trusted != 0 && refreshes(next^fp) {
		s.clock.Refresh()
	}
	if over {
		s.evict(fp, at)
	}
	return true
}
