package fleet

import (
	"sync/atomic"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// A lease is what one reply from Redis lets a node decide alone: units to spend, a denial to
// repeat, or neither. Once published, only its atomic fields change. Times are the node's.
type lease struct {
	// left is the units unspent, from 0 to size, or closed. Spenders and refunds move it by
	// CAS; whoever swaps in closed owns the rest, to carry over or give back.
	left atomic.Int64

	policy  *policy
	expires time.Duration
	size    int64
	low     int64 // the spend that brings left down to this asks for a renewal; -1 for none

	free    int64         // units that Redis had left
	resetAt time.Duration // when the key is rested, were the whole lease spent

	// Until quietUntil, Redis is not asked for `short` units or more. They fit at fitsAt.
	short      int64
	fitsAt     time.Duration
	quietUntil time.Duration

	entry    *entry
	born     int64          // names the window that the units belong to
	grants   []ledger.Grant // where the units came from, oldest first
	admitted int64          // units that went straight to the callers who made the round trip
	refunded atomic.Int64   // units that receipts have sent back to Redis
	hold     *engine.Hold   // in place of all the above, for an admission during an outage
}

const (
	closed = -1
	// maxGrants bounds the receipts that a lease keeps. Units older than those are not given back.
	maxGrants = 4
)

func (s *lease) valid(p *policy, now time.Duration) bool {
	return s != nil && s.policy == p && now < s.expires
}

// holds reports whether the lease has units that are still worth giving back.
func (s *lease) holds(now time.Duration) bool {
	return s != nil && s.left.Load() > 0 && now < s.resetAt
}

// decide spends cost, or repeats a denial, or reports that only Redis can tell. It takes no
// lock, except to queue a renewal once in a lease's life.
func (s *lease) decide(cost int64, now time.Duration) (d engine.Decision, ok bool) {
	for {
		left := s.left.Load()
		if left < cost {
			return s.recall(cost, left, now)
		}
		if s.left.CompareAndSwap(left, left-cost) {
			if left > s.low && left-cost <= s.low {
				s.entry.limiter.node.renew(s.entry)
			}
			return s.allowed(left-cost, now), true
		}
	}
}

// recall returns the remembered denial of the cost, if there is one.
func (s *lease) recall(cost, left int64, now time.Duration) (d engine.Decision, ok bool) {
	if left == closed || now >= s.quietUntil || cost-left < s.short {
		return d, false
	}
	return s.denied(cost, left, now), true
}

// allowed describes the key as Redis last reported it, with the unspent units counted as free.
func (s *lease) allowed(left int64, now time.Duration) engine.Decision {
	return engine.Decision{
		Allowed:    true,
		Remaining:  min(s.free+left, s.policy.capacity),
		ResetAfter: max(0, s.resetAt-now-s.policy.refill(left)),
	}
}

func (s *lease) denied(cost, left int64, now time.Duration) engine.Decision {
	fitsAt := s.fitsAt
	if more := cost - left - s.short; more > 0 {
		// A bucket's wait grows by the unit. A log's is not known, but it is over by resetAt,
		// which is also the end of a window.
		if fitsAt = s.resetAt; s.policy.interval > 0 {
			fitsAt = min(fitsAt, s.fitsAt+s.policy.refill(more)+time.Microsecond)
		}
	}
	d := s.allowed(left, now)
	d.Allowed, d.RetryAfter = false, max(fitsAt, s.quietUntil)-now
	d.ResetAfter = max(d.ResetAfter, d.RetryAfter)
	return d
}

// close ends the spending and returns the units left, by the grants that they came from. The
// oldest are deemed to have been spent first.
func (s *lease) close() (left int64, unspent []ledger.Grant) {
	left = max(0, s.left.Swap(closed))
	first, rest := len(s.grants), left
	for first > 0 && rest > 0 {
		first--
		rest -= s.grants[first].Units
	}
	unspent = append(unspent, s.grants[first:]...)
	if rest < 0 {
		unspent[0].Units += rest
	}
	return left, unspent
}

// holdOn returns the means to undo an admission that the lease made.
func (s *lease) holdOn(d engine.Decision, cost int64) engine.Hold {
	if s == nil || !d.Allowed {
		return engine.Hold{}
	}
	return engine.NewHold(s, cost)
}

// Settle implements [engine.Settler], for costs that fall short of their estimate.
func (s *lease) Settle(estimate, actual int64) {
	units := estimate - actual
	if units <= 0 {
		return
	}
	if s.hold != nil {
		if units <= s.admitted && s.hold.Settle(s.admitted-units) {
			s.entry.owed.Add(-units)
		}
		return
	}
	for left := s.left.Load(); left != closed && units <= s.size-left; left = s.left.Load() {
		if s.left.CompareAndSwap(left, left+units) {
			return
		}
	}
	// The units may be from any of the grants, and the oldest refunds the least.
	if most := s.admitted + s.size; units <= most && s.refunded.Add(units) <= most {
		s.entry.refund(ledger.Grant{Units: units, Receipt: s.grants[0].Receipt})
	}
}
