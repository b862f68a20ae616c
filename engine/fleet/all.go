package fleet

import (
	"math"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// DecideAll takes or reserves every claim, or none, and reports which. Claims on the same key of
// one limit are summed. results must be as long as claims.
//
// The claims travel together. If one is denied, the others are given back in a second round trip,
// and meanwhile count against their keys. Their results are still Allowed, and lack their figures
// if this node could refuse the call by itself.
//
// rest, unless it is nil, is called once all are taken, to decide what else must fit. If it reports
// false they are given back too.
func DecideAll(claims []Claim, results []Result, rest func() bool) (taken bool) {
	if len(claims) == 0 {
		return rest == nil || rest()
	}
	requests, of, holds := merge(claims)
	if taken = !refuse(requests); taken {
		decide(requests)
		for _, r := range requests {
			taken = taken && r.result.Allowed
		}
		if taken = taken && (rest == nil || rest()); !taken {
			byNode(requests, (*Node).rollBack)
		}
	}
	for i := range claims {
		if results[i] = of[i].result; taken && holds[i].reserves {
			holds[i].deliver(&results[i])
		}
	}
	for _, r := range requests {
		r.debtor.stowIfClosed()
	}
	return taken
}

// TakeAll is [engine.TakeAll] for shared limits; see [DecideAll].
func TakeAll(claims ...Claim) (d engine.Decision, binding int) {
	results := make([]Result, len(claims))
	if DecideAll(claims, results, nil); len(claims) == 0 {
		return engine.Decision{Allowed: true}, -1
	}
	var delay time.Duration
	for i := range results {
		if delay = max(delay, results[i].Delay); results[i].Tighter(&results[binding].Decision) {
			binding = i
		}
	}
	if d = results[binding].Decision; d.Allowed {
		d.Delay = delay
	}
	return d, binding
}

// merge makes one request for each key. Claim i has holds[i], in the request of[i].
func merge(claims []Claim) (requests, of []*request, holds []*hold) {
	type budget struct {
		keyspace *keyspace
		key      string
	}
	seen := map[budget]*request{}
	of, holds = make([]*request, len(claims)), make([]*hold, len(claims))
	for i := range claims {
		c := &claims[i]
		r := seen[budget{c.Limiter.keyspace, c.Key}]
		if r == nil {
			r = &request{verb: ledger.Take}
			r.aim(c.Limiter, c.Key)
			requests, seen[budget{c.Limiter.keyspace, c.Key}] = append(requests, r), r
		}
		// A sum that overflows, or has a negative term, can never fit.
		if r.cost += c.Cost; c.Cost < 0 || r.cost < 0 {
			r.cost = math.MaxInt64
		}
		r.hurry(c.Deadline)
		of[i], holds[i] = r, c.newHold()
		r.holds = append(r.holds, holds[i])
	}
	return requests, of, holds
}

// refuse reports whether the node can deny one of the requests by itself. If so it answers them all,
// so that a client whom one limit is refusing does not cost the others a take and a refund each time.
func refuse(requests []*request) (refused bool) {
	var never []*request
	for _, r := range requests {
		r.result.Allowed = true
		if ls := r.entry.lease.Load(); r.neverFits() {
			never = append(never, r)
		} else if ls.valid(r.policy, r.arrived) {
			if d, ok := ls.recall(r.cost, ls.left.Load(), r.arrived); ok {
				r.result.Decision, refused = d, true
			}
		}
	}
	decide(never) // for their figures
	return refused || len(never) > 0
}

// rollBack gives back what the requests took. It waits for that only until the decision's own timeout.
func (n *Node) rollBack(requests []*request) {
	var refunds []*exchange
	for _, r := range requests {
		if d := &r.result; d.Allowed {
			if d.Remaining, d.UntilMore = d.Remaining+r.cost, 0; d.Remaining >= r.policy.capacity {
				d.Remaining, d.ResetAfter = r.policy.capacity, 0
			}
			d.ResetAfter = max(0, d.ResetAfter-r.policy.refill(r.cost))
			for _, h := range r.holds {
				if x := h.startSettling(0); x != nil {
					refunds = append(refunds, x)
				}
			}
		}
	}
	if len(refunds) > 0 {
		done := make(chan struct{})
		go func() {
			defer close(done)
			n.correct(refunds...)
		}()
		await(done, requests[0].bound(n.deadline(requests[0].arrived)))
	}
}

// await returns once done is closed, or the deadline has passed.
func await(done <-chan struct{}, deadline time.Time) {
	timeout := time.NewTimer(time.Until(deadline))
	defer timeout.Stop()
	select {
	case <-done:
	case <-timeout.C:
	}
}
