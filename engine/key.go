package engine

import "github.com/weir/weir/algorithms"

// Key is a handle on one key of one Limiter, already hashed. It has the
// Limiter's verbs, for every form of key:
//
//	lim.Addr(ip).Allow()
//	lim.Uint64(accountID).Take(5)
//
// Making one allocates nothing. It may be copied, shared and kept, but not
// past a [Limiter.Restore], which gives every key a new fingerprint.
type Key struct {
	keyspace *keyspace
	fp       uint64
	under    *rate // as in its Limiter
}

// rate returns the rate that the key's calls are under while ver is in force.
func (k Key) rate(ver *limitVersion) *rate {
	if k.under != nil {
		return k.under
	}
	return &ver.rate
}

// Allow is [Limiter.Allow] for this key.
func (k Key) Allow() bool {
	if k.keyspace.isTokenBucket && k.under == nil {
		return k.keyspace.allow(k.fp)
	}
	return k.keyspace.decide(nil, k.fp, 1, allowMode, k.under)
}

// Take is [Limiter.Take] for this key.
func (k Key) Take(cost int64) (d Decision) {
	k.keyspace.decide(&d, k.fp, cost, 0, k.under)
	return
}

// Peek is [Limiter.Peek] for this key.
func (k Key) Peek(cost int64) (d Decision) {
	k.keyspace.decide(&d, k.fp, cost, algorithms.Peek, k.under)
	return
}

// Charge is [Limiter.Charge] for this key.
func (k Key) Charge(cost int64) (d Decision) {
	k.keyspace.decide(&d, k.fp, cost, algorithms.Charge, k.under)
	return
}

// Reserve is [Limiter.Reserve] for this key.
func (k Key) Reserve(estimate int64) (h Hold, d Decision) {
	k.reserveInto(&h, &d, estimate)
	return
}

// reserveInto writes through pointers, so that its callers are small enough to be
// inlined and a Hold is not copied from frame to frame.
func (k Key) reserveInto(h *Hold, d *Decision, estimate int64) {
	if k.keyspace.isPlaces {
		k.reservePlaces(h, d, estimate)
	} else {
		k.reserveSlowly(h, d, estimate)
	}
}

func (k Key) reserveSlowly(h *Hold, d *Decision, estimate int64) {
	var lk lookup
	out, serial := k.reserve(&lk, estimate, 1)
	if d.set(out); d.Allowed {
		h.set(k, &lk, estimate, serial)
	}
}

// Reset is [Limiter.Reset] for this key.
func (k Key) Reset() {
	if k.keyspace.isPlaces {
		k.resetPlaces()
		return
	}
	k.reset()
	k.keyspace.waiters.wake(k.fp)
}
