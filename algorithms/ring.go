package algorithms

import (
	"math/bits"
	"sync/atomic"
)

const (
	seqBits  = 38
	seqMask  = 1<<seqBits - 1
	minCells = 4
)

// ring holds one key's sliding log. Entry n is in cell n mod len(cells).
//
// The key's word, not the ring, says how many entries are committed. To append
// one, a writer claims the next cell by a CAS on cursor, fills it, and commits
// by the CAS on the word. A cell is reused only after its entry has expired,
// and the cell before the oldest live entry is kept too, for its running sum.
//
// Nobody depends on a writer that stalls with a claim: the others copy the
// committed entries to a new ring and commit that. The stalled writer then
// fills a cell that is never read, and loses its CAS.
type ring struct {
	// cursor is, from the top: 26 bits of how many of the claimed entries had
	// not expired at the last claim, and 38 of the number of entries claimed.
	cursor atomic.Uint64
	cells  []cell
}

// cell is accessed atomically once its ring is shared, since a slow reader may
// meet a cell that is being reused. It finds that out from cursor.
type cell struct {
	at int64
	// extra is the running sum of each entry's cost less 1, so a log of unit
	// costs never writes it.
	extra uint64
}

// newRing returns a ring whose committed entries are the given ones.
func newRing(entries []Entry) *ring {
	n := uint64(len(entries))
	var r *ring
	if n < minCells {
		// Most keys stay this small. One allocation saves them a cache miss too.
		small := new(struct {
			ring
			store [minCells]cell
		})
		r, small.cells = &small.ring, small.store[:]
	} else {
		r = &ring{cells: make([]cell, 1<<bits.Len64(n))}
	}
	var extra uint64
	for i, e := range entries {
		extra += uint64(e.Units) - 1
		r.cells[i] = cell{e.At, extra}
	}
	r.cursor.Store(n<<seqBits | n)
	return r
}

func (r *ring) cell(n uint64) *cell { return &r.cells[n&uint64(len(r.cells)-1)] }

// at returns the instant of entry n.
func (r *ring) at(n uint64) int64 { return atomic.LoadInt64(&r.cell(n).at) }

// before returns the sum of the costs before entry n, plus an offset that
// cancels in a difference.
func (r *ring) before(n uint64) uint64 { return n + atomic.LoadUint64(&r.cell(n-1).extra) }

// view is a ring's live entries, head to tail-1, as one reader found them. What
// is read through it counts only if valid is true afterwards. The zero view is
// an empty log.
type view struct {
	ring       *ring
	cursor     uint64
	head, tail uint64
}

// open returns the entries later than cutoff among the first tail. It reports
// false if more than those are committed by now.
func (r *ring) open(tail uint64, cutoff int64) (view, bool) {
	cursor := r.cursor.Load()
	pending := (cursor - tail) & seqMask
	if pending > 1 {
		return view{}, false
	}
	v := view{r, cursor, tail + pending - cursor>>seqBits, tail}
	if v.head != tail && r.at(v.head) <= cutoff {
		if v.head++; v.head != tail && r.at(v.head) <= cutoff {
			v.head = v.seek(func(n uint64) bool { return r.at(n) > cutoff })
		}
	}
	return v, true
}

func (v view) len() uint64 { return v.tail - v.head }

func (v view) valid() bool { return v.ring == nil || v.ring.cursor.Load() == v.cursor }

// claimed reports whether a writer has claimed the next cell.
func (v view) claimed() bool { return (v.cursor-v.tail)&seqMask != 0 }

func (v view) used() uint64 {
	if v.len() == 0 {
		return 0
	}
	return v.ring.before(v.tail) - v.ring.before(v.head)
}

// seek returns the first entry for which found is true, as it must be for all
// later ones, or else tail. Its strides double, so the cost follows the
// logarithm of the distance from head, whatever the length of the log.
func (v view) seek(found func(n uint64) bool) uint64 {
	lo, hi := uint64(0), v.len()
	for stride := uint64(1); lo < hi; stride = min(2*stride, v.len()) {
		if probe := lo + min(stride-1, (hi-lo)/2); found(v.head + probe) {
			hi = probe
		} else {
			lo = probe + 1
		}
	}
	return v.head + lo
}

// claim reserves the next cell. Success also proves the view valid until now.
func (v *view) claim() bool {
	next := (v.len()+1)<<seqBits | (v.tail+1)&seqMask
	if v.claimed() || !v.ring.cursor.CompareAndSwap(v.cursor, next) {
		return false
	}
	v.cursor = next
	return true
}

// fill writes the cell that claim reserved.
func (v view) fill(at int64, cost uint64) {
	c := v.ring.cell(v.tail)
	atomic.StoreInt64(&c.at, at)
	if extra := v.ring.before(v.tail) - v.tail + cost - 1; extra != atomic.LoadUint64(&c.extra) {
		atomic.StoreUint64(&c.extra, extra)
	}
}

func (v view) appendTo(dst []Entry) []Entry {
	for n := v.head; n != v.tail; n++ {
		dst = append(dst, Entry{At: v.ring.at(n), Units: int64(v.ring.before(n+1) - v.ring.before(n))})
	}
	return dst
}
