package engine_test

import (
	"testing"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

func TestTighterPicksTheClaimThatTakeAllDoes(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		lim.Take("used", 3)
		lim.Take("spent", 5)
		// From loosest to tightest. The last has the most Remaining, but never fits.
		claims := []engine.Claim{
			{Limiter: lim, Key: "new", Cost: 0},
			{Limiter: lim, Key: "used", Cost: 0},
			{Limiter: lim, Key: "spent", Cost: 1},
			{Limiter: lim, Key: "other", Cost: 6},
		}
		for i, a := range claims {
			for j, b := range claims {
				first, second := lim.Peek(a.Key, a.Cost), lim.Peek(b.Key, b.Cost)
				_, binding := engine.TakeAll(a, b)
				if got := second.Tighter(&first); got != (j > i) || got != (binding == 1) {
					t.Errorf("%+v tighter than %+v is %v, and claim %d binds", second, first, got, binding)
				}
			}
		}
	})
}
