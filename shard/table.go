package shard

import (
	"iter"
	"slices"
	"sync/atomic"
	"unsafe"
)

// Frozen is the bit that Freeze sets in every word of a table. The other 63
// are the caller's; they are 0 in a slot that holds no key.
const Frozen = 1 << 63

// A new table is 45% full and takes keys until it is 72% full, which makes 22 to
// 36 bytes a key. A small table may be sparser, from a ninth full to a third, because a key that is not
// in its first slot costs a mispredicted branch. Its copies are dear for their keys, so it has fewer.
const (
	newPercent    = 45
	growthPercent = 160
	sparseFactor  = 3
	minRoom       = 4
	sparseFrom    = 16 // keys; the smallest tables stay small
	// From sampleFrom keys on, one slot in sampleStride tells how full a table is, to within about 4%.
	sampleFrom, sampleStride = 700, 8
)

const pageSlots = 4096 / int(unsafe.Sizeof(Slot{}))

// Slot is a key and its word.
//
// In a table, Fingerprint is written once, by CAS from 0, and slots are taken
// in probe order. So a key has at most one slot, never moves, and is absent if
// a probe meets an empty slot first. Every access there is atomic, except
// Fill's before the table is shared.
type Slot struct{ Fingerprint, Word uint64 }

// Table maps fingerprints to words by linear probing. Its slots hold no
// pointers, so the garbage collector never scans them. It never changes size and
// never deletes: a [Shard] replaces it instead.
type Table[M any] struct {
	slots []Slot
	// Meta is what the caller needs to interpret the words.
	Meta M

	room, filled int // filled counts the keys from Fill
	// Only every stride-th slot is counted, as that many. So in a large table few inserts
	// write to taken, which cores would otherwise pass back and forth.
	stride int
	_      [16]byte // keeps taken off the cache lines that lookups read
	// taken estimates the slots promised to callers of Insert. It rises before a counted slot
	// is filled, so the table always keeps one of those empty and every probe ends.
	taken atomic.Int64
}

// NewTable returns an empty table sized for the given number of keys, with room for
// over half as many again. It is sparse as far as that takes no more than sparseSlots.
func NewTable[M any](keys, sparseSlots int) *Table[M] {
	keys = max(keys, minRoom)
	room := int(int64(keys) * growthPercent / 100)
	if keys >= sparseFrom {
		room = max(room, min(keys*sparseFactor, sparseSlots/sparseFactor))
	}
	slots := max(int(int64(keys)*100/newPercent), min(room*sparseFactor, sparseSlots))
	t := &Table[M]{slots: make([]Slot, slots), room: room, stride: 1}
	if keys >= sampleFrom {
		t.stride = sampleStride
	}
	// Write to each page first: a fresh one that is read first faults twice.
	for i := 0; i < slots; i += pageSlots {
		t.slots[i] = Slot{}
	}
	return t
}

// Room returns about how many keys the table takes before Insert fails.
func (t *Table[M]) Room() int { return t.room }

// Len returns about how many keys the table has.
func (t *Table[M]) Len() int { return min(int(t.taken.Load()), t.room) }

// Bytes returns the size of the slots.
func (t *Table[M]) Bytes() int { return len(t.slots) * int(unsafe.Sizeof(Slot{})) }

// home is the slot, out of n, at which fp's probe starts. It uses the low 32
// bits; the top ones chose the shard.
func home(fp uint64, n int) int { return int(uint64(uint32(fp)) * uint64(n) >> 32) }

// Prefetch starts to bring fp's first three slots into the processor's cache.
func (t *Table[M]) Prefetch(fp uint64) {
	i := home(fp, len(t.slots))
	atomic.LoadUint64(&t.slots[i].Word)
	atomic.LoadUint64(&t.slots[min(i+2, len(t.slots)-1)].Word)
}

// Find returns the address of fp's word, which must be accessed atomically, or
// nil if fp has no slot.
func (t *Table[M]) Find(fp uint64) *uint64 {
	// This function is just small enough to be inlined. A branch on each slot is
	// faster than a branchless choice among a cache line's four, because the
	// processor starts on the word before the comparison is done.
	for i := home(fp, len(t.slots)); ; i++ {
		if i == len(t.slots) {
			i = 0
		}
		s := &t.slots[i]
		switch atomic.LoadUint64(&s.Fingerprint) {
		case fp:
			return &s.Word
		case 0:
			return nil
		}
	}
}

// Insert is Find, but gives fp a slot, whose word is 0, if it has none. It
// returns nil if the table is out of room.
func (t *Table[M]) Insert(fp uint64) *uint64 {
	for i := home(fp, len(t.slots)); ; i++ {
		if i == len(t.slots) {
			i = 0
		}
		s := &t.slots[i]
		if atomic.LoadUint64(&s.Fingerprint) == 0 {
			if i&(t.stride-1) == 0 && t.taken.Add(int64(t.stride)) > int64(t.room) {
				return nil
			}
			atomic.CompareAndSwapUint64(&s.Fingerprint, 0, fp)
		}
		if atomic.LoadUint64(&s.Fingerprint) == fp {
			return &s.Word
		}
	}
}

// Fill stores the given keys, which must fit, in a table that is not
// yet shared. It stops and reports false if a fingerprint comes twice.
func (t *Table[M]) Fill(keys []Slot) bool {
	counted := 0
	for _, key := range keys {
		i := home(key.Fingerprint, len(t.slots))
		for t.slots[i].Fingerprint != 0 {
			if t.slots[i].Fingerprint == key.Fingerprint {
				return false
			}
			if i++; i == len(t.slots) {
				i = 0
			}
		}
		t.slots[i] = key
		counted += 1 - min(i&(t.stride-1), 1)
	}
	// Chance never crowds the counted slots so, but keys from a forged file could.
	if t.filled += len(keys); t.stride > 1 && t.taken.Load()+int64(counted*t.stride) > int64(t.room) {
		t.stride = 1
	}
	if t.stride > 1 {
		t.taken.Add(int64(counted * t.stride))
	} else {
		t.taken.Store(int64(t.filled))
	}
	return true
}

// Freeze sets Frozen in every word, so that no CAS on one can succeed again, and
// returns the table's keys with their final words, in buf if it is large enough.
// The words of empty slots are frozen too, or a key could arrive after the copy
// was made. Any number of goroutines may freeze one table; all get the same
// keys.
func (t *Table[M]) Freeze(buf []Slot) []Slot {
	buf = slices.Grow(buf[:0], len(t.slots))[:len(t.slots)]
	slots, n := t.slots, 0
	for i := range slots {
		s := &slots[i]
		if atomic.LoadUint64(&s.Word)&Frozen == 0 {
			atomic.OrUint64(&s.Word, Frozen)
		}
	}
	// Every slot is copied, but n advances only past a word that is not 0. That
	// avoids a branch that could not be predicted.
	for i := range slots {
		word := atomic.LoadUint64(&slots[i].Word) &^ Frozen
		buf[n] = Slot{atomic.LoadUint64(&slots[i].Fingerprint), word}
		n += int(-word >> 63)
	}
	return buf[:n]
}

// All yields each key and its word at some moment of the call, without Frozen.
func (t *Table[M]) All() iter.Seq2[uint64, uint64] {
	return func(yield func(fp, word uint64) bool) {
		for i := range t.slots {
			// The word is read first: once it is not 0, the fingerprint is set.
			s := &t.slots[i]
			if word := atomic.LoadUint64(&s.Word) &^ Frozen; word != 0 && !yield(atomic.LoadUint64(&s.Fingerprint), word) {
				return
			}
		}
	}
}
