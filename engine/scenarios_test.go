package engine_test

import (
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/engine"
)

// Each test here rules out a kind of fault that rate limiters have shipped.

func TestScenarioBucketRefills(t *testing.T) {
	onBuckets.play(t, engine.Limit{Rate: 1, Per: tSec, Burst: 10},
		beat{0, 5, 5, 0}, beat{1 * tSec, 1, 5, 0}, beat{5 * tSec, 9, 0, 0}, beat{6 * tSec, 1, 0, 0})
}

func TestScenarioBurstAtABoundary(t *testing.T) {
	second := map[engine.Algorithm]int{engine.FixedWindow: 100, engine.TokenBucket: 1, engine.LeakyBucket: 1}
	onAll.run(t, engine.Limit{Rate: 100, Per: time.Minute}, func(tl *timeline) {
		tl.wantAdmitted(59*tSec, 100, 100)
		tl.wantAdmitted(60*tSec, 100, second[tl.Limit().Algorithm])
	})
}

func TestScenarioLeakyBucketSpacesCalls(t *testing.T) {
	algorithmSet{engine.LeakyBucket}.run(t, engine.Limit{Rate: 10, Per: tSec, Burst: 3}, func(tl *timeline) {
		for i, want := range []engine.Decision{
			{Allowed: true, Remaining: 2, ResetAfter: 100 * tMs},
			{Allowed: true, Remaining: 1, ResetAfter: 200 * tMs, Delay: 100 * tMs},
			{Allowed: true, ResetAfter: 300 * tMs, Delay: 200 * tMs},
			{RetryAfter: 100 * tMs, ResetAfter: 300 * tMs},
		} {
			if got := tl.Take("key", 1); got != want {
				tl.Fatalf("call %d: got %+v, want %+v", i, got, want)
			}
		}
		if tl.seek(300*tMs - 1); tl.Allow("key") {
			tl.Fatal("Allow went ahead of the queue")
		}
		if tl.seek(300 * tMs); !tl.Allow("key") {
			tl.Fatal("Allow was denied by an empty queue")
		}
	})
}

func TestScenarioFractionsAreKept(t *testing.T) {
	var beats []beat
	for i, remaining := range []int64{9, 8, 7, 7, 6, 5, 5, 4, 3, 3, 2} {
		beats = append(beats, beat{time.Duration(i) * tSec, 1, remaining, 0})
	}
	onBuckets.play(t, engine.Limit{Rate: 10, Per: 30 * tSec}, beats...)
}

func TestScenarioRateDoesNotDivideThePeriod(t *testing.T) {
	for _, limit := range []engine.Limit{{Rate: 700, Per: time.Minute}, {Rate: 40_000, Per: time.Minute}, {Rate: 600_000_000, Per: tSec}} {
		set := onAll
		if limit.Rate > 1e8 {
			set = slices.Concat(onBuckets, onFixedAndLog)
		}
		set.run(t, limit, func(tl *timeline) {
			// A counter gives units back through the next window, and the last
			// of them as that ends.
			var from time.Duration
			if tl.Limit().Algorithm == engine.SlidingCounter {
				from = limit.Per
			}
			tl.play(beat{0, limit.Rate, 0, 0})
			const polls = 997
			var granted int64
			for i := range time.Duration(polls) {
				tl.seek(from + limit.Per*(i+1)/polls)
				if n := tl.Peek("key", 0).Remaining; tl.Take("key", n).Allowed {
					granted += n
				}
			}
			if granted != limit.Rate {
				tl.Errorf("%d units were granted in a period", granted)
			}
		})
	}
}

func TestScenarioNoFloatRoundTrip(t *testing.T) {
	onBuckets.play(t, engine.Limit{Rate: 10, Per: 13 * tSec, Burst: 1},
		beat{0, 1, 0, 0}, beat{0, 1, 0, 1300 * tMs}, beat{1300*tMs - 1, 1, 0, 1}, beat{1300 * tMs, 1, 0, 0})
}

func TestScenarioWindowUnderASecond(t *testing.T) {
	for retry, set := range map[time.Duration]algorithmSet{250 * tMs: onBuckets, 500 * tMs: onFixedAndLog, 750 * tMs: onCounter} {
		set.play(t, engine.Limit{Rate: 2, Per: 500 * tMs},
			beat{0, 1, 1, 0}, beat{0, 1, 0, 0}, beat{0, 1, 0, retry}, beat{tSec, 1, 1, 0}, beat{tSec, 1, 0, 0})
	}
}

func TestScenarioVerySlowRate(t *testing.T) {
	for _, a := range onBuckets {
		wantRefused(t, engine.Limit{Algorithm: a, Rate: 1, Per: 30 * tDay, Burst: 4000}, "Burst", "889")
	}
	onBuckets.play(t, engine.Limit{Rate: 1, Per: 30 * tDay, Burst: 889},
		beat{0, 889, 0, 0}, beat{tDay, 889, 0, (889*30 - 1) * tDay}, beat{30*tDay - 1, 1, 0, 1}, beat{30 * tDay, 1, 0, 0})
}

func TestScenarioLongWindow(t *testing.T) {
	for _, per := range []time.Duration{30 * tDay, 365 * tDay} {
		for due, set := range map[time.Duration]algorithmSet{per / 5: onBuckets, per: onFixedAndLog, per + per/5: onCounter} {
			set.run(t, engine.Limit{Rate: 5, Per: per}, func(tl *timeline) {
				tl.play(beat{0, 5, 0, 0}, beat{tSec, 1, 0, due - tSec}, beat{due - 5*tDay, 1, 0, 5 * tDay})
				tl.wantAdmitted(due, 1, 1)
			})
		}
	}
}

func TestScenarioOldReadingsMintNothing(t *testing.T) {
	// With a call at 0 the key's table is older than both readings.
	for _, earlier := range []int{0, 1} {
		onAll.run(t, engine.Limit{Rate: 2, Per: 2 * tSec}, func(tl *timeline) {
			tl.wantAdmitted(0, earlier, earlier)
			allowed := 0
			for range 50 {
				allowed += tl.admitted(10*tSec, 1) + tl.admitted(8*tSec, 1)
			}
			if allowed != 2 {
				tl.Errorf("%d calls were allowed, want 2", allowed)
			}
		})
	}
}

func TestScenarioOldReadingDeniesNothing(t *testing.T) {
	for _, earlier := range []int{0, 1} {
		script := func(tl *timeline) {
			tl.wantAdmitted(0, earlier, earlier)
			tl.wantAdmitted(5*tMs, 1, 1)
			tl.wantAdmitted(4*tMs, 200, 99)
		}
		onBuckets.run(t, engine.Limit{Rate: 1_000_000, Per: tSec, Burst: 100}, script)
		onWindows.run(t, engine.Limit{Rate: 100, Per: tMs}, script)
	}
}

func TestScenarioCachedClockMoves(t *testing.T) {
	for _, a := range onAll {
		lim := newLimiter(t, engine.Limit{Algorithm: a, Rate: 1, Per: 10 * tMs})
		first := lim.Allow("key")
		time.Sleep(50 * tMs)
		if second := lim.Allow("key"); !first || !second {
			t.Errorf("%v: two calls 50 ms apart gave %t, %t", a, first, second)
		}
	}
}

func TestScenarioIdleTimeIsNotBanked(t *testing.T) {
	onBuckets.play(t, engine.Limit{Rate: 20, Per: tSec, Burst: 100},
		beat{0, 1, 99, 0}, beat{5 * tSec, 100, 0, 0}, beat{6 * tSec, 0, 20, 0})
	onAll.run(t, engine.Limit{Rate: 20, Per: tSec}, func(tl *timeline) {
		tl.wantAdmitted(0, 1, 1)
		tl.wantAdmitted(5*tSec, 100, 20)
	})
}

func TestScenarioCostAboveCapacity(t *testing.T) {
	onAll.play(t, engine.Limit{Rate: 5, Per: time.Minute},
		beat{0, 6, 5, engine.Never}, beat{0, 1, 4, 0}, beat{0, 6, 4, engine.Never}, beat{0, -1, 4, engine.Never}, beat{0, 0, 4, 0})
}

func TestScenarioCostIsInTheCheck(t *testing.T) {
	for retry, set := range map[time.Duration]algorithmSet{20 * tSec: onBuckets, 60 * tSec: onFixedAndLog, 90 * tSec: onCounter} {
		set.play(t, engine.Limit{Rate: 3, Per: time.Minute}, beat{0, 2, 1, 0}, beat{0, 2, 1, retry})
	}
}

// The library reports waits unrounded, so that a header can round them up.
func TestScenarioRetryAfterIsExact(t *testing.T) {
	for due, set := range map[time.Duration]algorithmSet{2 * tSec: slices.Concat(onBuckets, onFixedAndLog), 4 * tSec: onCounter} {
		beats := []beat{{0, 1, 0, 0}}
		for _, wait := range []time.Duration{2 * tSec, 1500 * tMs, 200 * tMs, 1, 0} {
			beats = append(beats, beat{due - wait, 1, 0, wait})
		}
		set.play(t, engine.Limit{Rate: 1, Per: 2 * tSec}, beats...)
	}
}

func TestScenarioSlidingCounterRetry(t *testing.T) {
	onCounter.play(t, engine.Limit{Rate: 10, Per: time.Minute},
		beat{0, 10, 0, 0}, beat{tSec, 1, 0, 65 * tSec}, beat{50 * tSec, 1, 0, 16 * tSec}, beat{66*tSec - 1, 1, 0, 1}, beat{66 * tSec, 1, 0, 0})
}

func TestScenarioPartFilledToken(t *testing.T) {
	slices.Concat(onBuckets, onFixedAndLog).play(t, engine.Limit{Rate: 1, Per: tSec}, beat{0, 1, 0, 0}, beat{200 * tMs, 1, 0, 800 * tMs})
}

func TestScenarioDenialsAreNotCounted(t *testing.T) {
	for want, set := range map[string]algorithmSet{
		"AAAAAAAAADADADADADAD": onBuckets,
		"AAAAADDDDDAAAAADDDDD": onFixedAndLog,
		"AAAAADDDDDDDADADADAD": onCounter,
	} {
		set.run(t, engine.Limit{Rate: 5, Per: 10 * tSec}, func(tl *timeline) {
			var got []byte
			for second := range time.Duration(len(want)) {
				got = append(got, "DA"[tl.admitted(second*tSec, 1)])
			}
			if string(got) != want {
				tl.Errorf("a call each second gave %s, want %s", got, want)
			}
		})
	}
}

func TestScenarioDeniedCallChargesNoOtherLimit(t *testing.T) {
	onAll.run(t, engine.Limit{Rate: 10, Per: time.Minute}, func(tl *timeline) {
		route := newLimiter(tl.T, engine.Limit{Algorithm: tl.Limit().Algorithm, Rate: 2, Per: time.Minute}, engine.WithClock(tl.clock))
		for i := range 8 {
			d, binding := engine.TakeAll(engine.Claim{Limiter: tl.Limiter, Key: "key", Cost: 1}, engine.Claim{Limiter: route, Key: "key", Cost: 1})
			if d.Allowed != (i < 2) || binding != 1 {
				tl.Fatalf("call %d on the route: %+v, bound by claim %d", i, d, binding)
			}
		}
		tl.wantAdmitted(0, 10, 8)
	})
}

func TestScenarioRefundMintsNothing(t *testing.T) {
	for rested, set := range map[time.Duration]algorithmSet{10 * tSec: slices.Concat(onBuckets, onFixedAndLog), 20 * tSec: onCounter} {
		set.run(t, engine.Limit{Rate: 10, Per: 10 * tSec}, func(tl *timeline) {
			hold := tl.reserve(0, 10)
			tl.play(beat{rested, 10, 0, 0})
			hold.Settle(0)
			tl.wantAdmitted(rested, 1, 0)
		})
	}
}

func TestScenarioLateRefund(t *testing.T) {
	onAll.run(t, engine.Limit{Rate: 5, Per: time.Minute}, func(tl *timeline) {
		hold := tl.reserve(59*tSec, 3)
		tl.seek(61 * tSec)
		hold.Settle(0)
		tl.wantAdmitted(61*tSec, 8, 5)
	})
	onFixed.run(t, engine.Limit{Rate: 5, Per: time.Minute}, func(tl *timeline) {
		hold := tl.reserve(59*tSec, 3)
		tl.wantAdmitted(60*tSec, 4, 4)
		hold.Settle(0)
		tl.wantAdmitted(61*tSec, 4, 1)
	})
}

func TestScenarioLimitRaised(t *testing.T) {
	onAll.run(t, engine.Limit{Rate: 10, Per: time.Minute}, func(tl *timeline) {
		tl.wantAdmitted(0, 11, 10)
		tl.setRate(100)
		tl.play(beat{0, 1, 89, 0})
	})
}

func TestScenarioLimitLowered(t *testing.T) {
	// At 40 s a bucket has 5/3 units in use, and a window all 5.
	for retry, set := range map[time.Duration]algorithmSet{15 * tSec: slices.Concat(onBuckets, onFixed), 45 * tSec: onLog, 63 * tSec: onCounter} {
		set.run(t, engine.Limit{Rate: 5, Per: time.Minute}, func(tl *timeline) {
			for i := range time.Duration(5) {
				tl.wantAdmitted(i*10*tSec, 1, 1)
			}
			tl.setRate(2)
			tl.play(beat{45 * tSec, 1, 0, retry})
		})
	}
}
