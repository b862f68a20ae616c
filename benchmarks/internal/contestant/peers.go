package contestant

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-chi/httprate"
	"github.com/puzpuzpuz/xsync/v3"
	golimiter "github.com/sethvargo/go-limiter"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	ulule "github.com/ulule/limiter/v3"
	"github.com/ulule/limiter/v3/drivers/store/memory"
	"go.uber.org/ratelimit"
	"golang.org/x/time/rate"

	"github.com/weir/weir/benchmarks/internal/result"
)

// Peers returns the keyed Go limiters. Their sweepers are off, which spares
// them work that Weir does.
func Peers() []Contestant {
	return []Contestant{
		define("x/time/rate", result.Peer, openTimeRate).in("golang.org/x/time", "github.com/puzpuzpuz/xsync"),
		define("go-limiter", result.Peer, openGoLimiter).in("github.com/sethvargo/go-limiter"),
		define("throttled", result.Peer, func(s Setup) (Limiter, error) { return openThrottled(s, 0) }).in("github.com/throttled/throttled"),
		define("ulule", result.Peer, openUlule).in("github.com/ulule/limiter"),
		define("httprate", result.Peer, openHTTPRate).in("github.com/go-chi/httprate"),
	}
}

// ThrottledLRU is the one peer that can be given a cap on keys.
func ThrottledLRU() Contestant {
	return define("throttled LRU", result.Peer, func(s Setup) (Limiter, error) { return openThrottled(s, s.Cap) })
}

func openTimeRate(s Setup) (Limiter, error) {
	limiters := xsync.NewMapOf[string, *rate.Limiter]()
	fresh := func() *rate.Limiter { return rate.NewLimiter(rate.Limit(float64(s.Rate)/s.Per.Seconds()), int(s.Rate)) }
	return plain(func(keys []string) (n int) {
		for _, key := range keys {
			l, ok := limiters.Load(key)
			if !ok {
				l, _ = limiters.LoadOrCompute(key, fresh)
			}
			n += count(l.Allow())
		}
		return n
	})
}

func goLimiterStore(s Setup) (golimiter.Store, error) {
	return memorystore.New(&memorystore.Config{Tokens: uint64(s.Rate), Interval: s.Per, DisablePurge: true})
}

func openGoLimiter(s Setup) (Limiter, error) {
	store, err := goLimiterStore(s)
	if err != nil {
		return Limiter{}, err
	}
	ctx := context.Background()
	return plain(func(keys []string) (n int) {
		for _, key := range keys {
			_, _, _, ok, _ := store.Take(ctx, key) // fails only once closed
			n += count(ok)
		}
		return n
	})
}

func openThrottled(s Setup, maxKeys int) (Limiter, error) {
	store, err := memstore.NewCtx(maxKeys)
	if err != nil {
		return Limiter{}, err
	}
	l, err := throttled.NewGCRARateLimiterCtx(store, throttled.RateQuota{
		MaxRate:  throttled.PerDuration(int(s.Rate), s.Per),
		MaxBurst: int(s.Rate) - 1,
	})
	if err != nil {
		return Limiter{}, err
	}
	l.SetMaxCASAttemptsLimit(math.MaxInt) // by default ten lost races are an error
	ctx := context.Background()
	return plain(func(keys []string) (n int) {
		for _, key := range keys {
			limited, _, err := l.RateLimitCtx(ctx, key, 1)
			n += count(!limited && err == nil)
		}
		return n
	})
}

func openUlule(s Setup) (Limiter, error) {
	store := memory.NewStoreWithOptions(ulule.StoreOptions{})
	limit := ulule.Rate{Period: s.Per, Limit: s.Rate}
	ctx := context.Background()
	return plain(func(keys []string) (n int) {
		for _, key := range keys {
			answer, err := store.Get(ctx, key, limit)
			n += count(!answer.Reached && err == nil)
		}
		return n
	})
}

// openHTTPRate drives httprate's local counter as its middleware does, under
// one mutex, but with no headers and one clock reading in place of two.
func openHTTPRate(s Setup) (Limiter, error) {
	counter := httprate.NewLocalLimitCounter(s.Per)
	var mu sync.Mutex
	start := time.Now()
	return plain(func(keys []string) (n int) {
		for _, key := range keys {
			mu.Lock()
			now := time.Since(start)
			into := now % s.Per
			window := start.Add(now - into)
			current, previous, _ := counter.Get(key, window, window.Add(-s.Per)) // the local counter never fails
			used := float64(previous)*float64(s.Per-into)/float64(s.Per) + float64(current)
			if int64(math.Round(used)) < s.Rate {
				n += count(counter.IncrementBy(key, window, 1) == nil)
			}
			mu.Unlock()
		}
		return n
	})
}

// sleepless is the real clock, but counts a sleep instead of taking it.
type sleepless struct{ sleeps atomic.Int64 }

func (*sleepless) Now() time.Time        { return time.Now() }
func (c *sleepless) Sleep(time.Duration) { c.sleeps.Add(1) }

// Uber is uber-go/ratelimit. It has no keys: for one key it is called bare, and
// for more it is kept in an xsync map. A call that would sleep is not admitted.
func Uber() Contestant {
	return define("uber-go/ratelimit", result.Peer, func(s Setup) (Limiter, error) {
		clock := new(sleepless)
		fresh := func() ratelimit.Limiter {
			return ratelimit.New(int(s.Rate), ratelimit.Per(s.Per), ratelimit.WithSlack(int(s.Rate)), ratelimit.WithClock(clock))
		}
		if s.Keys == 1 {
			l := fresh()
			return plain(func(keys []string) int {
				for range keys {
					l.Take()
				}
				return len(keys) - int(clock.sleeps.Swap(0))
			})
		}
		limiters := xsync.NewMapOf[string, ratelimit.Limiter]()
		return plain(func(keys []string) int {
			for _, key := range keys {
				l, ok := limiters.Load(key)
				if !ok {
					l, _ = limiters.LoadOrCompute(key, fresh)
				}
				l.Take()
			}
			return len(keys) - int(clock.sleeps.Swap(0))
		})
	})
}
