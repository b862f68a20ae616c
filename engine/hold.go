package engine

import (
	"sync"
	"sync/atomic"

	"github.com/weir/weir/algorithms"
)

// Hold is a reservation whose true cost is not yet known. One that is never
// settled keeps its charge. Copies of a Hold are the same reservation, and the
// zero Hold is inert.
type Hold struct {
	key      Key
	estimate int64
	receipt  receipt
	serial   uint64 // its place among its key's resets, and on a bucket in its ledger
	// The Hold is unsettled while state's counter equals generation. Settle raises
	// the counter, so state can be reused by another Hold without reviving this
	// one.
	state      *holdState
	generation uint64
}

// holdState is the part of a Hold that its copies share.
type holdState struct {
	atomic.Uint64
	settler Settler // nil for a Hold on a Limiter
}

var holdStates = sync.Pool{New: func() any { return new(holdState) }}

// Settler corrects a charge that is kept outside any Limiter, as package
// fleet's are in Redis.
type Settler interface {
	// Settle is called at most once for a Hold. actual is not negative.
	Settle(estimate, actual int64)
}

// NewHold returns a Hold on estimate units that s has charged. It cannot be saved.
func NewHold(s Settler, estimate int64) Hold {
	h := Hold{estimate: estimate}
	h.open()
	h.state.settler = s
	return h
}

// receipt records a charge, so that a refund gives back no more than is left of
// it. For a Hold on a bucket it is the estimate, at the instant of the reservation.
type receipt struct {
	algorithms.Entry
	version *limitVersion // the limit under which Entry was recorded; nil for a key in a cell
}

func (lk *lookup) receipt() receipt {
	meta := &lk.table.Meta
	return receipt{meta.meter.Receipt(lk.word, lk.now), meta.version}
}

// set makes h a reservation of the charge that lk has just committed.
func (h *Hold) set(k Key, lk *lookup, estimate int64, serial uint64) {
	h.key, h.estimate, h.serial = k, estimate, serial
	// These are lk.ownReceipt and lk.receipt, without a copy that would stall the processor.
	if h.receipt.version = lk.recordedUnder(); k.keyspace.isBucket {
		h.receipt.Entry = algorithms.Entry{At: lk.now, Units: estimate}
	} else {
		h.receipt.Entry = lk.table.Meta.meter.Receipt(lk.word, lk.now)
	}
	h.open()
}

func (h *Hold) open() {
	h.state = holdStates.Get().(*holdState)
	h.generation = h.state.Load()
}

// Settle gives the reservation's true cost; 0, or less, refunds it all. Only
// the first call counts, and Settle reports whether this was it.
//
// A cost above the estimate is charged now, as by [Limiter.Charge]. Unused units
// are given back, unless time has returned them already. A bucket refunds at
// most the lowest that the key's usage has been since the reservation.
// A window refunds only the reservation's own window, and a log its own entry.
// A Hold from before a Reset of its key refunds nothing. Places are freed whatever the cost.
func (h Hold) Settle(actual int64) bool { return h.settle(actual) }

// Release is Settle at the estimate: a rate keeps its charge, and places are freed.
func (h Hold) Release() bool { return h.settle(h.estimate) }

func (h *Hold) settle(actual int64) bool {
	if h.state == nil || !h.state.CompareAndSwap(h.generation, h.generation+1) {
		return false
	}
	settler := h.state.settler
	h.state.settler = nil
	holdStates.Put(h.state)
	switch {
	case settler != nil:
		settler.Settle(h.estimate, max(actual, 0))
	case h.key.keyspace.isPlaces:
		h.key.freePlaces(h.receipt.Units, h.estimate)
	case h.key.keyspace.isBucket && h.estimate > 0:
		h.key.settleBucket(&h.receipt, h.serial, h.estimate-max(actual, 0))
	case actual > h.estimate:
		h.key.Charge(actual - h.estimate)
	default:
		h.key.refund(&h.receipt, h.serial, h.estimate-max(actual, 0))
	}
	return true
}

// refund gives units back to a window or a log. It takes no lock until the
// keyspace has had a Reset.
func (k Key) refund(r *receipt, serial uint64, units int64) {
	if units == 0 {
		return
	}
	if !k.tryRefund(r, units, false) {
		s := k.lockLedgers()
		if !s.resets.since(k.fp, serial) {
			k.tryRefund(r, units, true)
		}
		s.mu.Unlock()
	}
	k.keyspace.waiters.wake(k.fp)
}

// tryRefund reports false, having done nothing, if it needs the key's ledger lock.
func (k Key) tryRefund(r *receipt, units int64, locked bool) bool {
	ks := k.keyspace
	var lk lookup
	for locked || ks.ledgers.Load() == nil {
		// The table is found before the check that counts; see fenceRefunds.
		if ks.find(&lk, k.fp); !locked && ks.ledgers.Load() != nil {
			break
		}
		meta := &lk.table.Meta
		if r.version != meta.version {
			*r = ks.ageReceipt(*r, meta.version)
		}
		if ks.commit(&lk, k.fp, meta.meter.Refund(lk.word, lk.now, r.Entry, units)) {
			return true
		}
	}
	return false
}

// ageReceipt converts the receipt of any algorithm but a bucket through each later
// version of the limit, up to to.
func (ks *keyspace) ageReceipt(r receipt, to *limitVersion) receipt {
	for r.version != to {
		next := r.version.next.Load()
		next.start(ks.clock)
		_, shift := next.windows()
		r.At, r.version = r.At+shift, next
	}
	return r
}
