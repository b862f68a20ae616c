package limits

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
)

// Hold is a charge to a limit, to be settled at its true cost.
type Hold struct {
	engine.Hold
	Limiter *Limiter
	Cost    int64 // what was charged

	pending uint64 // its id among the limiter's pending holds, or 0
	shared  *sharedHold
}

// Settle is [engine.Hold.Settle].
func (h Hold) Settle(actual int64) bool {
	// In this order a denial finds either the hold pending, or its refund made.
	settled := h.Hold.Settle(actual)
	h.expire()
	return settled
}

// Keep settles the hold at what was charged, which frees a place.
func (h *Hold) Keep() {
	h.Release()
	h.expire()
}

// WasReset reports whether a reset of its key has freed the places that an unsettled hold took in this process.
func WasReset(h *Hold) bool {
	return h.Limiter.CountsPlaces() && h.Limiter.local != nil && h.Cost > 0 && h.Places() == 0
}

// expire makes the hold count towards a ban. It can still be settled.
func (h *Hold) expire() {
	if h.pending != 0 {
		h.Limiter.pending.remove(h.pending)
	} else if h.shared != nil && h.shared.end != nil {
		h.shared.end()
	}
}

// pendingFor is how long a hold is pending when nobody will say that its request has ended.
const pendingFor = 10 * time.Second

// pendingHolds are the holds on a limit with a ban whose requests are still
// under way. They may yet be refunded, as correct logins are, so a denial that
// they cause earns no ban. Only holds on such a limit, and its denials, take mu.
// A shared limit's are in Redis instead.
type pendingHolds struct {
	used atomic.Bool // once any hold has been added

	mu sync.Mutex
	// restoredUntil is when holds from before a restart stop being pending. Their
	// keys are not known, so until then they count for every key.
	restoredUntil int64
	last          uint64
	byID          map[uint64]pendingHold
	byKey         map[uint64]int64 // units
	expires       []expiry         // in order of time
}

type pendingHold struct {
	key   uint64
	units int64
}

type expiry struct {
	id uint64
	at int64
}

var pendingSeed = maphash.MakeSeed()

// open makes h a hold on l that is yet to be reserved. It is pending before its
// charge is made, so that no denial can see the one without the other. Unless it
// is timed, it stays so until it is settled or expired.
func (h *Hold) open(l *Limiter, key keys.Key, cost int64, timed bool) {
	h.Limiter, h.Cost, h.pending, h.shared = l, cost, 0, nil
	if l.spec.Ban == 0 || cost < 1 || cost > l.Limit().Capacity() || l.Unlimited() || l.shared != nil {
		return
	}
	p, hash := l.pending, maphash.Bytes(pendingSeed, key)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.used.Store(true); p.byID == nil {
		p.byID, p.byKey = map[uint64]pendingHold{}, map[uint64]int64{}
	}
	p.last++
	h.pending, p.byID[p.last] = p.last, pendingHold{hash, cost}
	if p.byKey[hash] += cost; timed {
		now := clock.Recent(l.options.Clock)
		p.removeExpired(now)
		p.expires = append(p.expires, expiry{p.last, now + int64(pendingFor)})
	}
}

// RestoreHold returns the hold on l that was saved as data, with the given cost.
func RestoreHold(l *Limiter, data []byte, cost int64) (Hold, error) {
	hold, err := l.Engine().RestoreHold(data)
	p := l.pending
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used.Store(true)
	p.restoredUntil = l.options.Clock.NowNano() + int64(pendingFor)
	return Hold{Hold: hold, Limiter: l, Cost: cost}, err
}

func (p *pendingHolds) remove(id uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removeLocked(id)
}

func (p *pendingHolds) removeLocked(id uint64) {
	if h, ok := p.byID[id]; ok {
		delete(p.byID, id)
		if p.byKey[h.key] -= h.units; p.byKey[h.key] == 0 {
			delete(p.byKey, h.key)
		}
	}
}

func (p *pendingHolds) removeExpired(now int64) {
	for ; len(p.expires) > 0 && p.expires[0].at <= now; p.expires = p.expires[1:] {
		p.removeLocked(p.expires[0].id)
	}
}

// deniedByHolds reports whether a call that was denied would fit without the
// key's pending holds. It looks at the usage afresh, after the holds, since one
// may have been refunded in the meantime.
func (l *Limiter) deniedByHolds(key keys.Key, cost, now int64) bool {
	p := l.pending
	if !p.used.Load() {
		return false
	}
	p.mu.Lock()
	p.removeExpired(now)
	units, restored := p.byKey[maphash.Bytes(pendingSeed, key)], now < p.restoredUntil
	p.mu.Unlock()
	return restored || cost <= l.decider.Peek(view.String(key), cost).Remaining+units
}
