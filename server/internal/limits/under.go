package limits

import (
	"hash/maphash"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir/weir/engine"
)

// A Limiter under another rate is a copy of the limit's own, with other terms and a
// Store for them. So a result describes the rate that applied, and all else is shared.

// setTerms gives l its terms, and the store that decides by them.
func (l *Limiter) setTerms(t Terms, store Store) {
	limit := t.Limit
	_, known := limit.UntilMore(&engine.Decision{ResetAfter: 1})
	l.terms, l.store, l.local, l.decider = t, store, store.Engine(), store.Engine()
	l.shared, _ = store.(Shared)
	l.asksUntilMore = !known && !t.Unlimited && l.shared == nil
	l.labels = Labels{Rate: t.String(), Most: limit.Rate, Count: strconv.FormatInt(limit.Rate, 10), Capacity: strconv.FormatInt(limit.Capacity(), 10)}
	if limit.Per > 0 && limit.Per%time.Second == 0 {
		l.labels.Seconds = strconv.FormatInt(int64(limit.Per/time.Second), 10)
	}
	l.restsOnSeconds = limit.Algorithm.IsAligned() && l.labels.Seconds != "" || limit.IsCalendar()
	if t.Unlimited {
		l.decider, l.local, l.shared, l.labels.Count = unlimited{}, nil, nil, "0" // only a ban's headers show it
	}
}

// setStore gives a limit that is not yet in use its store, under each of its tiers' rates too.
func (l *Limiter) setStore(store Store) error {
	l.own, l.tiers = store, nil
	l.setTerms(l.spec.Terms, store)
	for tier, rate := range l.spec.Tiers {
		under, err := l.derive(rate)
		if err != nil {
			return err
		}
		l.tiers = append(l.tiers, make([]*Limiter, max(tier+1-len(l.tiers), 0))...)
		l.tiers[tier] = under
	}
	return nil
}

func (l *Limiter) derive(r Rate) (*Limiter, error) {
	r.Rate, r.Zone = strings.Clone(r.Rate), strings.Clone(r.Zone) // they may be views of a request
	t, mistake := l.terms.With(r)
	if mistake != nil {
		return nil, mistake
	}
	store, err := l.own.Under(t.Limit)
	if err != nil {
		return nil, err
	}
	under := *l
	under.origin = origin{from: l, rate: r}
	under.setTerms(t, store)
	return &under, nil
}

// For returns the limit as it applies to a client: under its tier's rate, changed by
// its own, and that by the call's. Any of them may be zero. tier is as in [Spec].
func For(l *Limiter, tier int, client string, call *Rate) (_ *Limiter, err error) {
	if tier < len(l.tiers) && l.tiers[tier] != nil {
		l = l.tiers[tier]
	}
	if len(l.spec.Clients) > 0 {
		if rate, named := l.spec.Clients[client]; named {
			l, err = l.Under(rate)
		}
	}
	if call == nil || err != nil {
		return l, err
	}
	return l.Under(*call)
}

// Under returns the limit for the same keys under another rate.
func (l *Limiter) Under(r Rate) (*Limiter, error) {
	if r == (Rate{}) {
		return l, nil
	}
	return l.cached(origin{from: l, rate: r})
}

// cached returns the Limiter of that origin, which it makes unless the cache has it.
func (l *Limiter) cached(want origin) (under *Limiter, err error) {
	set := l.rates.find(want, l.options)
	free := -1
	for i := range set {
		if under := set[i].Load(); under == nil {
			free = i
			break
		} else if under.origin == want {
			return under, nil
		}
	}
	if want.throttle.Count != 0 {
		under, err = l.deriveThrottle(want.throttle)
	} else {
		under, err = l.derive(want.rate)
	}
	if err != nil {
		return nil, err
	}
	if free < 0 {
		free = rand.N(len(set))
	}
	set[free].Store(under)
	return under, nil
}

// origin is what a Limiter under another rate was made of.
type origin struct {
	from     *Limiter
	rate     Rate
	throttle Throttle // in place of rate
}

const (
	cachedSets, cachedInSet = 8192, 4
	cacheLife               = time.Minute
)

// rateCache has the Limiters that Under has lately made for one Registry. It only saves
// making them again, so it needs no error when it is full: a new one displaces an old.
// It is dropped whole after cacheLife, which gives back the memory of rates out of use.
type rateCache struct {
	sets atomic.Pointer[[cachedSets][cachedInSet]atomic.Pointer[Limiter]]
}

var rateSeed = maphash.MakeSeed()

func (c *rateCache) find(o origin, options *Options) *[cachedInSet]atomic.Pointer[Limiter] {
	sets := c.sets.Load()
	if sets == nil {
		if sets = new([cachedSets][cachedInSet]atomic.Pointer[Limiter]); c.sets.CompareAndSwap(nil, sets) {
			options.Clock.At(options.Clock.NowNano()+int64(cacheLife), func() { c.sets.Store(nil) })
		}
	}
	return &sets[maphash.Comparable(rateSeed, o)%cachedSets]
}

// unlimited admits everything. The limit's Store still shows and resets what a key has
// used under other rates.
type unlimited struct{}

func (unlimited) Take(_ string, cost int64) engine.Decision {
	if cost < 0 {
		return engine.Decision{RetryAfter: engine.Never}
	}
	return engine.Decision{Allowed: true, Remaining: maxRemaining}
}

const maxRemaining = 1<<63 - 1

func (u unlimited) TakeBatch(keys []string, cost int64, out []engine.Decision) {
	for i := range keys {
		out[i] = u.Take("", cost)
	}
}

func (u unlimited) Peek(key string, cost int64) engine.Decision   { return u.Take(key, cost) }
func (u unlimited) Charge(key string, cost int64) engine.Decision { return u.Take(key, cost) }

func (u unlimited) Reserve(key string, cost int64) (engine.Hold, engine.Decision) {
	return engine.Hold{}, u.Take(key, cost)
}
