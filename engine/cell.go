package engine

import (
	"sync/atomic"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/shard"
)

// A bucket's word means nothing without the pace at which it drains, and has no
// room to say which that is. So a key under a rate of its own keeps both in a cell,
// and the word in its slot is the cell's number, from algorithms.Unused up. A number
// is never used twice in a table. A rebuild freezes the cells after the slots.

// cell is a bucket's state for as long as its pace stays the same. Only word
// changes once it is in a slot.
type cell struct {
	word uint64
	base int64 // when the pace took effect; word counts from it
	pace algorithms.Pace
	past *past // nil if the key was rested or restored at base, and has had no other pace
}

// newCell returns a cell with the given usage, as of its instant. p must not be shared yet.
//
// A switch must not lose the usage that a word has no room for at a slower pace. A cell
// with so much keeps it all in its past, and is frozen, so that every write replaces it.
func newCell(usage algorithms.Entry, pace algorithms.Pace, p *past) cell {
	c := cell{1 + pace.Owed(usage, usage.At), usage.At, pace, p}
	if pace.Overflows(usage) {
		if p == nil {
			c.past = &past{born: c.base, previousSince: c.base}
		}
		c.word, c.past.overflow = c.word|shard.Frozen, new(usage)
	}
	return c
}

func (c *cell) overflows() bool { return c.past != nil && c.past.overflow != nil }

// usage returns what the cell has at now, if its word is the given one.
func (c *cell) usage(word uint64, now int64) algorithms.Entry {
	if now = max(now, c.base); c.overflows() {
		return c.pace.Repay(*c.past.overflow, now, 0)
	}
	return c.pace.Entry(c.pace.Drain(word&^shard.Frozen-1, now-c.base), now)
}

// follows reports whether the key is back under its Limiter's own limit, and so follows SetLimit.
func (c *cell) follows() bool { return c.past != nil && c.past.follows }

// cells are those of one table. They are empty unless its version is perKey.
type cells struct {
	all  []cell
	used *atomic.Uint64 // apart, since switches write it and every call reads all
}

// newCells returns room for more than the live cells. It grows with the table's keys
// too, or one key that keeps switching would have a large table rebuilt every few calls.
func newCells(live, keys int) cells {
	return cells{make([]cell, live+max(live/2, keys/8, 4)), new(atomic.Uint64)}
}

// find returns the cell that a slot's word stands for, or nil, as it does if that is frozen.
func (cs *cells) find(word uint64) *cell {
	if i := word - algorithms.Unused; i < uint64(len(cs.all)) {
		return &cs.all[i]
	}
	return nil
}

// add returns the word for a new cell, or Full.
func (cs *cells) add(c cell) uint64 {
	i := cs.used.Add(1) - 1
	if i >= uint64(len(cs.all)) {
		return algorithms.Full
	}
	cs.all[i] = c
	return algorithms.Unused + i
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

// carryCell returns a frozen cell as the next table has it, whose limit took effect at since.
func carryCell(c *cell, from, to *limitVersion, since int64) cell {
	next := cell{atomic.LoadUint64(&c.word), c.base, c.pace, c.past}
	if !c.overflows() {
		next.word &^= shard.Frozen
	}
	if c.past == nil || from.bucket.Pace == to.bucket.Pace {
		return next
	}
	if since = max(since, c.base); c.follows() {
		next = newCell(c.usage(next.word, since), to.bucket.Pace, c.then(true))
	} else {
		next.past = new(*c.past)
	}
	next.past.plain = from.bucket.AgeReceipt(c.past.plain, since)
	return next
}

// weight returns a key's usage at now, on one scale for the whole table. It is 0
// only for a key that may be dropped as rested.
func (meta *tableMeta) weight(word uint64, now int64) uint64 {
	if c := meta.cells.find(word); c != nil {
		return c.weight(meta.version, now)
	}
	return meta.meter.Usage(word, now)
}

func (c *cell) weight(ver *limitVersion, now int64) uint64 {
	weight := ver.bucket.Owed(c.usage(atomic.LoadUint64(&c.word), now), now)
	if weight == 0 && c.past != nil {
		return min(ver.bucket.Owed(c.past.plain, now), 1)
	}
	return weight
}
