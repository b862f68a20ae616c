package fleet

import (
	"sync"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

const (
	// holdLasts is how long Redis keeps a hold's places, or takes its request to be under way,
	// unless it hears of the hold again.
	holdLasts = 10 * time.Second
	// renewHoldsAfter leaves time for several renewals to fail.
	renewHoldsAfter = 3 * time.Second
	// ownTicketTTL is the life of a ticket that never leaves its node. It matters only if the node dies.
	ownTicketTTL = 24 * time.Hour
)

// A hold is units that a request took and may have to correct: a reservation, or one claim of
// several that must all fit.
type hold struct {
	units     int64
	reserves  bool          // it outlives the decision
	ttl       time.Duration // if not 0, its caller wants a ticket
	noOverage bool
	endsLater bool // its caller will call end

	entry  *entry
	policy *policy
	named  bool // Redis must know of it, by its id
	id     ledger.ID

	// Once taken, it came from one of these, or else from Redis with the receipt.
	taken   bool
	lease   *lease
	local   *localHold
	ticket  *ledger.Ticket
	receipt ledger.Receipt
	booked  bool // its turn has not come

	renewAt time.Duration // the background goroutine's, once the hold is in Node.held
	expires time.Duration // of a provisional ticket
	lapsed  bool          // that has expired, and its places are free
	mu      sync.Mutex    // orders settling and ending, which take the ticket
}

func (h *hold) prepare(e *entry, p *policy) {
	h.entry, h.policy = e, p
	if h.named = h.reserves && (h.ttl > 0 || p.places || e.confirming.Load()); h.named {
		h.id = ledger.NewID()
	}
	if h.ttl > 0 {
		e.ticketed.Store(true)
	}
}

// ticketTTL returns 0 if the hold needs no ticket. One on a confirming limiter always has one, so
// that it can be cancelled if its reply is lost: it must not count as a failure.
func (h *hold) ticketTTL() time.Duration {
	if h.named && h.ttl == 0 && !h.policy.places {
		return ownTicketTTL
	}
	return h.ttl
}

func (h *hold) member() ledger.Member { return ledger.Member{ID: h.id, Units: h.units} }

// ask adds the hold to its request's Op.
func (h *hold) ask(m *ledger.More) {
	if m.Reserves = m.Reserves || h.reserves; !h.named {
		return
	}
	o := ledger.Open{Member: h.member(), Kind: ledger.OpenHold, TicketTTL: h.ticketTTL()}
	switch {
	case h.policy.places && h.ttl > 0:
		o.Lasts = h.ttl
	case h.policy.places || h.entry.confirming.Load():
		o.Lasts, m.Tracks = holdLasts, true
		if h.ttl > 0 {
			o.Lasts = min(holdLasts, h.ttl)
		}
	}
	m.Opens = append(m.Opens, o)
}

func (h *hold) newTicket(x *exchange) *ledger.Ticket {
	return ledger.NewTicket(&x.Op, h.entry.namespace.Tag(), h.id, h.ticketTTL())
}

// admitted records that Redis has taken the hold's units.
func (h *hold) admitted(x *exchange) {
	if h.taken, h.receipt = true, x.Reply.Receipt; h.ticketTTL() > 0 {
		h.ticket = h.newTicket(x)
	}
	if h.named && h.ttl == 0 {
		if h.renewAt = x.sent + renewHoldsAfter; !h.isRenewed() {
			h.renewAt = x.sent + holdLasts
		}
		h.entry.node.held.Store(h, struct{}{})
		h.countPlaces(h.units)
	}
}

func (h *hold) countPlaces(units int64) {
	if e := h.entry; h.policy.places {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.places += units
	}
}

// handOut returns the caller's Hold, which is inert unless the units were taken.
func (h *hold) handOut() engine.Hold {
	if !h.taken {
		return engine.Hold{}
	}
	if n := h.entry.node; int64(n.now()) >= n.lastHold.Load() {
		n.lastHold.Store(int64(n.now() + time.Second))
	}
	return engine.NewHold(h, h.units)
}

// deliver gives the caller of a Reserve the means to settle it, if it was admitted.
func (h *hold) deliver(r *Result) {
	if !h.taken {
		return
	}
	switch n := h.entry.node; {
	case h.ttl > 0 && h.ticket != nil:
		r.Ticket = h.ticket.String()
		return
	case h.ttl > 0:
		if r.Ticket = n.provisional.add(h, n.now()); r.Ticket != "" {
			return
		}
	case h.endsLater && h.named && !r.Local && !h.policy.places:
		r.End = h.end
	}
	r.Hold = h.handOut()
}

// Settle implements [engine.Settler].
func (h *hold) Settle(_, actual int64) {
	if h.noOverage {
		actual = min(actual, h.units)
	}
	if x := h.startSettling(min(actual, ledger.MaxCharge)); x != nil {
		h.entry.node.correct(x)
	}
	if actual < h.units || h.policy.places {
		h.entry.lines.wake(h.entry.redisKey)
	}
}

// startSettling does what the node can by itself, and returns what Redis must be told, if anything.
func (h *hold) startSettling(actual int64) *exchange {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, held := h.entry.node.held.LoadAndDelete(h); held || h.ticket == nil {
		h.countPlaces(-h.units)
	}
	unused := h.units - actual
	switch {
	case h.ticket != nil:
		return &exchange{Op: h.ticket.Op(ledger.Settle, actual), entry: h.entry.current(), policy: h.policy, overage: max(0, -unused)}
	case h.policy.places && h.units == 0:
		return nil
	case h.policy.places:
		return h.closing()
	case h.local != nil && unused >= 0:
		return h.local.settle(unused, h.policy)
	case unused == 0 || unused > 0 && h.lease != nil && h.lease.putBack(unused):
		return nil
	case unused < 0:
		if h.local != nil {
			h.local.settle(0, h.policy)
		}
		x := h.telling(&ledger.More{Charge: -unused})
		x.overage = -unused
		return x
	case h.lease != nil:
		// The units may be from any of the grants. The oldest is the safe one: it refunds the least.
		h.receipt = h.lease.grants[0].Receipt
	}
	return h.telling(&ledger.More{Refunds: []ledger.Grant{{Units: unused, Receipt: h.receipt, Booked: h.booked}}})
}

func (h *hold) telling(m *ledger.More) *exchange {
	return &exchange{Op: ledger.Op{Verb: ledger.Tell, More: m}, entry: h.entry.current(), policy: h.policy}
}

// closing returns the exchange that takes the hold out of its key's open set.
func (h *hold) closing() *exchange {
	return h.telling(&ledger.More{Tracks: true, Closes: []ledger.Member{h.member()}})
}
