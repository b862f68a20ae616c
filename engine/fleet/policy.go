package fleet

import (
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

const (
	// leaseTTL is the longest that a lease is spent from, or a denial remembered.
	leaseTTL = time.Second
	// demandSpan is how far back demand is averaged, and so how long a lease is meant to last.
	demandSpan = leaseTTL / 2
	// minLeasedCapacity is the least capacity that is leased. Below it, limits are exact.
	minLeasedCapacity = 100
	// maxBackoff is the longest that a busy key leaves an empty bucket to refill before it asks
	// again. Without it, a key over its limit would fetch its units one by one.
	maxBackoff = 100 * time.Millisecond
)

// A policy is a limit and all that follows from it on this node. It is never modified.
type policy struct {
	limit    engine.Limit
	capacity int64
	params   *ledger.Params
	share    engine.Limit // what the node enforces during an outage

	leaseDivisor int64         // a lease is at most the capacity divided by this
	maxLease     int64         // 0 for an exact limit
	interval     float64       // buckets: nanoseconds to refill a unit
	backoff      time.Duration // buckets: maxBackoff, or less if the bucket could fill up in that time
}

func newPolicy(limit engine.Limit, nodes int64) (*policy, error) {
	params, err := ledger.NewParams(limit)
	if err != nil {
		return nil, err
	}
	p := &policy{limit: limit, capacity: limit.Capacity(), params: params, share: limit, leaseDivisor: 2 * nodes}
	p.share.Rate = (limit.Rate + nodes - 1) / nodes
	p.share.Burst = (limit.Burst + nodes - 1) / nodes
	// A log records when each unit is spent, so its units cannot be taken ahead of time.
	if p.capacity >= minLeasedCapacity && (limit.Algorithm.IsBucket() || limit.Algorithm.IsAligned()) {
		p.maxLease = p.capacity / p.leaseDivisor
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

// leaseRequest asks for enough to bring the units held up to the demand.
func (p *policy) leaseRequest(demand float64, held int64) ledger.LeaseRequest {
	a := ledger.LeaseRequest{
		Units:   max(0, int64(min(demand, float64(p.maxLease)))-held),
		Divisor: p.leaseDivisor,
		Taper:   2 * demandSpan,
	}
	if p.interval > 0 {
		// One node may take all that refills in a backoff, since the others soon get as much again.
		a.Floor = int64(float64(p.backoff) / p.interval)
	}
	return a
}
