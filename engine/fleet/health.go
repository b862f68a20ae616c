package fleet

import (
	"time"

	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// probesToRejoin is how many probes in a row must succeed, so that a Redis which is barely
// keeping up does not bring a node in and out several times a second.
const probesToRejoin = 2

// An outage lasts from a failed call until the background goroutine's probes succeed. Meanwhile
// no caller waits for Redis.
type outage struct {
	began     time.Duration
	key       string // of the failed call: in a cluster, it leads to the server that failed
	successes int    // probes in a row that succeeded
}

// degraded reports whether any server is in an outage.
func (n *Node) degraded() bool { return n.outage.Load() != nil }

// down reports whether the server of a Redis key is in an outage, so that no call should wait for it.
func (n *Node) down(string) bool { return n.degraded() }

// run makes the calls, for callers who have waited since start. It sets each one's Err, and
// reports whether all succeeded.
func (n *Node) run(start time.Duration, calls ...*ledger.Call) bool {
	n.ledger.Run(n.deadline(start), calls...)
	ok := true
	for _, c := range calls {
		if c.Err != nil {
			n.fail(c.Err, c.FirstKey())
			ok = false
		}
	}
	return ok
}

// greet probes at the start, so that a wrong address or password is logged before the first call.
func (n *Node) greet() {
	const anyKey = "weir:{start}"
	if err := n.ledger.Probe(n.deadline(n.now()), anyKey); err != nil {
		n.fail(err, anyKey)
	}
}

func (n *Node) fail(err error, key string) {
	if n.outage.CompareAndSwap(nil, &outage{began: n.now(), key: key}) {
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
	if n.ledger.Probe(n.deadline(n.now()), o.key) != nil {
		o.successes = 0
	} else if o.successes++; o.successes == probesToRejoin {
		n.logger.Info("Redis is back; limits are shared again", "after", (n.now() - o.began).Round(time.Millisecond))
		n.outage.Store(nil)
	}
}
