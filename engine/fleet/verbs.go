package fleet

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// Allow reports whether a call that costs 1 may go now, and if so counts it.
func (l *Limiter) Allow(key string) bool { return l.take(key, 1, ledger.TakeNow).Allowed }

// Take admits and counts the cost if it fits. The decision means what [engine.Limiter.Take]'s
// does, but one made from a lease or a remembered denial does not show what other nodes have
// done in the last second, and one made during an outage describes the node's share.
func (l *Limiter) Take(key string, cost int64) engine.Decision { return l.take(key, cost, ledger.Take) }

func (l *Limiter) take(key string, cost int64, verb ledger.Verb) (d engine.Decision) {
	if !l.takeFromLease(&d, key, cost) {
		d = l.decide(&request{verb: verb, cost: cost}, key).Decision
	}
	return d
}

// takeFromLease is the one path that must be quick: it takes no lock, and allocates nothing.
func (l *Limiter) takeFromLease(d *engine.Decision, key string, cost int64) (ok bool) {
	if e, p := l.find(key), l.policy.Load(); e != nil && cost > 0 && cost <= p.capacity {
		if ls, now := e.lease.Load(), l.node.now(); ls.valid(p, now) {
			*d, ok = ls.decide(cost, now)
		}
	}
	return ok
}

// decide answers one request on its own.
func (l *Limiter) decide(r *request, key string) *Result {
	r.aim(l, key)
	l.node.decide([]*request{r})
	r.debtor.stowIfClosed()
	return &r.result
}

// Reserve is Take, with a Hold by which to correct the cost; see [engine.Hold.Settle]. Settling
// waits for Redis, unless it changes nothing or the units can return to a lease. The node keeps a
// Hold's places taken until it is settled, and they come back by themselves if the node dies.
func (l *Limiter) Reserve(key string, estimate int64) (engine.Hold, engine.Decision) {
	r := Decide(Claim{Limiter: l, Key: key, Cost: estimate, Verb: Reserve})
	return r.Hold, r.Decision
}

// TakeRefundable is Reserve with a Hold that can only give back: settling it above the cost
// changes nothing.
func (l *Limiter) TakeRefundable(key string, cost int64) (engine.Hold, engine.Decision) {
	h := &hold{units: cost, reserves: true, noOverage: true}
	d := l.decide(&request{verb: ledger.Take, cost: cost, holds: []*hold{h}}, key).Decision
	return h.handOut(), d
}

// Charge counts the cost whether or not it fits. It costs a round trip.
func (l *Limiter) Charge(key string, cost int64) engine.Decision {
	return l.decide(&request{verb: ledger.Tell, cost: cost}, key).Decision
}

// Peek returns Take's decision, with Remaining as it stands, and changes nothing. It costs a round
// trip unless a lease or a remembered denial has the answer.
func (l *Limiter) Peek(key string, cost int64) engine.Decision {
	return l.decide(&request{verb: ledger.Peek, cost: cost}, key).Decision
}

// Usage returns what the key has used, debt and other nodes' leases included. It costs a round trip.
func (l *Limiter) Usage(key string) engine.Usage {
	return Decide(Claim{Limiter: l, Key: key, Verb: Usage}).Usage
}

// Recall returns the denial that Take would repeat without asking Redis, if there is one. It never waits.
func (l *Limiter) Recall(key string, cost int64) (d engine.Decision, denied bool) {
	if e, p := l.find(key), l.policy.Load(); e != nil && cost > 0 && cost <= p.capacity {
		if ls, now := e.lease.Load(), l.node.now(); ls.valid(p, now) {
			return ls.recall(cost, ls.left.Load(), now)
		}
	}
	return d, false
}

// glanceTTL is how long Glance repeats itself.
const glanceTTL = 10 * time.Second

// A glance is what Redis said of one cost.
type glance struct {
	policy   *policy
	cost     int64
	decision engine.Decision
	at       time.Duration
}

// Glance is Peek for a key that is being refused for another reason, such as a ban. It asks Redis at
// most once in ten seconds, unless the cost changes or this node spends on the key.
func (l *Limiter) Glance(key string, cost int64) engine.Decision {
	return Decide(Claim{Limiter: l, Key: key, Cost: cost, Verb: Glance}).Decision
}

func (l *Limiter) recallGlance(key string, cost int64) (d engine.Decision, ok bool) {
	e, now := l.find(key), l.node.now()
	if e == nil {
		return d, false
	}
	g := e.glance.Load()
	if g == nil || g.cost != cost || g.policy.limit != l.Limit() || now-g.at >= glanceTTL {
		return d, false
	}
	d = g.decision
	if d.ResetAfter = max(0, d.ResetAfter-(now-g.at)); d.RetryAfter != engine.Never {
		d.RetryAfter = max(0, d.RetryAfter-(now-g.at))
	}
	d.Allowed = d.RetryAfter == 0
	return d, true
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
	if e := l.find(key); e != nil {
		e.forget()
	}
	if l.fallback != nil {
		l.fallback.Reset(redisKey)
	}
	l.lines.wake(redisKey)
	return nil
}
