package engine_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

type waited struct {
	after time.Duration
	err   error
}

// waiting starts a Wait inside a synctest bubble, and returns once it has
// blocked. result waits for its end, as timed from the start of the bubble.
func waiting(ctx context.Context, lim *engine.Limiter, cost int64) (result func() waited) {
	done := make(chan waited, 1)
	go func() {
		err := lim.Wait(ctx, "k", cost)
		done <- waited{time.Since(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)), err}
	}()
	synctest.Wait()
	return sync.OnceValue(func() waited { return <-done })
}

// eachSpent runs test in a bubble on each algorithm, with a key that has spent
// its 1 a second, and the time between two of its calls.
func eachSpent(t *testing.T, test func(t *testing.T, lim *engine.Limiter, gap time.Duration)) {
	for _, a := range engine.Algorithms() {
		t.Run(a.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lim := newLimiter(t, engine.Limit{Algorithm: a, Rate: 1, Per: time.Second})
				if err := lim.Wait(t.Context(), "k", 1); err != nil {
					t.Fatal(err)
				}
				test(t, lim, lim.Peek("k", 1).RetryAfter)
			})
		})
	}
}

func wantWaited(t *testing.T, got waited, after time.Duration, err error) {
	t.Helper()
	if got.after != after || !errors.Is(got.err, err) {
		t.Errorf("Wait returned %v after %v; want %v after %v", got.err, got.after, err, after)
	}
}

func TestACancelledWaitCostsNothing(t *testing.T) {
	eachSpent(t, func(t *testing.T, lim *engine.Limiter, gap time.Duration) {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		wantWaited(t, waiting(ctx, lim, 1)(), 200*time.Millisecond, context.DeadlineExceeded)
		time.Sleep(100 * time.Millisecond)
		wantWaited(t, waiting(t.Context(), lim, 1)(), gap, nil)
		if err := lim.Wait(ctx, "fresh", 1); err == nil || !lim.Allow("fresh") {
			t.Errorf("a Wait that was cancelled beforehand gave %v, or took a unit", err)
		}
	})
}

func TestWhicheverWaiterCancelsTheOthersGoInOrder(t *testing.T) {
	for quitter := range 3 {
		eachSpent(t, func(t *testing.T, lim *engine.Limiter, gap time.Duration) {
			var results []func() waited
			var cancels []context.CancelFunc
			for range 3 {
				ctx, cancel := context.WithCancel(t.Context())
				results, cancels = append(results, waiting(ctx, lim, 1)), append(cancels, cancel)
			}
			cancels[quitter]()
			wantWaited(t, results[quitter](), 0, context.Canceled)
			for i, result := range slices.Delete(results, quitter, quitter+1) {
				wantWaited(t, result(), time.Duration(i+1)*gap, nil)
			}
		})
	}
}

func TestACheapWaiterDoesNotOvertake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newLimiter(t, engine.Limit{Rate: 1, Per: time.Second, Burst: 5})
		lim.Take("k", 4)
		first, second := waiting(t.Context(), lim, 5), waiting(t.Context(), lim, 1)
		wantWaited(t, first(), 4*time.Second, nil)
		wantWaited(t, second(), 5*time.Second, nil)
	})
}

func TestALeakyBucketSpacesItsWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newLimiter(t, engine.Limit{Algorithm: engine.LeakyBucket, Rate: 10, Per: time.Second})
		for i := range time.Duration(15) {
			wantWaited(t, waiting(t.Context(), lim, 1)(), i*100*time.Millisecond, nil)
		}
	})
}

func TestAWaiterNoticesUnitsGivenBack(t *testing.T) {
	eachSpent(t, func(t *testing.T, lim *engine.Limiter, _ time.Duration) {
		result := waiting(t.Context(), lim, 1)
		lim.Reset("k")
		wantWaited(t, result(), 0, nil)

		lim.Reset("k")
		hold, _ := lim.Reserve("k", 1)
		result = waiting(t.Context(), lim, 1)
		hold.Settle(0)
		wantWaited(t, result(), 0, nil)

		result = waiting(t.Context(), lim, 1)
		limit, want := lim.Limit(), time.Duration(0)
		if limit.Rate = 1000; limit.Algorithm == engine.LeakyBucket {
			want = time.Millisecond
		}
		if err := lim.SetLimit(limit); err != nil {
			t.Fatal(err)
		}
		wantWaited(t, result(), want, nil)
	})
}

func TestAWaitThatCannotEndFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newLimiter(t, engine.Limit{Rate: 5, Per: time.Hour})
		lim.Take("k", 5)
		big, small := waiting(t.Context(), lim, 5), waiting(t.Context(), lim, 1)
		wantWaited(t, waiting(t.Context(), lim, 6)(), 0, engine.ErrNever)
		wantWaited(t, waiting(t.Context(), lim, -1)(), 0, engine.ErrNever)
		wantWaited(t, waiting(t.Context(), lim, 0)(), 0, nil)
		if err := lim.SetLimit(engine.Limit{Rate: 4, Per: time.Hour}); err != nil {
			t.Fatal(err)
		}
		wantWaited(t, big(), 0, engine.ErrNever)
		lim.Close()
		wantWaited(t, small(), 0, engine.ErrClosed)
	})
}

func TestWaitFollowsAManualClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clock.NewManual(testStart)
		lim := newLimiter(t, engine.Limit{Rate: 1, Per: time.Hour}, engine.WithClock(c))
		lim.Allow("k")
		result := waiting(t.Context(), lim, 1)
		c.Advance(time.Hour - 1)
		time.Sleep(time.Minute)
		c.Advance(1)
		wantWaited(t, result(), time.Minute, nil)
	})
}
