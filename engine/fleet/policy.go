package fleet

import (
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

const (
	// leaseLife is the longest that a lease is spent from, or a denial remembered.
	leaseLife = time.Second
	// demandSpan is how far back demand is averaged, and so how long a lease is meant to last.
	demandSpan = leaseLife / 2
	// minLeasedCapacity is the least capacity that is leased. Below it, limits are exact.
	minLeasedCapacity = 100
	// maxPause is the longest that a busy key leaves an empty bucket to refill before it asks
	// again. Without a pause, a key over its limit would fetch its units one by one.
	maxPause = 100 * time.Millisecond
)

// A policy is a limit and all that follows from it on this node. It is never modified.
type policy struct {
	limit    engine.Limit
	capacity int64
	terms    *ledger.Terms
	share    engine.Limit // what the node enforces during an outage

	spread   int64         // no node holds more than one in this many of the capacity
	maxLease int64         // 0 for an exact limit
	interval float64       // buckets: nanoseconds to refill a unit
	pause    time.Duration // buckets: short enough that the bucket cannot fill up meanwhile
}

func newPolicy(limit engine.Limit, nodes int64) (*policy, error) {
	terms, err := ledger.NewTerms(limit)
	if err != nil {
		return nil, err
	}
	p := &policy{limit: limit, capacity: limit.Capacity(), terms: terms, share: limit, spread: 2 * nodes}
	p.share.Rate = (limit.Rate + nodes - 1) / nodes
	p.share.Burst = (limit.Burst + nodes - 1) / nodes
	// A log records when each unit is spent, so its units cannot be taken ahead of time.
	if p.capacity >= minLeasedCapacity && (limit.Algorithm.IsBucket() || limit.Algorithm.IsAligned()) {
		p.maxLease = p.capacity / p.spread
	}
	if limit.Algorithm.IsBucket() {
		p.interval = terms.Interval()
		p.pause = min(maxPause, p.refill(p.capacity)/4)
	}
	return p, nil
}

// refill returns the time in which a bucket regains the units, rounded down; for the other
// algorithms, 0.
func (p *policy) refill(units int64) time.Duration {
	return time.Duration(float64(units) * p.interval)
}

// ask returns the lease that tops up held units to the demand.
func (p *policy) ask(demand float64, held int64) ledger.Ask {
	a := ledger.Ask{
		Units:  max(0, int64(min(demand, float64(p.maxLease)))-held),
		Spread: p.spread,
		Runway: 2 * demandSpan,
	}
	if p.interval > 0 {
		// What refills within a pause is not missed for long, so one node may take it all.
		a.Slack = int64(float64(p.pause) / p.interval)
	}
	return a
}
