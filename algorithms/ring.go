package algorithms

import (
	"math"
	"sync/atomic"
)

const (
	seqBits  = 38
	seqMask  = 1<<seqBits - 1
	minCells = 4
	// Before a ring is copied to get past a stalled writer, others find that writer
	// in their way once for every cellsPerStall cells. A stall takes about a
	// microsecond, so the wait is a few times what the copy costs.
	cellsPerStall = 32
	// A ring up to this size is copied without waiting.
	smallRing = 64
	// neverMerged is the mergedFrom of a ring whose entries are all exact.
	neverMerged = math.MaxInt64
)

// ring holds one key's sliding log. Entry n is in cell n mod len(cells).
//
// The key's word, not the ring, says how many entries are committed. To append
// one, a writer acquires the next cell by a CAS on cursor, fills it, and commits
// by the CAS on the word. A cell is reused only after its entry has expired. The
// cell before the oldest live entry is kept too, for its running sum.
//
// A writer that stalls after acquiring a cell blocks nobody: another copies the
// committed entries to a new ring and commits that. The stalled writer then fills
// a cell that is never read, and loses its CAS.
type ring struct {
	// cursor is, from the top: 26 bits of how many entries were live when a cell
	// was last acquired, that one included, and 38 bits of how many cells have
	// ever been acquired.
	cursor atomic.Uint64
	cells  []cell
	// mergedFrom is the earliest instant whose entry may have been merged into a
	// later one. Every charge since then is in this ring, unless it has expired.
	mergedFrom int64
	// stalls is, from the top: 26 bits of how often writers have found the next
	// cell acquired, and 38 bits of which cell that is.
	stalls atomic.Uint64
}

// cell is one entry. It is accessed atomically once its ring is shared, because
// a slow reader may meet a cell that is being reused. The reader detects that by
// a change in cursor.
type cell struct {
	at int64
	// extra is the sum of cost-1 over this entry and all before it. While every
	// cost is 1 it does not change, which saves an atomic store.
	extra uint64
}

// newRing returns an empty ring. size is a power of two, at least minCells.
func newRing(size int) *ring {
	var r *ring
	if size == minCells {
		// Most keys stay this small. One allocation saves them a cache miss too.
		small := new(struct {
			ring
			inline [minCells]cell
		})
		r, small.cells = &small.ring, small.inline[:]
	} else {
		r = &ring{cells: make([]cell, size)}
	}
	r.mergedFrom = neverMerged
	r.cells[size-1].at = math.MinInt64 // the cell before the first entry
	return r
}

func (r *ring) cell(n uint64) *cell { return &r.cells[n&uint64(len(r.cells)-1)] }

// at returns the instant of entry n.
func (r *ring) at(n uint64) int64 { return atomic.LoadInt64(&r.cell(n).at) }

// costBefore returns the sum of the costs before entry n, plus a constant. Only
// the difference of two results has a meaning.
func (r *ring) costBefore(n uint64) uint64 { return n + atomic.LoadUint64(&r.cell(n-1).extra) }

// cost returns the cost of entry n.
func (r *ring) cost(n uint64) uint64 { return r.costBefore(n+1) - r.costBefore(n) }

// liveRange is a ring's unexpired entries, head to tail-1, as one reader found
// them. Writers may reuse cells meanwhile, so what is read through it can be
// trusted only if valid reports true afterwards. Its zero value is an empty log.
type liveRange struct {
	ring       *ring
	cursor     uint64
	head, tail uint64
}

// open returns the entries later than cutoff, given that the key's word counts
// tail committed entries. It reports false if the cursor shows that word, or
// cutoff, to be out of date.
func (r *ring) open(tail uint64, cutoff int64) (liveRange, bool) {
	cursor := r.cursor.Load()
	pending := (cursor - tail) & seqMask
	if pending > 1 {
		return liveRange{}, false
	}
	live := liveRange{r, cursor, tail + pending - cursor>>seqBits, tail}
	// A writer that has yet to commit may have dropped entries by a later reading
	// of the clock. Admitting into their room at this one would backdate the call.
	if pending == 1 && r.at(live.head-1) > cutoff {
		return liveRange{}, false
	}
	if live.head != tail && r.at(live.head) <= cutoff {
		if live.head++; live.head != tail && r.at(live.head) <= cutoff {
			live.head = live.seek(func(n uint64) bool { return r.at(n) > cutoff })
		}
	}
	return live, true
}

func (live liveRange) len() uint64 { return live.tail - live.head }

func (live liveRange) valid() bool { return live.ring == nil || live.ring.cursor.Load() == live.cursor }

// acquired reports whether a writer has acquired the next cell.
func (live liveRange) acquired() bool { return (live.cursor-live.tail)&seqMask != 0 }

func (live liveRange) used() uint64 {
	if live.len() == 0 {
		return 0
	}
	return live.ring.costBefore(live.tail) - live.ring.costBefore(live.head)
}

// seek returns the first entry for which found is true, or tail if there is
// none. found must be true for every later entry too. It is an exponential
// search, whose cost is logarithmic in the distance from head, not in the log's
// length.
func (live liveRange) seek(found func(n uint64) bool) uint64 {
	lo, hi := uint64(0), live.len()
	for stride := uint64(1); lo < hi; stride = min(2*stride, live.len()) {
		if probe := lo + min(stride-1, (hi-lo)/2); found(live.head + probe) {
			hi = probe
		} else {
			lo = probe + 1
		}
	}
	return live.head + lo
}

// acquire takes the next cell for the caller to fill, unless another writer has.
// Success also proves that the range was valid until now.
func (live *liveRange) acquire() bool {
	next := (live.len()+1)<<seqBits | (live.tail+1)&seqMask
	if live.acquired() || !live.ring.cursor.CompareAndSwap(live.cursor, next) {
		return false
	}
	live.cursor = next
	return true
}

// mayCopy reports whether the caller may copy the ring to replace it. If not, it
// loads the key's word again.
//
// The copier acquires the next cell, which stops others from appending, and so
// from spoiling the copy. If another writer has that cell, one caller takes over
// each time the stalls have doubled. So nobody waits for ever, and however many
// writers there are, few copies are made.
func (live *liveRange) mayCopy() bool {
	r := live.ring
	if live.acquire() || len(r.cells) <= smallRing {
		return true
	}
	if !live.valid() {
		return false
	}
	old, stalls := r.stalls.Load(), uint64(1)
	if (old-live.tail)&seqMask == 0 {
		stalls += old >> seqBits
	}
	return r.stalls.CompareAndSwap(old, stalls<<seqBits|live.tail&seqMask) &&
		stalls >= uint64(len(r.cells)/cellsPerStall) && stalls&(stalls-1) == 0
}

// fill writes the cell that acquire took.
func (live liveRange) fill(at int64, cost uint64) {
	c := live.ring.cell(live.tail)
	atomic.StoreInt64(&c.at, at)
	if extra := live.ring.costBefore(live.tail) - live.tail + cost - 1; extra != atomic.LoadUint64(&c.extra) {
		atomic.StoreUint64(&c.extra, extra)
	}
}

func (live liveRange) appendTo(dst []Entry) []Entry {
	for n := live.head; n != live.tail; n++ {
		dst = append(dst, Entry{At: live.ring.at(n), Units: int64(live.ring.cost(n))})
	}
	return dst
}
