package algorithms

import (
	"math"
	"slices"
)

// Ledger records what the open holds on one key of a bucket may refund. A refund
// is the lesser of the unused units and the lowest that the key's usage has been
// since the reservation. The key then stands as if those units had never been
// taken; any more would be refill that a full bucket had already turned away.
//
// Every figure here is a lower bound, in the ticks of one Pace. Takes that the
// Ledger is not told of only raise the usage, so they keep it one. It is not
// safe for concurrent use.
type Ledger struct {
	marks []mark // in order of serial
	// The key's usage was last seen to be used, at the instant at.
	used uint64
	at   int64
}

// mark stands for the open holds whose serials are from first to last.
type mark struct {
	first, last uint64
	open        int64
	low         uint64 // the least usage from the first of them until the next mark
}

// Len returns the number of marks. With none, the Ledger knows nothing.
func (l *Ledger) Len() int { return len(l.marks) }

// SeenAt returns the instant of the last See.
func (l *Ledger) SeenAt() int64 { return l.at }

// Clear forgets every hold.
func (l *Ledger) Clear() { l.remove(0, len(l.marks)) }

// remove deletes the marks from i up to j, and gives up room that is mostly empty.
func (l *Ledger) remove(i, j int) {
	if j < len(l.marks) {
		copy(l.marks[i:], l.marks[j:])
	}
	if l.marks = l.marks[:len(l.marks)-(j-i)]; cap(l.marks) > 8*(len(l.marks)+1) {
		l.marks = append(make([]mark, 0, 2*len(l.marks)), l.marks...)
	}
}

// Drained reports whether the key may have rested by now, which leaves no hold
// anything to refund.
func (l *Ledger) Drained(p Pace, now int64) bool { return p.Drain(l.used, now-l.at) == 0 }

// See records the key's usage at now, after lowering the last mark to what the
// usage seen before has drained to. A cached now may be older than the last one.
func (l *Ledger) See(p Pace, used uint64, now int64) {
	if n := len(l.marks); n > 0 {
		used, now = p.Drain(used, l.at-now), max(now, l.at)
		last := &l.marks[n-1]
		if last.low = min(last.low, p.Drain(l.used, now-l.at), used); last.low == 0 {
			l.Clear()
		}
	}
	l.used, l.at = used, now
}

// Open records holds that were made just before the last See. Their serial must
// be above all others.
func (l *Ledger) Open(serial uint64, holds int64) {
	l.marks = append(l.marks, mark{serial, serial, holds, l.used})
}

// Reopen records a hold from another Ledger, given the lowest usage between its
// reservation and the last See. Any serial is safe, since a mark is bounded by
// all that follow it; nothing is lost if serials are in the order of lowest.
func (l *Ledger) Reopen(serial, lowest uint64) {
	i, found := l.find(serial)
	if !found {
		l.marks = slices.Insert(l.marks, i, mark{serial, serial, 0, lowest})
	}
	l.marks[i].open++
	l.marks[i].low = min(l.marks[i].low, lowest)
}

// find returns the index of a hold's mark, or else of the next one.
func (l *Ledger) find(serial uint64) (i int, found bool) {
	for i < len(l.marks) && l.marks[i].last < serial {
		i++
	}
	return i, i < len(l.marks) && l.marks[i].first <= serial
}

// Lowest returns the lowest usage from a hold's reservation to the last See, or
// 0 if the hold has no mark.
func (l *Ledger) Lowest(serial uint64) uint64 {
	i, found := l.find(serial)
	if !found {
		return 0
	}
	lowest := l.marks[i].low
	for _, m := range l.marks[i+1:] {
		lowest = min(lowest, m.low)
	}
	return lowest
}

// Refund records that ticks were given back of a hold, just after the last See.
// A charge whose place among the holds is unknown passes the serial 0.
func (l *Ledger) Refund(serial, ticks uint64) {
	l.used = sub(l.used, ticks)
	for i, _ := l.find(serial); i < len(l.marks); i++ {
		l.marks[i].low = sub(l.marks[i].low, ticks)
	}
}

// Close forgets a hold.
func (l *Ledger) Close(serial uint64) {
	i, found := l.find(serial)
	if !found {
		return
	}
	if l.marks[i].open--; l.marks[i].open == 0 {
		if i > 0 {
			l.marks[i-1].low = min(l.marks[i-1].low, l.marks[i].low)
		}
		l.remove(i, i+1)
	}
}

// Merge makes one mark of the two neighbours whose low rises least. That can
// only lessen refunds, and where the low does not rise it changes none.
func (l *Ledger) Merge() {
	best, least := 1, uint64(math.MaxUint64)
	for i := 1; i < len(l.marks) && least > 0; i++ {
		if rise := sub(l.marks[i].low, l.marks[i-1].low); rise < least {
			best, least = i, rise
		}
	}
	a, b := l.marks[best-1], l.marks[best]
	l.marks[best-1] = mark{a.first, b.last, a.open + b.open, min(a.low, b.low)}
	l.remove(best, best+1)
}

// CarryOver converts the Ledger to a pace that took effect at since.
func (l *Ledger) CarryOver(from, to Pace, since int64) {
	l.See(from, from.Drain(l.used, since-l.at), max(since, l.at))
	l.used = to.Left(from.Entry(l.used, 0), 0)
	for i := range l.marks {
		l.marks[i].low = to.Left(from.Entry(l.marks[i].low, 0), 0)
	}
}

// Export returns a hold's Lowest and the usage last seen, both dated at that sight.
func (l *Ledger) Export(p Pace, serial uint64) (lowest, seen Entry) {
	return p.Entry(l.Lowest(serial), l.at), p.Entry(l.used, l.at)
}
