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
	// maxPipelined bounds the exchanges of a background round trip, and so how long it takes.
	maxPipelined = 1024
	// timePerExchange is the part of the timeout that each of them gets, several times what it needs.
	timePerExchange = 125 * time.Microsecond
	// maxPipelineScan bounds the keys that a sweep visits while a pipeline waits to fill. The
	// exchanges in it are their keys' stewards already, so those keys get no lease meanwhile.
	maxPipelineScan = 2048
)

// runBackground is the node's goroutine. It renews leases and holds, sweeps the tables and ends outages.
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
			n.sendOutbox(sweepEvery)
			n.logLoss(lossLogEvery)
			n.file()
			n.sendBacklog()
			now := n.now()
			for h := range n.held.Range {
				pipe.add(h.startRenewal(now))
			}
			for l := range n.limiters.Range {
				for _, e := range l.entries.Range {
					pipe.add(e.sweep(now))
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

// startRenewal returns the exchange that tops up the key's lease, or nil if it no longer needs one.
func (e *entry) startRenewal() *exchange {
	e.mu.Lock()
	defer e.mu.Unlock()
	now, ls := e.node.now(), e.lease.Load()
	if e.steward != nil || !ls.valid(e.policy, now) || !e.tracked || e.node.down(e.redisKey) {
		return nil
	}
	left := ls.left.Load()
	if left == closed || left > ls.renewAt {
		return nil
	}
	if e.updateDemand(left, now); e.leaseRequest(ls.policy, left).Units == 0 {
		return nil
	}
	return e.start(&exchange{renewal: true, wantsLease: true}, now)
}

// sweep returns the exchange that gives back a lapsed lease or reports a debt, or nil if there is
// neither. It drops an entry that is out of use and has nothing left to send.
func (e *entry) sweep(now time.Duration) *exchange {
	e.mu.Lock()
	defer e.mu.Unlock()
	ls := e.lease.Load()
	e.unreported = e.debt()
	switch g := e.glance.Load(); {
	case e.steward != nil || e.unreported == 0 && ls != nil && now < ls.expires:
	case e.unreported > 0 || e.hasLeaseToReturn(now):
		// During an outage the lease stays open, so that it can be given back afterwards.
		if !e.node.down(e.redisKey) {
			return e.start(new(exchange), e.node.now())
		}
	case e.places > 0 || g != nil && now-g.at < glanceTTL:
	case len(e.known.fading) > 0:
		e.remember(now)
	case e.fallback == nil && e.known.used > 0 && now < e.known.resetAt:
	case now-e.known.at >= leaseTTL:
		// An entry stays so long even if its lease has ended with a window, so that its demand
		// sizes the first lease of the next one.
		e.drop()
		e.remember(now)
	}
	return nil
}

// hasLeaseToReturn reports whether Redis must hear of the lease's end. One that is in the key's open
// set would otherwise stay there, as a crashed node's does. e.mu is held.
func (e *entry) hasLeaseToReturn(now time.Duration) bool {
	return e.openLease.Units > 0 || e.lease.Load().hasUnspent(now)
}

// startFinalReturn returns the exchange that gives back a dropped entry's lease
// and reports its debt, or nil if none is needed or Redis is away.
func (e *entry) startFinalReturn() *exchange {
	if e.node.down(e.redisKey) {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.startFinalReturnLocked()
}

func (e *entry) startFinalReturnLocked() *exchange {
	now := e.node.now()
	// A steward that has begun since the entry was dropped asks for no lease, and does both.
	if e.steward != nil || e.debt() == 0 && !e.hasLeaseToReturn(now) {
		return nil
	}
	return e.start(new(exchange), now)
}

// start begins a steward that has no cost. It must be added to a pipeline. e.mu is held.
func (e *entry) start(x *exchange, now time.Duration) *exchange {
	x.entry, x.policy, x.Verb = e, e.policy, ledger.Tell
	x.more()
	x.beginLocked(now)
	return x
}

// pipelined returns the most exchanges of a background round trip. One that outlasted the timeout would
// begin an outage, so that a node with much to report could never rejoin.
func (n *Node) pipelined() int { return int(min(1+n.timeout/timePerExchange, maxPipelined)) }

// A pipeline sends the background exchanges of many keys to Redis together.
type pipeline struct {
	node    *Node
	pending []*exchange
	scanned int // calls of add since pending was last empty
}

// add takes an exchange that has begun, or nil for a key that needs none, and flushes at either bound.
func (p *pipeline) add(x *exchange) {
	if x != nil {
		p.pending = append(p.pending, x)
	}
	if len(p.pending) == 0 {
		return
	}
	if p.scanned++; len(p.pending) == p.node.pipelined() || p.scanned == maxPipelineScan {
		p.flush()
	}
}

func (p *pipeline) flush() {
	if len(p.pending) == 0 {
		return
	}
	p.node.send(p.node.now(), p.pending)
	for _, x := range p.pending {
		if x.hold != nil {
			x.hold.renewed(x)
		}
	}
	clear(p.pending)
	p.pending, p.scanned = p.pending[:0], 0
}
