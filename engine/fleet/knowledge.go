package fleet

import (
	"math"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// knowledge is a key's usage as Redis last reported it. When the node needs it, or drops the entry,
// it moves to the fallback limiter, which keeps it in 16 bytes until the key has rested.
type knowledge struct {
	policy  *policy // nil once it has moved
	used    int64   // of places: those of other nodes, and of tickets
	redisAt int64
	// The usage that Redis reported at `at` begins to fall at fallsAt, and is gone at resetAt.
	at, fallsAt, resetAt time.Duration
	// fading is the usage of a log or counter that has moved, in the order in which it is due to go.
	fading []fadingPart
}

// The fallback limiter dates usage from when it hears of it, so it would keep all of a log's for a
// whole period. It gets that usage as fadingParts instead, which are refunded at even intervals.
type fadingPart struct {
	hold engine.Hold
	goes time.Duration
}

const maxFadingParts = 8

// learn records the reply's usage. e.mu is held.
func (e *entry) learn(x *exchange, now time.Duration) {
	e.unreported = e.debt() // while the fallback limiter still has the figure
	e.known = knowledge{policy: x.policy, used: x.Reply.Used, at: now, resetAt: now + x.Reply.Reset, redisAt: x.Reply.At}
	if x.Reply.Admitted || x.Cost == 1 {
		e.known.fallsAt = now + x.Reply.Wait
	} else {
		e.known.fallsAt = e.known.resetAt
	}
	if x.policy.places {
		e.known.used, e.known.resetAt = max(0, x.Reply.Used-e.places), now+holdLasts
		if x.Reply.Admitted && x.Verb != ledger.Peek && len(x.Opens) > 0 && x.Opens[0].TicketTTL == 0 {
			e.known.used = max(0, e.known.used-x.Cost) // they are about to be counted in e.places
		}
	} else if !e.tracked && x.Verb != ledger.Peek {
		e.remember(now)
	}
}

// remember moves what is known of the key to the fallback limiter, where the key is left its share
// of what was free. e.mu is held.
func (e *entry) remember(now time.Duration) {
	k := &e.known
	for ; len(k.fading) > 0 && k.fading[0].goes <= now; k.fading = k.fading[1:] {
		k.fading[0].hold.Settle(0)
	}
	p, used := k.policy, k.used
	if p == nil || p.places {
		return
	}
	if k.policy = nil; now >= k.resetAt {
		used = 0
	} else if p.interval > 0 {
		used = min(used, int64(math.Ceil(float64(k.resetAt-now)/p.interval)))
	}
	free, nodes := p.capacity-used, e.node.nodes
	if free > 0 {
		free += nodes - 1
	}
	share := e.share(p)
	want, has := p.share.Capacity()-free/nodes+e.unreported, share.Usage(e.redisKey).Used
	if has > want {
		share.Reset(e.redisKey)
		has = 0
	}
	if a := p.limit.Algorithm; e.tracked && want > e.unreported && (a == engine.SlidingLog || a == engine.SlidingCounter) {
		if has > 0 {
			share.Reset(e.redisKey)
		}
		has = min(want-e.unreported, p.share.Rate)
		k.fade(share, e.redisKey, has, now)
	}
	if want > has {
		share.Charge(e.redisKey, want-has)
	}
}

// fade gives the fallback limiter the units as parts, less those that are due to have gone.
func (k *knowledge) fade(share *engine.Limiter, key string, units int64, now time.Duration) {
	parts := min(units, maxFadingParts)
	for i := range parts {
		if goes := k.resetAt - (k.resetAt-k.fallsAt)/time.Duration(parts)*time.Duration(parts-1-i); goes > now {
			hold, _ := share.Reserve(key, units*(i+1)/parts-units*i/parts)
			k.fading = append(k.fading, fadingPart{hold, goes})
		}
	}
}

// share returns the fallback limiter, under the node's share of the policy's limit.
func (ks *keyspace) share(p *policy) *engine.Limiter {
	if p.share != ks.fallback.Limit() {
		if view, err := ks.fallback.Under(p.share); err == nil { // else rounding took the share out of range
			return view
		}
	}
	return ks.fallback
}

// debt returns the unreported units that still count against the key in the fallback limiter.
// Redis's bucket went on refilling during the outage; charging it these units limits the excess
// that an outage admits to one burst. e.mu is held.
func (e *entry) debt() int64 {
	if e.unreported <= 0 {
		return 0
	}
	e.remember(e.node.now())
	debt := min(e.unreported, e.share(e.policy).Usage(e.redisKey).Used)
	if OnOutage(e.onOutage.Load()) == Allow {
		return min(debt, e.policy.capacity) // no client is made to pay off what it was allowed
	}
	return debt
}
