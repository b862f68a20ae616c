package contestant

import (
	"net/http"

	"github.com/puzpuzpuz/xsync/v3"
	"golang.org/x/sync/semaphore"

	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/httplimit"
)

// UnderPlan calls Take under a kept rate that is not the limiter's own.
func UnderPlan(name string, a engine.Algorithm) Contestant {
	return define(name, result.Weir, func(s Setup) (Limiter, error) {
		l, err := NewEngine(a, Setup{Rate: 1, Per: s.Per, Keys: s.Keys})
		if err != nil {
			return Limiter{}, err
		}
		plan, err := l.Under(engine.Limit{Algorithm: a, Rate: s.Rate, Per: s.Per})
		if err != nil {
			return Limiter{}, err
		}
		return Limiter{Take(plan), func() { l.Close() }}, nil
	})
}

// Monthly calls Take under a calendar month in a time zone.
func Monthly(name string) Contestant {
	return ofLimit(name, Take, engine.Limit{Algorithm: engine.FixedWindow, Per: engine.Month, Zone: "Europe/Berlin"})
}

// Places takes a place and frees it.
func Places(name string) Contestant {
	return ofLimit(name, reserveRelease, engine.Limit{Algorithm: engine.Concurrent})
}

func reserveRelease(l *engine.Limiter) measure.Loop {
	return func(keys []string) (n int) {
		for _, key := range keys {
			if hold, d := l.Reserve(key, 1); d.Allowed {
				hold.Release()
				n++
			}
		}
		return n
	}
}

// ofLimit is Weir under a limit that takes only its Rate from the setup.
func ofLimit(name string, verb Verb, limit engine.Limit) Contestant {
	return define(name, result.Weir, func(s Setup) (Limiter, error) {
		limit.Rate = s.Rate
		l, err := engine.New(limit)
		if err != nil {
			return Limiter{}, err
		}
		return Limiter{verb(l), func() { l.Close() }}, nil
	})
}

// Semaphores takes a place and frees it, with an x/sync semaphore for each key of an xsync map.
func Semaphores(name string) Contestant {
	return define(name, result.Baseline, openSemaphores)
}

func openSemaphores(s Setup) (Limiter, error) {
	all := xsync.NewMapOf[string, *semaphore.Weighted]()
	return plain(func(keys []string) (n int) {
		for _, key := range keys {
			places, ok := all.Load(key)
			if !ok {
				places, _ = all.LoadOrStore(key, semaphore.NewWeighted(s.Rate))
			}
			if places.TryAcquire(1) {
				places.Release(1)
				n++
			}
		}
		return n
	})
}

// Settling is the net/http middleware with one limit by address, whose handler settles each charge.
func Settling(name string) Contestant {
	return netHTTP(name, result.Weir, func(s Setup) (middleware, error) {
		limit := httplimit.PerIP(s.Rate, s.Per, httplimit.WithSettle())
		return func(next http.Handler) http.Handler {
			return limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if httplimit.Settle(r, "default", 1) == nil {
					next.ServeHTTP(w, r)
				}
			}))
		}, nil
	})
}
