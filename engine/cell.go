package engine

import (
	"sync/atomic"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/shard"
)

// A bucket's word means nothing without the pace at which it drains, and has no
// room to say which that is. So a key under a rate of its own keeps both in a cell,
// and the word in its slot is the cell's number, from algorithms.Unused up.
//
// A call at the cell's pace is one CAS on the cell's word. Any other freezes that
// word, fills a new cell with the usage converted and its own cost added, and
// commits both by a CAS on the slot. A frozen cell stays the key's state until
// someone replaces it, so a caller that stalls in between blocks nobody. A number
// is never used twice in a table. A rebuild freezes the cells after the slots.

// cell is a bucket's state for as long as its pace stays the same. Only word
// changes once it is in a slot.
type cell struct {
	word uint64
	base int64 // when the pace took effect; word counts from it
	pace algorithms.Pace
	past *past // nil if the key was rested at base, and has had no other pace
}

func (c *cell) usage(word uint64, now int64) uint64 {
	return c.pace.Drain(word&^shard.Frozen-1, now-c.base)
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

// intent is what a lookup is for, which decides the pace that its word is in.
type intent uint8

const (
	toAdjust intent = iota // the key's own, as for a refund
	toPeek                 // the call's
	toSpend                // the call's, and the key takes it on even if the call is denied
)

func (lk *lookup) cell() *cell { return lk.table.Meta.cells.find(lk.slotWord) }

// resolve finishes find in a table that has cells. It reports false if it needs the
// precise time, which a switch does so that a key's paces are in order of time.
func (lk *lookup) resolve() bool {
	c, r := lk.cell(), lk.rate()
	if lk.inCell, lk.switching = c != nil, false; lk.inCell {
		lk.word, lk.now = lk.cellWord&^shard.Frozen, max(lk.now, c.base)
	}
	switch {
	case lk.intent == toAdjust, c == nil && lk.under == nil:
		return true
	case c != nil && c.pace == r.bucket.Pace && c.follows() == (lk.under == nil) && lk.now-c.base <= r.Span:
		return true
	}
	used := lk.usage()
	if lk.recheckUpTo != 0 && (c != nil || used > 0) {
		return false
	}
	lk.word = 1 + r.bucket.Convert(used, lk.pace())
	lk.inCell, lk.switching = true, true
	return true
}

// pace returns the pace that a bucket's lk.word is in.
func (lk *lookup) pace() algorithms.Pace {
	switch {
	case lk.switching:
		return lk.rate().bucket.Pace
	case lk.inCell:
		return lk.cell().pace
	}
	return lk.table.Meta.version.bucket.Pace
}

// base returns the instant from which lk.word counts.
func (lk *lookup) base() int64 {
	switch {
	case lk.switching:
		return lk.now
	case lk.inCell:
		return lk.cell().base
	}
	return lk.table.Meta.base
}

// usage returns a bucket's usage, in the ticks of lk.pace.
func (lk *lookup) usage() uint64 {
	if lk.inCell {
		return lk.pace().Drain(lk.word-1, lk.now-lk.base())
	}
	return lk.table.Meta.meter.Usage(lk.word, lk.now)
}

// commitCell is commit for a key that has a cell, or is to get one.
func (ks *keyspace) commitCell(lk *lookup, fp, next uint64) bool {
	c, frozen := lk.cell(), lk.cellWord&shard.Frozen != 0
	if next == lk.word && (!lk.switching || lk.intent != toSpend || lk.slotWord == 0) {
		return lk.slotWord == 0 || (c == nil || atomic.LoadUint64(&c.word) == lk.cellWord) && atomic.LoadUint64(lk.wordAddr) == lk.slotWord
	}
	replace := lk.switching || frozen
	if c != nil && !frozen {
		word := next
		if replace {
			word = lk.cellWord | shard.Frozen
		}
		if !atomic.CompareAndSwapUint64(&c.word, lk.cellWord, word) {
			backOff()
			return false
		}
	}
	if replace {
		slot := *lk
		slot.word, slot.inCell = lk.slotWord, false
		won := ks.commit(&slot, fp, lk.table.Meta.cells.add(lk.nextCell(next)))
		if lk.fullTables = slot.fullTables; !won {
			return false
		}
		lk.wordAddr, lk.slotWord, lk.switching = slot.wordAddr, slot.word, false
	} else if lk.recheckUpTo != 0 && shouldRefresh(next^fp) {
		ks.clock.Refresh()
	}
	lk.word, lk.cellWord = next, next
	return true
}

// nextCell returns the cell that replaces the state which lk found.
func (lk *lookup) nextCell(word uint64) cell {
	c, meta := lk.cell(), &lk.table.Meta
	if !lk.switching {
		return cell{word, c.base, c.pace, c.past}
	}
	next := cell{word, lk.now, lk.pace(), nil}
	if c != nil {
		next.past = c.then(lk.under == nil)
	} else if meta.meter.Usage(lk.slotWord, lk.now) > 0 {
		next.past = &past{born: lk.now, previousSince: lk.now, plain: meta.meter.Receipt(lk.slotWord, lk.now)}
	}
	return next
}

// carryCell returns a frozen cell as the next table has it, whose limit took effect at since.
func carryCell(c *cell, from, to *limitVersion, since int64) cell {
	next := cell{atomic.LoadUint64(&c.word) &^ shard.Frozen, c.base, c.pace, c.past}
	if c.past == nil || from.bucket.Pace == to.bucket.Pace {
		return next
	}
	if since = max(since, c.base); c.follows() {
		next = cell{1 + to.bucket.Convert(c.usage(next.word, since), c.pace), since, to.bucket.Pace, c.then(true)}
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
	weight := ver.bucket.Convert(c.usage(atomic.LoadUint64(&c.word), now), c.pace)
	if weight == 0 && c.past != nil {
		return min(ver.bucket.Owed(c.past.plain, now), 1)
	}
	return weight
}
