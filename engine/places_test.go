package engine_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/engine"
)

func places(n int64) engine.Limit { return engine.Limit{Algorithm: engine.Concurrent, Rate: n} }

func TestRacersNeverHoldMoreThanThePlaces(t *testing.T) {
	const most = 3
	lim := newLimiter(t, places(most))
	var inside, entered atomic.Int64
	var wg sync.WaitGroup
	for racer := range 8 {
		wg.Go(func() {
			for range 300 {
				hold, d := lim.Reserve("k", 1)
				if !d.Allowed {
					if racer%2 == 0 {
						continue
					}
					hold, _ = lim.Acquire(t.Context(), "k", 1)
				}
				if entered.Add(1); inside.Add(1) > most {
					t.Error("too many are inside")
				}
				runtime.Gosched()
				if inside.Add(-1); !hold.Release() || hold.Settle(0) {
					t.Error("a place was not freed exactly once")
				}
			}
		})
	}
	wg.Wait()
	if wantUsed(t, lim, "k", 0); entered.Load() < 4*300 {
		t.Fatalf("only %d entered", entered.Load())
	}
}

func TestAPlaceIsFreedHoweverManyResetsItOutlives(t *testing.T) {
	lim := newLimiter(t, places(1))
	hold, _ := lim.Reserve("k", 1)
	for other := range uint64(50_000) {
		lim.Uint64(other).Reset()
	}
	hold.Release()
	wantUsed(t, lim, "k", 0)
}

func TestAHeldPlaceIsNeverDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 20_000
		lim := newLimiter(t, places(1), engine.WithMaxKeys(keys))
		holds := make([]engine.Hold, keys)
		for i := range holds {
			holds[i], _ = lim.Uint64(uint64(i)).Reserve(1)
		}
		time.Sleep(time.Minute)
		rebuilds := lim.Stats().Rebuilds
		// These would take minutes if each looked through the keys again.
		for i := range uint64(keys) {
			if _, d := lim.Uint64(keys + i).Reserve(1); d.Allowed || d.RetryAfter != time.Second {
				t.Fatalf("a new key at the cap: %+v", d)
			}
		}
		if s := lim.Stats(); s.Keys != keys || s.Evicted != 0 || s.Rebuilds != rebuilds {
			t.Fatalf("%+v", s)
		}
		// One free key is found, in whichever shard.
		for i := range uint64(20) {
			holds[i].Release()
			var d engine.Decision
			if holds[i], d = lim.Uint64(keys + i).Reserve(1); !d.Allowed {
				t.Fatalf("with room for it, a new key got %+v", d)
			}
		}
		for _, hold := range holds {
			hold.Release()
		}
		if time.Sleep(time.Minute); lim.Stats().Bytes != 0 {
			t.Fatalf("with every place free: %+v", lim.Stats())
		}
	})
}

func TestAcquireWaitsForAPlaceInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newLimiter(t, places(1))
		first, _ := lim.Reserve("k", 1)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		if hold, err := lim.Acquire(ctx, "k", 1); !errors.Is(err, context.DeadlineExceeded) || hold.Release() {
			t.Fatalf("with no place free: %v", err)
		}
		order := make(chan int, 3)
		for i := range cap(order) {
			go func() {
				hold, _ := lim.Acquire(t.Context(), "k", 1)
				order <- i
				hold.Release()
			}()
			synctest.Wait()
		}
		start := time.Now()
		first.Release()
		for want := range cap(order) {
			if got := <-order; got != want || time.Since(start) != 0 {
				t.Fatalf("waiter %d went in place %d, after %v", got, want, time.Since(start))
			}
		}
		synctest.Wait()
		wantUsed(t, lim, "k", 0)
	})
}
