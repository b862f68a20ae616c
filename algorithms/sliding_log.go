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
	maxCells     = 1 << maxCellsBits
	maxCellsBits = 22
	// A ring above this size is replaced when it is under an eighth full.
	shrinkAbove = 64
)

// slidingLog keeps a ring of entries for each key. A word is, from the top: 25
// bits of index into rings (0 for no ring), and 38 of entries committed.
type slidingLog struct {
	window
	maxCells int
	// An index is never reused, so an old word cannot be mistaken for a new one
	// (the ABA problem). A ring is set to nil once no current word refers to it.
	rings     []atomic.Pointer[ring]
	_         [48]byte // keeps lastIndex, which inserts write, off the cache line that lookups read
	lastIndex atomic.Uint64
	sizes     sizeCounters
}

// NewSlidingLog returns an exact record of the last period's admissions.
func NewSlidingLog(l Limit) (CompiledLimit, error) {
	w, err := newWindow(l, maxCount)
	half := 1 << bits.Len(uint(l.MaxEntries/4))
	return &slidingLog{window: w, maxCells: min(max(half, MinShrunkSize), maxCells)}, err
}

func (l *slidingLog) Traits() Traits {
	t := l.traits(logCeiling, maxSpan)
	t.Precise = true
	return t
}

func (l *slidingLog) Meter(base int64, room int) Meter {
	return &slidingLog{window: l.withBase(base), maxCells: l.maxCells, rings: make([]atomic.Pointer[ring], 2*room+1)}
}

// open returns the entries that are live at now, or false if word is out of date.
func (l *slidingLog) open(word uint64, now int64) (liveRange, bool) {
	if word>>seqBits == 0 {
		return liveRange{}, true
	}
	r := l.rings[word>>seqBits].Load()
	if r == nil {
		return liveRange{}, false
	}
	return r.open(word&seqMask, now-int64(l.per))
}

// register gives r an index, and returns the word for r with tail entries
// committed. It returns Full if the indexes have run out.
func (l *slidingLog) register(r *ring, tail uint64) uint64 {
	i := l.lastIndex.Add(1)
	if i >= uint64(len(l.rings)) {
		return Full
	}
	l.rings[i].Store(r)
	return i<<seqBits | tail&seqMask
}

// build returns the word for the ring that b has made from live.
func (l *slidingLog) build(b *ringBuilder, live liveRange) uint64 {
	if !live.valid() {
		return Conflict
	}
	if b.len == 0 {
		return Rested
	}
	if live.len() > 0 {
		b.mergedFrom = min(b.mergedFrom, live.ring.mergedFrom)
	}
	return l.register(b.finish(), b.len)
}

func (l *slidingLog) Step(word uint64, now, cost int64, mode Mode) (uint64, Outcome) {
	return l.StepUnder(Terms{Rate: l.rate}, word, now, cost, mode)
}

func (l *slidingLog) StepUnder(t Terms, word uint64, now, cost int64, mode Mode) (uint64, Outcome) {
	var out Outcome
	live, ok := l.open(word, now)
	if !ok {
		return Conflict, out
	}
	used, per := live.used(), int64(l.per)
	units := min(uint64(cost), sub(logCeiling, used))
	if used > 0 {
		out.ResetAfter = live.ring.at(live.tail-1) + per - now
	}
	if used+uint64(cost) > t.Rate && mode&Charge == 0 {
		// The call fits once the oldest entries that add up to excess have expired.
		start, excess := live.ring.costBefore(live.head), used+uint64(cost)-t.Rate
		n := live.seek(func(n uint64) bool { return live.ring.costBefore(n+1)-start >= excess })
		out.RetryAfter = live.ring.at(n) + per - now
	} else if mode&Peek == 0 && units > 0 {
		out.Remaining, out.ResetAfter = int64(sub(t.Rate, used+units)), max(out.ResetAfter, per)
		return l.record(word, live, now+out.ResetAfter-per, units, mode), out
	}
	if !live.valid() {
		return Conflict, out
	}
	out.Remaining = int64(sub(t.Rate, used))
	return word, out
}

// record appends an entry. It writes into the key's ring if that is neither full
// nor mostly empty, and else into a copy of the right size.
func (l *slidingLog) record(word uint64, live liveRange, at int64, units uint64, mode Mode) uint64 {
	if live.ring != nil {
		size, need := uint64(len(live.ring.cells)), live.len()+2
		if need <= size && (size <= shrinkAbove || need > size/8) {
			if live.acquire() {
				live.fill(at, units)
				return word&^seqMask | (word+1)&seqMask
			}
			if mode&TakeOver == 0 {
				return Conflict
			}
		}
	}
	return l.recordInCopy(live, at, units)
}

// recordInCopy is apart from record, to keep the frame of the common case small.
func (l *slidingLog) recordInCopy(live liveRange, at int64, units uint64) uint64 {
	if live.ring != nil && len(live.ring.cells) > smallRing && !live.mayCopy() {
		return Conflict
	}
	b := newRingBuilder(live.len()+1, l.maxCells, l.per)
	b.addRange(live)
	b.add(at, units)
	return l.build(&b, live)
}

// Receipt is the instant of the entry. Entries of one instant are alike, so it
// does not matter which of them a refund comes out of.
func (l *slidingLog) Receipt(_ uint64, now int64) Entry { return Entry{At: now} }

// Refund copies the key's log, since every later running sum changes.
func (l *slidingLog) Refund(word uint64, now int64, receipt Entry, units int64) uint64 {
	live, ok := l.open(word, now)
	if !ok {
		return Conflict
	}
	// Merging moves units to the next entry that it keeps, so if the receipt's own
	// is gone, they are in the first one after it.
	r := live.ring
	first := live.seek(func(n uint64) bool { return r.at(n) >= receipt.At })
	if first == live.tail || receipt.At <= now-int64(l.per) || r.at(first) != receipt.At && receipt.At < r.mergedFrom {
		if !live.valid() {
			return Conflict
		}
		return word
	}
	if !live.mayCopy() {
		return Conflict
	}
	b, owed, holder := newRingBuilder(live.len(), l.maxCells, l.per), uint64(units), r.at(first)
	for n := live.head; n != live.tail; n++ {
		at, cost := r.at(n), r.cost(n)
		if at == holder {
			cost, owed = sub(cost, owed), sub(owed, cost)
		}
		b.add(at, cost)
	}
	return l.build(&b, live)
}

func (l *slidingLog) Shrink(word uint64, now, size int64) uint64 {
	live, ok := l.open(word, now)
	if ok && (live.ring == nil || int64(len(live.ring.cells)) <= size) {
		return word
	}
	if !ok || !live.mayCopy() {
		return Conflict
	}
	b := newRingBuilder(live.len(), int(size), l.per)
	b.addRange(live)
	return l.build(&b, live)
}

// Usage reports the whole rate for a key that is being written to, so that the
// key is not dropped as rested.
func (l *slidingLog) Usage(word uint64, now int64) uint64 {
	live, ok := l.open(word, now)
	if used := live.used(); ok && live.valid() {
		return used
	}
	return l.rate
}

// CarryOver shares the ring with the old Meter, whose words are final by now.
func (l *slidingLog) CarryOver(from Meter, word uint64, _ int64) uint64 {
	if r := from.(*slidingLog).rings[word>>seqBits].Load(); r != nil {
		l.sizes.add(int64(len(r.cells)), 1)
		return l.register(r, word)
	}
	return Rested
}

// Export begins a merged log with an entry of no units, at its mergedFrom.
func (l *slidingLog) Export(dst []Entry, word uint64, now int64) ([]Entry, bool) {
	live, ok := l.open(word, now)
	if !ok {
		return dst, false
	}
	if live.len() == 0 {
		return dst, true
	}
	// A busy key's oldest cells are reused during any long copy, so retrying until
	// the range is valid might never end. Only expired entries are overwritten, so
	// drop those from the copy: the cursor says how many are still live.
	all, cursor := live.appendTo(dst), live.ring.cursor.Load()
	unexpired := sub(cursor>>seqBits, (cursor-live.tail)&seqMask)
	all = slices.Delete(all, len(dst), len(dst)+int(sub(live.len(), unexpired)))
	if from := live.ring.mergedFrom; from != neverMerged && len(all) > len(dst) {
		all = slices.Insert(all, len(dst), Entry{At: min(from, all[len(dst)].At)})
	}
	return all, true
}

func (l *slidingLog) Import(entries []Entry) uint64 {
	mergedFrom := int64(neverMerged)
	if len(entries) > 0 && entries[0].Units == 0 {
		mergedFrom, entries = entries[0].At, entries[1:]
	}
	for len(entries) > 0 && entries[0].At <= l.base-int64(l.per) {
		entries = entries[1:]
	}
	b, room := newRingBuilder(uint64(len(entries)), l.maxCells, l.per), uint64(logCeiling)
	b.mergedFrom = mergedFrom
	for _, e := range entries {
		units := min(uint64(e.Units), room)
		b.add(e.At, units)
		room -= units
	}
	word := l.build(&b, liveRange{})
	if word != Full {
		l.sizes.add(l.Size(word), 1)
	}
	return word
}

func (l *slidingLog) Size(word uint64) int64 {
	if r := l.rings[word>>seqBits].Load(); r != nil {
		return int64(len(r.cells))
	}
	return 0
}

func (l *slidingLog) CountSizes(counts *SizeCounts) { l.sizes.addTo(counts) }

// SameEntries reports whether two words of an [Indirect] Meter refer to the same
// room. A plain CAS may then replace one with the other.
func SameEntries(old, next uint64) bool { return old>>seqBits == next>>seqBits }

func (l *slidingLog) Swap(state *uint64, old, next uint64) (won bool, grown int64) {
	if SameEntries(old, next) {
		return atomic.CompareAndSwapUint64(state, old, next), 0
	}
	// Sizes are read first: once next is stored, another writer may drop its ring.
	before, after := l.Size(old), l.Size(next)
	if !atomic.CompareAndSwapUint64(state, old, next) {
		l.rings[next>>seqBits].Store(nil)
		return false, 0
	}
	l.rings[old>>seqBits].Store(nil)
	l.sizes.add(before, -1)
	l.sizes.add(after, 1)
	return true, after - before
}
