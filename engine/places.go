package engine

import (
	"sync/atomic"

	"github.com/weir/weir/algorithms"
)

// roomScan is about how many keys are read to find room for a new one, at the cap.
const roomScan = 8192

// movePlaces is the fast path that takes n places, or frees them if n is negative.
// It reads no clock. It returns how many the key then holds, or -1 if it did nothing.
func (k Key) movePlaces(n, most int64) (held int64) {
	ks := k.keyspace
	t := ks.shards.For(k.fp).Table()
	// The table is found before ledgers is read; see fenceRefunds.
	if wordAddr := t.Find(k.fp); wordAddr != nil && t.Meta.version == ks.unqueued.Load() && ks.ledgers.Load() == nil {
		word := atomic.LoadUint64(wordAddr)
		if held = int64(word) - 1 + n; int64(word) > 0 && uint64(held) <= uint64(most) && atomic.CompareAndSwapUint64(wordAddr, word, uint64(held)+1) {
			return held
		}
	}
	return -1
}

// reservePlaces reports whether it could reserve by the fast path.
func (k Key) reservePlaces(h *Hold, d *Decision, n int64) bool {
	ver := k.keyspace.version.Load()
	capacity := k.rate(ver).Capacity
	if uint64(n-1) >= uint64(capacity) {
		return false
	}
	held := k.movePlaces(n, capacity)
	if held < 0 {
		return false
	}
	d.Allowed, d.Remaining = true, capacity-held
	h.key, h.estimate, h.receipt.version = k, n, ver
	h.open()
	return true
}

// freePlaces ends a hold on places.
func (h *Hold) freePlaces() {
	if k := h.key; k.movePlaces(-h.estimate, maxUnits) >= 0 {
		k.keyspace.waiters.wake(k.fp)
	} else {
		k.refund(h.receipt, h.serial, h.estimate)
	}
}

// hasRoom reports whether a limiter of places can track one more key. At the cap it
// drops keys that hold none, and never any other.
func (ks *keyspace) hasRoom() bool {
	for scanned, n := 0, uint64(len(ks.shards)); ks.keys.Load() >= int64(ks.maxKeys); n-- {
		if scanned >= roomScan || n == 0 {
			return false
		}
		sh := &ks.shards[ks.evictor.nextShard.Add(1)%uint64(len(ks.shards))]
		t := ks.currentTable(sh)
		for _, word := range t.All() {
			if scanned++; word == algorithms.Rested {
				ks.drop(sh, t, restedOnly)
				break
			}
		}
	}
	return true
}
