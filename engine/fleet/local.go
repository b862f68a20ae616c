package fleet

import (
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// OnOutage is what a limiter does with a call that Redis does not answer.
type OnOutage uint8

const (
	// Share limits at the limit divided by the number of nodes, starting from what the node last
	// knew of the key. It is the default.
	Share OnOutage = iota
	// Allow admits the call.
	Allow
	// Deny refuses it, with a RetryAfter of one second.
	Deny
)

// chargeLocally counts units whether or not they fit, and tells Redis later if report is set.
func (e *entry) chargeLocally(p *policy, units int64, report bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.remember(e.node.now())
	if e.share(p).Charge(e.redisKey, units); report {
		e.owe(p, units)
	}
}

func (e *entry) owe(p *policy, units int64) {
	e.policy, e.unreported = p, min(e.unreported+min(units, ledger.MaxCharge), ledger.MaxCharge)
}

// decideLocally answers a request that Redis has not.
func (r *request) decideLocally() {
	e, p := r.entry, r.policy
	// A call that went unanswered may yet be counted, so it is not reported as well, unless it has
	// tickets, which are cancelled.
	report := !r.mayHaveRun()
	for _, h := range r.holds {
		if r.mayHaveRun() && h.ticketTTL() > 0 {
			e.node.backlog.add(&exchange{Op: h.newTicket(&r.exchange).Op(ledger.Settle, 0)})
			report = true
		}
	}
	if r.verb != ledger.Peek {
		e.localDecisions.Inc()
		e = e.current()
	}

	e.mu.Lock()
	now, mode := e.node.now(), OnOutage(e.onOutage.Load())
	var d engine.Decision
	if p.places {
		d = r.takePlaces(e, mode, now)
	} else {
		e.remember(now)
		if d = r.takeShare(e, mode, report); d.Allowed && report && r.verb != ledger.Peek {
			e.owe(p, r.cost)
			r.debtor = e
		}
	}
	e.mu.Unlock()

	if r.never {
		d.Allowed, d.RetryAfter = false, engine.Never
	}
	r.result = Result{Decision: d, Local: true}
	for _, h := range r.holds {
		if h.taken = d.Allowed; h.taken && h.named {
			r.debtor = e
			h.entry, h.id = e, ledger.NewID() // the call's own id may be on its way to being cancelled
			if p.places && h.ttl == 0 {
				e.node.held.Store(h, struct{}{})
			}
		}
	}
}

// takePlaces admits up to the node's share, and no more than was free when it last heard from Redis,
// for as long as other nodes' places could have lasted. A key that holds none may take more than
// the share. e.mu is held.
func (r *request) takePlaces(e *entry, mode OnOutage, now time.Duration) engine.Decision {
	for _, h := range r.holds {
		if r.mayHaveRun() && h.ttl == 0 {
			e.node.backlog.add(&exchange{Op: ledger.Op{Verb: ledger.Tell, More: &ledger.More{Closes: []ledger.Member{h.member()}}}, entry: e, policy: r.policy})
		}
	}
	free := r.policy.capacity - e.places
	if now < e.known.resetAt {
		free -= e.known.used
	}
	inShare := r.policy.share.Rate - e.places
	// Places that the table has no room to count are refused.
	fits := r.cost <= free && (r.cost <= inShare || e.places == 0) && (e.tracked || r.verb == ledger.Peek)
	d := engine.Decision{Allowed: r.cost == 0 || mode == Allow || mode == Share && fits, Remaining: min(free, inShare)}
	if !d.Allowed {
		d.RetryAfter = retryLater
	} else if r.verb != ledger.Peek {
		e.places, d.Remaining = e.places+r.cost, d.Remaining-r.cost
	}
	r.used, d.Remaining = e.places, max(0, d.Remaining)
	return d
}

// takeShare decides in the fallback limiter. A cost above the share needs all of it, and the
// rest becomes debt. e.mu is held.
func (r *request) takeShare(e *entry, mode OnOutage, reported bool) (d engine.Decision) {
	share := e.share(r.policy)
	key, fitting := r.entry.redisKey, min(r.cost, r.policy.share.Capacity())
	d = share.Peek(key, fitting)
	switch {
	case r.verb == ledger.Tell:
		return share.Charge(key, r.cost)
	case mode == Deny && r.cost > 0:
		return engine.Decision{RetryAfter: retryLater, ResetAfter: max(d.ResetAfter, retryLater)}
	case mode == Allow:
		d.Allowed, d.RetryAfter, d.Delay = true, 0, 0
	case d.Delay > 0 && (r.verb == ledger.TakeNow || r.verb == ledger.Book && d.Delay > r.patience):
		d.Allowed, d.RetryAfter, d.Delay = false, d.Delay, 0
	}
	if r.verb == ledger.Peek {
		r.used = share.Usage(key).Used
	}
	if r.verb == ledger.Peek || !d.Allowed {
		return d
	}

	rest := r.cost
	for _, h := range r.holds {
		if h.local = new(localHold); reported {
			h.local.report = e.nextReport()
		}
		part := min(h.units, fitting)
		if hold, taken := share.Reserve(key, part); taken.Allowed {
			h.local.Hold, h.local.units, fitting, rest = hold, part, fitting-part, rest-part
		}
	}
	after := share.Charge(key, rest)
	d.Remaining, d.ResetAfter = after.Remaining, after.ResetAfter
	return d
}
