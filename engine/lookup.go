package engine

import (
	"sync/atomic"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/shard"
)

// lookup is what find learned of a key: its word, and the table that was current
// at the instant now.
type lookup struct {
	table    *table
	wordAddr *uint64 // nil if the key has no slot
	word     uint64
	now      int64
	// A denial whose wait is recheckUpTo or less must be checked again at the
	// precise time. 0 means that now is precise, and that find will keep it so.
	recheckUpTo int64
	fullTables  uint8 // how many this call has met

	// In a table with cells, inCell says that word is not the slot's: it is that of the
	// key's cell, or if switching is set, the usage converted for the cell that a write
	// gives it. Either is in the ticks of cellPace.
	inCell, switching  bool
	intent             intent // the caller sets this and under; see prepare
	under              *rate
	slotWord, cellWord uint64 // as they were read
	cellPace           *algorithms.Pace
}

// prepare says which call lk is for. Without it, lk is for adjusting the key as it is.
func (lk *lookup) prepare(under *rate, cost int64, mode algorithms.Mode) {
	if lk.under, lk.intent = under, toSpend; cost <= 0 || mode&algorithms.Peek != 0 {
		lk.intent = toPeek
	}
}

// rate returns the rate that the call is under.
func (lk *lookup) rate() *rate { return Key{under: lk.under}.rate(lk.table.Meta.version) }

// step calls the meter's Step, and also handles the costs that Step does not
// take: 0 is always allowed, and one that is negative or too large never is.
func (lk *lookup) step(cost int64, mode algorithms.Mode) (uint64, algorithms.Outcome) {
	if meta := &lk.table.Meta; lk.under == nil && !lk.inCell && uint64(cost-1) < uint64(meta.version.Capacity) {
		return meta.meter.Step(lk.word, lk.now, cost, mode)
	}
	return lk.stepAny(cost, mode)
}

func (lk *lookup) stepAny(cost int64, mode algorithms.Mode) (next uint64, out algorithms.Outcome) {
	r, meta := lk.rate(), &lk.table.Meta
	possible := cost > 0 && (cost <= r.Capacity || mode&algorithms.Charge != 0)
	units := min(cost, r.Ceiling)
	if !possible {
		units, mode = 0, algorithms.Peek
	}
	switch {
	case lk.inCell:
		next, out = lk.stepCell(r, units, mode)
	case lk.under != nil:
		next, out = meta.counting.StepUnder(r.terms(), lk.word, lk.now, units, mode)
	default:
		next, out = meta.meter.Step(lk.word, lk.now, units, mode)
	}
	if !possible {
		if out.RetryAfter, out.Delay = 0, 0; cost != 0 {
			out.RetryAfter = int64(Never)
		}
	}
	return next, out
}

// update replaces a key's word with what change makes of it at the precise time. It
// returns the table that it wrote to, and the new word.
func (ks *keyspace) update(fp uint64, intent intent, change func(word uint64) uint64) (*table, uint64) {
	lk := lookup{intent: intent}
	for {
		ks.find(&lk, fp)
		if ks.commit(&lk, fp, change(lk.word)) {
			return lk.table, lk.word
		}
	}
}

// find looks up a key's word into lk, first rebuilding its table if that is
// frozen or out of date.
//
// The order of the loads matters. The word comes before the clock, so that a
// precise time is never older than the word. The clock comes before the limit's
// version; see limitVersion.since.
func (ks *keyspace) find(lk *lookup, fp uint64) {
	for {
		t := ks.tableFor(fp)
		lk.table, lk.wordAddr, lk.word = t, t.Find(fp), 0
		if lk.wordAddr != nil {
			lk.word = atomic.LoadUint64(lk.wordAddr)
		}
		if t.Meta.cells.all != nil {
			if lk.slotWord, lk.cellWord = lk.word, 0; lk.cell() != nil {
				lk.cellWord = atomic.LoadUint64(&lk.cell().word)
			}
		}
		if lk.now = ks.cache.Load(); lk.recheckUpTo == 0 || lk.now <= 0 || !t.Meta.covers(lk.now) {
			lk.now, lk.recheckUpTo = ks.preciseNow(), 0
		}
		switch {
		case lk.word&shard.Frozen != 0 || !t.Meta.covers(lk.now) || t.Meta.version != ks.version.Load():
			if p := ks.locate(fp); p.table == t {
				ks.rebuild(p)
			}
		case t.Meta.cells.all == nil || lk.resolve():
			return
		default:
			lk.recheckUpTo = 0
		}
	}
}

// commit replaces the word that lk found with next, and evicts keys if that
// passes a cap. If it reports false no usage has changed, and the caller starts
// again from find.
func (ks *keyspace) commit(lk *lookup, fp, next uint64) bool {
	if lk.inCell {
		return ks.commitCell(lk, fp, next)
	}
	switch next {
	case lk.word:
		// The clock was read after the word. If another call wrote in between, the two
		// may never have held together. A key with no word is rested at any time.
		return lk.word == 0 || atomic.LoadUint64(lk.wordAddr) == lk.word
	case algorithms.Conflict:
		backOff()
		return false
	case algorithms.Full:
		ks.makeRoom(lk, fp)
		return false
	}
	if lk.wordAddr == nil {
		if lk.wordAddr = lk.table.Insert(fp); lk.wordAddr == nil {
			ks.makeRoom(lk, fp)
			return false
		}
	}
	meta := &lk.table.Meta
	// A word that refers to more is weighed now, since others can write to that once it is stored.
	weighed, added := lk.word == 0 && (ks.isIndirect || !isPlain(next)), newcomer{fp: fp, version: meta.version}
	if weighed {
		added.usage = meta.weight(next, lk.now)
	}
	var won bool
	var grown int64
	if ks.isIndirect {
		won, grown = meta.indirect.Swap(lk.wordAddr, lk.word, next)
	} else {
		won = atomic.CompareAndSwapUint64(lk.wordAddr, lk.word, next)
	}
	if !won {
		backOff()
		return false
	}
	over := lk.word == 0 && ks.keys.Add(1) > int64(ks.maxKeys)
	short := grown != 0 && ks.entries.Add(grown) > int64(ks.maxEntries)
	lk.word = next
	if lk.recheckUpTo != 0 && shouldRefresh(next^fp) {
		ks.clock.Refresh()
	}
	if over {
		if !weighed {
			added.usage = meta.weight(next, lk.now)
		}
		ks.evict(added)
	}
	if short {
		ks.mergeLogs()
	}
	return true
}
