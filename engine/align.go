package engine

import (
	"runtime"
	"weak"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/clock"
	"github.com/weir/weir/shard"
)

// This file keeps windows aligned to the wall clock when it is set back. That
// makes a new version of the limit, so decisions need no check of their own. Each
// key's current window becomes the one that the wall clock is now in.

// followWallClock has l realign its windows after each step back. The clock holds
// l weakly, since it may outlive a Limiter that is never closed.
func (l *Limiter) followWallClock() {
	ks := l.keyspace.Load()
	if !ks.version.Load().limit.Algorithm.IsAligned() {
		return
	}
	ref := weak.Make(l)
	realign := func() {
		if l := ref.Value(); l != nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.keyspace.Load().realign()
		}
	}
	runtime.AddCleanup(l, func(stop func()) { stop() }, clock.OnOffsetChange(ks.clock, realign))
	realign() // in case of a step since the first version was made
}

// realign aligns the windows to the wall clock, if they are not. Like setLimit,
// it needs the Limiter's lock.
func (ks *keyspace) realign() {
	_ = ks.setLimit(ks.version.Load().limit) // the limit in force cannot be refused
}

// dateOffset returns what to add to an instant recorded under ver to get its
// date. The start of a window must stay one, even if a realignment is due.
func (ks *keyspace) dateOffset(ver *limitVersion) int64 {
	if ver.limit.Algorithm.IsAligned() {
		return ver.offset
	}
	return clock.Offset(ks.clock)
}

// windowShift returns how far the windows move when to replaces from at the
// instant since.
func windowShift(from, to *limitVersion, since int64) int64 {
	if from.offset == to.offset || !to.limit.Algorithm.IsAligned() {
		return 0
	}
	per := int64(to.limit.Per)
	return algorithms.WindowStart(since, per, to.offset) - algorithms.WindowStart(since, per, from.offset)
}

// shiftWindows is carryOver for windows that move by shift.
func shiftWindows(slots []shard.Slot, from, to *tableMeta, since, shift int64) {
	var entries []algorithms.Entry
	for i := range slots {
		old := slots[i].Word
		entries, _ = from.meter.Export(entries[:0], old, since)
		for j := range entries {
			entries[j].At += shift
		}
		word := to.meter.Import(entries)
		// A sliding counter's previous window weighs less if the current one now ends
		// sooner. The step must refill nothing, so the difference counts as used now.
		if before, after := from.meter.Usage(old, to.base), to.meter.Usage(word, to.base); after < before {
			word = to.meter.Import(append(entries, algorithms.Entry{At: to.base, Units: int64(before - after)}))
		}
		slots[i].Word = word
	}
}
