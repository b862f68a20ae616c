package fleet

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// An entry is what a node knows of one key. Deciding from its lease takes no lock; mu orders
// the round trips, of which a key has one under way at a time.
type entry struct {
	lease   atomic.Pointer[lease]
	owed    atomic.Int64 // admitted during an outage, and not yet reported to Redis
	limiter *Limiter
	hash    uint64
	key     string // "" if it is longer than maxInlineKey
	long    bool
	name    string // in Redis

	mu      sync.Mutex
	tracked bool  // in the table, where a sweep will find its lease; otherwise it takes none
	current *trip // under way
	next    *trip // gathering callers until current ends

	demand  float64       // units admitted lately, each fading over demandSpan
	counted int64         // the lease's units left when demand was brought up to date
	asOf    time.Duration // when that was
	heard   time.Duration // when the entry was made, or Redis last answered for it
}

// observe brings demand up to date with what has been spent from the lease.
func (e *entry) observe(left int64, now time.Duration) {
	age := float64(max(now-e.asOf, 1)) / float64(demandSpan)
	faded := -math.Expm1(-age)
	// The spending was spread over the whole time, so on average it has faded less.
	e.demand = e.demand*(1-faded) + float64(max(0, e.counted-left))*faded/age
	e.counted, e.asOf = left, now
}

// prepare fills in the call, and reports whether there is anything to tell or ask Redis. A
// renewal leaves the lease to be spent meanwhile; any other trip gives it back. e.mu is held.
func (e *entry) prepare(t *trip, p *policy, now time.Duration) bool {
	if e.limiter.node.degraded() {
		return false // and the lease stays open, to go back when Redis does answer
	}
	c := &t.call
	c.Key, c.Terms = e.name, p.terms
	t.policy, t.sent = p, now

	var held int64
	if s := e.lease.Load(); t.renewal {
		held = s.left.Load()
		e.observe(held, now)
	} else if s != nil {
		left, unspent := s.close()
		e.observe(left, now)
		if e.counted = 0; now < s.resetAt {
			c.Refunds = append(c.Refunds, unspent...)
		}
	}
	if (t.renewal || len(c.Costs) > 0) && e.tracked && !e.limiter.closed.Load() {
		c.Lease = p.ask(e.demand, held)
	}
	// Like a refund, a debt is sent only once, even if the call seems to fail.
	if owed := e.owed.Load(); owed != 0 {
		c.Charge = e.debt(p)
		e.owed.Add(-owed)
	}
	return len(c.Costs)+len(c.Refunds) > 0 || c.Charge+c.Lease.Units > 0
}

// accept publishes the reply as the key's lease, and answers the trip's callers. e.mu is held.
func (e *entry) accept(t *trip, now time.Duration) {
	s := t.read(now)
	s.entry = e
	reply := &t.call.Reply
	grant := ledger.Grant{Units: s.admitted + reply.Leased, Receipt: reply.Receipt}

	if t.renewal {
		old := e.lease.Load()
		left, unspent := old.close()
		e.observe(left, now)
		// A window's units are good only in that window.
		if s.policy.limit.Algorithm.IsBucket() || old.born == s.born {
			s.size += left
			s.grants = unspent[max(0, len(unspent)-maxGrants+1):]
		}
	}
	if grant.Units > 0 {
		s.grants = append(s.grants, grant)
	}
	if s.low = s.size / 4; s.low == 0 || s.short > 0 {
		s.low = -1
	}
	s.left.Store(s.size)
	e.demand += float64(s.admitted)
	e.counted, e.asOf, e.heard = s.size, now, now
	e.lease.Store(s)
}
