package engine

import (
	"hash/maphash"
	"sync/atomic"
	"unsafe"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/shard"
)

// cells are those of one table. They are empty unless its version is perKey.
//
// Reading a key's slot and then its cell would be two cache misses, one after the
// other. So the cells' words lie in a hash table of their own, each with a tag: a hash
// of the key, the pace and the word's origin. A word is tagged only once its cell is in
// a slot, and frozen before that is replaced. So a word with a call's tag, unless it is
// frozen, is all that the call needs.
type cells struct {
	all   []cell
	words []taggedWord   // a free one's word is 0
	used  *atomic.Uint64 // apart, since switches write it and every call reads the rest
}

type taggedWord struct{ tag, word uint64 }

// nearHome is how many words from its home a key tries, before it takes one anywhere.
const nearHome = 8

var tagSeed = maphash.MakeSeed()

// paceTag returns a pace's part of a tag.
func paceTag(p algorithms.Pace) uint64 { return maphash.Comparable(tagSeed, p) }

// newCells returns room for more than the live cells. It grows with the table's keys
// too, or one key that keeps switching would have a large table rebuilt every few calls.
func newCells(live, keys int) cells {
	room := live + max(live/2, keys/8, 4)
	return cells{make([]cell, room), make([]taggedWord, room+room/2+nearHome), new(atomic.Uint64)}
}

func (cs *cells) bytes() int {
	return len(cs.all)*int(unsafe.Sizeof(cell{})) + len(cs.words)*int(unsafe.Sizeof(taggedWord{}))
}

// find returns the cell that a slot's word stands for, or nil, as it does if that is frozen.
func (cs *cells) find(word uint64) *cell {
	if i := word - algorithms.Unused; i < uint64(len(cs.all)) {
		return &cs.all[i]
	}
	return nil
}

func (cs *cells) home(hash uint64) int {
	return int(uint64(uint32(hash)) * uint64(len(cs.words)-nearHome) >> 32)
}

// near returns the word near a key's home that may have the tag, whatever its origin, or nil.
func (cs *cells) near(fp, tag uint64) *taggedWord {
	words := (*[nearHome]taggedWord)(cs.words[cs.home(fp):])
	for i := range words {
		if (atomic.LoadUint64(&words[i].tag)^tag)%algorithms.OriginStep == 0 {
			return &words[i]
		}
	}
	return nil
}

// add returns the slot's word for a key's new cell, or Full.
func (cs *cells) add(fp uint64, c draft) uint64 {
	n := cs.used.Add(1) - 1
	if n >= uint64(len(cs.all)) {
		return algorithms.Full
	}
	for i, tries := cs.home(fp), 1; ; i, tries = (i+1)%len(cs.words), tries+1 {
		if c.taggedWord = &cs.words[i]; atomic.LoadUint64(&c.word) == 0 && atomic.CompareAndSwapUint64(&c.word, 0, c.first) {
			cs.all[n] = c.cell
			return algorithms.Unused + n
		}
		if tries == nearHome { // or a key that keeps switching would make one long run
			i = cs.home(n * 0x9e3779b9)
		}
	}
}

// fill is add for a table that is not yet shared, and has room.
func (cs *cells) fill(fp uint64, c draft) uint64 {
	word := cs.add(fp, c)
	cs.find(word).setTag(fp)
	return word
}

// setTag lets calls that bring c's pace go straight to its word.
func (c *cell) setTag(fp uint64) {
	if !c.follows() {
		atomic.StoreUint64(&c.tag, fp^paceTag(c.pace)^uint64(c.origin()))
	}
}

// freeze freezes the cells that the slots have.
func (cs *cells) freeze(slots []shard.Slot) {
	for i := 0; i < len(slots) && cs.all != nil; i++ {
		if c := cs.find(slots[i].Word); c != nil {
			atomic.OrUint64(&c.word, shard.Frozen)
		}
	}
}

// count returns how many of the slots have a cell.
func (cs *cells) count(slots []shard.Slot) (n int) {
	for i := 0; i < len(slots) && cs.all != nil; i++ {
		if cs.find(slots[i].Word) != nil {
			n++
		}
	}
	return n
}
