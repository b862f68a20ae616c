package engine

import (
	"sync"
	"sync/atomic"
	"time"
	"weak"
)

const (
	// sweepGrace is how long, in real time, the sweep leaves a key that has rested, so
	// that one that comes back finds its slot.
	sweepGrace = 10 * time.Second
	// The pause between sweeps is an eighth of the limit's Lifetime, up to
	// maxPause.
	maxPause = int64(time.Minute)
	// A table is swept when rested keys hold restedPercent of its memory. That
	// is judged from its first sweepSample keys, or from all under an Indirect
	// Meter.
	restedPercent = 40
	sweepSample   = 256
	unusedDivisor = 8 // so is one that has under 1/unusedDivisor of the keys that it has room for
	cellSlots     = 3 // about how many keys' slots weigh as much as a cell
)

// sweeper drops rested keys. It is a chain of timers (a pause, the grace, a
// sweep, and again), so it has a goroutine only during a sweep. The chain ends
// when no shard has a table.
type sweeper struct {
	started      atomic.Bool // a chain is under way
	stopped      atomic.Bool
	pause, grace stopSlot
	sweeping     sync.Mutex // held during a sweep, so that stopSweeping can wait for it
}

// stopSlot holds the function that stops a timer.
type stopSlot struct{ atomic.Pointer[func()] }

func (s *stopSlot) stop() {
	if stop := s.Swap(nil); stop != nil {
		(*stop)()
	}
}

// keep stores stop in slot. It checks stopped afterwards, so either it or
// stopSweeping stops the timer.
func (s *sweeper) keep(slot *stopSlot, stop func()) {
	if slot.Store(&stop); s.stopped.Load() {
		slot.stop()
	}
}

// startSweeping starts a chain, with a pause from now, unless one is under way.
func (ks *keyspace) startSweeping(now int64) {
	s := &ks.sweeper
	if s.stopped.Load() || !s.started.CompareAndSwap(false, true) {
		return
	}
	s.keep(&s.pause, ks.clock.At(now+min(ks.version.Load().Lifetime/8, maxPause), ks.weakly((*keyspace).startGrace)))
}

func (ks *keyspace) startGrace() {
	cutoff := ks.clock.NowNano()
	grace := time.AfterFunc(sweepGrace, ks.weakly(func(ks *keyspace) { ks.sweep(cutoff) }))
	ks.sweeper.keep(&ks.sweeper.grace, func() { grace.Stop() })
}

// weakly returns a timer's function that does not keep ks alive. The runtime
// holds even a stopped timer for a while, and a Limiter may never be closed.
func (ks *keyspace) weakly(f func(*keyspace)) func() {
	ref := weak.Make(ks)
	return func() {
		if ks := ref.Value(); ks != nil {
			f(ks)
		}
	}
}

func (ks *keyspace) stopSweeping() {
	s := &ks.sweeper
	s.stopped.Store(true)
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	s.pause.stop()
	s.grace.stop()
}

// sweep rebuilds the tables in which enough keys had rested by cutoff.
func (ks *keyspace) sweep(cutoff int64) {
	s := &ks.sweeper
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	var spare int
	for _, p := range ks.parts(0) {
		if s.stopped.Load() {
			return
		}
		// Keys that come and go will be followed by as many in each of the two graces until the next
		// drop. With room for those, no decision has to grow the table again.
		if worth, passing := survey(p.table, cutoff, ks.clock.NowNano()); worth {
			filter := &dropFilter{spare: passing * 3 / 2}
			ks.drop(p, filter)
			spare += filter.spare
		}
	}
	ks.refit(spare)
	ks.denying.Store(false)
	ks.mergeLogs() // the cap on entries falls with the keys
	ks.sweepLedgers()
	// Whoever makes a table while started is set starts no chain. So look for
	// tables only after clearing it.
	if s.started.Store(false); ks.hasTables() {
		ks.startSweeping(cutoff)
	}
}

func (ks *keyspace) hasTables() bool {
	for _, p := range ks.parts(0) {
		if p.table != emptyTable {
			return true
		}
	}
	return false
}

// survey reports whether t has enough memory to give back to pay for a rebuild: that of the keys
// which had rested by cutoff, or by t's base if that is later, or room that went unused. passing
// is about how many more keys have rested by now.
func survey(t *table, cutoff, now int64) (worth bool, passing int) {
	if t == emptyTable {
		return false, 0
	}
	meta := &t.Meta
	var seen, rested int64
	var keys int
	for _, word := range t.All() {
		size := int64(1)
		if meta.indirect != nil {
			size += meta.indirect.Size(word)
		} else if meta.cells.find(word) != nil {
			size += cellSlots
		}
		if keys++; meta.weight(word, max(cutoff, meta.base)) == 0 {
			rested += size
		} else if meta.weight(word, now) == 0 {
			passing++
		}
		// A few keys can hold most of an Indirect Meter's entries, and a sample
		// would miss them.
		if seen += size; seen >= sweepSample && meta.indirect == nil {
			passing = passing * t.Len() / keys
			break
		}
	}
	return rested*100 >= seen*restedPercent || t.Len() < t.Room()/unusedDivisor, passing
}
