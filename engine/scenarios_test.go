package engine_test

import (
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/engine"
)

// Each test here rules out a kind of fault that rate limiters have shipped.

func TestScenarioBucketRefills(t *testing.T) {
	onBuckets.play(t, engine.Limit{Rate: 1, Per: sec, Burst: 10},
		beat{0, 5, 5, 0}, beat{1 * sec, 1, 5, 0}, beat{5 * sec, 9, 0, 0}, beat{6 * sec, 1, 0, 0})
}

func TestScenarioBurstAtABoundary(t *testing.T) {
	second := map[engine.Algorithm]int{engine.FixedWindow: 100, engine.TokenBucket: 1, engine.LeakyBucket: 1}
	onAll.run(t, engine.Limit{Rate: 100, Per: time.Minute}, func(tl *timeline) {
		tl.wantAdmitted(59*sec, 100, 100)
		tl.wantAdmitted(60*sec, 100, second[tl.Limit().Algorithm])
	})
}

func TestScenarioLeakyBucketSpacesCalls(t *testing.T) {
	algorithmSet{engine.LeakyBucket}.run(t, engine.Limit{Rate: 10, Per: sec, Burst: 3}, func(tl *timeline) {
		for i, want := range []engine.Decision{
			{Allowed: true, Remaining: 2, ResetAfter: 100 * ms},
			{Allowed: true, Remaining: 1, ResetAfter: 200 * ms, Delay: 100 * ms},
			{Allowed: true, ResetAfter: 300 * ms, Delay: 200 * ms},
			{RetryAfter: 100 * ms, ResetAfter: 300 * ms},
		} {
			if got := tl.Take("key", 1); got != want {
				tl.Fatalf("call %d: got %+v, want %+v", i, got, want)
			}
		}
		if tl.seek(300*ms - 1); tl.Allow("key") {
			tl.Fatal("Allow went ahead of the queue")
		}
		if tl.seek(300 * ms); !tl.Allow("key") {
			tl.Fatal("Allow was denied by an empty queue")
		}
	})
}

func TestScenarioFractionsAreKept(t *testing.T) {
	var beats []beat
	for i, remaining := range []int64{9, 8, 7, 7, 6, 5, 5, 4, 3, 3, 2} {
		beats = append(beats, beat{time.Duration(i) * sec, 1, remaining, 0})
	}
	onBuckets.play(t, engine.Limit{Rate: 10, Per: 30 * sec}, beats...)
}

func TestScenarioRateDoesNotDivideThePeriod(t *testing.T) {
	for _, limit := range []engine.Limit{{Rate: 700, Per: time.Minute}, {Rate: 40_000, Per: time.Minute}, {Rate: 600_000_000, Per: sec}} {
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
	onBuckets.play(t, engine.Limit{Rate: 10, Per: 13 * sec, Burst: 1},
		beat{0, 1, 0, 0}, beat{0, 1, 0, 1300 * ms}, beat{1300*ms - 1, 1, 0, 1}, beat{1300 * ms, 1, 0, 0})
}

func TestScenarioWindowUnderASecond(t *testing.T) {
	for retry, set := range map[time.Duration]algorithmSet{250 * ms: onBuckets, 500 * ms: onFixedAndLog, 750 * ms: onCounter} {
		set.play(t, engine.Limit{Rate: 2, Per: 500 * ms},
			beat{0, 1, 1, 0}, beat{0, 1, 0, 0}, beat{0, 1, 0, retry}, beat{sec, 1, 1, 0}, beat{sec, 1, 0, 0})
	}
}

func TestScenarioVerySlowRate(t *testing.T) {
	for _, a := range onBuckets {
		wantRefused(t, engine.Limit{Algorithm: a, Rate: 1, Per: 30 * day, Burst: 4000}, "Burst", "889")
	}
	onBuckets.play(t, engine.Limit{Rate: 1, Per: 30 * day, Burst: 889},
		beat{0, 889, 0, 0}, beat{day, 889, 0, (889*30 - 1) * day}, beat{30*day - 1, 1, 0, 1}, beat{30 * day, 1, 0, 0})
}

func TestScenarioLongWindow(t *testing.T) {
	for _, per := range []time.Duration{30 * day, 365 * day} {
		for due, set := range map[time.Duration]algorithmSet{per / 5: onBuckets, per: onFixedAndLog, per + per/5: onCounter} {
			set.run(t, engine.Limit{Rate: 5, Per: per}, func(tl *timeline) {
				tl.play(beat{0, 5, 0, 0}, beat{sec, 1, 0, due - sec}, beat{due - 5*day, 1, 0, 5 * day})
				tl.wantAdmitted(due, 1, 1)
			})
		}
	}
}

func TestScenarioOldReadingsMintNothing(t *testing.T) {
	// With a call at 0 the key's table is older than both readings.
	for _, earlier := range []int{0, 1} {
		onAll.run(t, engine.Limit{Rate: 2, Per: 2 * sec}, func(tl *timeline) {
			tl.wantAdmitted(0, earlier, earlier)
			allowed := 0
			for range 50 {
				allowed += tl.admitted(10*sec, 1) + tl.admitted(8*sec, 1)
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
			tl.wantAdmitted(5*ms, 1, 1)
			tl.wantAdmitted(4*ms, 200, 99)
		}
		onBuckets.run(t, engine.Limit{Rate: 1_000_000, Per: sec, Burst: 100}, script)
		onWindows.run(t, engine.Limit{Rate: 100, Per: ms}, script)
	}
}

func TestScenarioCachedClockMoves(t *testing.T) {
	for _, a := range onAll {
		lim := newLimiter(t, engine.Limit{Algorithm: a, Rate: 1, Per: 10 * ms})
		first := lim.Allow("key")
		time.Sleep(50 * ms)
		if second := lim.Allow("key"); !first || !second {
			t.Errorf("%v: two calls 50 ms apart gave %t, %t", a, first, second)
		}
	}
}

func TestScenarioIdleTimeIsNotBanked(t *testing.T) {
	onBuckets.play(t, engine.Limit{Rate: 20, Per: sec, Burst: 100},
		beat{0, 1, 99, 0}, beat{5 * sec, 100, 0, 0}, beat{6 * sec, 0, 20, 0})
	onAll.run(t, engine.Limit{Rate: 20, Per: sec}, func(tl *timeline) {
		tl.wantAdmitted(0, 1, 1)
		tl.wantAdmitted(5*sec, 100, 20)
	})
}

func TestScenarioCostAboveCapacity(t *testing.T) {
	onAll.play(t, engine.Limit{Rate: 5, Per: time.Minute},
		beat{0, 6, 5, engine.Never}, beat{0, 1, 4, 0}, beat{0, 6, 4, engine.Never}, beat{0, -1, 4, engine.Never}, beat{0, 0, 4, 0})
}

func TestScenarioCostIsInTheCheck(t *testing.T) {
	for retry, set := range map[time.Duration]algorithmSet{20 * sec: onBuckets, 60 * sec: onFixedAndLog, 90 * sec: onCounter} {
		set.play(t, engine.Limit{Rate: 3, Per: time.Minute}, beat{0, 2, 1, 0}, beat{0, 2, 1, retry})
	}
}

// The library reports waits unrounded, so that a header can round them up.
func TestScenarioRetryAfterIsExact(t *testing.T) {
	for due, set := range map[time.Duration]algorithmSet{2 * sec: slices.Concat(onBuckets, onFixedAndLog), 4 * sec: onCounter} {
		beats := []beat{{0, 1, 0, 0}}
		for _, wait := range []time.Duration{2 * sec, 1500 * ms, 200 * ms, 1, 0} {
			beats = append(beats, beat{due - wait, 1, 0, wait})
		}
		set.play(t, engine.Limit{Rate: 1, Per: 2 * sec}, beats...)
	}
}

func TestScenarioSlidingCounterRetry(t *testing.T) {
	onCounter.play(t, engine.Limit{Rate: 10, Per: time.Minute},
		beat{0, 10, 0, 0}, beat{sec, 1, 0, 65 * sec}, beat{50 * sec, 1, 0, 16 * sec}, beat{66*sec - 1, 1, 0, 1}, beat{66 * sec, 1, 0, 0})
}

func TestScenarioPartFilledToken(t *testing.T) {
	slices.Concat(onBuckets, onFixedAndLog).play(t, engine.Limit{Rate: 1, Per: sec}, beat{0, 1, 0, 0}, beat{200 * ms, 1, 0, 800 * ms})
}

func TestScenarioDenialsAreNotCounted(t *testing.T) {
	for want, set := range map[string]algorithmSet{
		"AAAAAAAAADADADADADAD": onBuckets,
		"AAAAADDDDDAAAAADDDDD": onFixedAndLog,
		"AAAAADDDDDDDADADADAD": onCounter,
	} {
		set.run(t, engine.Limit{Rate: 5, Per: 10 * sec}, func(tl *timeline) {
			var got []byte
			for second := range time.Duration(len(want)) {
				got = append(got, "DA"[tl.admitted(second*sec, 1)])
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
	for rested, set := range map[time.Duration]algorithmSet{10 * sec: slices.Concat(onBuckets, onFixedAndLog), 20 * sec: onCounter} {
		set.run(t, engine.Limit{Rate: 10, Per: 10 * sec}, func(tl *timeline) {
			hold := tl.reserve(0, 10)
			tl.play(beat{rested, 10, 0, 0})
			hold.Settle(0)
			tl.wantAdmitted(rested, 1, 0)
		})
	}
}

func TestScenarioLateRefund(t *testing.T) {
	onAll.run(t, engine.Limit{Rate: 5, Per: time.Minute}, func(tl *timeline) {
		hold := tl.reserve(59*sec, 3)
		tl.seek(61 * sec)
		hold.Settle(0)
		tl.wantAdmitted(61*sec, 8, 5)
	})
	onFixed.run(t, engine.Limit{Rate: 5, Per: time.Minute}, func(tl *timeline) {
		hold := tl.reserve(59*sec, 3)
		tl.wantAdmitted(60*sec, 4, 4)
		hold.Settle(0)
		tl.wantAdmitted(61*sec, 4, 1)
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
	for retry, set := range map[time.Duration]algorithmSet{15 * sec: slices.Concat(onBuckets, onFixed), 45 * sec: onLog, 63 * sec: onCounter} {
		set.run(t, engine.Limit{Rate: 5, Per: time.Minute}, func(tl *timeline) {
			for i := range time.Duration(5) {
				tl.wantAdmitted(i*10*sec, 1, 1)
			}
			tl.setRate(2)
			tl.play(beat{45 * sec, 1, 0, retry})
		})
	}
}
