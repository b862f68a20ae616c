//go:build explore

package explore

import (
	"bytes"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/sched"
)

// audit checks the caps, and adds to the history what is left on each key and
// what each snapshot holds.
func (w *world) audit() {
	if s := w.Stats(); s.Keys > withMargin(w.maxKeys) || s.Entries > withMargin(max(w.maxEntries, 10*s.Keys)) {
		sched.Fail("with no call in progress, the stats are %+v", s)
	}
	w.clock.Advance(w.lag)
	keys, most := w.history.keys(), w.Limit().Capacity()
	for _, k := range keys {
		// The wait for each cost shows the instant of each of a log's entries.
		for cost := most; cost > 0 && (cost == most || k < others && cost > most-2*capacity); cost-- {
			peek(k, cost)(w)
		}
	}
	for _, save := range w.saves {
		restored := w.newLimiter(w.history.limit)
		must(restored.Restore(bytes.NewReader(save.snapshot)))
		for _, k := range keys {
			cost := w.history.limit.Capacity()
			w.history.add(call{verb: verbSaved, span: save.span, key: k, cost: cost, got: restored.Peek(keyNames[k], cost)})
		}
		must(restored.Close())
	}
}

func withMargin(limit int64) int64 { return limit + limit/64 }

// auditCounts lets every key rest, and expects the sweep to take them all. Stats
// hides a negative count, so the counts are read with one key in the limiter.
func (w *world) auditCounts() {
	if w.closed {
		return
	}
	for _, h := range w.holds {
		h.Release() // which must leave no place taken
	}
	for round := 0; w.Stats().Bytes > 0; round++ {
		if round == 4 {
			sched.Fail("every key has long been rested, and the stats are %+v", w.Stats())
		}
		w.startSweep(10 * period)
		sched.Quiesce()
	}
	var entries int64
	if w.history.limit.Algorithm == engine.SlidingLog {
		entries = 4
	}
	w.Reserve("", 1)
	if s := w.Stats(); s.Keys != 1 || s.Entries != entries {
		sched.Fail("with one key left, the stats are %+v", s)
	}
}

// startSweep moves the clock, and lets the sweep's grace pass in real time.
func (w *world) startSweep(d time.Duration) {
	w.clock.Advance(d)
	sched.Quiesce()
	sched.Elapse(10 * time.Second)
}

// tracked counts the keys that have usage.
func (w *world) tracked() (n int64) {
	count := func(k engine.Key) {
		if k.Usage().Used > 0 {
			n++
		}
	}
	for _, k := range w.history.keys() {
		count(w.Key(keyNames[k]))
	}
	for _, k := range w.flooded {
		count(w.Uint64(k))
	}
	return n
}

// withinCap checks the number of keys that are really tracked, whatever the counts
// say. Each call in progress may have added one that it has yet to make room for.
func withinCap(w *world) {
	sched.Atomically(func() {
		if n := w.tracked(); n > withMargin(w.maxKeys)+w.inFlight {
			sched.Fail("%d keys are tracked under a cap of %d, with %d calls in progress", n, w.maxKeys, w.inFlight)
		}
	})
}

// allAccountedFor checks that each key is tracked or was counted as evicted. It is
// for scenarios in which no key rests, and none returns after its eviction.
func allAccountedFor(w *world) {
	if s, n := w.Stats(), w.tracked(); s.Keys != n || n+s.Evicted != int64(len(w.history.keys())+len(w.flooded)) {
		sched.Fail("of %d keys, %d are tracked, and the stats are %+v", len(w.history.keys())+len(w.flooded), n, s)
	}
}

// sweptTo checks that the sweep did take part in the race, and left at most n keys.
func sweptTo(n int64) action {
	return func(w *world) {
		if s := w.Stats(); s.Keys > n {
			sched.Fail("after the sweep, the stats are %+v", s)
		}
	}
}

// evicted checks that from least to most keys have been evicted.
func evicted(least, most int64) action {
	return func(w *world) {
		if n := w.Stats().Evicted; n < least || n > most {
			sched.Fail("%d keys were evicted, want %d to %d", n, least, most)
		}
	}
}
