package engine_test

import (
	"context"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

// queueUp runs test in a bubble, on a key with some usage and n waiters.
func queueUp(t *testing.T, a engine.Algorithm, seed uint64, n int, test func(t *testing.T, lim *engine.Limiter, cost int64)) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(seed, 1))
		lim := newLimiter(t, engine.Limit{Algorithm: a, Rate: 10, Per: time.Minute})
		for range 4 {
			time.Sleep(20 * sec)
			lim.Charge("k", 1+random.Int64N(5))
		}
		waiting(t.Context(), lim, 10)
		for range n - 1 {
			waiting(t.Context(), lim, 1+random.Int64N(10))
		}
		test(t, lim, 1+random.Int64N(10))
	})
}

const queuedAt = 80 * sec

func TestAWaitKnowsItsTurnToTheNanosecond(t *testing.T) {
	for _, a := range onAll {
		for seed, n := range []int{1, 1, 2, 3, 5, 8, 31, 70, 150} {
			var turn time.Duration
			queueUp(t, a, uint64(seed), n, func(t *testing.T, lim *engine.Limiter, cost int64) {
				turn = waiting(t.Context(), lim, cost)().after
			})
			queueUp(t, a, uint64(seed), n, func(t *testing.T, lim *engine.Limiter, cost int64) {
				short, cancel := context.WithTimeout(t.Context(), turn-queuedAt-1)
				defer cancel()
				wantWaited(t, waiting(short, lim, cost)(), queuedAt, context.DeadlineExceeded)
				long, cancel := context.WithTimeout(t.Context(), turn-queuedAt+1)
				defer cancel()
				wantWaited(t, waiting(long, lim, cost)(), turn, nil)
			})
		}
	}
}

func TestALongQueueForgetsWhoLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newLimiter(t, engine.Limit{Algorithm: engine.FixedWindow, Rate: 10, Per: sec})
		hold, _ := lim.Reserve("k", 10)
		quit, cancel := context.WithCancel(t.Context())
		waiting(quit, lim, 10)
		for range 200 {
			waiting(t.Context(), lim, 10)
		}
		var results []func() waited
		for _, free := range []func(){cancel, func() { hold.Settle(0) }} {
			free()
			synctest.Wait()
			ctx, cancel := context.WithTimeout(t.Context(), 201*sec+1)
			defer cancel()
			results = append(results, waiting(ctx, lim, 10))
		}
		wantWaited(t, results[0](), 200*sec, nil)
		wantWaited(t, results[1](), 201*sec, nil)
	})
}

func TestRetryAfterBehindAWaiterThatFillsAWindow(t *testing.T) {
	for _, step := range []time.Duration{0, 20 * sec} {
		for _, used := range []int64{5, 10} {
			synctest.Test(t, func(t *testing.T) {
				c := clock.NewManual(testStart.Add(30*sec + step))
				lim := newLimiter(t, engine.Limit{Algorithm: engine.FixedWindow, Rate: 10, Per: time.Minute}, engine.WithClock(c))
				c.StepWall(-step)
				lim.Take("k", used)
				waiting(t.Context(), lim, 10)
				if got := lim.Take("k", 1).RetryAfter; got != 90*sec {
					t.Errorf("%d used, a step of %v: %v", used, step, got)
				}
				ctx, cancel := context.WithTimeout(t.Context(), 90*sec+1)
				defer cancel()
				result := waiting(ctx, lim, 1)
				for range 3 {
					c.Advance(30 * sec)
					synctest.Wait()
				}
				wantWaited(t, result(), 0, nil)
			})
		}
	}
}
