package engine

import (
	"sync/atomic"

	"github.com/weir/weir/algorithms"
)

const (
	// Logs are shrunk to the largest size that would leave 1/spareDivisor of the
	// cap free, so that a pass over a shard frees enough to pay for itself.
	spareDivisor = 5
	// minEntriesPerKey is the room for each key with which that is always possible.
	minEntriesPerKey = algorithms.MinShrunkSize * spareDivisor / (spareDivisor - 1)
	// A pass over a shard ends once the entries are this far under their cap. One shard
	// may have all of them, and a single call must not copy them all.
	enoughSpare = 1 << 16
)

// merger keeps a sliding log's entries under their cap, without dropping a key.
type merger struct {
	busy atomic.Bool
	next atomic.Uint64 // a fingerprint of the shard to start at
}

func (ks *keyspace) entryCap() int64 {
	return max(int64(ks.maxEntries), ks.keys.Load()*minEntriesPerKey)
}

// overEntryCap reports whether the entries exceed their cap by more than cap/divisor.
func (ks *keyspace) overEntryCap(divisor int64) bool {
	most := ks.entryCap()
	return ks.entries.Load()-most > most/divisor
}

// mergeLogs shrinks the longest logs, a shard at a time, until the entries are
// under their cap. As in evict, one caller does so, and others join it only past
// a margin. Each stops after one pass over the shards, which frees a fifth of the
// cap, or other callers' writes could keep it here for ever.
func (ks *keyspace) mergeLogs() {
	if !ks.overEntryCap(anyExcess) {
		return
	}
	if ks.merger.busy.CompareAndSwap(false, true) {
		defer ks.merger.busy.Store(false)
	} else if !ks.overEntryCap(overshootDivisor) {
		return
	}
	var counts algorithms.SizeCounts
	for _, p := range ks.parts(0) {
		countSizes(p.table, &counts)
	}
	most := ks.entryCap()
	size := counts.SizeToFree(ks.entries.Load() - (most - most/spareDivisor))
	for at, p := range ks.parts(ks.merger.next.Load()) {
		if !ks.overEntryCap(anyExcess) {
			return
		}
		ks.merger.next.Store(p.after(at))
		ks.shrinkLogs(p.table, size)
	}
}

func countSizes(t *table, counts *algorithms.SizeCounts) {
	if t != emptyTable {
		t.Meta.indirect.CountSizes(counts)
	}
}

// shrinkLogs shrinks t's logs that have room for more than size entries, until there is enoughSpare.
func (ks *keyspace) shrinkLogs(t *table, size int64) {
	var counts algorithms.SizeCounts
	if countSizes(t, &counts); counts.Excess(size) <= 0 {
		return
	}
	for fp, word := range t.All() {
		// A Size of 0 may mean that the log has just been replaced.
		if room := t.Meta.indirect.Size(word); room > size || room == 0 {
			if ks.shrinkLog(fp, size); ks.entryCap()-ks.entries.Load() >= enoughSpare {
				return
			}
		}
	}
}

// shrinkLog is update without the check of the caps, which would recurse.
func (ks *keyspace) shrinkLog(fp uint64, size int64) {
	var lk lookup
	for {
		ks.find(&lk, fp)
		logs := lk.table.Meta.indirect
		switch next := logs.Shrink(lk.word, lk.now, size); next {
		case lk.word:
			return
		case algorithms.Conflict:
			backOff()
		case algorithms.Full:
			ks.makeRoom(&lk, fp)
		default:
			if won, grown := logs.Swap(lk.wordAddr, lk.word, next); won {
				ks.entries.Add(grown)
				return
			}
		}
	}
}
