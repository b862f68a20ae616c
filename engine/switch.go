package engine

import (
	"sync/atomic"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/shard"
)

// This file reads and writes a key through its cell, and switches it to another pace.
//
// A call at the cell's pace is one CAS on the cell's word. Any other freezes that
// word, fills a new cell with the usage converted and its own cost added, and
// commits both by a CAS on the slot. A frozen cell stays the key's state until
// someone replaces it, so a caller that stalls in between blocks nobody.

// intent is what a lookup is for, which decides the pace that its word is in.
type intent uint8

const (
	toAdjust intent = iota // the key's own, as for a refund
	toReset                // the same, and what overflows the word goes too
	toPeek                 // the call's
	toSpend                // the call's, and the key takes it on even if the call is denied
)

func (lk *lookup) cell() *cell { return lk.table.Meta.cells.find(lk.slotWord) }

// keepsPace reports whether the key's cell is under the rate that lk is for.
func (lk *lookup) keepsPace(c *cell) bool {
	return lk.intent < toPeek || c.pace == lk.rate().bucket.Pace && c.follows() == (lk.under == nil)
}

// resolve finishes find in a table that has cells. It reports false if it needs the
// precise time, which a switch does so that a key's paces are in order of time.
func (lk *lookup) resolve() bool {
	c := lk.cell()
	if lk.inCell, lk.switching = c != nil, false; lk.inCell {
		lk.word, lk.now, lk.cellPace = lk.cellWord&^shard.Frozen, max(lk.now, c.base), &c.pace
		if lk.keepsPace(c) && !c.overflows() && (lk.intent < toPeek || c.pace.Origin(lk.now) == c.origin()) {
			return true
		}
	} else if lk.intent < toPeek || lk.under == nil {
		return true
	}
	stored := lk.stored()
	if lk.recheckUpTo != 0 && (c != nil || stored.Units+stored.Part > 0) {
		return false
	}
	if lk.inCell, lk.switching = true, true; lk.intent >= toPeek {
		lk.cellPace = &lk.rate().bucket.Pace
	}
	lk.word = 1 + lk.pace().Owed(stored, lk.now)
	return true
}

// stored returns all the usage that lk found on a bucket.
func (lk *lookup) stored() algorithms.Entry {
	if c := lk.cell(); c != nil {
		return c.usage(lk.cellWord, lk.now)
	}
	if lk.table.Meta.cells.all != nil {
		return lk.table.Meta.meter.Receipt(lk.slotWord, lk.now)
	}
	return lk.table.Meta.meter.Receipt(lk.word, lk.now)
}

// pace returns the pace that a bucket's lk.word is in.
func (lk *lookup) pace() algorithms.Pace {
	if lk.inCell {
		return *lk.cellPace
	}
	return lk.table.Meta.version.bucket.Pace
}

// origin returns the instant from which lk.word counts.
func (lk *lookup) origin() int64 {
	switch {
	case !lk.inCell:
		return lk.table.Meta.base
	case lk.switching:
		return lk.now
	}
	return lk.cell().origin()
}

// usage returns as much of a bucket's usage as a word holds, in the ticks of lk.pace.
func (lk *lookup) usage() uint64 {
	return lk.pace().Drain(max(lk.word, 1)-1, lk.now-lk.origin())
}

// stepCell is a bucket's Step for a key that has a cell, or is to get one.
func (lk *lookup) stepCell(r *rate, cost int64, mode algorithms.Mode) (uint64, algorithms.Outcome) {
	next, out := r.stepBucket(lk.word, lk.now-lk.origin(), cost, mode)
	if !lk.switching {
		return next, out
	}
	if stored := lk.stored(); r.bucket.Overflows(stored) {
		if out.ResetAfter = r.bucket.Until(stored, 0); r.limit.Algorithm.Delays() && mode&algorithms.NoDelay != 0 {
			out.RetryAfter = out.ResetAfter
		} else if out.RetryAfter != 0 {
			out.RetryAfter = r.bucket.Until(stored, r.Capacity-cost)
		}
	}
	return next, out
}

// commitCell is commit for a key that has a cell, or is to get one.
func (ks *keyspace) commitCell(lk *lookup, fp, next uint64) bool {
	c, frozen := lk.cell(), lk.cellWord&shard.Frozen != 0
	if next == lk.word && (lk.intent != toSpend || lk.slotWord == 0 || c != nil && lk.keepsPace(c)) {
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
		slot, replacement := *lk, lk.nextCell(next)
		slot.word, slot.inCell = lk.slotWord, false
		won := ks.commit(&slot, fp, lk.table.Meta.cells.add(fp, replacement))
		if lk.fullTables = slot.fullTables; !won {
			return false
		}
		lk.wordAddr, lk.slotWord, lk.switching = slot.wordAddr, slot.word, false
		lk.cell().setTag(fp)
		next = replacement.first &^ shard.Frozen
	} else if lk.recheckUpTo != 0 && shouldRefresh(next^fp) {
		ks.clock.Refresh()
	}
	lk.word, lk.cellWord = next, next
	return true
}

// nextCell returns the cell that replaces the state which lk found.
func (lk *lookup) nextCell(word uint64) draft {
	c := lk.cell()
	if !lk.switching {
		return draft{*c, word}
	}
	var p *past
	stored, pace := lk.stored(), lk.pace()
	switch {
	case c != nil:
		p = c.then(lk.under == nil && (lk.intent >= toPeek || c.follows()))
	case stored.Units+stored.Part > 0:
		p = &past{born: lk.now, previousSince: lk.now, plain: stored}
	}
	if lk.intent != toReset && pace.Overflows(stored) { // then lk.word is the ceiling, and can only fall
		return newCell(pace.Repay(stored, lk.now, lk.word-word), pace, p)
	}
	return draft{cell{nil, lk.now, pace, p}, pace.Word(word-1, lk.now)}
}
