package bans

import (
	"iter"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v3"
)

// sweepEvery spaces out the scans for expired bans, so that a flood against a
// full table does not scan it on every request.
const sweepEvery = int64(time.Second)

// Table maps keys to the Unix nanosecond at which their bans end. A ban leaves
// only by expiry or Remove: a full table turns new ones away instead. Look-ups
// take no lock. The zero value is empty.
type Table struct {
	ends      atomic.Pointer[xsync.MapOf[string, int64]] // set before size first rises
	size      atomic.Int64
	nextSweep atomic.Int64
	firstEnd  atomic.Int64 // a sweep before this time would find nothing
}

// Empty reports, with one load, that there is nothing to look up.
func (t *Table) Empty() bool { return t.size.Load() == 0 }

// Left returns how long the key's ban has to run, or 0.
func (t *Table) Left(key string, now int64) time.Duration {
	if t.Empty() {
		return 0
	}
	t.sweepIfDue(now)
	end, _ := t.ends.Load().Load(key)
	return time.Duration(max(end, now) - now)
}

// Add bans the key until end, unless that would take the table above room bans.
// A running ban is changed only if replace is set. Add copies the key, and
// reports whether it stored anything.
func (t *Table) Add(key string, now, end int64, room int, replace bool) bool {
	return t.put(key, now, end, room, func(old int64) bool { return replace || old <= now })
}

// Prolong is Add, and changes a running ban only if that ends sooner.
func (t *Table) Prolong(key string, now, end int64, room int) bool {
	return t.put(key, now, end, room, func(old int64) bool { return old < end })
}

func (t *Table) put(key string, now, end int64, room int, replaces func(old int64) bool) (stored bool) {
	if t.ends.Load() == nil {
		t.ends.CompareAndSwap(nil, xsync.NewMapOf[string, int64]())
	}
	t.sweepIfDue(now)
	ends := t.ends.Load()
	if _, known := ends.Load(key); !known && t.size.Load() >= int64(room) {
		return false
	}
	ends.Compute(strings.Clone(key), func(old int64, known bool) (int64, bool) {
		if !known && t.size.Add(1) > int64(room) {
			t.size.Add(-1)
			return 0, true
		}
		if stored = !known || replaces(old); !stored {
			return old, false
		}
		return end, false
	})
	if stored {
		t.noteEnd(end)
	}
	return stored
}

// Remove lifts the key's ban, and reports whether one was running.
func (t *Table) Remove(key string, now int64) bool {
	if t.Empty() {
		return false
	}
	end, known := t.ends.Load().LoadAndDelete(key)
	if known {
		t.size.Add(-1)
	}
	return known && end > now
}

// Clear lifts every ban.
func (t *Table) Clear() {
	for key := range t.All(math.MinInt64) {
		t.Remove(key, 0)
	}
}

// Len returns the number of running bans.
func (t *Table) Len(now int64) int {
	if !t.Empty() && now >= t.firstEnd.Load() {
		t.sweep(now)
	}
	return int(t.size.Load())
}

// All yields each running ban's key and end.
func (t *Table) All(now int64) iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		if !t.Empty() {
			t.ends.Load().Range(func(key string, end int64) bool { return end <= now || yield(key, end) })
		}
	}
}

func (t *Table) sweepIfDue(now int64) {
	next := t.nextSweep.Load()
	if now >= next && now >= t.firstEnd.Load() && t.nextSweep.CompareAndSwap(next, now+sweepEvery) {
		t.sweep(now)
	}
}

func (t *Table) sweep(now int64) {
	// Raising firstEnd before the scan loses no ban: Add lowers it after storing.
	t.firstEnd.Store(math.MaxInt64)
	ends := t.ends.Load()
	ends.Range(func(key string, end int64) bool {
		if end > now {
			t.noteEnd(end)
			return true
		}
		ends.Compute(key, func(end int64, known bool) (int64, bool) {
			if known && end <= now {
				t.size.Add(-1)
			}
			return end, !known || end <= now
		})
		return true
	})
}

func (t *Table) noteEnd(end int64) {
	for first := t.firstEnd.Load(); end < first && !t.firstEnd.CompareAndSwap(first, end); {
		first = t.firstEnd.Load()
	}
}
