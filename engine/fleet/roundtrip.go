package fleet

import (
	"errors"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// A roundTrip is one call to Redis for one key. Callers who arrive while one is in flight join the
// queued one, which the first of them sends for all. So a key has at most one call in flight, and
// nobody waits for more than two.
type roundTrip struct {
	entry   *entry
	callers []caller
	renewal bool // tops up a lease that is still being spent
	call    ledger.Call
	policy  *policy
	sent    time.Duration
	done    chan struct{} // closed once the callers are answered
}

// A caller is one cost and, if the lease or Redis could give one, its answer.
type caller struct {
	cost     int64
	answered bool
	decision engine.Decision
	lease    *lease
}

// take decides a cost that the lease could not, for a caller who arrived at start.
func (e *entry) take(cost int64, refundable bool, start time.Duration) (*lease, engine.Decision) {
	if !e.limiter.node.down(e.redisKey) {
		e.mu.Lock()
		t, first := e.join()
		i := len(t.callers)
		t.callers = append(t.callers, caller{cost: cost})
		e.complete(t, first, start)
		if c := &t.callers[i]; c.answered {
			return c.lease, c.decision
		}
	}
	return e.takeLocally(cost, refundable)
}

func (e *entry) refund(grant ledger.Grant) {
	if n := e.limiter.node; !n.down(e.redisKey) {
		start := n.now()
		e.mu.Lock()
		t, first := e.join()
		t.call.Refunds = append(t.call.Refunds, grant)
		e.complete(t, first, start)
	}
}

// join returns the queued round trip, and whether the caller is its first and so must send it.
// e.mu is held.
func (e *entry) join() (t *roundTrip, first bool) {
	if first = e.queued == nil; first {
		e.queued = &roundTrip{entry: e, done: make(chan struct{})}
	}
	return e.queued, first
}

// complete sends the round trip or waits for it, and releases e.mu. Nobody waits beyond the timeout:
// the first caller's deadline is the earliest in t, and that of the call in flight is earlier still.
func (e *entry) complete(t *roundTrip, first bool, start time.Duration) {
	if !first {
		e.mu.Unlock()
		<-t.done
		return
	}
	e.awaitInFlight()
	e.queued = nil

	n, p := e.limiter.node, e.limiter.policy.Load()
	now := n.now()
	ls := e.lease.Load()
	for i := range t.callers {
		c := &t.callers[i]
		if c.cost > p.capacity { // the limit has just been lowered
			c.decision.RetryAfter, c.answered = engine.Never, true
		} else if ls.valid(p, now) {
			c.lease = ls
			c.decision, c.answered = ls.decide(c.cost, now)
		}
		if !c.answered {
			t.call.Costs = append(t.call.Costs, c.cost)
		}
	}
	// Set inFlight only if the call will be sent: startFinalReturn assumes that a call in flight
	// is giving the lease back.
	if len(t.call.Costs)+len(t.call.Refunds) == 0 || !e.prepare(t, p, now) {
		e.mu.Unlock()
		close(t.done)
		return
	}
	e.inFlight = t
	e.mu.Unlock()

	e.limiter.redisCalls.Add(1)
	e.finish(t, n.run(start, &t.call))
}

// awaitInFlight returns once no round trip is in flight. e.mu is held, and released while waiting.
func (e *entry) awaitInFlight() {
	for e.inFlight != nil {
		done := e.inFlight.done
		e.mu.Unlock()
		<-done
		e.mu.Lock()
	}
}

func (e *entry) finish(t *roundTrip, replied bool) {
	e.mu.Lock()
	if replied {
		e.applyReply(t, e.limiter.node.now())
	} else if !errors.Is(t.call.Err, ledger.ErrUnanswered) {
		e.unreported.Add(t.call.Charge)
	}
	e.inFlight = nil
	e.mu.Unlock()
	close(t.done)
}

// newLease turns the reply into a lease, and answers the callers who were waiting for it. Redis
// read its clock at some point between t.sent and now. To err towards denying, the lease's expiry
// is counted from t.sent, and the times until a retry or a reset from now.
func (t *roundTrip) newLease(now time.Duration) *lease {
	p, reply := t.policy, &t.call.Reply
	admitted, waitsFor := reply.Admit(t.call.Costs)
	ls := &lease{
		policy:     p,
		generation: reply.Receipt.Generation,
		expires:    t.sent + leaseTTL,
		size:       reply.Leased,
		admitted:   admitted,
		free:       reply.Free - admitted - reply.Leased,
		resetAt:    now + reply.Reset,
	}
	if p.limit.Algorithm.IsAligned() {
		// One part in a thousand covers two clocks that NTP is slewing in opposite directions.
		ls.expires = min(ls.expires, t.sent+reply.Reset-reply.Reset/1000)
	}
	if reply.Wait > 0 {
		ls.shortfall, ls.fitsAt = waitsFor, now+reply.Wait
		ls.denyUntil = max(ls.fitsAt, now+min(p.backoff, p.refill(t.call.Lease.Units)))
	}

	// Answer as if the callers had come one by one: each one's Remaining includes the units
	// admitted to those behind it.
	behind := admitted
	free := reply.Free
	for i := range t.callers {
		c := &t.callers[i]
		if c.answered {
			continue
		}
		c.answered, c.lease = true, ls
		if c.cost <= free {
			free, behind = free-c.cost, behind-c.cost
			c.decision = ls.allowed(ls.size+behind, now)
		} else {
			c.decision = ls.denied(c.cost, 0, now)
		}
	}
	return ls
}
