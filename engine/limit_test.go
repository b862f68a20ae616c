package engine_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

func TestParseAlgorithm(t *testing.T) {
	names := map[string]engine.Algorithm{
		"TokenBucket": engine.TokenBucket, "leaky_bucket": engine.LeakyBucket, "fixed": engine.FixedWindow,
		"sliding window log": engine.SlidingLog, "Sliding-Window-Counter": engine.SlidingCounter,
	}
	for _, a := range engine.Algorithms() {
		names[a.String()], names[strings.ToUpper(a.String())] = a, a
	}
	for name, want := range names {
		if got, ok := engine.ParseAlgorithm(name); !ok || got != want {
			t.Errorf("%q gave %v, %v", name, got, ok)
		}
	}
	for _, name := range []string{"", "window", "bucket", "sliding window", "gcra"} {
		if got, ok := engine.ParseAlgorithm(name); ok {
			t.Errorf("%q gave %v", name, got)
		}
	}
}

func TestOnlyABucketRefillsWithinThePeriodAndHasABurst(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, c *clock.Manual) {
		limit := lim.Limit()
		lim.Take("k", 5)
		c.Advance(limit.Per / 2)
		refilled := lim.Peek("k", 1).Allowed
		limit.Burst = 7
		if want := limit.Algorithm.IsBucket(); refilled != want || (limit.Validate() == nil) != want {
			t.Errorf("IsBucket is %v, but refilled is %v and a Burst gives %v", want, refilled, limit.Validate())
		}
	})
}

func TestOnlyAnAlignedLimitRestsAtAMultipleOfThePeriod(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, c *clock.Manual) {
		const late = 7 * time.Minute
		c.Advance(late)
		rests := late + lim.Take("k", 1).ResetAfter
		if want := lim.Limit().Algorithm.IsAligned(); (rests%time.Hour == 0) != want {
			t.Errorf("IsAligned is %v, but the key rests %v after the hour", want, rests)
		}
	})
}

func TestDelaysSaysWhetherAnAdmittedCallWaits(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		lim.Take("k", 1)
		if d, want := lim.Take("k", 1), lim.Limit().Algorithm.Delays(); !d.Allowed || (d.Delay > 0) != want {
			t.Errorf("Delays is %v, but a second call got %+v", want, d)
		}
	})
}

func TestAnUnknownAlgorithmHasNoProperty(t *testing.T) {
	if a := engine.Algorithm(200); a.IsBucket() || a.IsAligned() || a.Delays() {
		t.Errorf("%v has one", a)
	}
}

func TestPeakIsReachedAndNotPassed(t *testing.T) {
	const seconds = 60
	for _, a := range engine.Algorithms() {
		limit := engine.Limit{Algorithm: a, Rate: 5, Per: seconds * time.Second}
		instants := seconds
		if a.IsBucket() {
			limit.Burst, instants = 8, seconds+1 // its Peak counts both ends of the period
		}
		// A rested key takes all that it can each second, from each start in a window.
		var most int64
		for start := range seconds {
			c := clock.NewManual(testStart.Add(time.Duration(start) * time.Second))
			lim := newLimiter(t, limit, engine.WithClock(c))
			var admitted [3 * seconds]int64
			var inPeriod int64
			for now := range admitted {
				for lim.Take("k", 1).Allowed {
					admitted[now]++
				}
				if inPeriod += admitted[now]; now >= instants {
					inPeriod -= admitted[now-instants]
				}
				most = max(most, inPeriod)
				c.Advance(time.Second)
			}
		}
		if most != limit.Peak() {
			t.Errorf("%v: the busiest period admitted %d, and Peak is %d", a, most, limit.Peak())
		}
	}
}

func TestUsageCarriesOverWithinOneAlgorithmAndWindow(t *testing.T) {
	for _, from := range engine.Algorithms() {
		old, window := engine.Limit{Algorithm: from, Rate: 5, Per: time.Hour}, time.Hour
		if from.IsBucket() {
			window = 0
		}
		if old.Window() != window {
			t.Errorf("%v: Window is %v", from, old.Window())
		}
		for _, to := range engine.Algorithms() {
			for _, per := range []time.Duration{time.Hour, time.Minute} {
				next := engine.Limit{Algorithm: to, Rate: 9, Per: per}
				want, remaining := engine.ErrIncompatible, int64(5-2)
				if from == to && (per == old.Per || from.IsBucket()) {
					want, remaining = nil, 9-2
				}
				lim := newLimiter(t, old, engine.WithClock(clock.NewManual(testStart)))
				lim.Take("k", 2)
				if checked, set := old.CheckCarryOver(next), lim.SetLimit(next); !errors.Is(checked, want) || !errors.Is(set, want) {
					t.Errorf("%+v to %+v: CheckCarryOver gave %v, and SetLimit %v", old, next, checked, set)
				}
				wantRemaining(t, lim.Key("k"), remaining)
			}
		}
	}
}

func TestUntilMoreIsWhenOneMoreUnitFits(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, a := range engine.Algorithms() {
		limit, clk := engine.Limit{Algorithm: a, Rate: 7, Per: time.Minute}, clock.NewManual(time.Unix(1e9, 0))
		lim, err := engine.New(limit, engine.WithClock(clk))
		if err != nil {
			t.Fatal(err)
		}
		defer lim.Close()
		for range 200 {
			clk.Advance(time.Duration(random.Int64N(int64(40 * time.Second))))
			d := lim.Charge("k", 1+random.Int64N(3))
			got, known := limit.UntilMore(&d)
			if want := lim.Peek("k", d.Remaining+1).RetryAfter; known && (got < want-1 || got > want+1) {
				t.Fatalf("%v after %+v: %v, want %v", a, d, got, want)
			}
			if known != (a != engine.SlidingLog && a != engine.SlidingCounter) {
				t.Fatalf("%v: known is %v", a, known)
			}
		}
	}
}
