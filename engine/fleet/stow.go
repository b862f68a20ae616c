package fleet

import (
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
	"github.com/weir/weir/internal/banlog"
)

// A limiter or a node that closes stows what Redis has yet to hear of in the node's outbox.

// lastsUnknown is how long a letter waits if only Redis can tell when it stops mattering.
const lastsUnknown = 30 * 24 * time.Hour

// letterFor takes an exchange that has a ticket, or has been addressed.
func (n *Node) letterFor(x *exchange, debt ledger.Debt) *letter {
	l := &letter{Made: n.date(), Lasts: debt.Rests, Op: ledger.Defer(&x.Op, debt)}
	if x.Verb == ledger.Renew {
		l.Made -= int64(n.now() - x.accepted)
	}
	if x.Ticket != nil {
		l.Lasts = lastsUnknown
	} else if len(x.Refunds)+len(x.Closes) > 0 {
		l.Lasts = max(l.Lasts, holdLasts, x.policy.refill(x.policy.capacity), 2*x.policy.limit.Window())
	}
	for _, o := range l.Op.Filings {
		l.Lasts = max(l.Lasts, o.TicketTTL+ledger.TicketGrace)
	}
	return l
}

// fading says how so many units of the key's debt would go if the node kept them. e.mu is held.
func (e *entry) fading(units int64) ledger.Debt {
	if units == 0 {
		return ledger.Debt{}
	}
	d, share := ledger.Debt{Units: units, Rests: e.share(e.policy).Usage(e.redisKey).ResetAfter}, e.policy.share
	if share.Algorithm.IsBucket() {
		d.Interval = float64(share.Per) / float64(share.Rate)
	} else if share.Algorithm == engine.SlidingCounter {
		d.Interval = float64(share.Per) / float64(units)
	}
	return d
}

// stow takes a dropped entry's debt and the rest of its lease.
func (e *entry) stow() {
	e.mu.Lock()
	n := e.node
	x := e.startFinalReturnLocked()
	if x == nil {
		e.mu.Unlock()
		return
	}
	n.outbox.add(n.letterFor(x, e.fading(x.reported)))
	e.mu.Unlock()
	x.Err = ledger.ErrDeferred
	x.finish(n.now())
}

// stowIfClosed ends a call that was decided locally. If its limiter has closed meanwhile, as in a reload,
// no sweep will report it. e may be nil.
func (e *entry) stowIfClosed() {
	if e != nil && e.isClosed() {
		e.node.stowProvisional(e.keyspace)
		e.stow()
	}
}

// stowProvisional takes the reservations that are yet to be filed: those of one limit, or if ks is nil all.
// Each takes its units out of its key's debt, so that its ticket can refund them.
func (n *Node) stowProvisional(ks *keyspace) {
	now := n.now()
	for _, h := range n.provisional.take(ks) {
		x := h.filing(now)
		x.address(now)
		var debt ledger.Debt
		if h.local != nil && h.local.report != nil {
			debt = h.local.takeDebt(h.units)
		}
		n.outbox.add(n.letterFor(x, debt))
	}
}

// takeDebt removes up to so many units from the report that was to carry the hold, unless that has been sent.
func (h *localHold) takeDebt(units int64) (d ledger.Debt) {
	e := h.report.entry
	e.mu.Lock()
	defer e.mu.Unlock()
	if h.report.last().state == unsent {
		e.unreported = e.debt()
		d = e.fading(min(units, e.unreported))
		e.unreported -= d.Units
		h.Settle(max(0, h.units-d.Units)) // so that the rest of the debt goes sooner, by as much
	}
	return d
}

func (n *Node) stowBacklog() {
	b := &n.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, x := range b.waiting {
		n.stowCorrection(x)
	}
	b.waiting, b.closed = nil, n
}

func (n *Node) stowCorrection(x *exchange) (kept bool) {
	if x.Ticket == nil {
		x.address(n.now())
	}
	return n.outbox.add(n.letterFor(x, ledger.Debt{}))
}

// stowUnfiled takes a settlement or renewal that the backlog has given up on, since the node that gave its
// ticket may be restarting.
func (n *Node) stowUnfiled(x *exchange) (kept bool) {
	l := n.letterFor(x, ledger.Debt{})
	l.Lasts, l.unfiled = 2*time.Hour, true // so that restarts do not keep it for longer than its tries would
	return n.outbox.add(l)
}

func (n *Node) stowBans(posts []banlog.Entry) {
	for _, e := range posts {
		n.outbox.add(&letter{Made: n.date(), Lasts: max(e.Left, e.Covers, lastsUnknown), Ban: &e})
	}
}
