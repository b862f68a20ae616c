package engine_test

import (
	"testing"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

func TestAHoldFromBeforeAResetRefundsNothing(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		old, _ := lim.Reserve("k", 5)
		lim.Reset("k")
		fresh, _ := lim.Reserve("k", 5)
		oldData, freshData := marshalled(t, old), marshalled(t, fresh)
		file := saved(t, lim)
		check := func(lim *engine.Limiter, old, fresh engine.Hold, want int64) {
			t.Helper()
			old.Settle(0)
			wantRemaining(t, lim.Key("k"), 0)
			fresh.Settle(0)
			wantRemaining(t, lim.Key("k"), want)
		}
		check(lim, old, fresh, 5)

		next := restored(t, file, lim.Limit(), testStart)
		check(next, restoredHold(t, next, oldData), restoredHold(t, next, freshData), 5)

		next = restored(t, file, lim.Limit(), testStart)
		next.Reset("k")
		next.Take("k", 5)
		check(next, restoredHold(t, next, oldData), restoredHold(t, next, freshData), 0)
	})
}

func TestOtherKeysResetsCostNoRefund(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		hold, _ := lim.Reserve("k", 5)
		for i := range uint64(40_000) {
			lim.Uint64(i % 5000).Reset()
		}
		hold.Settle(0)
		wantRemaining(t, lim.Key("k"), 5)
	})
}

func TestAForgottenResetStillCounts(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		hold, _ := lim.Reserve("k", 5)
		lim.Reset("k")
		lim.Take("k", 5)
		for i := range uint64(60_000) {
			lim.Uint64(i).Reset()
		}
		hold.Settle(0)
		wantRemaining(t, lim.Key("k"), 0)
	})
}
