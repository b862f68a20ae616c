package fleet

import (
	"sync/atomic"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// A lease is what one reply from Redis lets a node decide alone: units to spend, a denial to
// repeat, or neither. Once published, only its atomic fields change. Times are by [Node.now].
type lease struct {
	// left is the units unspent, from 0 to size, or closed. Spenders and refunds move it by
	// CAS; whoever swaps in closed owns the rest, to carry over or give back.
	left atomic.Int64

	policy  *policy
	expires time.Duration
	size    int64
	renewAt int64 // the spend that brings left down to this asks for a renewal; -1 for none

	free    int64         // units that Redis had left
	resetAt time.Duration // when the key is fully rested, if the whole lease is spent

	// The remembered denial: Redis lacks shortfall units until fitsAt. Until denyUntil, which is no
	// earlier, a cost that exceeds left by that much or more is denied without asking again.
	shortfall int64
	fitsAt    time.Duration
	denyUntil time.Duration

	entry   *entry
	receipt ledger.Receipt // of the reply; tells one window's units from the next's
	grants  []ledger.Grant // where the units came from, oldest first
}

const (
	// closed is the value of lease.left once nothing more may be spent or refunded into it.
	closed = -1
	// maxGrants bounds the receipts that a lease keeps. Units older than those are not given back.
	maxGrants = 4
)

func (ls *lease) valid(p *policy, now time.Duration) bool {
	return ls != nil && (ls.policy == p || ls.policy.limit == p.limit) && now < ls.expires
}

// hasUnspent reports whether the lease has units that are still worth giving back.
func (ls *lease) hasUnspent(now time.Duration) bool {
	return ls != nil && ls.left.Load() > 0 && now < ls.resetAt
}

// decide spends cost, or repeats a denial, or reports that only Redis can tell. It takes no
// lock, except to queue a renewal once in a lease's life.
func (ls *lease) decide(cost int64, now time.Duration) (d engine.Decision, ok bool) {
	for {
		left := ls.left.Load()
		if left < cost {
			return ls.recall(cost, left, now)
		}
		if ls.left.CompareAndSwap(left, left-cost) {
			if left > ls.renewAt && left-cost <= ls.renewAt {
				ls.entry.node.queueRenewal(ls.entry)
			}
			return ls.allowed(left-cost, now), true
		}
	}
}

// recall returns the remembered denial of the cost, if there is one.
func (ls *lease) recall(cost, left int64, now time.Duration) (d engine.Decision, ok bool) {
	more := cost - left - ls.shortfall
	if left == closed || now >= ls.denyUntil || more < 0 || ls.entry.confirming.Load() || ls.entry.ticketed.Load() {
		return d, false
	}
	// For a cost larger than the one that Redis timed, a bucket needs the time to refill the
	// difference, and a fixed window none. The other algorithms must ask.
	fitsAt := ls.fitsAt
	if more > 0 && ls.policy.interval > 0 {
		fitsAt = min(ls.resetAt, fitsAt+ls.policy.refillUp(more))
	} else if more > 0 && ls.policy.limit.Algorithm != engine.FixedWindow {
		return d, false
	}
	d = ls.allowed(left, now)
	d.Allowed, d.RetryAfter = false, max(fitsAt, ls.denyUntil)-now
	d.ResetAfter = max(d.ResetAfter, d.RetryAfter)
	return d, true
}

// allowed describes the key as Redis last reported it, with the unspent units counted as free.
func (ls *lease) allowed(left int64, now time.Duration) engine.Decision {
	return engine.Decision{
		Allowed:    true,
		Remaining:  min(ls.free+left, ls.policy.capacity),
		ResetAfter: max(0, ls.resetAt-now-ls.policy.refill(left)),
	}
}

// close ends the spending and returns the units left, by the grants that they came from. The
// oldest are deemed to have been spent first.
func (ls *lease) close() (left int64, unspent []ledger.Grant) {
	left = max(0, ls.left.Swap(closed))
	first, rest := len(ls.grants), left
	for first > 0 && rest > 0 {
		first--
		rest -= ls.grants[first].Units
	}
	unspent = append(unspent, ls.grants[first:]...)
	if rest < 0 {
		unspent[0].Units += rest
	}
	return left, unspent
}

// putBack returns units to the lease that they were spent from, unless it is over or has no room.
// One that was empty at its end is never closed, and nobody would give the units back.
func (ls *lease) putBack(units int64) bool {
	if ls.entry.node.now() >= ls.expires || ls.entry.isClosed() {
		return false
	}
	for left := ls.left.Load(); left != closed && units <= ls.size-left; left = ls.left.Load() {
		if ls.left.CompareAndSwap(left, left+units) {
			return true
		}
	}
	return false
}
