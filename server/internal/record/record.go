// Package record keeps recent denials in bounded memory, with repeats folded.
//
// A decision only leaves its event in an inbox, which takes no lock and drops what it has no
// room for. Collect moves the inbox into the history, where a flood cannot displace the rest.
package record

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/clock"
)

// Interval is how often Collect should be called.
const Interval = time.Second

// Record is safe for concurrent use.
type Record struct {
	inbox   inbox
	clock   clock.Clock
	tally   func(Event, int64)
	dropped atomic.Int64

	mu      sync.Mutex // no decision takes it
	history history
	copyTo  func(*Entry)
}

// New returns an empty record. tally is told of every event with its number of repeats, as it is
// collected or dropped. It must be safe for concurrent use, and neither block nor keep the event.
func New(c clock.Clock, tally func(e Event, n int64)) *Record {
	return &Record{clock: c, tally: tally, history: newHistory()}
}

// CopyTo has each collection give f what has happened since the last, in order of time.
// f must not block, and may be nil.
func (r *Record) CopyTo(f func(*Entry)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.copyTo = f
}

// Add notes an event. It never waits, and allocates only to grow a slot.
// It reports whether the event repeats one since the last collection.
func (r *Record) Add(e *Event) (repeat bool) {
	kept, repeat := r.inbox.add(e, clock.Recent(r.clock))
	if !kept {
		r.tally(*e, 1)
	}
	return repeat
}

// Dropped returns how many events there was no room for, up to the last collection.
func (r *Record) Dropped() int64 { return r.dropped.Load() }

// Collect empties the inbox. What was dropped from it becomes an entry too.
func (r *Record) Collect() {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, offset := r.clock.NowNano(), clock.Offset(r.clock)
	r.history.advance(now + offset)
	var copies []*Entry
	keep := func(e *Entry) {
		e.First, e.Last = e.First+offset, e.Last+offset
		if r.history.add(e); r.copyTo != nil {
			copies = append(copies, e.clone())
		}
	}
	r.inbox.drain(func(e *Entry) {
		r.tally(e.Event, e.Count)
		keep(e)
	})
	if n := r.inbox.dropped.Swap(0); n > 0 {
		r.dropped.Add(n)
		keep(&Entry{Event: Event{Outcome: Dropped}, Count: n, First: now, Last: now})
	}
	slices.SortFunc(copies, byFirst)
	for _, e := range copies {
		r.copyTo(e)
	}
}

func byFirst(a, b *Entry) int {
	return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(a.Serial, b.Serial))
}

// Find collects, and returns the n entries that ended last among those wanted, in the order that they began.
func (r *Record) Find(n int, wanted func(*Entry) bool) []*Entry {
	r.Collect()
	r.mu.Lock()
	defer r.mu.Unlock()
	var found []*Entry
	for i := range r.history.rings {
		for _, e := range r.history.rings[i].entries {
			if wanted(e) {
				found = append(found, e)
			}
		}
	}
	slices.SortFunc(found, func(a, b *Entry) int { return cmp.Or(cmp.Compare(b.Last, a.Last), cmp.Compare(b.Serial, a.Serial)) })
	found = found[:min(n, len(found))]
	for i, e := range found {
		found[i] = new(*e) // its text never changes, but its count does
	}
	slices.SortFunc(found, byFirst)
	return found
}
