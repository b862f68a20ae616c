package fleet

import (
	"time"

	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// An exchange is one key's part in a round trip. A key may have many in flight, so that no caller
// waits for another's. One of them at most is the key's steward, which alone gives back the lease,
// asks for the next one, and reports what was admitted without Redis.
type exchange struct {
	ledger.Op
	entry  *entry // nil for a ticket that any node may have issued
	policy *policy

	wantsLease bool
	renewal    bool  // tops up a lease that is still being spent
	hold       *hold // the hold that it renews, if that is its purpose
	tries      int   // times that the backlog has sent it
	overage    int64 // what it charges beyond a reservation

	accepted time.Duration // when a ticket's renewal was asked for, from which its Cost counts
	deadline time.Time     // the caller's; zero unless it comes before the node's timeout

	begun    bool
	steward  bool
	reported int64   // the debt that it carries
	report   *report // of that debt, if there are holds in it
	sent     time.Duration
	backoff  time.Duration // how long its denial is repeated, though the cost may fit sooner
}

// hurried reports whether the caller cannot wait for the node's timeout.
func (x *exchange) hurried() bool { return !x.deadline.IsZero() }

// bound returns the earlier of a deadline and the caller's.
func (x *exchange) bound(deadline time.Time) time.Time {
	if x.hurried() && x.deadline.Before(deadline) {
		return x.deadline
	}
	return deadline
}

func (x *exchange) more() *ledger.More {
	if x.More == nil {
		x.More = new(ledger.More)
	}
	return x.More
}

// begin completes the Op. The exchange must then be sent.
func (x *exchange) begin(now time.Duration) {
	x.entry.mu.Lock()
	defer x.entry.mu.Unlock()
	x.beginLocked(now)
}

func (x *exchange) beginLocked(now time.Duration) {
	e, p := x.entry, x.policy
	x.address(now)
	if x.Verb == ledger.Peek || x.Params == nil { // a ticket's record says all that its Op does
		return
	}
	if e.policy = p; e.steward != nil {
		return
	}
	e.steward, x.steward = x, true

	// During a renewal the lease can still be spent. Any other steward closes it.
	var held int64
	if ls := e.lease.Load(); x.renewal {
		held = max(0, ls.left.Load())
		e.updateDemand(held, now)
	} else if ls == nil {
		e.updateDemand(0, now)
	} else {
		left, unspent := ls.close()
		e.updateDemand(left, now)
		if e.lastLeft = 0; len(unspent) > 0 && now < ls.resetAt {
			x.more().Refunds = append(x.more().Refunds, unspent...)
		}
	}
	if e.openLease.Units > 0 {
		x.more().Closes, x.Tracks = append(x.more().Closes, e.openLease), true
		e.openLease = ledger.Member{}
	}
	if lease := e.leaseRequest(p, held); x.wantsLease && lease.Units > 0 && e.tracked && !e.isClosed() {
		x.more().Lease = lease
	}
	if x.More != nil && x.Tracks && x.Lease.Units+held > 0 {
		x.open(ledger.OpenLease, held, leaseTTL+2*sweepEvery)
	}
	// Like a refund, a debt is sent only once, even if the call seems to fail.
	if debt := e.debt(); debt > 0 {
		if x.more().Charge += debt; x.Tracks {
			x.open(ledger.OpenDoubt, debt, 0)
		}
		x.reported = debt
	}
	e.unreported = 0
	x.carryReport()
}

// address sets the Op's key, and what the limit adds to every Op.
func (x *exchange) address(now time.Duration) {
	e, p := x.entry, x.policy
	x.begun, x.sent, x.Key = true, now, e.redisKey
	if x.More != nil && x.Ticket != nil {
		return
	}
	if x.Params = p.params; p.places || e.confirming.Load() {
		x.more().Tracks = true
	}
	if p.calendar != nil {
		x.more().Periods = p.periods(e.node.redisDate())
	}
}

func (x *exchange) open(kind ledger.OpenKind, units int64, lasts time.Duration) {
	x.Opens = append(x.Opens, ledger.Open{Member: ledger.Member{ID: ledger.NewID(), Units: units}, Kind: kind, Lasts: lasts})
}

// finish follows the reply, or the failure.
func (x *exchange) finish(now time.Duration) {
	e := x.entry
	if e == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if x.Err == nil {
		e.applyReply(x, now)
	} else if !x.mayHaveRun() {
		e.unreported += x.reported
	}
	if x.report != nil {
		x.report.finish(x)
	}
	if x.steward {
		if e.steward = nil; e.stewardDone != nil {
			close(e.stewardDone)
			e.stewardDone = nil
		}
	}
}

// applyReply takes in what Redis said of the key. Replies may arrive in any order. e.mu is held.
func (e *entry) applyReply(x *exchange, now time.Duration) {
	reply := &x.Reply
	latest := reply.At >= e.known.redisAt || now-e.known.at > leaseTTL // else Redis's clock was set back
	if latest {
		e.learn(x, now)
	}
	if x.Verb == ledger.Peek {
		return
	}
	if e.glance.Load() != nil {
		e.glance.Store(nil)
	}

	old := e.lease.Load()
	if x.policy.maxLease > 0 && reply.Admitted && x.Cost > 0 {
		left := e.lastLeft
		if old != nil {
			left = min(left, max(0, old.left.Load()))
		}
		e.updateDemand(left, now)
		e.demand, e.calls = e.demand+float64(x.Cost), e.calls+1
	}
	// Only a steward may replace a lease that has units, or one that a renewal is about to top up.
	switch {
	case x.renewal || reply.Leased > 0:
	case !latest || e.steward != nil && e.steward.renewal:
		return
	case old != nil && !old.left.CompareAndSwap(0, closed) && old.left.Load() != closed:
		return
	}
	ls := x.newLease(now)
	if x.renewal {
		left, unspent := old.close()
		e.updateDemand(left, now)
		// Carry the unspent units over, unless they belong to a window that has ended.
		if x.policy.interval > 0 || old.receipt.SameWindow(reply.Receipt) {
			ls.size += left
			ls.grants = append(unspent[max(0, len(unspent)-maxGrants+1):], ls.grants...)
		}
	}
	if e.lastLeft = 0; ls != nil {
		if ls.renewAt = ls.size / 4; ls.renewAt == 0 || ls.shortfall > 0 {
			ls.renewAt = -1
		}
		ls.left.Store(ls.size)
		e.lastLeft, e.demandAt = ls.size, now
	}
	e.lease.Store(ls)
	for i := 0; x.More != nil && i < len(x.Opens); i++ {
		if o := &x.Opens[i]; o.Kind == ledger.OpenLease {
			e.openLease = ledger.Member{ID: o.ID, Units: o.Units + reply.Leased}
		}
	}
}

// newLease turns the reply into a lease, or returns nil if it lets the node decide nothing. Redis
// read its clock at some point between x.sent and now. To err towards denying, the lease's expiry
// is counted from x.sent, and the times until a retry or a reset from now.
func (x *exchange) newLease(now time.Duration) *lease {
	p, reply := x.policy, &x.Reply
	var shortfall int64
	switch {
	case p.places || x.Params == nil || x.More != nil && x.Ahead > 0:
	case !reply.Admitted && (x.Verb == ledger.Take || !p.limit.Algorithm.Delays()):
		shortfall = x.Cost
	case reply.Admitted && reply.Used >= p.capacity:
		shortfall = 1
	}
	if shortfall == 0 && reply.Leased == 0 && !x.renewal {
		return nil
	}
	ls := &lease{
		entry:   x.entry,
		policy:  p,
		receipt: reply.Receipt,
		expires: x.sent + leaseTTL,
		size:    reply.Leased,
		free:    max(0, p.capacity-reply.Used),
		resetAt: now + reply.Reset,
	}
	if reply.Leased > 0 {
		ls.grants = []ledger.Grant{{Units: reply.Leased, Receipt: reply.Receipt}}
	}
	if p.limit.Algorithm.IsAligned() {
		// One part in a thousand covers two clocks that NTP is slewing in opposite directions.
		ls.expires = min(ls.expires, x.sent+reply.Left-reply.Left/1000)
	}
	if shortfall > 0 {
		if x.More != nil && !x.Tracks {
			x.backoff = min(p.backoff, p.refill(x.Lease.Units))
		}
		ls.shortfall, ls.fitsAt = shortfall, now+reply.Wait
		ls.denyUntil = max(ls.fitsAt, now+x.backoff)
	}
	return ls
}
