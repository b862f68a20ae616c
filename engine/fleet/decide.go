package fleet

import (
	"errors"
	"fmt"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// Allow reports whether a call that costs 1 may go now, and if so counts it.
func (l *Limiter) Allow(key string) bool {
	_, d := l.take(key, 1, false)
	return d.Allowed
}

// Take admits and counts the cost if it fits. The decision means what [engine.Limiter.Take]'s
// does, but one made from a lease or a remembered denial does not show what other nodes have
// done in the last second, and one made during an outage describes the node's share.
func (l *Limiter) Take(key string, cost int64) engine.Decision {
	_, d := l.take(key, cost, false)
	return d
}

// TakeRefundable is Take for a caller who may have to undo it, as when a second limit denies.
//
// Settling the Hold below the cost gives the difference back; settling it above changes nothing.
// Units that have been refilled since, or whose window is over, or that Redis has lost, are not
// given back again. Settle waits for Redis unless the units can return to a lease.
func (l *Limiter) TakeRefundable(key string, cost int64) (engine.Hold, engine.Decision) {
	ls, d := l.take(key, cost, true)
	return ls.newHold(d, cost), d
}

// take returns the decision, and the lease that made it if there is one.
func (l *Limiter) take(key string, cost int64, refundable bool) (*lease, engine.Decision) {
	p := l.policy.Load()
	if cost <= 0 || cost > p.capacity {
		return nil, l.Peek(key, cost)
	}
	e := l.find(key)
	if e == nil {
		e = l.track(key)
	}
	ls, now := e.lease.Load(), l.node.now()
	if ls.valid(p, now) {
		if d, ok := ls.decide(cost, now); ok {
			return ls, d
		}
	}
	return e.take(cost, refundable, now)
}

// Peek returns Take's decision, with Remaining as it stands, and changes nothing. It costs a round
// trip unless a lease or a remembered denial has the answer.
func (l *Limiter) Peek(key string, cost int64) engine.Decision {
	p := l.policy.Load()
	if cost > 0 && cost <= p.capacity {
		return l.peek(p, key, cost)
	}
	d := l.peek(p, key, 1)
	if d.Allowed, d.RetryAfter = cost == 0, 0; !d.Allowed {
		d.RetryAfter = engine.Never
	}
	return d
}

func (l *Limiter) peek(p *policy, key string, cost int64) engine.Decision {
	n := l.node
	start := n.now()
	var held int64
	if e := l.find(key); e != nil {
		if ls := e.lease.Load(); ls.valid(p, start) {
			left := ls.left.Load()
			if left >= cost {
				return ls.allowed(left, start)
			}
			if d, ok := ls.recall(cost, left, start); ok {
				return d
			}
			held = max(0, left)
		}
	}
	redisKey := l.namespace.Key(key)
	if !n.down(redisKey) {
		call := &ledger.Call{Key: redisKey, Params: p.params, Costs: []int64{cost - held}, Peek: true}
		l.redisCalls.Add(1)
		if n.run(start, call) {
			r := &call.Reply
			return engine.Decision{
				Allowed:    r.Wait == 0,
				Remaining:  min(r.Free+held, p.capacity),
				RetryAfter: r.Wait,
				ResetAfter: r.Reset,
			}
		}
	}
	return retryAfterOutage(l.fallback.Peek(redisKey, cost))
}

// Recall returns the denial that Take would repeat without asking Redis, if there is one. It never
// waits. Ask it of several limits before taking from any, and a client that one of them is
// refusing does not cost the others a take and a refund for every call.
func (l *Limiter) Recall(key string, cost int64) (d engine.Decision, denied bool) {
	if e, p := l.find(key), l.policy.Load(); e != nil && cost > 0 && cost <= p.capacity {
		if ls, now := e.lease.Load(), l.node.now(); ls.valid(p, now) {
			return ls.recall(cost, ls.left.Load(), now)
		}
	}
	return d, false
}

// Reset forgets what the key has used. Other nodes may repeat a denial for up to a second more.
// It fails while Redis is away.
func (l *Limiter) Reset(key string) error {
	n, redisKey := l.node, l.namespace.Key(key)
	if n.down(redisKey) {
		return l.wrap(errors.New("cannot reset a key while Redis is unavailable"))
	}
	if err := n.ledger.Delete(n.deadline(n.now()), redisKey); err != nil {
		return l.wrap(fmt.Errorf("cannot reset a key: %w", err))
	}
	l.fallback.Reset(redisKey)
	if e := l.find(key); e != nil {
		e.unreported.Store(0)
		if ls := e.lease.Load(); ls != nil {
			ls.close()
		}
	}
	return nil
}
