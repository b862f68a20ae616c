package algorithms

import (
	"math/bits"
	"slices"
	"sync/atomic"
)

const (
	logCeiling = 1 << 61
	// maxCells bounds one key's ring. At this size, merging entries moves each
	// by under one part in a million of the period.
	maxCells = 1 << 22
	// A ring above this size is replaced when it is under an eighth full.
	shrinkAbove = 64
)

// slidingLog keeps a ring of entries for each key. A word is, from the top: 25
// bits of index into rings (0 for no ring), and 38 of entries committed.
type slidingLog struct {
	window
	maxCells int
	// An index is used once, so a word never comes back with another meaning.
	// Its ring is dropped when no word can refer to it any more.
	rings []atomic.Pointer[ring]
	_     [64]byte // new keys write last; keep it off the line that all keys read
	last  atomic.Uint64
}

// NewSlidingLog returns an exact record of the last period's admissions.
func NewSlidingLog(l Limit) (Rule, error) {
	w, err := newWindow(l, maxCount)
	half := 1 << bits.Len(uint(l.MaxEntries/4))
	return &slidingLog{window: w, maxCells: min(max(half, 2*minCells), maxCells)}, err
}

func (l *slidingLog) Traits() Traits {
	t := l.traits(logCeiling, maxSpan)
	t.Precise = true
	return t
}

func (l *slidingLog) Meter(base int64, room int) Meter {
	return &slidingLog{window: l.at(base), maxCells: l.maxCells, rings: make([]atomic.Pointer[ring], 2*room+1)}
}

// open returns the entries that are live at now, or false if word is out of date.
func (l *slidingLog) open(word uint64, now int64) (view, bool) {
	if word>>seqBits == 0 {
		return view{}, true
	}
	r := l.rings[word>>seqBits].Load()
	if r == nil {
		return view{}, false
	}
	return r.open(word&seqMask, now-int64(l.per))
}

// adopt gives r an index and returns the word for its first tail entries.
func (l *slidingLog) adopt(r *ring, tail uint64) uint64 {
	i := l.last.Add(1)
	if i >= uint64(len(l.rings)) {
		return Full
	}
	l.rings[i].Store(r)
	return i<<seqBits | tail&seqMask
}

// build returns the word for a new ring of the given entries. If they are too
// many it merges neighbours, each into a later instant, which errs towards
// denying. Instants move to a fixed grid, so merging again adds no error.
func (l *slidingLog) build(entries []Entry) uint64 {
	if len(entries) == 0 {
		return Rested
	}
	if len(entries) >= l.maxCells {
		grid, newest := int64(l.per)/int64(l.maxCells/2)+1, entries[len(entries)-1].At
		merged := entries[:0]
		for _, e := range entries {
			e.At = min((e.At+grid-1)/grid*grid, newest)
			if n := len(merged); n > 0 && merged[n-1].At >= e.At {
				merged[n-1].Units += e.Units
			} else {
				merged = append(merged, e)
			}
		}
		entries = merged
	}
	return l.adopt(newRing(entries), uint64(len(entries)))
}

func (l *slidingLog) Step(word uint64, now, cost int64, mode Mode) (uint64, Verdict) {
	var verdict Verdict
	v, ok := l.open(word, now)
	if !ok {
		return Again, verdict
	}
	used, per := v.used(), int64(l.per)
	units := min(uint64(cost), sub(logCeiling, used))
	if used > 0 {
		verdict.ResetAfter = v.ring.at(v.tail-1) + per - now
	}
	if used+uint64(cost) > l.rate && mode&Charge == 0 {
		// The call fits once this much of the running sum has expired.
		start, excess := v.ring.before(v.head), used+uint64(cost)-l.rate
		n := v.seek(func(n uint64) bool { return v.ring.before(n+1)-start >= excess })
		verdict.RetryAfter = v.ring.at(n) + per - now
	} else if mode&Peek == 0 && units > 0 {
		verdict.Remaining, verdict.ResetAfter = int64(sub(l.rate, used+units)), max(verdict.ResetAfter, per)
		return l.record(word, v, now+verdict.ResetAfter-per, units, mode), verdict
	}
	if !v.valid() {
		return Again, verdict
	}
	verdict.Remaining = int64(sub(l.rate, used))
	return word, verdict
}

// record appends an entry: in place if the ring suits, and else to a copy.
func (l *slidingLog) record(word uint64, v view, at int64, units uint64, mode Mode) uint64 {
	if v.ring != nil {
		size, need := uint64(len(v.ring.cells)), v.len()+2
		if need <= size && (size <= shrinkAbove || need > size/8) {
			if v.claim() {
				v.fill(at, units)
				return word&^seqMask | (word+1)&seqMask
			}
			if mode&Force == 0 {
				return Again
			}
		}
	}
	entries := v.appendTo(slices.Grow(make([]Entry, 0, 16), int(v.len())+1))
	if !v.valid() {
		return Again
	}
	return l.build(append(entries, Entry{At: at, Units: int64(units)}))
}

// Receipt is the instant of the entry. Entries of one instant are alike, so it
// does not matter which of them a refund comes out of.
func (l *slidingLog) Receipt(_ uint64, now int64) Entry { return Entry{At: now} }

// Refund copies the key's log, since every later running sum changes.
func (l *slidingLog) Refund(word uint64, now int64, receipt Entry, units int64) uint64 {
	v, ok := l.open(word, now)
	if !ok {
		return Again
	}
	first := v.seek(func(n uint64) bool { return v.ring.at(n) >= receipt.At })
	var entries []Entry
	if first != v.tail && v.ring.at(first) == receipt.At {
		// Without the claim, appends in place would outrun the copy every time.
		v.claim()
		entries = v.appendTo(slices.Grow(make([]Entry, 0, 16), int(v.len())))
	}
	if !v.valid() {
		return Again
	}
	if entries == nil {
		return word
	}
	for i := int(first - v.head); i < len(entries) && entries[i].At == receipt.At; i++ {
		back := min(units, entries[i].Units)
		entries[i].Units -= back
		units -= back
	}
	return l.build(slices.DeleteFunc(entries, func(e Entry) bool { return e.Units == 0 }))
}

// Weigh counts a key that is being written to as in use.
func (l *slidingLog) Weigh(word uint64, now int64) uint64 {
	v, ok := l.open(word, now)
	if used := v.used(); ok && v.valid() {
		return used
	}
	return l.rate
}

// Carry shares the ring with the old Meter, whose words are final by now.
func (l *slidingLog) Carry(from Meter, word uint64, _ int64) uint64 {
	if r := from.(*slidingLog).rings[word>>seqBits].Load(); r != nil {
		return l.adopt(r, word)
	}
	return Rested
}

func (l *slidingLog) Export(dst []Entry, word uint64, now int64) ([]Entry, bool) {
	v, ok := l.open(word, now)
	if !ok {
		return dst, false
	}
	if v.len() == 0 {
		return dst, true
	}
	// A busy key's oldest cells are reused during any long copy, so trying again
	// might never end. Those entries have expired, and the cursor says which.
	all, cursor := v.appendTo(dst), v.ring.cursor.Load()
	live := sub(cursor>>seqBits, (cursor-v.tail)&seqMask)
	return slices.Delete(all, len(dst), len(dst)+int(sub(v.len(), live))), true
}

func (l *slidingLog) Import(entries []Entry) uint64 {
	var used int64
	live := entries[:0]
	for _, e := range entries {
		e.Units = min(e.Units, logCeiling-used)
		if e.At > l.base-int64(l.per) && e.Units > 0 {
			live, used = append(live, e), used+e.Units
		}
	}
	return l.build(live)
}

func (l *slidingLog) Size(word uint64) int64 {
	if r := l.rings[word>>seqBits].Load(); r != nil {
		return int64(len(r.cells))
	}
	return 0
}

func (l *slidingLog) Swap(state *uint64, old, next uint64) (won bool, grown int64) {
	if old>>seqBits == next>>seqBits {
		return atomic.CompareAndSwapUint64(state, old, next), 0
	}
	// Sizes are read first: once next is stored, another writer may drop its ring.
	grown = l.Size(next) - l.Size(old)
	if !atomic.CompareAndSwapUint64(state, old, next) {
		l.rings[next>>seqBits].Store(nil)
		return false, 0
	}
	l.rings[old>>seqBits].Store(nil)
	return true, grown
}
