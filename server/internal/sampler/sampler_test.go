package sampler

import (
	"math"
	"testing"
)

func TestFewEventsAreAllChosenAndManyAddUp(t *testing.T) {
	s := New()
	for i := range perSecond {
		if w := s.Weight(1); w != 1 {
			t.Fatalf("event %d has the weight %d", i, w)
		}
	}
	const events = 2_000_000
	var chosen, total int64
	for range events {
		w := s.Weight(1)
		chosen, total = chosen+min(w, 1), total+w
	}
	// The standard deviation is 0.8%.
	if math.Abs(float64(total)/events-1) > 0.06 || chosen > events/20 {
		t.Errorf("%d of %d were chosen, and stand for %d", chosen, events, total)
	}
}
