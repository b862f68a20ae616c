package engine

import (
	"sync/atomic"
	"time"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/shard"
)

const (
	allowMode = algorithms.NoDelay | algorithms.RetryAfterOnly
	// firstInLine marks the call of a key's first waiter. No Meter reads it.
	firstInLine algorithms.Mode = 1 << 7
	// A denial at the cached time is checked again at the precise time if its wait
	// is recheckWait or less, because a stale cache might be its only cause.
	recheckWait = int64(time.Second)
	// maxStalls is how many times a caller finds a word unchanged, while another
	// writer is about to replace it, before it stops waiting for that writer.
	maxStalls = 16
)

// decide answers one call, in d unless that is nil, and reports whether it was
// allowed. It is the fast path, for a tracked key in an up-to-date table with no
// contention or waiter, and keeps its state in registers. All else goes to
// decideSlow.
func (ks *keyspace) decide(d *Decision, fp uint64, cost int64, mode algorithms.Mode) bool {
	t := ks.shards.For(fp).Table()
	if wordAddr, meta := t.Find(fp), &t.Meta; wordAddr != nil && uint64(cost-1) < meta.capacity {
		word, now := atomic.LoadUint64(wordAddr), ks.cache.Load()
		for recheckUpTo := recheckWait; ; now = 0 {
			if now <= 0 {
				now, recheckUpTo = ks.preciseNow(), 0
			}
			if int64(word) <= 0 || !meta.covers(now) {
				break
			}
			if meta.version != ks.unqueued.Load() {
				// As one condition, this would cost the usual case three instructions.
				if meta.version != ks.version.Load() || ks.waiters.mayHave(fp) {
					break
				}
			}
			next, out := meta.meter.Step(word, now, cost, mode)
			// Fill d before the CAS: writing it afterwards stalls a caller that copies
			// d.
			d.set(out)
			if next == word {
				if isFinal(out, recheckUpTo) {
					return out.RetryAfter == 0
				}
				continue
			}
			if meta.indirect != nil {
				if ks.commit(&lookup{t, wordAddr, word, now, 0}, fp, next) {
					return true
				}
				break
			}
			if !atomic.CompareAndSwapUint64(wordAddr, word, next) {
				ks.backOff()
				break
			}
			if shouldRefresh(next ^ fp) {
				ks.clock.Refresh()
			}
			return true
		}
	}
	var lk lookup
	out := ks.decideSlow(&lk, fp, cost, mode)
	d.set(out)
	return out.RetryAfter == 0
}

// isFinal reports whether out needs no second look at the precise time: it is an
// admission, or its wait exceeds recheckUpTo. A RetryAfter of 0 wraps round to
// the largest uint64.
func isFinal(out algorithms.Outcome, recheckUpTo int64) bool {
	return uint64(out.RetryAfter-1) >= uint64(recheckUpTo)
}

// shouldRefresh picks one admission in 256, by a hash of bits, to refresh the
// clock's cache. The cache's own timer runs late when every core is busy
// deciding.
func shouldRefresh(bits uint64) bool { return bits*0x9e3779b97f4a7c15>>56 == 0 }

// backOff spins for about a microsecond after a lost race for a word, so that
// the winner keeps the cache line. Cores that pass one line back and forth get
// less done than one core alone.
func (ks *keyspace) backOff() {
	ks.reach(traceLost)
	for range 4000 {
	}
}

// preciseNow returns the precise time, and refreshes the clock's cache if this
// keyspace uses it.
func (ks *keyspace) preciseNow() int64 {
	if ks.precise {
		return ks.clock.NowNano()
	}
	return ks.clock.Refresh()
}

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
}

// decideSlow answers any call, retrying until it has a final denial or has
// committed its word. It leaves in lk the resulting word and the instant of the
// decision.
func (ks *keyspace) decideSlow(lk *lookup, fp uint64, cost int64, mode algorithms.Mode) algorithms.Outcome {
	lk.recheckUpTo = recheckWait
	for stuck := 0; ; stuck++ {
		last := lk.word
		ks.find(lk, fp)
		if lk.word != last {
			stuck, mode = 0, mode&^algorithms.TakeOver
		} else if stuck > maxStalls {
			mode |= algorithms.TakeOver
		}
		var next uint64
		var out algorithms.Outcome
		if mode&firstInLine == 0 && ks.waiters.mayHave(fp) {
			next, out = lk.stepBehind(ks.waiters.firstCost(fp), cost, mode)
		} else {
			next, out = lk.step(cost, mode)
		}
		if !isFinal(out, lk.recheckUpTo) {
			lk.recheckUpTo = 0
		} else if ks.commit(lk, fp, next) {
			return out
		}
	}
}

// step calls the meter's Step, and also handles the costs that Step does not
// take: 0 is always allowed, and one that is negative or too large never is.
func (lk *lookup) step(cost int64, mode algorithms.Mode) (uint64, algorithms.Outcome) {
	meta := &lk.table.Meta
	if cost > 0 && (cost <= meta.version.Capacity || mode&algorithms.Charge != 0) {
		return meta.meter.Step(lk.word, lk.now, min(cost, meta.version.Ceiling), mode)
	}
	next, out := meta.meter.Step(lk.word, lk.now, 0, algorithms.Peek)
	out.RetryAfter, out.Delay = 0, 0
	if cost != 0 {
		out.RetryAfter = int64(Never)
	}
	return next, out
}

// update replaces a key's word with what change makes of it at the precise time.
func (ks *keyspace) update(fp uint64, change func(lk lookup) uint64) {
	var lk lookup
	for {
		ks.find(&lk, fp)
		if ks.commit(&lk, fp, change(lk)) {
			return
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
	sh := ks.shards.For(fp)
	for {
		t := sh.Table()
		lk.table, lk.wordAddr, lk.word = t, t.Find(fp), 0
		if lk.wordAddr != nil {
			lk.word = atomic.LoadUint64(lk.wordAddr)
		}
		if lk.now = ks.cache.Load(); lk.recheckUpTo == 0 || lk.now <= 0 || !t.Meta.covers(lk.now) {
			lk.now, lk.recheckUpTo = ks.preciseNow(), 0
		}
		if lk.word&shard.Frozen == 0 && t.Meta.covers(lk.now) && t.Meta.version == ks.version.Load() {
			return
		}
		ks.rebuild(sh, t)
	}
}

// commit replaces the word that lk found with next, and evicts keys if that
// passes a cap. If it reports false no usage has changed, and the caller starts
// again from find.
func (ks *keyspace) commit(lk *lookup, fp, next uint64) bool {
	switch next {
	case lk.word:
		return true
	case algorithms.Conflict:
		ks.backOff()
		return false
	case algorithms.Full:
		ks.rebuild(ks.shards.For(fp), lk.table)
		return false
	}
	ks.reach(traceComputed)
	if lk.wordAddr == nil {
		if lk.wordAddr = lk.table.Insert(fp); lk.wordAddr == nil {
			ks.rebuild(ks.shards.For(fp), lk.table)
			return false
		}
		ks.reach(traceInserted)
	}
	var added newcomer
	if lk.word == 0 { // weighed now, since others can write to the key once it is stored
		added = newcomer{fp, lk.table.Meta.meter.Usage(next, lk.now), lk.table.Meta.version}
	}
	var won bool
	var grown int64
	if indirect := lk.table.Meta.indirect; indirect != nil {
		won, grown = indirect.Swap(lk.wordAddr, lk.word, next)
	} else {
		won = atomic.CompareAndSwapUint64(lk.wordAddr, lk.word, next)
	}
	if !won {
		ks.backOff()
		return false
	}
	ks.reach(traceStored)
	over := lk.word == 0 && ks.keys.Add(1) > int64(ks.maxKeys)
	short := grown != 0 && ks.entries.Add(grown) > int64(ks.maxEntries)
	lk.word = next
	if lk.recheckUpTo != 0 && shouldRefresh(next^fp) {
		ks.clock.Refresh()
	}
	if over {
		ks.evict(added)
	}
	if short {
		ks.mergeLogs()
	}
	return true
}
