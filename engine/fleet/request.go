package fleet

import (
	"slices"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// A request is one decision on one key. The key's lease answers it if it can, or else Redis, or
// else the node at its share.
type request struct {
	exchange
	verb     ledger.Verb // Tell is a charge
	cost     int64
	holds    []*hold       // what the cost is made of, if it may have to be corrected
	patience time.Duration // with ledger.Book
	waits    bool          // it is the key's first waiter on this node

	arrived time.Duration
	never   bool   // the cost cannot fit, so the request only peeks, for the figures
	held    int64  // in a peek: units of this node's lease, which Redis counts as used
	used    int64  // in a peek: the key's usage
	debtor  *entry // if the cost was admitted locally, the entry that is to tell Redis
	result  Result
}

// aim finds the request's key and limit. A peek tracks no new key.
func (r *request) aim(l *Limiter, key string) {
	r.policy, r.arrived = l.policy.Load(), l.node.now()
	if r.entry = l.find(key); r.entry == nil {
		if r.entry = l.newEntry(key); r.verb != ledger.Peek {
			r.entry = r.entry.track()
		}
	}
}

// hurry gives the request its caller's deadline, if that comes before the node's timeout.
func (r *request) hurry(deadline time.Time) {
	if !deadline.IsZero() && deadline.Before(r.bound(r.entry.node.deadline(r.arrived))) {
		r.deadline = deadline
	}
}

func (r *request) neverFits() bool {
	if r.policy.places && r.verb != ledger.Peek && r.cost > 0 {
		unfreed := func(h *hold) bool { return !h.reserves && h.units > 0 }
		if r.holds == nil || slices.ContainsFunc(r.holds, unfreed) {
			return true // nothing would ever free the place
		}
	}
	return r.cost < 0 || r.cost > r.policy.capacity && r.verb != ledger.Tell
}

// decide answers the requests. Those of one node that need Redis share one round trip.
func decide(requests []*request) { byNode(requests, (*Node).decide) }

// byNode calls f for each run of requests on one node. As a rule that is all of them.
func byNode(requests []*request, f func(*Node, []*request)) {
	for len(requests) > 0 {
		n, run := requests[0].entry.node, 1
		for run < len(requests) && requests[run].entry.node == n {
			run++
		}
		f(n, requests[:run])
		requests = requests[run:]
	}
}

func (n *Node) decide(requests []*request) {
	start := requests[0].arrived
	var few [4]*exchange
	asking := few[:0]
	for _, r := range requests {
		if r.start(start) {
			asking = append(asking, &r.exchange)
		}
	}
	if len(asking) == 0 {
		return
	}
	n.gather(start, asking)
	for _, r := range requests {
		if r.begun {
			r.conclude(start)
		}
	}
}

// start answers the request, or else begins its exchange and reports true.
func (r *request) start(now time.Duration) (asks bool) {
	e := r.entry
	if r.never = r.neverFits(); r.never {
		r.verb, r.cost, r.holds = ledger.Peek, 0, nil
	}
	for _, h := range r.holds {
		h.prepare(e, r.policy)
	}
	if r.tryLease(now) {
		return false
	}
	if e.node.down(e.redisKey) {
		r.decideLocally()
		return false
	}

	r.Verb, r.Cost = r.verb, r.cost
	switch r.verb {
	case ledger.Peek:
		r.Cost = max(0, r.cost-r.held)
	case ledger.Tell:
		r.Cost, r.more().Charge = 0, min(r.cost, ledger.MaxCharge)
	case ledger.Book:
		r.more().Patience = r.patience
	}
	if !r.waits && r.Cost > 0 {
		if ahead := e.lines.firstCost(e.redisKey); ahead > 0 {
			r.more().Ahead = ahead
		}
	}
	for _, h := range r.holds {
		h.ask(r.more())
	}
	r.wantsLease = r.leasable() && r.verb != ledger.Peek
	r.begin(now)
	return true
}

// leasable reports whether a lease can answer the request: Redis need not hear of it.
func (r *request) leasable() bool {
	for _, h := range r.holds {
		if h.named {
			return false
		}
	}
	return r.cost > 0 && r.verb != ledger.Tell
}

// tryLease answers from the key's lease or its remembered denial, if it can.
func (r *request) tryLease(now time.Duration) (ok bool) {
	ls, d := r.entry.lease.Load(), &r.result.Decision
	if !ls.valid(r.policy, now) {
		return false
	}
	left := ls.left.Load()
	if r.verb == ledger.Peek {
		r.held = max(0, left)
	}
	var answer engine.Decision
	switch {
	case r.cost == 0 || r.verb == ledger.Tell:
	case r.verb == ledger.Peek && left >= r.cost:
		answer, ok = ls.allowed(left, now), true
	case r.verb == ledger.Peek || !r.leasable():
		answer, ok = ls.recall(r.cost, left, now)
	default:
		answer, ok = ls.decide(r.cost, now)
	}
	if !ok || !answer.Allowed && r.verb == ledger.Book { // only Redis can book a turn
		return false
	}
	if *d = answer; d.Allowed {
		for _, h := range r.holds {
			h.lease, h.taken = ls, true
		}
	}
	return true
}

// conclude answers the request from its exchange, which has ended.
func (r *request) conclude(start time.Duration) {
	if r.Err != nil {
		r.decideLocally()
		return
	}
	p, reply, d := r.policy, &r.Reply, &r.result
	if !reply.Admitted && r.tryLeaseOnItsWay(start) {
		return
	}
	held := r.held + reply.Leased
	r.used = max(0, reply.Used-held)
	d.Decision = engine.Decision{
		Allowed:    reply.Admitted,
		Remaining:  max(0, p.capacity-r.used),
		ResetAfter: max(0, reply.Reset-p.refill(held)),
		Delay:      reply.Delay,
	}
	switch {
	case r.never:
		d.Allowed, d.RetryAfter = false, engine.Never
	case reply.Admitted:
		if held == 0 {
			d.UntilMore = reply.Wait
		}
		for _, h := range r.holds {
			h.admitted(&r.exchange)
		}
	case p.places:
		d.RetryAfter = retryLater
	default:
		d.RetryAfter = max(reply.Wait, r.backoff, 1)
		d.ResetAfter = max(d.ResetAfter, d.RetryAfter)
		d.Confirmed = r.More != nil && r.Tracks && r.cost > d.Remaining+reply.Open
	}
	if d.Confirmed && r.verb != ledger.Peek { // a ban may follow
		r.entry.glance.Store(&glance{p, r.cost, d.Decision, start})
	}
}

// tryLeaseOnItsWay gives a denied request a second chance, since the units that it lacked may have
// just gone to this node's own lease.
func (r *request) tryLeaseOnItsWay(start time.Duration) bool {
	if r.steward || !r.wantsLease || r.policy.maxLease == 0 {
		return false
	}
	n := r.entry.node
	if done := r.entry.leaseOnItsWay(); done != nil {
		await(done, r.bound(n.deadline(start)))
	}
	return r.tryLease(n.now()) && r.result.Allowed
}

// mayHaveRun reports whether Redis may count the exchange, though it gave no answer.
func (x *exchange) mayHaveRun() bool { return ledger.MayHaveRun(x.Err) }
