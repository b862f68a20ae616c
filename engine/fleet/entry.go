package fleet

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// An entry is what a node knows of one key. Deciding from its lease takes no lock.
type entry struct {
	lease atomic.Pointer[lease] // replaced only under mu
	*keyspace
	key      string // "" if longKey
	longKey  bool   // the key is longer than maxInlineKey
	hash     uint64
	redisKey string
	glance   atomic.Pointer[glance]

	mu          sync.Mutex
	tracked     bool          // in the table. Only then may it take a lease, since sweeps give leases back
	policy      *policy       // of the last call that could spend
	steward     *exchange     // the one in flight
	stewardDone chan struct{} // closed when it ends; nil until somebody waits for that
	openLease   ledger.Member // the lease, as the key's open set has it

	demand   float64       // units admitted lately: a sum that decays exponentially over demandSpan
	calls    float64       // the same sum, of the calls
	demandAt time.Duration // when demand was last updated
	lastLeft int64         // the lease's unspent units at demandAt

	known      knowledge
	unreported int64   // units admitted without Redis that it has not been told of
	report     *report // of those units, if there are holds among them
	places     int64   // held by this node's Holds
}

// updateDemand decays demand, and adds what has been spent from the lease since the last update.
// Inferring that from the units left spares each decision a counter. e.mu is held.
func (e *entry) updateDemand(left int64, now time.Duration) {
	if e.demand > 0 || e.lastLeft > left {
		age := float64(max(now-e.demandAt, 1)) / float64(demandSpan)
		decay := -math.Expm1(-age)
		// The new spending is taken as even over the interval, so decay/age of it remains.
		spent := float64(max(0, e.lastLeft-left)) * decay / age
		e.demand, e.calls = e.demand*(1-decay)+spent, e.calls*(1-decay)+spent/e.meanCost()
	}
	e.lastLeft, e.demandAt = left, max(now, e.demandAt)
}

func (e *entry) meanCost() float64 {
	if e.calls == 0 {
		return 1
	}
	return max(1, e.demand/e.calls)
}

// leaseRequest asks for the lease that the key has earned, less the units held. e.mu is held.
func (e *entry) leaseRequest(p *policy, held int64) ledger.LeaseRequest {
	if rule := &e.node.leasing; e.calls < rule.minCalls || float64(p.maxLease) < rule.minServed*e.meanCost() {
		return ledger.LeaseRequest{}
	}
	return p.leaseRequest(e.demand, held, e.confirming.Load())
}

// leaseOnItsWay returns a channel that is closed once the steward has its answer, or nil unless
// there is one that has asked for a lease, or renews one.
func (e *entry) leaseOnItsWay() <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	if x := e.steward; x == nil || x.More == nil || x.Lease.Units == 0 && !x.renewal {
		return nil
	}
	return e.stewardEnds()
}

// awaitSteward returns once the steward, if there is one, has its answer.
func (e *entry) awaitSteward() {
	e.mu.Lock()
	if e.steward == nil {
		e.mu.Unlock()
		return
	}
	done := e.stewardEnds()
	e.mu.Unlock()
	<-done
}

// stewardEnds needs a steward in flight. e.mu is held.
func (e *entry) stewardEnds() <-chan struct{} {
	if e.stewardDone == nil {
		e.stewardDone = make(chan struct{})
	}
	return e.stewardDone
}

// forget follows a Reset.
func (e *entry) forget() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.unreported, e.known = 0, knowledge{at: e.known.at}
	e.glance.Store(nil)
	if ls := e.lease.Load(); ls != nil {
		ls.close()
	}
}
