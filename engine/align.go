package engine

import (
	"cmp"
	"math"
	"runtime"
	"time"
	"weak"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/clock"
	"github.com/weir/weir/internal/calendar"
	"github.com/weir/weir/shard"
)

// This file keeps windows aligned to the wall clock when it is set back. That
// makes a new version of the limit, so decisions need no check of their own.
//
// Windows move later, by the step less its whole periods, since one that ended
// sooner would refill. So the current window may now start in the future. It is
// current until then as well, for every key.

// followWallClock has l realign its windows after each step back. The clock holds
// l weakly, since it may outlive a Limiter that is never closed.
func (l *core) followWallClock() {
	ks := l.root.current()
	if !ks.version.Load().limit.Algorithm.IsAligned() {
		return
	}
	ref := weak.Make(l)
	realign := func() {
		if l := ref.Value(); l != nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.root.current().realign()
		}
	}
	runtime.AddCleanup(l, func(stop func()) { stop() }, clock.OnOffsetChange(ks.clock, realign))
	realign() // in case of a step since the first version was made
}

// realign aligns the windows to the wall clock, if they are not. Like setVersion,
// it needs the Limiter's lock.
func (ks *keyspace) realign() {
	_ = ks.setVersion(ks.version.Load().limit, false) // the limit in force cannot be refused
}

// dateOffset returns what to add to an instant recorded under ver to get its
// date. The start of a window must stay one, even if a realignment is due.
func (ks *keyspace) dateOffset(ver *limitVersion) int64 {
	if ver.limit.Algorithm.IsAligned() {
		return ver.offset
	}
	return clock.Offset(ks.clock)
}

// alignment says where a version's windows lie.
type alignment struct {
	offset int64 // the clock's Offset
	first  int64 // earlier instants count in the window that holds this one
}

// windowAt returns the start of the window in which now counts.
func (a alignment) windowAt(now, per int64) int64 {
	return max(algorithms.WindowStart(now, per, a.offset), a.first)
}

// windows returns ver's alignment, and how far the windows moved when it took
// effect. Its start must have been fixed.
func (ver *limitVersion) windows() (_ alignment, shift int64) {
	if !ver.limit.Algorithm.IsAligned() {
		return alignment{ver.offset, math.MinInt64}, 0
	}
	since, per := ver.since.Load()-1, int64(ver.limit.Per)
	if ver.isDated() {
		// Keys differ in their windows, so first is the latest date seen, less whole periods.
		latest := max(since, ver.inherited.first)
		first := since + (latest+ver.inherited.offset-since-ver.offset)%ver.wholePeriod()
		return alignment{ver.offset, first}, first - latest
	}
	current := ver.inherited.windowAt(since, per)
	first := algorithms.WindowStart(current+per-1, per, ver.offset)
	if first > since+per { // steps must not add up; the window still has over a period to run
		first -= per
	}
	return alignment{ver.offset, first}, first - current
}

// wholePeriod returns what a window may move by and still end at the same time of day.
func (ver *limitVersion) wholePeriod() int64 {
	return int64(cmp.Or(calendar.Longest(ver.limit.Per), ver.limit.Per))
}

// lead returns how far after the start of its window an entry can be dated. That of a
// dated window is Per before the end, and clocks may change by some hours besides.
func (ver *limitVersion) lead() int64 {
	if !ver.isDated() {
		return 0
	}
	return ver.wholePeriod() - int64(ver.limit.Per) + int64(3*time.Hour)
}

// meterBase returns the base for a Meter that is made at now.
func (ver *limitVersion) meterBase(now int64) int64 {
	a, _ := ver.windows()
	return max(now, a.first)
}

// shiftWindows is carryOver for windows that move by shift.
func shiftWindows(slots []shard.Slot, from, to *tableMeta, since, shift int64) {
	var entries []algorithms.Entry
	for i := range slots {
		entries, _ = from.meter.Export(entries[:0], slots[i].Word, since)
		for j := range entries {
			entries[j].At += shift
		}
		slots[i].Word = to.meter.Import(entries)
	}
}
