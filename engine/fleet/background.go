package fleet

import (
	"time"

	"github.com/weir/weir/engine/fleet/internal/ledger"
)

const (
	// sweepEvery is how often lapsed leases are given back, and how often an outage is probed.
	sweepEvery = 250 * time.Millisecond
	// renewalQueue bounds the renewals that wait. If one is dropped, the caller who finds the lease
	// empty asks Redis itself.
	renewalQueue = 4096
	// maxPipelineCalls bounds a pipeline, and so how long it holds up Redis and its keys' callers.
	maxPipelineCalls = 128
	// maxPipelineScan bounds the keys that a sweep visits while a pipeline waits to fill. The calls
	// in it already count as in flight, so their keys' callers are waiting too.
	maxPipelineScan = 2048
)

// runBackground is the node's goroutine. It renews leases, sweeps the tables and ends outages.
func (n *Node) runBackground() {
	defer close(n.stopped)
	n.greet()
	sweepDue := make(chan struct{}, 1) // one alarm is set at a time, so its send never blocks
	cancelSweep := n.scheduleSweep(sweepDue)
	pipe := pipeline{node: n}
	for {
		select {
		case <-n.stop:
			cancelSweep()
			return
		case e := <-n.renewals:
			pipe.add(e.startRenewal())
			for range len(n.renewals) {
				pipe.add((<-n.renewals).startRenewal())
			}
		case <-sweepDue:
			cancelSweep = n.scheduleSweep(sweepDue)
			n.probe()
			for l := range n.limiters.Range {
				for _, e := range l.entries.Range {
					pipe.add(e.sweep())
				}
			}
		}
		pipe.flush()
	}
}

// scheduleSweep signals due at the next multiple of sweepEvery, so that slow sweeps do not stretch
// the period.
func (n *Node) scheduleSweep(due chan<- struct{}) (cancel func()) {
	next := n.now().Truncate(sweepEvery) + sweepEvery
	return n.clock.At(n.epoch+int64(next), func() { due <- struct{}{} })
}

// queueRenewal never blocks, because decisions from a lease call it.
func (n *Node) queueRenewal(e *entry) {
	select {
	case n.renewals <- e:
	default:
	}
}

// startRenewal returns the round trip that tops up the key's lease, or nil if it no longer needs one.
func (e *entry) startRenewal() *roundTrip {
	e.mu.Lock()
	defer e.mu.Unlock()
	p, now, ls := e.limiter.policy.Load(), e.limiter.node.now(), e.lease.Load()
	if !e.idle() || !ls.valid(p, now) {
		return nil
	}
	if left := ls.left.Load(); left == closed || left > ls.renewAt {
		return nil
	}
	return e.start(roundTrip{renewal: true}, p, now)
}

// sweep returns the round trip that gives back a lapsed lease or reports a debt, or nil if there is
// neither. It drops an entry that is out of use and has nothing left to send.
func (e *entry) sweep() *roundTrip {
	n, p, ls := e.limiter.node, e.limiter.policy.Load(), e.lease.Load()
	now := n.now()
	if ls.valid(p, now) && (e.unreported.Load() == 0 || n.down(e.redisKey)) {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.idle() || e.lease.Load() != ls {
		return nil
	}
	t := e.start(roundTrip{}, p, now)
	// An entry stays for leaseTTL after its last reply even if its lease has ended with a window,
	// so that its demand sizes the first lease of the next window.
	if t == nil && now-e.lastReply >= leaseTTL && !ls.hasUnspent(now) && e.debt(p) == 0 {
		e.drop()
	}
	return t
}

// dropAndWait drops the entry, so that later round trips take no lease, and waits for the one in
// flight, which still may.
func (e *entry) dropAndWait() {
	e.mu.Lock()
	e.drop()
	t := e.inFlight
	e.mu.Unlock()
	if t != nil {
		<-t.done
	}
}

// startFinalReturn follows dropAndWait. It returns the round trip that gives back the entry's lease
// and reports its debt, or nil if none is needed.
func (e *entry) startFinalReturn() *roundTrip {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.inFlight != nil { // it began after the drop, so it does both
		return nil
	}
	return e.start(roundTrip{}, e.limiter.policy.Load(), e.limiter.node.now())
}

func (e *entry) idle() bool { return e.inFlight == nil && e.queued == nil }

// start prepares t and marks it as in flight, or returns nil if it has nothing to send. The result
// must be added to a pipeline, since the key's callers now wait for it. e.mu is held.
func (e *entry) start(t roundTrip, p *policy, now time.Duration) *roundTrip {
	if !e.prepare(&t, p, now) {
		return nil
	}
	started := t // copied so that t stays on the stack: most sweeps send nothing
	started.entry, started.done = e, make(chan struct{})
	e.inFlight = &started
	return &started
}

// A pipeline sends the background round trips of many keys to Redis together.
type pipeline struct {
	node    *Node
	pending []*roundTrip
	scanned int // calls of add since pending was last empty
}

// add takes a started round trip, or nil for a key that needs none, and flushes at either bound.
func (p *pipeline) add(t *roundTrip) {
	if t != nil {
		p.pending = append(p.pending, t)
	}
	if len(p.pending) == 0 {
		return
	}
	if p.scanned++; len(p.pending) == maxPipelineCalls || p.scanned == maxPipelineScan {
		p.flush()
	}
}

func (p *pipeline) flush() {
	if len(p.pending) == 0 {
		return
	}
	calls := make([]*ledger.Call, len(p.pending))
	for i, t := range p.pending {
		calls[i] = &t.call
		t.entry.limiter.redisCalls.Add(1)
	}
	// The timeout runs from the first round trip's start: a caller may have been waiting since then.
	p.node.run(p.pending[0].sent, calls...)
	for _, t := range p.pending {
		t.entry.finish(t, t.call.Err == nil)
	}
	clear(p.pending)
	p.pending, p.scanned = p.pending[:0], 0
}
