package limits

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
)

// Await is for a request that would rather wait than be denied. It calls decide, which fills the batch and calls
// TakeAll, until the claims fit or never will; so the claims follow a reload. The request spends nothing meanwhile,
// earns no ban, and is counted once. Those that need the same budget get it in order of arrival. No Delay is left.
//
// If ctx ends, or would before the claims fit, the binding claim is denied, and the error is that of ctx or
// context.DeadlineExceeded. The batch must have no Trail; see [Batch.Awaited].
func (b *Batch) Await(ctx context.Context, decide func()) error {
	t := &b.turn
	defer func() {
		t.leaveAll()
		*t = turn{}
	}()
	for t.ctx, t.again = ctx, true; t.again; {
		t.again = false
		decide()
	}
	return t.err
}

// Waits reports whether the batch is in [Batch.Await].
func (b *Batch) Waits() bool { return b.turn.ctx != nil }

// Awaited returns the trail of the batch's holds. Whoever waits for their budgets learns when they are given back.
func (b *Batch) Awaited(maySettle []string) *Trail {
	t := &Trail{awaited: true}
	t.Reset(nil, nil, maySettle)
	t.add(b)
	return t
}

// TakeAtOnce spares the usual request in [Batch.Await] its batch. It is TakeInto if nobody waits and the
// cost fits in this process with no delay. Otherwise it reports false, and has taken and counted nothing.
func TakeAtOnce(l *Limiter, r *Result, key keys.Key, cost int64) bool {
	if lines.count.Load() != 0 || l.local == nil || l.terms.Limit.Algorithm.Delays() || l.refuse(r, key, cost) {
		return false
	}
	d := l.local.Take(view.String(key), cost)
	if r.setDecision(&d); r.Allowed {
		l.record(r, key, cost)
	}
	return r.Allowed
}

// takeInTurn is takeAll if it is the batch's turn and the claims fit or never will.
// Otherwise it waits for a while, and asks for another attempt.
func (b *Batch) takeInTurn() (binding int) {
	t := &b.turn
	if t.ticket == 0 {
		t.ticket = lines.tickets.Add(1)
	}
	binding, wait := t.standBehindOthers(b)
	var first *spot
	known := wait > 0
	if binding >= 0 {
		b.deny(binding, wait)
	} else {
		if binding = b.takeOnTime(); binding < 0 || t.err != nil {
			return binding
		}
		r := &b.Results[binding]
		if r.Allowed || r.RetryAfter == engine.Never {
			b.countDenials()
			return binding
		}
		first, wait = t.standFirst(b, binding)
		known = r.Banned || !b.Claims[binding].Reserve // nothing says when a hold will be given back
	}
	if deadline, ok := t.ctx.Deadline(); ok && known && b.Results[binding].RetryAfter >= time.Until(deadline) {
		t.err = context.DeadlineExceeded
	} else {
		t.err = t.sleep(b.Claims[binding].Limiter, first, wait)
	}
	if t.again = t.err == nil; !t.again {
		b.countDenials()
	}
	return binding
}

// takeOnTime is takeAll, but denies a claim whose slot in a leaky bucket is further off than lead, and waits for one that is not.
func (b *Batch) takeOnTime() (binding int) {
	delays := false
	for i := range b.Claims {
		c := &b.Claims[i]
		if c.Shadow || !c.Limiter.terms.Limit.Algorithm.Delays() || c.Limiter.options.Shadow {
			continue
		}
		delays = true
		if r := c.Limiter.Peek(c.Key, c.Cost); r.Delay > lead && !slices.ContainsFunc(b.Claims, neverFits) {
			b.deny(i, r.Delay)
			b.Results[i].Delay = r.Delay
			return i
		}
	}
	if !delays {
		return b.takeAll()
	}
	// Every claim reserves for the length of the delay, so that a request which ends in it can be refunded.
	asked := make([]bool, 0, 8)
	for i := range b.Claims {
		asked, b.Claims[i].Reserve = append(asked, b.Claims[i].Reserve), true
	}
	binding = b.takeAll()
	r := &b.Results[binding]
	taken := r.Allowed
	if taken {
		b.turn.leaveAll()
		b.turn.err = r.Wait(b.turn.ctx)
		r.Allowed, r.Delay = b.turn.err == nil, 0
	}
	for i := range b.Claims {
		if b.Claims[i].Reserve = asked[i]; taken && !r.Allowed {
			b.Holds[i].Settle(0)
			b.Claims[i].wakeFirst()
		} else if taken && !asked[i] {
			b.Holds[i].Keep()
		}
	}
	return binding
}

func neverFits(c Claim) bool {
	return !c.Shadow && (c.Cost < 0 || !c.Limiter.Unlimited() && c.Cost > c.Limiter.Limit().Capacity())
}

// deny gives the batch the results of a call that one claim has denied, and that has taken nothing.
func (b *Batch) deny(claim int, wait time.Duration) {
	b.Results = resize(b.Results, len(b.Claims))
	clear(b.Results)
	b.Results[claim] = Result{Decision: engine.Decision{RetryAfter: wait}, Limiter: b.Claims[claim].Limiter}
}

// countDenials counts and reports what takeAll has left uncounted, in an attempt that turns out to be the last.
func (b *Batch) countDenials() {
	for i := range b.Claims {
		switch c, r := &b.Claims[i], &b.Results[i]; {
		case c.Shadow || r.Limiter == nil:
		case r.Shadowed:
			r.Limiter.recordInShadow(r, c.Key)
		case !r.Allowed && r.RetryAfter != engine.Never:
			r.counted = denied
			if r.Limiter.counts.Add(r); r.Limiter.options.OnDenial != nil {
				r.Limiter.options.OnDenial(r.Limiter, c.Key, false)
			}
		}
	}
}
