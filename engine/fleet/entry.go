package fleet

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// An entry is what a node knows of one key. Deciding from its lease takes no lock; mu orders
// the key's round trips, of which at most one is in flight.
type entry struct {
	lease      atomic.Pointer[lease] // replaced only under mu
	unreported atomic.Int64          // units admitted during an outage that Redis has not been told of
	limiter    *Limiter
	hash       uint64
	key        string // "" if longKey
	longKey    bool   // the key is longer than maxInlineKey
	redisKey   string

	mu       sync.Mutex
	tracked  bool       // in the table. Only then may it take a lease, since sweeps give leases back
	inFlight *roundTrip // sent, or about to be
	queued   *roundTrip // collects callers until inFlight ends

	demand    float64       // units admitted lately: a sum that decays exponentially over demandSpan
	demandAt  time.Duration // when demand was last updated
	lastLeft  int64         // the lease's unspent units at demandAt
	lastReply time.Duration // when Redis last answered for the key, or else when the entry was made
}

// updateDemand decays demand, and adds what has been spent from the lease since the last update.
// Inferring that from the units left spares each decision a counter. e.mu is held.
func (e *entry) updateDemand(left int64, now time.Duration) {
	age := float64(max(now-e.demandAt, 1)) / float64(demandSpan)
	decay := -math.Expm1(-age)
	// The new spending is taken as even over the interval, so decay/age of it remains.
	e.demand = e.demand*(1-decay) + float64(max(0, e.lastLeft-left))*decay/age
	e.lastLeft, e.demandAt = left, now
}

// prepare fills in the call, and reports whether there is anything to tell or ask Redis. During
// a renewal the lease can still be spent; any other round trip closes it and gives back its unspent
// units. e.mu is held.
func (e *entry) prepare(t *roundTrip, p *policy, now time.Duration) bool {
	if e.limiter.node.down(e.redisKey) {
		return false // the lease stays open, so that it can be given back after the outage
	}
	c := &t.call
	c.Key, c.Params = e.redisKey, p.params
	t.policy, t.sent = p, now

	var held int64
	if ls := e.lease.Load(); t.renewal {
		held = ls.left.Load()
		e.updateDemand(held, now)
	} else if ls != nil {
		left, unspent := ls.close()
		e.updateDemand(left, now)
		if e.lastLeft = 0; now < ls.resetAt {
			c.Refunds = append(c.Refunds, unspent...)
		}
	}
	if (t.renewal || len(c.Costs) > 0) && e.tracked && !e.limiter.closed.Load() {
		c.Lease = p.leaseRequest(e.demand, held)
	}
	// Like a refund, a debt is sent only once, even if the call seems to fail.
	if unreported := e.unreported.Load(); unreported != 0 {
		c.Charge = e.debt(p)
		e.unreported.Add(-unreported)
	}
	return len(c.Costs)+len(c.Refunds) > 0 || c.Charge+c.Lease.Units > 0
}

// applyReply publishes the reply as the key's lease, and answers the waiting callers. e.mu is held.
func (e *entry) applyReply(t *roundTrip, now time.Duration) {
	ls := t.newLease(now)
	ls.entry = e
	reply := &t.call.Reply
	grant := ledger.Grant{Units: ls.admitted + reply.Leased, Receipt: reply.Receipt}

	if t.renewal {
		old := e.lease.Load()
		left, unspent := old.close()
		e.updateDemand(left, now)
		// Carry the unspent units over, unless they belong to a window that has ended.
		if ls.policy.limit.Algorithm.IsBucket() || old.generation == ls.generation {
			ls.size += left
			ls.grants = unspent[max(0, len(unspent)-maxGrants+1):]
		}
	}
	if grant.Units > 0 {
		ls.grants = append(ls.grants, grant)
	}
	if ls.renewAt = ls.size / 4; ls.renewAt == 0 || ls.shortfall > 0 {
		ls.renewAt = -1
	}
	ls.left.Store(ls.size)
	e.demand += float64(ls.admitted)
	e.lastLeft, e.demandAt, e.lastReply = ls.size, now, now
	e.lease.Store(ls)
}
