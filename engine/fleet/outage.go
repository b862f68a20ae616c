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
	began time.Duration
	keys  []string // of the failed calls: in a cluster, they lead to the server that failed
	good  int      // probes in a row that succeeded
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
		o.good = 0
	} else if o.good++; o.good == probesToRejoin {
		n.logger.Info("Redis is back; limits are shared again", "after", (n.now() - o.began).Round(time.Millisecond))
		n.outage.Store(nil)
	}
}

// takeLocally decides at the node's share, and notes what Redis has yet to be told of.
func (e *entry) takeLocally(cost int64, refundable bool) (*lease, engine.Decision) {
	l := e.limiter
	l.localDecisions.Inc()
	var s *lease
	var d engine.Decision
	if refundable {
		var hold engine.Hold
		if hold, d = l.share.Reserve(e.name, cost); d.Allowed {
			s = &lease{entry: e, hold: &hold, admitted: cost}
		}
	} else {
		d = l.share.Take(e.name, cost)
	}
	if d.Allowed {
		e.owed.Add(cost)
	}
	return s, notNever(d)
}

// notNever corrects the share's verdict on a cost that is above the share but within the limit:
// it can fit once Redis is back.
func notNever(d engine.Decision) engine.Decision {
	if d.RetryAfter == engine.Never {
		d.RetryAfter = leaseLife
	}
	return d
}

// debt returns what the key was admitted during outages and has not yet rested off. Charging it
// to Redis, whose bucket went on refilling, is what holds an outage to one more burst.
func (e *entry) debt(p *policy) int64 {
	owed := e.owed.Load()
	if owed <= 0 {
		return 0
	}
	return max(0, min(owed, p.share.Capacity()-e.limiter.share.Peek(e.name, 0).Remaining))
}
