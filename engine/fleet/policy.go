package fleet

import (
	"math"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
	"github.com/weir/weir/internal/calendar"
)

const (
	// leaseTTL is the longest that a lease is spent from, or a denial remembered.
	leaseTTL = time.Second
	// demandSpan is how far back demand is averaged, and so how long a lease is meant to last.
	demandSpan = leaseTTL / 2
	// minLeasedCapacity is the least capacity that is leased. Below it, limits are exact.
	minLeasedCapacity = 100
	// strandedFor is how soon a crashed node's lease should have refilled, or its window have ended.
	strandedFor = 10 * time.Second
	// maxBackoff is the longest that a busy key leaves an empty bucket to refill before it asks
	// again. Without it, a key over its limit would fetch its units one by one.
	maxBackoff = 100 * time.Millisecond
	// retryLater is the RetryAfter of a denial whose end nobody knows.
	retryLater = time.Second
)

// leasing says which keys earn a lease, and how large a one. A lease is out of other nodes' reach and
// is lost in a crash, so it has to be worth many round trips.
type leasing struct {
	minCalls  float64 // a key must have had so many calls within about demandSpan
	minServed float64 // the largest lease must cover so many calls of the key's mean cost
	// quotaDivisor bounds the leases of all nodes to the capacity divided by this, unless they would
	// refill within strandedFor.
	quotaDivisor int64
}

var defaultLeasing = leasing{minCalls: 8, minServed: 2, quotaDivisor: 100}

// A policy is a limit and all that follows from it on this node. It is never modified.
type policy struct {
	limit    engine.Limit
	capacity int64
	params   *ledger.Params
	places   bool
	calendar *calendar.Calendar // nil unless the periods are a calendar's
	share    engine.Limit       // what the node enforces during an outage

	leaseDivisor int64         // a lease is at most the capacity divided by this
	maxLease     int64         // 0 for an exact limit
	interval     float64       // buckets: nanoseconds to refill a unit
	backoff      time.Duration // buckets: maxBackoff, or less if the bucket could fill up in that time
}

func newPolicy(limit engine.Limit, nodes int64, leasing leasing) (*policy, error) {
	params, err := ledger.NewParams(limit)
	if err != nil {
		return nil, err
	}
	p := &policy{limit: limit, capacity: limit.Capacity(), params: params, share: limit, leaseDivisor: 2 * nodes}
	p.share.Rate = (limit.Rate + nodes - 1) / nodes
	p.share.Burst = (limit.Burst + nodes - 1) / nodes
	p.places = limit.Algorithm == engine.Concurrent
	if limit.IsCalendar() {
		if p.calendar, err = calendar.New(limit.Per, limit.Zone, limit.Anchor); err != nil {
			return nil, err
		}
	}
	// A log records when each unit is spent, and a queue gives each its turn, so their units cannot
	// be taken ahead of time.
	if p.capacity >= minLeasedCapacity && (limit.Algorithm == engine.TokenBucket || limit.Algorithm.IsAligned()) {
		refills := float64(limit.Rate) * float64(strandedFor) / float64(limit.Per)
		p.maxLease = int64(min(float64(p.capacity/p.leaseDivisor), max(refills, float64(p.capacity/leasing.quotaDivisor/nodes))))
	}
	if limit.Algorithm.IsBucket() {
		p.interval = params.Interval()
		p.backoff = min(maxBackoff, p.refill(p.capacity)/4)
	}
	return p, nil
}

// refill returns the time in which a bucket regains the units, rounded down; for the other
// algorithms, 0.
func (p *policy) refill(units int64) time.Duration {
	return time.Duration(float64(units) * p.interval)
}

// refillUp is refill, rounded up to the scripts' microseconds.
func (p *policy) refillUp(units int64) time.Duration {
	return time.Duration(math.Ceil(float64(units)*p.interval/1e3)) * time.Microsecond
}

// leaseRequest asks for enough to bring the units held up to the demand.
func (p *policy) leaseRequest(demand float64, held int64, confirming bool) ledger.LeaseRequest {
	a := ledger.LeaseRequest{Units: max(0, int64(min(demand, float64(p.maxLease)))-held), Divisor: p.leaseDivisor}
	if confirming {
		// No denial is confirmed while a lease is out, so none may be out when the budget ends.
		a.Keep = p.capacity / 4
	} else if p.interval > 0 {
		// One node may take all that refills in a backoff, since the others soon get as much again.
		a.Floor = int64(float64(p.backoff) / p.interval)
	}
	return a
}

// periods returns boundaries that leave Redis's clock a day to differ from the date, either way.
func (p *policy) periods(date int64) (bounds [4]int64) {
	at := date - int64(24*time.Hour)
	for i := range bounds {
		bounds[i], at = at/1e3, p.calendar.End(at)
	}
	return bounds
}
