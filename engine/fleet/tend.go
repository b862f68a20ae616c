package fleet

import (
	"time"

	"github.com/weir/weir/engine/fleet/internal/ledger"
)

const (
	// sweepEvery is how often lapsed leases are given back, and how often an outage is probed.
	sweepEvery = 250 * time.Millisecond
	// renewalQueue bounds the renewals that wait. One that is turned away is made by the caller
	// who finds the lease empty.
	renewalQueue = 4096
	// convoySize bounds a pipeline, and so how long it holds up Redis and its keys' callers.
	convoySize = 128
	// convoyPatience bounds the keys that are swept while an errand waits for company.
	convoyPatience = 2048
)

// tend is the node's goroutine. It renews leases, sweeps the tables and ends outages.
func (n *Node) tend() {
	defer close(n.stopped)
	// A wrong address or password shows at once, not at the first call.
	const anyKey = "weir:{start}"
	if err := n.ledger.Probe(n.deadline(n.now()), anyKey); err != nil {
		n.fail(err, anyKey)
	}
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	c := convoy{node: n}
	for {
		select {
		case <-n.stop:
			return
		case e := <-n.renewals:
			c.add(e.renewal())
			for range len(n.renewals) {
				c.add((<-n.renewals).renewal())
			}
		case <-ticker.C:
			n.probe()
			for l := range n.limiters.Range {
				for _, e := range l.entries.Range {
					c.add(e.sweep())
				}
			}
		}
		c.send()
	}
}

func (n *Node) renew(e *entry) {
	select {
	case n.renewals <- e:
	default:
	}
}

// An errand is a trip that nobody is waiting for. The zero errand is none.
type errand struct {
	entry *entry
	trip  *trip
}

// renewal starts a top-up of the key's lease, if it still needs one.
func (e *entry) renewal() errand {
	e.mu.Lock()
	defer e.mu.Unlock()
	p, now, s := e.limiter.policy.Load(), e.limiter.node.now(), e.lease.Load()
	if !e.idle() || !s.valid(p, now) {
		return errand{}
	}
	if left := s.left.Load(); left == closed || left > s.low {
		return errand{}
	}
	return e.start(trip{renewal: true}, p, now)
}

// sweep starts giving back a lapsed lease or reporting a debt, or else drops an entry that has
// nothing left to say.
func (e *entry) sweep() errand {
	n, p, s := e.limiter.node, e.limiter.policy.Load(), e.lease.Load()
	now := n.now()
	if s.valid(p, now) && (e.owed.Load() == 0 || n.degraded()) {
		return errand{}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.idle() || e.lease.Load() != s {
		return errand{}
	}
	r := e.start(trip{}, p, now)
	// A window's lease lapses with the window, but the demand for it goes on.
	if r.trip == nil && now-e.heard >= leaseLife && !s.holds(now) && e.debt(p) == 0 {
		e.drop()
	}
	return r
}

// retire drops the entry, after which its trips take no lease, and returns once the last that
// could have taken one is over.
func (e *entry) retire() {
	e.mu.Lock()
	e.drop()
	t := e.current
	e.mu.Unlock()
	if t != nil {
		<-t.done
	}
}

// farewell starts giving back whatever a retired entry holds.
func (e *entry) farewell() errand {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.current != nil { // that trip has taken it along
		return errand{}
	}
	return e.start(trip{}, e.limiter.policy.Load(), e.limiter.node.now())
}

func (e *entry) idle() bool { return e.current == nil && e.next == nil }

// start makes t the current trip, if it has anything to carry. e.mu is held.
func (e *entry) start(t trip, p *policy, now time.Duration) errand {
	if !e.prepare(&t, p, now) {
		return errand{}
	}
	started := t // only now on the heap: most sweeps send nothing
	started.done = make(chan struct{})
	e.current = &started
	return errand{e, &started}
}

// A convoy sends errands in pipelines.
type convoy struct {
	node    *Node
	errands []errand
	waited  int // calls of add since the first errand
}

func (c *convoy) add(r errand) {
	if r.trip != nil {
		c.errands = append(c.errands, r)
	}
	if len(c.errands) == 0 {
		return
	}
	if c.waited++; len(c.errands) == convoySize || c.waited == convoyPatience {
		c.send()
	}
}

func (c *convoy) send() {
	if len(c.errands) == 0 {
		return
	}
	calls := make([]*ledger.Call, len(c.errands))
	for i, r := range c.errands {
		calls[i] = &r.trip.call
		r.entry.limiter.redisCalls.Add(1)
	}
	// A caller may have been waiting behind the first errand since it started.
	replied := c.node.run(c.errands[0].trip.sent, calls...)
	for _, r := range c.errands {
		r.entry.finish(r.trip, replied)
	}
	clear(c.errands)
	c.errands, c.waited = c.errands[:0], 0
}
