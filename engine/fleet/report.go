package fleet

import (
	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// A localHold is a hold that was granted without Redis.
type localHold struct {
	engine.Hold         // the part that fitted the node's share
	units       int64   // of that part
	report      *report // nil unless Redis is to be told of the hold's units
}

// A report is the charge by which Redis learns what a key was admitted without it. The holds among
// those admissions are refunded against its receipt. Its entry's mu guards it.
type report struct {
	entry *entry
	state reportState
	grant ledger.Grant // once it is sent, the units that have not been refunded
	owed  int64        // refunds that were made while it was in flight
	next  *report      // the one that took over its units, since it never reached Redis
}

type reportState uint8

const (
	unsent reportState = iota
	inFlight
	charged
	abandoned // it had nothing to charge, or got no receipt
)

// nextReport returns the report that will carry the unreported units. e.mu is held.
func (e *entry) nextReport() *report {
	if e.report == nil {
		e.report = &report{entry: e}
	}
	return e.report
}

// carryReport has a steward take the key's report, if holds depend on one. The entry's mu is held.
func (x *exchange) carryReport() {
	r := x.entry.report
	if x.entry.report = nil; r == nil {
		return
	}
	if r.state = abandoned; x.reported > 0 {
		r.state, r.grant.Units, x.report, x.Reserves = inFlight, x.reported, r, true
	}
}

// finish follows the exchange that carried the report. The entry's mu is held.
func (r *report) finish(x *exchange) {
	switch e := r.entry; {
	case x.Err == nil:
		r.state, r.grant.Receipt = charged, x.Reply.Receipt
		if refund := r.refund(r.owed, x.policy); refund != nil {
			e.node.backlog.add(refund)
		}
	case x.mayHaveRun():
		r.state = abandoned
	default:
		if e.unreported = max(0, e.unreported-r.owed); e.report == nil {
			*r, e.report = report{entry: e}, r
		} else {
			r.next = e.report
		}
	}
}

func (r *report) last() *report {
	for r.next != nil {
		r = r.next
	}
	return r
}

// refund takes units out of the report, and returns what Redis must be told of that, if anything.
// The entry's mu is held.
func (r *report) refund(units int64, p *policy) *exchange {
	r = r.last()
	switch e := r.entry; r.state {
	case unsent:
		e.unreported = max(0, e.unreported-units)
	case inFlight:
		r.owed += units
	case charged:
		if units = min(units, r.grant.Units); units > 0 {
			r.grant.Units -= units
			refunds := []ledger.Grant{{Units: units, Receipt: r.grant.Receipt}}
			return &exchange{Op: ledger.Op{Verb: ledger.Tell, More: &ledger.More{Refunds: refunds}}, entry: e, policy: p}
		}
	case abandoned:
	}
	return nil
}

// settle gives back the unused units, and returns what Redis must be told, if anything.
func (h *localHold) settle(unused int64, p *policy) *exchange {
	if h.report == nil {
		h.Settle(h.units - unused)
		return nil
	}
	e := h.report.entry
	e.mu.Lock()
	h.Settle(h.units - unused)
	x := h.report.refund(unused, p)
	if e.mu.Unlock(); x != nil {
		x.entry = e.current()
	}
	return x
}

// cededTo reports whether one of the reports is about to charge all of the hold's units, and if so
// leaves refunding them to a ticket that is filed in the same round trip, with that trip's receipt.
func (h *localHold) cededTo(reports map[*report]bool, units int64) bool {
	if h.report == nil {
		return false
	}
	h.report.entry.mu.Lock()
	defer h.report.entry.mu.Unlock()
	r := h.report.last()
	if !reports[r] || r.state != inFlight || r.grant.Units < units {
		return false
	}
	r.grant.Units -= units
	return true
}
