package fleet

import (
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// probesToRejoin is how many probes in a row must succeed, so that a Redis which is barely
// keeping up does not bring a node in and out several times a second.
const probesToRejoin = 2

// An outage lasts from a failed call until the background goroutine's probes succeed. Meanwhile
// no caller waits for Redis.
type outage struct {
	began     time.Duration
	keys      []string // of the failed calls: in a cluster, they lead to the server that failed
	successes int      // probes in a row that succeeded
}

func (n *Node) degraded() bool { return n.outage.Load() != nil }

// run makes the calls, for callers who have waited since start, and reports whether they
// succeeded. Any failure begins an outage.
func (n *Node) run(start time.Duration, calls ...*ledger.Call) bool {
	err := n.ledger.Run(n.deadline(start), calls...)
	if err != nil {
		keys := make([]string, len(calls))
		for i, c := range calls {
			keys[i] = c.Key
		}
		n.fail(err, keys...)
	}
	return err == nil
}

func (n *Node) fail(err error, keys ...string) {
	if n.outage.CompareAndSwap(nil, &outage{began: n.now(), keys: keys}) {
		n.outages.Add(1)
		select {
		case <-n.stop: // the client is probably closed too
		default:
			n.logger.Warn("Redis is unavailable; limiting locally at this node's share", "nodes", n.nodes, "error", err)
		}
	}
}

// probe ends an outage once Redis is taking writes again.
func (n *Node) probe() {
	o := n.outage.Load()
	if o == nil {
		return
	}
	if n.ledger.Probe(n.deadline(n.now()), o.keys...) != nil {
		o.successes = 0
	} else if o.successes++; o.successes == probesToRejoin {
		n.logger.Info("Redis is back; limits are shared again", "after", (n.now() - o.began).Round(time.Millisecond))
		n.outage.Store(nil)
	}
}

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
