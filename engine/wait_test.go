package engine_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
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
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(200*time.Millisecond, cancel)
		wantWaited(t, waiting(ctx, lim, 1)(), 200*time.Millisecond, context.Canceled)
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

// Every alarm rings late, as a real timer does, but by less than the gap between calls.
func TestLateWakeUpsDoNotLowerTheRate(t *testing.T) {
	for _, a := range onBuckets {
		for _, rate := range []int64{400, 800} {
			for _, callers := range []int{1, 8} {
				synctest.Test(t, func(t *testing.T) {
					c := clock.NewManual(testStart)
					lim := newLimiter(t, engine.Limit{Algorithm: a, Rate: rate, Per: sec, Burst: 1}, engine.WithClock(c))
					var served atomic.Int64
					for range callers {
						go func() {
							for lim.Wait(t.Context(), "k", 1) == nil {
								served.Add(1)
							}
						}()
					}
					// A queue loses nothing even to a tick that spans several turns.
					tick := 1100 * time.Microsecond * time.Duration(min(callers, 4))
					var elapsed time.Duration
					for synctest.Wait(); elapsed < sec; elapsed += tick {
						c.Advance(tick)
						synctest.Wait()
					}
					if got, want := served.Load(), 1+int64(elapsed)*rate/int64(sec); got != want {
						t.Errorf("%v at %d a second, %d callers: %d were served, want %d", a, rate, callers, got, want)
					}
				})
			}
		}
	}
}

func TestAWaiterIsNotCountedBeforeItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newLimiter(t, engine.Limit{Rate: 1, Per: sec, Burst: 5})
		lim.Charge("k", 100)
		first, second := waiting(t.Context(), lim, 5), waiting(t.Context(), lim, 5)
		time.Sleep(time.Minute)
		lim.Reset("k")
		wantWaited(t, first(), time.Minute, nil)
		wantWaited(t, second(), time.Minute+5*sec, nil)
	})
}

func TestSteadyCallsDoNotStarveTheFirstWaiter(t *testing.T) {
	rivals := map[string]func(*engine.Limiter){
		"Allow":   func(lim *engine.Limiter) { lim.Allow("k") },
		"Take":    func(lim *engine.Limiter) { lim.Take("k", 1) },
		"Reserve": func(lim *engine.Limiter) { lim.Reserve("k", 1) },
		"TakeAll": func(lim *engine.Limiter) { engine.TakeAll(engine.Claim{Limiter: lim, Key: "k", Cost: 1}) },
	}
	for name, rival := range rivals {
		for _, a := range onAll {
			t.Run(name+"/"+a.String(), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					lim := newLimiter(t, engine.Limit{Algorithm: a, Rate: 10, Per: 10 * sec})
					for range 10 {
						lim.Charge("k", 2)
						time.Sleep(500 * ms)
					}
					d := lim.Peek("k", 5)
					due := 5*sec + d.RetryAfter
					if a.Delays() {
						due = 5*sec + d.ResetAfter
					}
					result := waiting(t.Context(), lim, 5)
					for range 600 {
						rival(lim)
						time.Sleep(100 * ms)
					}
					lim.Close()
					wantWaited(t, result(), due, nil)
				})
			})
		}
	}
}

func TestACallBehindAWaiterIsToldWhenToRetry(t *testing.T) {
	for _, cost := range []int64{1, 5} {
		for _, a := range onAll {
			synctest.Test(t, func(t *testing.T) {
				lim := newLimiter(t, engine.Limit{Algorithm: a, Rate: 5, Per: 5 * sec})
				lim.Take("k", 4)
				result := waiting(t.Context(), lim, 3)
				d := lim.Take("k", cost)
				if d.Allowed || d.Remaining != 0 || !lim.Allow("other") {
					t.Fatalf("%v: behind a waiter, got %+v", a, d)
				}
				time.Sleep(d.RetryAfter)
				synctest.Wait()
				if !lim.Take("k", cost).Allowed {
					t.Errorf("%v: %d is still denied after %v", a, cost, d.RetryAfter)
				}
				if err := result().err; err != nil {
					t.Error(err)
				}
			})
		}
	}
}

func TestAWaitThatWouldMissItsDeadlineFailsAtOnce(t *testing.T) {
	for ahead := range time.Duration(4) {
		eachSpent(t, func(t *testing.T, lim *engine.Limiter, gap time.Duration) {
			for range ahead {
				waiting(t.Context(), lim, 1)
			}
			due := (ahead + 1) * gap
			short, cancel := context.WithTimeout(t.Context(), due-1)
			defer cancel()
			wantWaited(t, waiting(short, lim, 1)(), 0, context.DeadlineExceeded)
			long, cancel := context.WithTimeout(t.Context(), due+1)
			defer cancel()
			wantWaited(t, waiting(long, lim, 1)(), due, nil)
		})
	}
}
