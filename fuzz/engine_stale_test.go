package fuzz_test

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

// While the cached time lags and jumps about, no run of calls may be given more
// than the limit allows from the first one's reading to the last one's true time.
func TestStaleReadingsAreTheOnlySlack(t *testing.T) {
	forEachAlgorithm(t, 200, func(t *rapid.T, a engine.Algorithm) {
		limit := drawLimit(t, a, drawPeriod(t))
		per := int64(limit.Per)
		c := clock.NewManual(drawStart(t).Add(3 * limit.Per))
		lim := newSmallLimiter(t, limit, c)
		defer lim.Close()

		// A window's budget comes once for each period that the run touches.
		budget := func(from, to int64) int64 {
			switch a {
			case engine.TokenBucket, engine.LeakyBucket:
				return limit.Capacity() + scaled(to-from, limit.Rate, per, 1<<61)
			case engine.SlidingLog:
				return limit.Rate * ((to-from)/per + 1)
			}
			return limit.Rate * (to/per - from/per + 1)
		}
		type admission struct{ reading, cost int64 }
		var admitted []admission
		for range 40 {
			step := drawOneOf(t, "step", 0, 0, 1, per/limit.Rate, per/3, per)
			lag := drawOneOf(t, "lag", 0, 0, 1, per/limit.Rate, per/2, per, 2*per)
			c.Advance(time.Duration(c.NowNano() + step - c.Cache().Load()))
			c.Advance(time.Duration(-lag))
			cost := drawOneOf(t, "cost", 1, limit.Capacity(), limit.Capacity()/2+1)
			var d engine.Decision
			switch drawOneOf(t, "verb", "Take", "Allow", "Reserve", "TakeAll") {
			case "Take":
				d = lim.Take("key", cost)
			case "Allow":
				cost, d.Allowed = 1, lim.Allow("key")
			case "Reserve":
				_, d = lim.Reserve("key", cost)
			case "TakeAll":
				d, _ = engine.TakeAll(engine.Claim{Limiter: lim, Key: "key", Cost: cost})
			}
			if !d.Allowed {
				continue
			}
			admitted = append(admitted, admission{c.Cache().Load(), cost})
			sum, oldest := int64(0), c.NowNano()
			for _, run := range slices.Backward(admitted) {
				sum, oldest = sum+run.cost, min(oldest, run.reading)
				if most := budget(oldest, c.NowNano()); sum > most {
					t.Fatalf("%+v: %d units went from %d to %d, want at most %d", limit, sum, oldest, c.NowNano(), most)
				}
			}
		}
		if len(admitted) == 0 {
			t.Fatal("nothing was admitted")
		}
	})
}
