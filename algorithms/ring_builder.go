package algorithms

import "math/bits"

// ringBuilder fills a new ring, oldest entry first.
//
// If the entries would not fit, it cuts the period into half as many equal parts
// as the ring has cells, and merges the entries of each part into its last one.
// A later instant errs towards denying. The parts are fixed in time, and those of
// a larger ring nest in those of a smaller one, so however often an entry is
// merged, it stays within one part of the smallest ring that it has been in.
type ringBuilder struct {
	ring       *ring // nil until there is an entry
	size       int
	len        uint64
	extra      uint64 // that of the last cell
	mergedFrom int64

	per, parts uint64 // parts is 0 if the entries fit
	partEnd    int64  // the end of the last entry's part
}

// newRingBuilder returns a builder for up to n entries from one period per, in a
// ring of at most maxSize cells.
func newRingBuilder(n uint64, maxSize int, per uint64) ringBuilder {
	b := ringBuilder{size: max(1<<bits.Len64(n), minCells), mergedFrom: neverMerged, per: per}
	if b.size > maxSize {
		b.size, b.parts = maxSize, uint64(maxSize/2)
	}
	return b
}

// add appends an entry, unless its cost is 0.
func (b *ringBuilder) add(at int64, cost uint64) {
	switch {
	case cost == 0:
		return
	case b.len == 0:
		b.ring = newRing(b.size)
	case b.parts != 0 && (at < b.partEnd || b.len == uint64(b.size-1)):
		// Only entries that were overwritten while they were read can fill the ring,
		// and that copy is discarded.
		last := &b.ring.cells[b.len-1]
		b.mergedFrom = min(b.mergedFrom, last.at)
		b.extra += cost
		*last = cell{at, b.extra}
		return
	}
	b.extra += cost - 1
	b.ring.cells[b.len] = cell{at, b.extra}
	b.len++
	if b.parts != 0 {
		start := WindowStart(at, int64(b.per), 0)
		part, _ := mulDiv(uint64(at-start), b.parts, b.per)
		b.partEnd = start + int64(mulDivUp(part+1, b.per, b.parts))
	}
}

func (b *ringBuilder) addRange(live liveRange) {
	for n := live.head; n != live.tail; n++ {
		b.add(live.ring.at(n), live.ring.cost(n))
	}
}

// finish returns the ring, with its entries committed. There must be one at least.
func (b *ringBuilder) finish() *ring {
	b.ring.mergedFrom = b.mergedFrom
	b.ring.cursor.Store(b.len<<seqBits | b.len)
	return b.ring
}
