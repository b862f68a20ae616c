package fuzz_test

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/shard"
)

// yieldingClock gives the processor away around its readings. The engine reads
// the clock between loading a word and storing it, and between freezing a table
// and replacing it, so calls interleave just there even on one core.
type yieldingClock struct {
	*clock.Manual
	cache *clock.Cache
	reads atomic.Uint64
}

// newYieldingClock returns one whose cache is in use, or else stays empty so
// that every call reads the clock.
func newYieldingClock(cached bool) *yieldingClock {
	c := &yieldingClock{Manual: clock.NewManual(time.Unix(1_800_000_000, 0)), cache: new(clock.Cache)}
	if cached {
		c.cache = c.Manual.Cache()
	}
	return c
}

func (c *yieldingClock) Cache() *clock.Cache { return c.cache }
func (c *yieldingClock) Refresh() int64      { return c.NowNano() }

func (c *yieldingClock) NowNano() int64 {
	now := c.Manual.NowNano()
	for range c.reads.Add(1) * 0x9e3779b97f4a7c15 >> 62 {
		runtime.Gosched()
	}
	return now
}

// newSmallLimiter returns a limiter with so low a cap that it keeps one shard:
// every key shares a table, and meets each of its rebuilds.
func newSmallLimiter(t rapid.TB, limit engine.Limit, c clock.Clock) *engine.Limiter {
	t.Helper()
	lim, err := engine.New(limit, engine.WithClock(c), engine.WithMaxKeys(int(shard.MaxKeys)))
	if err != nil {
		t.Fatal(err)
	}
	return lim
}

// Workers race for one scarce budget, each also claiming its own ample one and
// one that all share. Every budget must end up charged for just the calls that
// were allowed, which a rollback that is skipped, short or too large upsets.
func TestTakeAllUnderContention(t *testing.T) {
	const workers, rounds, ample, scarce = 6, 60, 1000, 7
	all := engine.Algorithms()
	for i, a := range all {
		t.Run(a.String(), func(t *testing.T) {
			c := newYieldingClock(false)
			wide := newSmallLimiter(t, engine.Limit{Algorithm: a, Rate: ample, Per: time.Hour}, c)
			defer wide.Close()
			narrow := newSmallLimiter(t, engine.Limit{Algorithm: all[(i+1)%len(all)], Rate: scarce, Per: time.Hour}, c)
			defer narrow.Close()

			for round := range rounds {
				own := func(worker int) string { return fmt.Sprint(round, "/", worker) }
				shared := own(workers)
				var admitted [workers]int64
				var wg sync.WaitGroup
				for w := range workers {
					claims := []engine.Claim{{Limiter: wide, Key: own(w), Cost: 3}, {Limiter: wide, Key: shared, Cost: 1}, {Limiter: wide, Key: shared, Cost: 1}}
					claims = slices.Insert(claims, (w+round)%(len(claims)+1), engine.Claim{Limiter: narrow, Key: shared, Cost: 2})
					wg.Go(func() {
						for range 3 {
							if d, binding := engine.TakeAll(claims...); d.Allowed {
								admitted[w]++
							} else if claims[binding].Limiter != narrow {
								t.Errorf("claim %d denied a call, with %+v", binding, d)
							}
						}
					})
				}
				wg.Wait()

				check := func(lim *engine.Limiter, key string, want int64) {
					if used := lim.Limit().Rate - lim.Peek(key, 0).Remaining; used != want {
						t.Fatalf("%q has used %d, want %d: the workers were admitted %v times", key, used, want, admitted)
					}
				}
				var total int64
				for w, n := range admitted {
					check(wide, own(w), 3*n)
					total += n
				}
				check(wide, shared, 2*total)
				check(narrow, shared, 2*total)
				if total != scarce/2 {
					t.Fatalf("%d calls were admitted, want %d", total, scarce/2)
				}
			}
		})
	}
}

// Two scarce budgets are claimed in opposite orders, so each side can take what
// the other needs and both roll back.
func TestTakeAllInOppositeOrders(t *testing.T) {
	const workers, rounds, budget = 6, 60, 5
	for _, a := range engine.Algorithms() {
		t.Run(a.String(), func(t *testing.T) {
			lim := newSmallLimiter(t, engine.Limit{Algorithm: a, Rate: budget, Per: time.Hour}, newYieldingClock(false))
			defer lim.Close()
			for round := range rounds {
				keys := [2]string{fmt.Sprint("x", round), fmt.Sprint("y", round)}
				var admitted atomic.Int64
				var wg sync.WaitGroup
				for w := range workers {
					wg.Go(func() {
						d, _ := engine.TakeAll(engine.Claim{Limiter: lim, Key: keys[w%2], Cost: 2}, engine.Claim{Limiter: lim, Key: keys[1-w%2], Cost: 2})
						if d.Allowed {
							admitted.Add(2)
						}
					})
				}
				wg.Wait()
				for _, key := range keys {
					if used := budget - lim.Peek(key, 0).Remaining; used != admitted.Load() || used > budget {
						t.Fatalf("%q has used %d of %d, and %d were admitted", key, used, budget, admitted.Load())
					}
				}
			}
		})
	}
}

// New keys arrive from several goroutines while their table grows under them.
// Each key's budget must go exactly once, however its first write falls.
func TestNewKeysSurviveGrowth(t *testing.T) {
	const workers, keys, budget = 6, 120, 2
	for _, a := range engine.Algorithms() {
		t.Run(a.String(), func(t *testing.T) {
			for round := range 8 {
				lim := newSmallLimiter(t, engine.Limit{Algorithm: a, Rate: budget, Per: time.Hour}, newYieldingClock(round%2 == 0))
				var admitted [keys]atomic.Int64
				var wg sync.WaitGroup
				for w := range workers {
					wg.Go(func() {
						for i := range keys {
							if key := (i + w/2*keys/3) % keys; lim.Uint64(uint64(key)).Take(1).Allowed {
								admitted[key].Add(1)
							}
						}
					})
				}
				wg.Wait()
				stats := lim.Stats()
				lim.Close()
				for key := range admitted {
					if n := admitted[key].Load(); n != budget {
						t.Fatalf("key %d was admitted %d times, want %d", key, n, budget)
					}
				}
				if stats.Keys != keys || stats.Rebuilds < 3 {
					t.Fatalf("%+v; want %d keys, and several rebuilds", stats, keys)
				}
			}
		})
	}
}

// Shards split several times while keys arrive, and while they are saved.
func TestKeysSurviveSplits(t *testing.T) {
	const workers, keys, budget = 4, 14_000, 2
	for _, a := range []engine.Algorithm{engine.TokenBucket, engine.SlidingLog} {
		limit := engine.Limit{Algorithm: a, Rate: budget, Per: time.Hour}
		c := engine.WithClock(clock.NewManual(time.Unix(1e9, 0)))
		lim, err := engine.New(limit, c)
		if err != nil {
			t.Fatal(err)
		}
		admitted := make([]atomic.Int64, keys)
		var wg sync.WaitGroup
		for range workers {
			wg.Go(func() {
				for key := range admitted {
					if lim.Uint64(uint64(key)).Take(1).Allowed {
						admitted[key].Add(1)
					}
				}
			})
		}
		for range 5 {
			var file bytes.Buffer
			if err := lim.Save(&file); err != nil {
				t.Fatal(err)
			}
			saved, err := engine.Load(&file, c) // which refuses a key that comes twice
			if err != nil {
				t.Fatal(err)
			}
			saved.Close()
		}
		wg.Wait()
		for key := range admitted {
			if n := admitted[key].Load(); n != budget {
				t.Fatalf("%v: key %d was admitted %d times, want %d", a, key, n, budget)
			}
		}
		if stats := lim.Stats(); stats.Keys != keys {
			t.Fatalf("%v: %+v", a, stats)
		}
		lim.Close()
	}
}
