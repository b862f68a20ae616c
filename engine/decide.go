package engine

import (
	"sync/atomic"
	"time"

	"github.com/weir/weir/algorithms"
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

// allow is decide for Allow on a token bucket under its own limit, the commonest call of all. It
// makes no call on its way, and the fewer its instructions, the more cache misses overlap.
func (ks *keyspace) allow(fp uint64) bool {
	t := ks.tableFor(fp)
	wordAddr, meta := t.Find(fp), &t.Meta
	if wordAddr == nil {
		return ks.decideNew(nil, t, fp, 1, allowMode)
	}
	word, now, recheckUpTo := atomic.LoadUint64(wordAddr), ks.cache.Load(), recheckWait
	if now <= 0 {
		now, recheckUpTo = ks.clock.Refresh(), 0
	}
	if ver := ks.unqueued.Load(); ver == meta.version && isPlain(word) && meta.covers(now) {
		next, lack := ver.bucket.Try(word, now-meta.base, 1)
		switch {
		case lack > 0:
			if !ver.bucket.RefillsWithin(lack, recheckUpTo) && atomic.LoadUint64(wordAddr) == word {
				return false
			}
		case atomic.CompareAndSwapUint64(wordAddr, word, next):
			if shouldRefresh(next^fp) && recheckUpTo != 0 {
				ks.clock.Refresh()
			}
			return true
		default:
			backOff()
		}
	}
	return ks.decide(nil, fp, 1, allowMode, nil)
}

// decide answers one call, in d unless that is nil, and reports whether it was
// allowed. It is the fast path, for a tracked key in an up-to-date table with no
// contention or waiter, and keeps its state in registers. All else goes to
// decideSlow.
func (ks *keyspace) decide(d *Decision, fp uint64, cost int64, mode algorithms.Mode, under *rate) bool {
	if under != nil {
		return ks.decideUnder(d, fp, cost, mode, under)
	}
	t := ks.tableFor(fp)
	wordAddr, meta := t.Find(fp), &t.Meta
	if wordAddr == nil {
		return ks.decideNew(d, t, fp, cost, mode)
	}
	if uint64(cost-1) < uint64(meta.version.Capacity) {
		word, now := atomic.LoadUint64(wordAddr), ks.cache.Load()
		for recheckUpTo := recheckWait; ; now = 0 {
			if now <= 0 {
				if ks.denying.Load() && ks.denyByCache(d, meta, wordAddr, cost, mode) {
					return false
				}
				now, recheckUpTo = ks.preciseNow(), 0
			}
			if !isPlain(word) || !meta.covers(now) {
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
				if !isFinal(out, recheckUpTo) {
					continue
				}
				if ks.precise && out.RetryAfter > recheckWait && !ks.denying.Load() {
					ks.denying.Store(true)
				}
				if atomic.LoadUint64(wordAddr) == word { // commit says why
					return out.RetryAfter == 0
				}
				break
			}
			if ks.isIndirect && !algorithms.SameEntries(word, next) {
				if ks.commit(&lookup{table: t, wordAddr: wordAddr, word: word, now: now}, fp, next) {
					return true
				}
				break
			}
			if !atomic.CompareAndSwapUint64(wordAddr, word, next) {
				backOff()
				break
			}
			if shouldRefresh(next^fp) && recheckUpTo != 0 {
				ks.clock.Refresh()
			}
			return true
		}
	}
	return ks.decideSlowly(d, fp, cost, mode, nil)
}

// decideNew is decide for a key that t had no slot for.
func (ks *keyspace) decideNew(d *Decision, t *table, fp uint64, cost int64, mode algorithms.Mode) bool {
	lk := lookup{table: t, recheckUpTo: recheckWait}
	if lk.now = ks.cache.Load(); lk.now <= 0 {
		lk.now, lk.recheckUpTo = ks.preciseNow(), 0
	}
	if ver := ks.unqueued.Load(); ver != nil && ver == t.Meta.version && t.Meta.covers(lk.now) && !ks.isPlaces {
		next, out := lk.step(cost, mode)
		if d.set(out); ks.commit(&lk, fp, next) {
			return out.RetryAfter == 0
		}
	}
	return ks.decideSlowly(d, fp, cost, mode, nil)
}

// denyByCache reports whether the cached time denies a call with a long wait, and if so fills d.
// It is for algorithms that admit only at the precise time. It is wasted on an admission, so it is
// tried only once such a denial has set ks.denying, which each sweep clears.
func (ks *keyspace) denyByCache(d *Decision, meta *tableMeta, wordAddr *uint64, cost int64, mode algorithms.Mode) bool {
	word, now := atomic.LoadUint64(wordAddr), ks.clock.Cache().Load()
	if now <= 0 || !isPlain(word) || !meta.covers(now) || meta.version != ks.unqueued.Load() {
		return false
	}
	next, out := meta.meter.Step(word, now, cost, mode|algorithms.Peek)
	if next != word || out.RetryAfter <= recheckWait || atomic.LoadUint64(wordAddr) != word {
		return false
	}
	d.set(out)
	return true
}

// isPlain reports whether a slot's word is its key's state: not absent, frozen, or in a cell.
func isPlain(word uint64) bool { return word-1 < algorithms.Unused-1 }

func (ks *keyspace) decideSlowly(d *Decision, fp uint64, cost int64, mode algorithms.Mode, under *rate) bool {
	var lk lookup
	lk.prepare(under, cost, mode)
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
//
//go:noinline
func backOff() {
	for range 4000 {
	}
}

// preciseNow returns the precise time, and refreshes the clock's cache if this
// keyspace uses it.
func (ks *keyspace) preciseNow() int64 {
	if ks.precise && !ks.denying.Load() {
		return ks.clock.NowNano()
	}
	return ks.clock.Refresh()
}

// decideSlow answers any call, retrying until it has a final denial or has
// committed its word. lk must be prepared for the call, and is left with the
// resulting word and the instant of the decision.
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
		if lk.word == 0 && ks.isPlaces && cost > 0 && out.RetryAfter == 0 {
			if mode&algorithms.Charge == 0 && !ks.hasRoom(fp) {
				return algorithms.Outcome{RetryAfter: algorithms.PlaceWait}
			}
			if next != 0 {
				next = algorithms.InGeneration(next, ks.generation.Load())
			}
		}
		if !isFinal(out, lk.recheckUpTo) {
			lk.recheckUpTo = 0
		} else if ks.commit(lk, fp, next) {
			return out
		}
	}
}
