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

// cell is a bucket's state for as long as its pace and its word's origin stay the same.
// Only the word changes once it is in a slot, and the tag is set.
type cell struct {
	*taggedWord
	base int64 // when the cell took effect
	pace algorithms.Pace
	past *past // nil if the key was rested or restored at base, and has had no other cell
}

// draft is a cell that no table has yet, and so its first word has no place.
type draft struct {
	cell
	first uint64
}

// newCell returns a cell with the given usage, as of its instant. p must not be shared yet.
//
// A switch must not lose the usage that a word has no room for at a slower pace. A cell
// with so much keeps it all in its past, and is frozen, so that every write replaces it.
func newCell(usage algorithms.Entry, pace algorithms.Pace, p *past) draft {
	c := draft{cell{nil, usage.At, pace, p}, pace.Word(pace.Owed(usage, usage.At), usage.At)}
	if pace.Overflows(usage) {
		if p == nil {
			c.past = &past{born: c.base, previousSince: c.base}
		}
		c.first, c.past.overflow = c.first|shard.Frozen, new(usage)
	}
	return c
}

// copy returns c as it stands, and thawed unless it overflows.
func (c *cell) copy() draft {
	word := atomic.LoadUint64(&c.word)
	if !c.overflows() {
		word &^= shard.Frozen
	}
	return draft{*c, word}
}

func (c *cell) origin() int64 { return c.pace.Origin(c.base) }

func (c *cell) overflows() bool { return c.past != nil && c.past.overflow != nil }

// usage returns what the cell has at now, if its word is the given one.
func (c *cell) usage(word uint64, now int64) algorithms.Entry {
	if now = max(now, c.base); c.overflows() {
		return c.pace.Repay(*c.past.overflow, now, 0)
	}
	return c.pace.Entry(c.pace.Drain(word&^shard.Frozen-1, now-c.origin()), now)
}

// follows reports whether the key is back under its Limiter's own limit, and so follows SetLimit.
func (c *cell) follows() bool { return c.past != nil && c.past.follows }

// carryCell returns a frozen cell as the next table has it, whose limit took effect at since.
func carryCell(c *cell, from, to *limitVersion, since int64) draft {
	next := c.copy()
	if c.past == nil || from.bucket.Pace == to.bucket.Pace {
		return next
	}
	if since = max(since, c.base); c.follows() {
		next = newCell(c.usage(next.first, since), to.bucket.Pace, c.then(true))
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
		return c.weight(atomic.LoadUint64(&c.word), meta.version, now)
	}
	return meta.meter.Usage(word, now)
}

func (c *cell) weight(word uint64, ver *limitVersion, now int64) uint64 {
	weight := ver.bucket.Owed(c.usage(word, now), now)
	if weight == 0 && c.past != nil {
		return min(ver.bucket.Owed(c.past.plain, now), 1)
	}
	return weight
}
