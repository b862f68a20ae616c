package engine_test

import (
	"slices"
	"testing"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

type settlement struct{ estimate, actual int64 }

// settlements is a Settler that records its calls.
type settlements []settlement

func (s *settlements) Settle(estimate, actual int64) { *s = append(*s, settlement{estimate, actual}) }

func TestNewHoldSettlesOnceThroughItsSettler(t *testing.T) {
	for actual, want := range map[int64]int64{-4: 0, 0: 0, 3: 3, 10: 10, 25: 25} {
		var got settlements
		h := engine.NewHold(&got, 10)
		if _, err := h.MarshalBinary(); err == nil {
			t.Error("the Hold was saved")
		}
		if copied := h; !h.Settle(actual) || h.Settle(1) || copied.Settle(1) {
			t.Errorf("settling at %d did not count exactly once", actual)
		}
		if !slices.Equal(got, settlements{{10, want}}) {
			t.Errorf("settling at %d gave the Settler %v", actual, got)
		}
	}
}

// Holds reuse the state of settled ones.
func TestALimitersHoldDoesNotInheritASettler(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		var got settlements
		earlier := engine.NewHold(&got, 10)
		earlier.Settle(10)
		h, _ := lim.Reserve("k", 4)
		if earlier.Settle(0) || !h.Settle(1) || len(got) != 1 {
			t.Errorf("the Settler got %v", got)
		}
		wantRemaining(t, lim.Key("k"), 4)
	})
}
