package limits

import (
	"errors"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/bans"
	"github.com/weir/weir/server/internal/keys"
)

// Spec describes a limit.
type Spec struct {
	Name string
	Terms
	// Tiers, by number, and Clients, by id, have rates of their own. They never change.
	Tiers    map[int]Rate
	Clients  map[string]Rate
	Ban      time.Duration // how long a key that is denied is then refused
	MaxKeys  int           // 0 means the default
	BuiltIn  bool          // the configuration does not define it
	Shared   bool
	OnOutage OnOutage // of a shared limit
	Fleet
}

// Rated reports whether the rate depends on the client.
func (s Spec) Rated() bool { return len(s.Tiers)+len(s.Clients) > 0 }

// Labels are a limit's figures as text, made once because every response has them.
type Labels struct {
	Rate     string // such as "100/min"
	Count    string // "100"
	Capacity string
	Most     int64  // Count as a number
	Seconds  string // "60"; empty unless the period is whole seconds
}

// Limiter is one named limit. Its verbs are the engine's, with bans and
// counting added. Its methods are safe for concurrent use.
type Limiter struct {
	// A reload makes a new Limiter, and hands these on to it.
	own     Store // under the limit's own rate
	bans    *bans.List
	senders *bans.Senders
	counts  *Counters
	pending *pendingHolds

	// retired are the stores that earlier limits of this name left; see retired.go.
	retired *[]Store

	options      *Options
	spec         *Spec
	storeMaxKeys int        // the cap that own was made with
	tiers        []*Limiter // by number; nil for one with no rate of its own
	rates        *rateCache

	// The rest depends on the rate; see under.go.
	store          Store
	shared         Shared          // store, if it is that and the rate is not unlimited
	decider        decider         // otherwise
	local          *engine.Limiter // decider, unless the rate is unlimited
	terms          Terms
	origin         origin
	labels         Labels
	restsOnSeconds bool // keys come to rest exactly on a second
	asksUntilMore  bool // see Result.complete
}

// Name returns the limit's name.
func (l *Limiter) Name() string { return l.spec.Name }

// Limit returns the limit's algorithm, rate and burst.
func (l *Limiter) Limit() engine.Limit { return l.terms.Limit }

// Unlimited reports whether the rate is "unlimited", in which case Limit does not apply.
func (l *Limiter) Unlimited() bool { return l.terms.Unlimited }

// CountsPlaces reports whether the limit is on calls in flight. Only Reserve takes a place.
func (l *Limiter) CountsPlaces() bool { return l.terms.Limit.Algorithm == engine.Concurrent }

// Labels returns the limit's figures as text.
func (l *Limiter) Labels() *Labels { return &l.labels }

// Counts returns the limit's totals.
func (l *Limiter) Counts() Counts { return l.counts.Read() }

// Store returns what holds the usage, that of shadow rules included.
func (l *Limiter) Store() Store { return l.own }

// Engine returns the limiter that holds the usage, or nil for a shared limit.
func (l *Limiter) Engine() *engine.Limiter { return l.own.Engine() }

// Take takes cost units from key if they fit and the key is not banned.
func (l *Limiter) Take(key keys.Key, cost int64) (r Result) {
	l.TakeInto(&r, key, cost)
	return r
}

// TakeInto is Take, without the copying of a Result.
func (l *Limiter) TakeInto(r *Result, key keys.Key, cost int64) {
	switch {
	case l.refuse(r, key, cost):
	case l.local != nil:
		d := l.local.Take(view.String(key), cost)
		r.setDecision(&d)
	case l.shared != nil:
		l.askShared(r, Take, key, cost)
	default:
		r.Decision = l.decider.Take(view.String(key), cost)
	}
	l.record(r, key, cost)
	r.complete(key)
}

// Peek gives the answer that Take would, short of starting a ban. It changes
// and counts nothing.
func (l *Limiter) Peek(key keys.Key, cost int64) (r Result) {
	switch {
	case l.refuse(&r, key, cost):
	case l.shared != nil:
		l.askShared(&r, Peek, key, cost)
	default:
		r.Decision = l.decider.Peek(view.String(key), cost)
	}
	if l.options.Shadow {
		Waive(&r)
	}
	r.complete(key)
	return r
}

// Usage returns what key has used, debt included. If the rate is unlimited, Capacity is 0.
func (l *Limiter) Usage(key keys.Key) engine.Usage {
	return l.ownUsage(l.store.Usage(view.String(key)))
}

// ownUsage drops the figures of a store's usage that come from a rate which is set aside.
func (l *Limiter) ownUsage(usage engine.Usage) engine.Usage {
	if l.Unlimited() {
		if usage.Capacity = 0; l.Name() == ThrottleLimit {
			usage.ResetAfter = 0
		}
	}
	return usage
}

// Charge takes cost units from key whether or not they fit, and whether or not
// it is banned. The error is always nil.
func (l *Limiter) Charge(key keys.Key, cost int64) (Result, error) {
	r := Result{Limiter: l}
	if l.shared != nil {
		l.askShared(&r, Charge, key, cost)
	} else {
		r.Decision = l.decider.Charge(view.String(key), cost)
	}
	l.recordCharge(&r, key, cost)
	r.complete(key)
	return r, nil
}

func (l *Limiter) recordCharge(r *Result, key keys.Key, cost int64) {
	if left := l.Banned(key); left > 0 {
		r.Banned, r.Remaining, r.ResetAfter = true, 0, max(r.ResetAfter, left)
	}
	l.record(r, key, cost)
}

// Reserve is Take, with a Hold by which to correct the cost. The error is always nil.
func (l *Limiter) Reserve(key keys.Key, estimate int64) (h Hold, r Result, err error) {
	h, r = ReserveFor(l, key, estimate, 0)
	return h, r, nil
}

// ReserveFor is [Limiter.Reserve], with the TTL of a [Claim].
func ReserveFor(l *Limiter, key keys.Key, estimate int64, ttl time.Duration) (h Hold, r Result) {
	if !l.refuse(&r, key, estimate) {
		if h.open(l, key, estimate, true); l.shared != nil {
			claim := l.sharedClaim(Reserve, key, estimate)
			claim.TTL = ttl
			answer := l.shared.Decide(claim)
			r.setShared(&answer)
			h.setShared(&answer)
		} else if h.Hold, r.Decision = l.decider.Reserve(view.String(key), estimate); !r.Allowed {
			h.expire()
		}
	}
	l.record(&r, key, estimate)
	r.complete(key)
	return h, r
}

// Reset forgets key's usage, that under shadow rules included, and any that a
// rollback would bring back. It leaves a ban.
func (l *Limiter) Reset(key keys.Key) (err error) {
	for _, store := range append([]Store{l.own}, *l.retired...) {
		if err = errors.Join(err, store.Reset(string(key))); len(key) > 0 && key[0] == keys.Marker {
			err = errors.Join(err, store.Reset(string(keys.AppendShadow(nil, key))))
		}
	}
	return err
}

// refuse starts r afresh. If the key is banned it completes r, and reports true.
func (l *Limiter) refuse(r *Result, key keys.Key, cost int64) bool {
	*r = Result{Limiter: l}
	return l.mayBan() && l.refuseIfBanned(r, key, cost)
}

func (l *Limiter) refuseIfBanned(r *Result, key keys.Key, cost int64) bool {
	if left := l.Banned(key); left > 0 {
		if l.shared != nil {
			l.askShared(r, Glance, key, cost)
		} else {
			r.Decision = l.decider.Peek(view.String(key), cost)
		}
		r.banFor(left)
	}
	return r.Banned
}

// record counts a decision, and starts the ban that a denial earns.
func (l *Limiter) record(r *Result, key keys.Key, cost int64) {
	if l.options.Shadow {
		l.recordInShadow(r, key)
		return
	}
	if r.Allowed {
		r.counted = allowed
	} else if r.RetryAfter != engine.Never { // that is a wrong call, not a busy key
		l.recordDenial(r, key, cost)
	} else if _, ok := ThrottleOf(l); ok { // its caller is told that it was limited
		r.counted = denied
	}
	l.counts.Add(r)
}

func (l *Limiter) recordDenial(r *Result, key keys.Key, cost int64) {
	if r.counted = denied; l.spec.Ban > 0 && !r.Banned {
		now := clock.Recent(l.options.Clock)
		earned := r.confirmed || l.shared == nil && !l.deniedByHolds(key, cost, now)
		r.newBan = earned && l.bans.Add(view.String(key), now, now+int64(l.spec.Ban), MaxBans, false)
		if left := l.bans.Left(view.String(key), now); left > 0 {
			r.banFor(left)
		}
	}
	if l.options.OnDenial != nil {
		l.options.OnDenial(l, key, false)
	}
}
