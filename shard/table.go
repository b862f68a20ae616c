package shard

import (
	"iter"
	"sync/atomic"
	"unsafe"
)

// Frozen is the bit that Freeze sets in every word of a table. The other 63
// are the caller's; they are 0 in a slot that holds no key.
const Frozen = 1 << 63

const (
	lineSlots = 4
	// A new table is 45% full and takes keys until it is 75% full, which makes
	// 21 to 36 bytes a key.
	newPercent  = 45
	fullPercent = 75
	minLines    = 4
)

// line is one cache line of slots. A fingerprint is written once, by CAS from
// 0, and slots are taken in probe order. So a key has at most one slot, never
// moves, and is absent if a probe meets an empty slot first.
//
// Every access is atomic, except Fill's to a table that is not yet shared.
type line struct {
	fp   [lineSlots]uint64
	word [lineSlots]uint64
}

// Table maps fingerprints to words by open addressing. Its slots hold no
// pointers, so the collector never scans them. It never changes size and never
// deletes: a [Shard] replaces it instead.
type Table[F any] struct {
	lines []line
	// Frame is what the caller needs to interpret the words.
	Frame F

	_ [64]byte // inserts write taken; keep it off the lines that lookups read
	// taken counts slots promised to callers of Claim. It is raised first, so
	// the table always keeps an empty slot and every probe ends.
	taken atomic.Int64
}

// NewTable returns an empty table sized for the given number of keys, with
// room for two thirds as many again.
func NewTable[F any](keys int) *Table[F] {
	return &Table[F]{lines: make([]line, max(minLines, keys*100/newPercent/lineSlots+1))}
}

// Room returns how many keys the table takes before Claim fails.
func (t *Table[F]) Room() int { return len(t.lines) * lineSlots * fullPercent / 100 }

// Taken returns an upper bound on the number of keys in the table.
func (t *Table[F]) Taken() int { return min(int(t.taken.Load()), t.Room()) }

// Bytes returns the size of the slots.
func (t *Table[F]) Bytes() int { return len(t.lines) * int(unsafe.Sizeof(line{})) }

// home is the line at which fp's probe starts. It uses the low 32 bits; the
// top ones chose the shard.
func (t *Table[F]) home(fp uint64) int { return int(uint64(uint32(fp)) * uint64(len(t.lines)) >> 32) }

func (t *Table[F]) after(i int) int {
	if i++; i == len(t.lines) {
		return 0
	}
	return i
}

// Touch starts to bring fp's line into the processor's cache.
func (t *Table[F]) Touch(fp uint64) { atomic.LoadUint64(&t.lines[t.home(fp)].fp[0]) }

// Find returns fp's word, or nil if fp has no slot.
func (t *Table[F]) Find(fp uint64) *atomic.Uint64 {
	for i := t.home(fp); ; i = t.after(i) {
		l := &t.lines[i]
		// Which slot of the line matches is unpredictable, so it is selected
		// without branches. The last slot is read first: if it was empty, the
		// probe cannot have gone on to the next line by then.
		last := atomic.LoadUint64(&l.fp[3])
		at := uint(lineSlots)
		if last == fp {
			at = 3
		}
		if atomic.LoadUint64(&l.fp[2]) == fp {
			at = 2
		}
		if atomic.LoadUint64(&l.fp[1]) == fp {
			at = 1
		}
		if atomic.LoadUint64(&l.fp[0]) == fp {
			at = 0
		}
		if at < lineSlots {
			return asAtomic(&l.word[at])
		}
		if last == 0 {
			return nil
		}
	}
}

// Claim returns fp's word, giving fp a slot if it has none. It returns nil if
// the table is out of room.
func (t *Table[F]) Claim(fp uint64) *atomic.Uint64 {
	if t.taken.Add(1) > int64(t.Room()) {
		return nil
	}
	for i := t.home(fp); ; i = t.after(i) {
		l := &t.lines[i]
		for j := range l.fp {
			if atomic.LoadUint64(&l.fp[j]) == 0 {
				atomic.CompareAndSwapUint64(&l.fp[j], 0, fp)
			}
			if atomic.LoadUint64(&l.fp[j]) == fp {
				return asAtomic(&l.word[j])
			}
		}
	}
}

// Fill stores the given keys, which must be distinct and fit, in a table that
// is new and not yet shared.
func (t *Table[F]) Fill(slots []Slot) {
	t.taken.Store(int64(len(slots)))
	used := make([]uint8, len(t.lines))
	for _, s := range slots {
		i := t.home(s.Fingerprint)
		for used[i] == lineSlots {
			i = t.after(i)
		}
		j := used[i] % lineSlots
		t.lines[i].fp[j], t.lines[i].word[j] = s.Fingerprint, s.Word
		used[i]++
	}
}

// Slot is a key and its word.
type Slot struct{ Fingerprint, Word uint64 }

// Freeze sets Frozen in every word, so that no CAS on one can succeed again,
// and appends the table's keys with their final words to dst. The words of
// empty slots are frozen too, or a key could arrive after the copy was made.
// Any number of goroutines may freeze one table; all get the same keys.
//
// step, if not nil, is called halfway.
func (t *Table[F]) Freeze(dst []Slot, step func()) []Slot {
	for i := range t.lines {
		if step != nil && i == len(t.lines)/2 {
			step()
		}
		l := &t.lines[i]
		for j := range l.word {
			if atomic.LoadUint64(&l.word[j])&Frozen == 0 {
				atomic.OrUint64(&l.word[j], Frozen)
			}
		}
		// Every slot is written and only keys are kept, which spares a branch
		// that could not be predicted.
		n := len(dst)
		dst = append(dst, Slot{}, Slot{}, Slot{}, Slot{})
		for j := range l.word {
			word := atomic.LoadUint64(&l.word[j]) &^ Frozen
			dst[n] = Slot{atomic.LoadUint64(&l.fp[j]), word}
			n += int(min(word, 1))
		}
		dst = dst[:n]
	}
	return dst
}

// All yields each key and its word at some moment of the call, without Frozen.
func (t *Table[F]) All() iter.Seq2[uint64, uint64] {
	return func(yield func(fp, word uint64) bool) {
		for i := range t.lines {
			l := &t.lines[i]
			for j := range l.word {
				// The word is read first: once it is not 0, the fingerprint is set.
				if word := atomic.LoadUint64(&l.word[j]) &^ Frozen; word != 0 && !yield(atomic.LoadUint64(&l.fp[j]), word) {
					return
				}
			}
		}
	}
}

func asAtomic(word *uint64) *atomic.Uint64 { return (*atomic.Uint64)(unsafe.Pointer(word)) }
