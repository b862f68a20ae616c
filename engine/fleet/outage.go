package fleet

import "github.com/weir/weir/engine"

// takeLocally decides at the node's share, and records an admission for reporting to Redis.
func (e *entry) takeLocally(cost int64, refundable bool) (*lease, engine.Decision) {
	l := e.limiter
	l.localDecisions.Inc()
	var ls *lease
	var d engine.Decision
	if refundable {
		var hold engine.Hold
		if hold, d = l.fallback.Reserve(e.redisKey, cost); d.Allowed {
			ls = &lease{entry: e, fallbackHold: &hold, admitted: cost}
		}
	} else {
		d = l.fallback.Take(e.redisKey, cost)
	}
	if d.Allowed {
		e.unreported.Add(cost)
	}
	return ls, retryAfterOutage(d)
}

// retryAfterOutage corrects the fallback limiter's Never for a cost that is above the node's share
// but within the limit: it can fit once Redis is back.
func retryAfterOutage(d engine.Decision) engine.Decision {
	if d.RetryAfter == engine.Never {
		d.RetryAfter = leaseTTL
	}
	return d
}

// debt returns the unreported units that still count against the key in the fallback limiter.
// Redis's bucket went on refilling during the outage; charging it these units limits the excess
// that an outage admits to one burst.
func (e *entry) debt(p *policy) int64 {
	unreported := e.unreported.Load()
	if unreported <= 0 {
		return 0
	}
	return max(0, min(unreported, p.share.Capacity()-e.limiter.fallback.Peek(e.redisKey, 0).Remaining))
}
