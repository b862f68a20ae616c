package fleet

import (
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// A trip is one round trip to Redis for one key. Callers who arrive while another is under way
// gather in the next, which the first of them makes for all: so a key has at most one call in
// flight, and nobody waits for more than two.
type trip struct {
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
	if !e.limiter.node.degraded() {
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
	if n := e.limiter.node; !n.degraded() {
		start := n.now()
		e.mu.Lock()
		t, first := e.join()
		t.call.Refunds = append(t.call.Refunds, grant)
		e.complete(t, first, start)
	}
}

// join returns the trip that has yet to leave, and whether the caller must make it. e.mu is held.
func (e *entry) join() (t *trip, first bool) {
	if first = e.next == nil; first {
		e.next = &trip{done: make(chan struct{})}
	}
	return e.next, first
}

// complete makes the trip or waits for it, and releases e.mu. The first caller's deadline is the
// earliest, and the trip ahead of it left earlier still, so every wait ends in time.
func (e *entry) complete(t *trip, first bool, start time.Duration) {
	if !first {
		e.mu.Unlock()
		<-t.done
		return
	}
	e.awaitCurrent()
	e.next = nil

	n, p := e.limiter.node, e.limiter.policy.Load()
	now := n.now()
	s := e.lease.Load()
	for i := range t.callers {
		c := &t.callers[i]
		if c.cost > p.capacity { // the limit has just been lowered
			c.decision.RetryAfter, c.answered = engine.Never, true
		} else if s.valid(p, now) {
			c.lease = s
			c.decision, c.answered = s.decide(c.cost, now)
		}
		if !c.answered {
			t.call.Costs = append(t.call.Costs, c.cost)
		}
	}
	// Only a trip that leaves may be current: farewell counts on it to carry the lease.
	if len(t.call.Costs)+len(t.call.Refunds) == 0 || !e.prepare(t, p, now) {
		e.mu.Unlock()
		close(t.done)
		return
	}
	e.current = t
	e.mu.Unlock()

	e.limiter.redisCalls.Add(1)
	e.finish(t, n.run(start, &t.call))
}

// awaitCurrent returns once no trip is under way. e.mu is held, but not meanwhile.
func (e *entry) awaitCurrent() {
	for e.current != nil {
		done := e.current.done
		e.mu.Unlock()
		<-done
		e.mu.Lock()
	}
}

func (e *entry) finish(t *trip, replied bool) {
	e.mu.Lock()
	if replied {
		e.accept(t, e.limiter.node.now())
	}
	e.current = nil
	e.mu.Unlock()
	close(t.done)
}

// read turns the reply into a lease, and answers the callers who were waiting for it. Redis read
// its clock between t.sent and now: whatever permits is timed from the one, and whatever forbids
// from the other.
func (t *trip) read(now time.Duration) *lease {
	p, reply := t.policy, &t.call.Reply
	admitted, waitsFor := reply.Admit(t.call.Costs)
	s := &lease{
		policy:   p,
		born:     reply.Receipt.Born,
		expires:  t.sent + leaseLife,
		size:     reply.Leased,
		admitted: admitted,
		free:     reply.Free - admitted - reply.Leased,
		resetAt:  now + reply.Reset,
	}
	if p.limit.Algorithm.IsAligned() {
		// One part in a thousand covers two clocks that NTP is slewing in opposite directions.
		s.expires = min(s.expires, t.sent+reply.Reset-reply.Reset/1000)
	}
	if reply.Wait > 0 {
		s.short, s.fitsAt = waitsFor, now+reply.Wait
		s.quietUntil = max(s.fitsAt, now+min(p.pause, p.refill(t.call.Lease.Units)))
	}

	// Each caller sees the units of those behind it as still unspent.
	behind := admitted
	free := reply.Free
	for i := range t.callers {
		c := &t.callers[i]
		if c.answered {
			continue
		}
		c.answered, c.lease = true, s
		if c.cost <= free {
			free, behind = free-c.cost, behind-c.cost
			c.decision = s.allowed(s.size+behind, now)
		} else {
			c.decision = s.denied(c.cost, 0, now)
		}
	}
	return s
}
