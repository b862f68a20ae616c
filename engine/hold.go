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
	// The Hold is open while ticket still has the value serial. Settling raises
	// it, and the ticket then serves another Hold.
	ticket *ticket
	serial uint64
}

// ticket is the part of a Hold that its copies share.
type ticket struct {
	atomic.Uint64
	settler Settler // nil for a Hold on a Limiter
}

var tickets = sync.Pool{New: func() any { return new(ticket) }}

// Settler corrects a charge that is kept outside any Limiter, as package
// fleet's are in Redis.
type Settler interface {
	// Settle is called at most once for a Hold. actual is not negative.
	Settle(estimate, actual int64)
}

// NewHold returns a Hold on estimate units that s has charged. It cannot be saved.
func NewHold(s Settler, estimate int64) Hold {
	h := Hold{estimate: estimate}.open()
	h.ticket.settler = s
	return h
}

// receipt records a charge, so that a refund gives back no more than is left of it.
type receipt struct {
	algorithms.Entry
	regime *regime // whose terms the entry is in
}

func (at *place) receipt() receipt {
	f := &at.table.Frame
	return receipt{f.meter.Receipt(at.word, at.now), f.regime}
}

func newHold(k Key, at *place, estimate int64) Hold {
	return Hold{key: k, estimate: estimate, receipt: at.receipt()}.open()
}

func (h Hold) open() Hold {
	h.ticket = tickets.Get().(*ticket)
	h.serial = h.ticket.Load()
	return h
}

// Settle gives the reservation's true cost; 0, or less, refunds it all. Only
// the first call counts, and Settle reports whether this was it.
//
// What exceeds the estimate is charged now, as by [Limiter.Charge]. What falls
// short of it is given back, unless time has done so already: a bucket returns
// no more than is unrefilled of the key's usage just after the reservation, a
// window refunds only the reservation's own window, and a log its own entry.
func (h Hold) Settle(actual int64) bool {
	if h.ticket == nil || !h.ticket.CompareAndSwap(h.serial, h.serial+1) {
		return false
	}
	settler := h.ticket.settler
	h.ticket.settler = nil
	tickets.Put(h.ticket)
	if settler != nil {
		settler.Settle(h.estimate, max(actual, 0))
	} else if actual > h.estimate {
		h.key.Charge(actual - h.estimate)
	} else {
		h.key.refund(h.receipt, h.estimate-max(actual, 0))
	}
	return true
}

func (k Key) refund(r receipt, units int64) {
	if units == 0 {
		return
	}
	s := k.store
	s.update(k.fp, func(at place) uint64 {
		f := &at.table.Frame
		r = s.age(r, f.regime)
		return f.meter.Refund(at.word, at.now, r.Entry, units)
	})
	s.waiters.wake(k.fp)
}

// age brings a receipt through every change of limit up to the given regime.
func (s *store) age(r receipt, to *regime) receipt {
	for r.regime != to {
		next := r.regime.next.Load()
		r = receipt{r.regime.rule.Age(r.Entry, next.start(s.clock)), next}
	}
	return r
}
