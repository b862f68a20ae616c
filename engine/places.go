package engine

import (
	"sync/atomic"

	"github.com/weir/weir/algorithms"
)

// Time never frees a place, so a hold must always know whether it still has one. The
// record of resets, which errs towards refunding nothing, would leak places. Instead
// a key's word has a generation, and a hold frees only places of its own.
//
// A Reset gives its key the keyspace's next generation. A new key starts with the
// latest, which is past that of any hold from before a Reset.

// roomScan is about how many keys one call reads to find room for a new one, at the cap.
const roomScan = 1 << 16

// The states of tableMeta.scan. Whoever leaves a key with no place goes back to the first.
const (
	unscanned = iota
	scanning
	allHeld
)

// reservePlaces is reserveInto with a fast path that reads no clock.
func (k Key) reservePlaces(h *Hold, d *Decision, n int64) {
	ks := k.keyspace
	t := ks.tableFor(k.fp)
	if wordAddr := t.Find(k.fp); wordAddr != nil && n > 0 {
		word, capacity := atomic.LoadUint64(wordAddr), uint64(k.rate(t.Meta.version).Capacity)
		if held := algorithms.Held(word) + uint64(n); int64(word) > 0 && held <= capacity && t.Meta.version == ks.unqueued.Load() {
			// As in decide, the results are written before the CAS.
			d.Allowed, d.Remaining = true, int64(capacity-held)
			h.key, h.estimate, h.receipt.Units, h.receipt.version = k, n, algorithms.Generation(word), t.Meta.version
			if h.open(); atomic.CompareAndSwapUint64(wordAddr, word, word+uint64(n)) {
				return
			}
			holdStates.Put(h.state)
			*h = Hold{}
			backOff()
		}
	}
	k.reserveSlowly(h, d, n)
}

// freePlaces gives back n places of the given generation.
func (k Key) freePlaces(generation, n int64) {
	ks := k.keyspace
	t := ks.tableFor(k.fp)
	if wordAddr := t.Find(k.fp); wordAddr != nil {
		word := atomic.LoadUint64(wordAddr)
		next := algorithms.Free(word, generation, n)
		if int64(word) > 0 && t.Meta.version == ks.version.Load() && atomic.CompareAndSwapUint64(wordAddr, word, next) {
			if t.Meta.scan.Load() != unscanned || ks.unqueued.Load() == nil {
				k.notePlacesFreed(t, next)
			}
			return
		}
	}
	k.notePlacesFreed(ks.update(k.fp, toAdjust, func(word uint64) uint64 { return algorithms.Free(word, generation, n) }))
}

// resetPlaces frees all the key's places.
func (k Key) resetPlaces() {
	ks := k.keyspace
	k.notePlacesFreed(ks.update(k.fp, toReset, func(word uint64) uint64 {
		if algorithms.Held(word) == 0 {
			return word
		}
		return algorithms.InGeneration(algorithms.Rested, ks.generation.Add(1))
	}))
}

// notePlacesFreed follows the write of word to t.
func (k Key) notePlacesFreed(t *table, word uint64) {
	if algorithms.Held(word) == 0 && t.Meta.scan.Load() != unscanned {
		t.Meta.scan.Store(unscanned)
	}
	k.keyspace.waiters.wake(k.fp)
}

// holdsPlaces reports whether places of the given generation still count against the key.
func (k Key) holdsPlaces(generation int64) bool {
	var lk lookup
	k.keyspace.find(&lk, k.fp)
	return algorithms.Free(lk.word, generation, 1) != lk.word
}

// hasRoom reports whether a limiter of places can track the key, which it did not just
// now. At the cap it drops keys that hold none, and never any other.
func (ks *keyspace) hasRoom(fp uint64) bool {
	full := func() bool { return ks.keys.Load() >= int64(ks.maxKeys) }
search:
	for from, scanned := ks.evictor.next.Load(), 0; full(); {
		for at, p := range ks.parts(from) {
			if p.table == emptyTable || p.table.Meta.scan.Load() == allHeld {
				continue
			}
			ks.evictor.next.Store(p.after(at))
			keys, found := scanPlaces(p.table)
			if found {
				// The drop may lose to a rebuild or a split, so the search goes on from these same keys.
				ks.drop(p, restedOnly)
				from, _ = p.layout.Range(at)
				continue search
			}
			if scanned += keys; !full() {
				return true
			} else if scanned >= roomScan {
				break
			}
		}
		// The last room may have gone to this very key.
		wordAddr := ks.locate(fp).table.Find(fp)
		return wordAddr != nil && atomic.LoadUint64(wordAddr)<<1 != 0 || !full()
	}
	return true
}

// scanPlaces reads t's keys until one holds no place, and reports whether it found one.
func scanPlaces(t *table) (keys int, found bool) {
	t.Meta.scan.CompareAndSwap(unscanned, scanning)
	for _, word := range t.All() {
		if keys++; algorithms.Held(word) == 0 {
			return keys, true
		}
	}
	t.Meta.scan.CompareAndSwap(scanning, allHeld)
	return keys, false
}
