package fleet

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/engine/fleet/internal/link"
)

const (
	// probesToRejoin is how many probes in a row must succeed, so that a Redis which is barely
	// keeping up does not bring a node in and out several times a second.
	probesToRejoin = 2
	// A server is in an outage once it has answered nothing in time for this many timeouts, or for
	// maxLateness. A connection takes many round trips to make, so it gets connectFactor times as long.
	lateTimeouts  = 6
	maxLateness   = time.Second
	connectFactor = 3
	// probeWait is how long a sweep waits for probes: enough to report to a near Redis in the same
	// sweep, too little to hold up the keys of other servers.
	probeWait = 20 * time.Millisecond
	// refusalLogEvery spaces out the lines about calls that a healthy server refuses.
	refusalLogEvery = time.Minute
)

// health is what a node knows of its servers. A failed call is decided locally, and puts its server
// under suspicion. It becomes an outage, during which no caller waits for that server, if no
// connection can be made, if the server refuses writes, or if every answer is late for a time.
type health struct {
	suspected atomic.Bool                     // troubles is not empty
	downs     atomic.Pointer[map[string]bool] // the servers in an outage; nil if there is none
	outages   atomic.Int64
	caughtUp  atomic.Int64 // the node's time at which the last outage is catchUp past
	probes    sync.WaitGroup

	troubleMu     sync.Mutex
	troubles      map[string]*trouble // by server
	refusalLogged time.Time
}

// A trouble lasts from a failed call until probes succeed.
type trouble struct {
	key       string    // of that call; probes follow it to whichever server takes over
	lateSince time.Time // zero if the last answer came in time
	refusal   error     // the latest
	probing   bool

	down      bool
	began     time.Duration // when it became an outage
	successes int           // probes in a row since then
}

// degraded reports whether any server is in an outage.
func (n *Node) degraded() bool { return n.downs.Load() != nil }

// down reports whether the server of a Redis key is in an outage, so that no call should wait for it.
func (n *Node) down(key string) bool {
	downs := n.downs.Load()
	return downs != nil && (*downs)[n.ledger.Server(key)]
}

// greet probes at the start, so that a wrong address or password is logged before the first call.
func (n *Node) greet() {
	const anyKey = "weir:{start}"
	n.observe(anyKey, n.ledger.Probe(n.deadline(n.now()), anyKey))
}

// observe notes the outcome of a call on a key.
func (n *Node) observe(key string, err error) {
	if err == nil && !n.suspected.Load() {
		return
	}
	server := n.ledger.Server(key)
	n.troubleMu.Lock()
	defer n.troubleMu.Unlock()
	t := n.troubles[server]
	if t == nil {
		if err == nil {
			return
		}
		if t = (&trouble{key: key}); n.troubles == nil {
			n.troubles = map[string]*trouble{}
		}
		n.troubles[server] = t
		n.suspected.Store(true)
	}
	switch refusal := link.Refusal(""); {
	case err == nil:
		t.lateSince = time.Time{}
	case errors.As(err, &refusal) && !refusal.OfEveryWrite():
		t.refusal = err
	case errors.Is(err, link.ErrUnsent): // the delay was this node's
	default:
		n.fail(server, t, err)
	}
}

// fail begins an outage, unless the error is lateness that has not lasted. troubleMu is held.
func (n *Node) fail(server string, t *trouble, err error) {
	var patience time.Duration
	switch late := min(lateTimeouts*n.timeout, maxLateness); {
	case errors.Is(err, link.ErrConnecting):
		patience = connectFactor * late
	case errors.Is(err, link.ErrUnanswered), errors.Is(err, link.ErrUnsent):
		patience = late
	}
	if t.lateSince.IsZero() {
		t.lateSince = time.Now()
	}
	if t.down || time.Since(t.lateSince) < patience {
		return
	}
	t.down, t.began = true, n.now()
	n.outages.Add(1)
	select {
	case <-n.stop: // the client is probably closed too
	default:
		details := []any{"nodes", n.nodes, "error", err}
		if patience > 0 {
			details = append(details, "timeout", n.timeout)
		}
		n.logAbout(server).Warn("Redis is unavailable; limiting locally", details...)
	}
	n.publishTroubles()
}

func (n *Node) logAbout(server string) *slog.Logger {
	if server == "" {
		return n.logger
	}
	return n.logger.With("shard", server)
}

func (n *Node) publishTroubles() {
	n.suspected.Store(len(n.troubles) > 0)
	downs := map[string]bool{}
	for server, t := range n.troubles {
		if t.down {
			downs[server] = true
		}
	}
	if len(downs) == 0 {
		n.downs.Store(nil)
	} else {
		n.downs.Store(&downs)
	}
}

// probe tries a write on each server in trouble.
func (n *Node) probe() {
	if !n.suspected.Load() {
		return
	}
	n.troubleMu.Lock()
	started, done := 0, make(chan struct{}, len(n.troubles))
	for server, t := range n.troubles {
		if !t.probing {
			t.probing = true
			started++
			n.probes.Go(func() {
				n.probed(server, t, n.ledger.Probe(time.Now().Add(n.timeout), t.key))
				done <- struct{}{}
			})
		}
	}
	n.troubleMu.Unlock()
	for enough := time.After(probeWait); started > 0; started-- {
		select {
		case <-done:
		case <-enough:
			return
		}
	}
}

func (n *Node) probed(server string, t *trouble, err error) {
	n.troubleMu.Lock()
	defer n.troubleMu.Unlock()
	t.probing = false
	switch {
	case err != nil:
		t.successes = 0
		n.fail(server, t, err)
		return
	case t.down:
		if t.successes++; t.successes < probesToRejoin {
			return
		}
		n.caughtUp.Store(int64(n.now() + catchUp))
		n.logAbout(server).Info("Redis is back; limits are shared again", "after", (n.now() - t.began).Round(time.Millisecond))
	case t.refusal != nil && time.Since(n.refusalLogged) >= refusalLogEvery:
		n.refusalLogged = time.Now()
		n.logAbout(server).Warn("Redis refuses some calls, which are decided locally", "error", t.refusal)
	}
	delete(n.troubles, server)
	n.publishTroubles()
}
