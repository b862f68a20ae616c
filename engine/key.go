package engine

import "github.com/weir/weir/algorithms"

// Key is one key of one Limiter, already hashed. It has the Limiter's verbs,
// for every form of key:
//
//	lim.Addr(ip).Allow()
//	lim.Uint64(accountID).Take(5)
//
// Making one allocates nothing. It may be copied, shared and kept, but not
// past a [Limiter.Restore], which gives every key a new fingerprint.
type Key struct {
	store *store
	fp    uint64
}

// Allow is [Limiter.Allow] for this key.
func (k Key) Allow() bool { return k.store.decide(nil, k.fp, 1, allowMode) }

// Take is [Limiter.Take] for this key.
func (k Key) Take(cost int64) (d Decision) {
	k.store.decide(&d, k.fp, cost, 0)
	return
}

// Peek is [Limiter.Peek] for this key.
func (k Key) Peek(cost int64) (d Decision) {
	k.store.decide(&d, k.fp, cost, algorithms.Peek)
	return
}

// Charge is [Limiter.Charge] for this key.
func (k Key) Charge(cost int64) (d Decision) {
	k.store.decide(&d, k.fp, cost, algorithms.Charge)
	return
}

// Reserve is [Limiter.Reserve] for this key.
func (k Key) Reserve(estimate int64) (h Hold, d Decision) {
	var at place
	if d.set(k.store.resolve(&at, k.fp, estimate, 0)); d.Allowed {
		h = newHold(k, &at, estimate)
	}
	return
}

// Reset is [Limiter.Reset] for this key.
func (k Key) Reset() {
	k.store.update(k.fp, func(at place) uint64 { return min(at.word, algorithms.Rested) })
	k.store.waiters.wake(k.fp)
}
