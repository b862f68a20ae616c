package engine_test

import (
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

func wallTime(c clock.Clock) time.Time { return time.Unix(0, c.NowNano()+clock.Offset(c)) }

var stepsBack = []time.Duration{time.Second, 9 * time.Minute, 20 * time.Minute, time.Hour, 1000*time.Hour + 11*time.Minute}

// eachStepBack runs test on each algorithm and step, at ten past the hour.
func eachStepBack(t *testing.T, test func(t *testing.T, lim *engine.Limiter, c *clock.Manual, step time.Duration)) {
	for _, step := range stepsBack {
		t.Run(step.String(), func(t *testing.T) {
			eachHourly(t, func(t *testing.T, lim *engine.Limiter, c *clock.Manual) {
				c.Advance(10 * time.Minute)
				test(t, lim, c, -step)
			})
		})
	}
}

func TestUsageAfterASleepOutlastsARestart(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, c *clock.Manual) {
		lim.Take("k", 5)
		c.StepWall(2 * time.Hour)
		wantRemaining(t, lim.Key("k"), 5)
		lim.Take("k", 5)
		wantRemaining(t, restored(t, saved(t, lim), lim.Limit(), testStart.Add(2*time.Hour)).Key("k"), 0)
	})
}

func TestAStepBackRefillsNothingAndStrandsNobody(t *testing.T) {
	eachStepBack(t, func(t *testing.T, lim *engine.Limiter, c *clock.Manual, step time.Duration) {
		lim.Take("earlier", 5)
		c.Advance(time.Hour)
		lim.Take("earlier", lim.Peek("earlier", 0).Remaining)
		lim.Take("k", 5)
		before := lim.Peek("k", 1).RetryAfter
		c.StepWall(step)
		wantRemaining(t, lim.Key("earlier"), 0)
		wantRemaining(t, lim.Key("k"), 0)
		wait := lim.Peek("k", 1).RetryAfter
		if c.Advance(wait); wait < before || wait >= before+time.Hour || !lim.Take("k", 1).Allowed {
			t.Fatalf("after %v: %+v", wait, lim.Peek("k", 1))
		}
	})
}

func TestAStepBackOverABoundaryGrantsNoWindow(t *testing.T) {
	c := clock.NewManual(testStart.Add(-ms))
	lim := newLimiter(t, engine.Limit{Algorithm: engine.FixedWindow, Rate: 10, Per: time.Hour}, engine.WithClock(c))
	admitted := map[string]int64{}
	drain := func(keys ...string) {
		for _, key := range keys {
			for lim.Allow(key) {
				admitted[key]++
			}
		}
	}
	drain("busy", "idle")
	c.Advance(2 * ms)
	drain("busy")
	c.StepWall(-2 * ms)
	drain("busy", "idle")
	c.Advance(2 * ms)
	drain("busy", "idle")
	if admitted["busy"] != 20 || admitted["idle"] != 20 {
		t.Errorf("admitted %v, want 20 each", admitted)
	}
}

func TestStepsBackDoNotAddUp(t *testing.T) {
	c := clock.NewManual(testStart)
	lim := newLimiter(t, engine.Limit{Algorithm: engine.FixedWindow, Rate: 10, Per: time.Hour}, engine.WithClock(c))
	hold, _ := lim.Reserve("k", 10)
	for range 10 {
		c.StepWall(-25 * time.Minute)
		if wait := lim.Peek("k", 1).RetryAfter; wait < time.Hour || wait > 2*time.Hour {
			t.Fatalf("the window has %v to run", wait)
		}
	}
	hold.Settle(3)
	wantRemaining(t, lim.Key("k"), 7)
}

func TestWindowsEndOnTheWallClocksHour(t *testing.T) {
	eachStepBack(t, func(t *testing.T, lim *engine.Limiter, c *clock.Manual, step time.Duration) {
		lim.Take("old", 1)
		c.StepWall(step)
		later := newLimiter(t, lim.Limit(), engine.WithClock(c))
		for _, k := range []engine.Key{lim.Key("old"), lim.Key("new"), later.Key("new")} {
			end := wallTime(c).Add(k.Take(1).ResetAfter)
			if lim.Limit().Algorithm.IsAligned() && !end.Equal(end.Truncate(time.Hour)) {
				t.Errorf("a key rests at %v", end)
			}
		}
	})
}

func TestHoldsAndSnapshotsFollowAStepBack(t *testing.T) {
	eachStepBack(t, func(t *testing.T, lim *engine.Limiter, c *clock.Manual, step time.Duration) {
		hold, _ := lim.Reserve("k", 4)
		c.StepWall(step)
		data, _ := hold.MarshalBinary()
		file := saved(t, lim)
		c.Advance(30 * time.Second)
		// One restarts, and one has a clock that was itself set back.
		other := clock.NewManual(wallTime(c).Add(7 * time.Minute))
		other.StepWall(-7 * time.Minute)
		for _, next := range []*engine.Limiter{restored(t, file, lim.Limit(), wallTime(c)), restoredOn(t, file, lim.Limit(), other)} {
			if got, want := next.Peek("k", 5), lim.Peek("k", 5); got != want {
				t.Fatalf("restored %+v, want %+v", got, want)
			}
			back, err := next.RestoreHold(data)
			if err != nil || !back.Settle(1) {
				t.Fatal(err)
			}
			wantRemaining(t, next.Key("k"), 4)
		}
		hold.Settle(1)
		wantRemaining(t, lim.Key("k"), 4)
	})
}

func TestAClockDoesNotKeepALimiterAlive(t *testing.T) {
	c := clock.NewManual(testStart)
	lim, err := engine.New(engine.Limit{Algorithm: engine.FixedWindow, Rate: 1, Per: time.Hour}, engine.WithClock(c))
	if err != nil {
		t.Fatal(err)
	}
	ref := weak.Make(lim)
	if runtime.GC(); ref.Value() != nil {
		t.Fatal("it was not collected")
	}
	c.StepWall(-time.Minute)
}
