//go:build explore

package explore

import (
	"context"
	"testing"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/sched"
)

// Every scenario ends by releasing its holds, after which the sweep must take every key.
// So none of these leaks a place.

func TestPlaces(t *testing.T) {
	exploreEach(t, scenario{algorithms: placesOnly, before: reserve(0, a, 2), race: actions{do(reserve(1, a, 2), settle(1, 2)), settle(0, 0)}},
		named{"reserve", reserve(2, a, 2)}, named{"twice", settle(0, 5)}, named{"peek", peek(a, 2)}, named{"under", reserve(2, fast, 5)},
		named{"reset", reset(a)}, named{"rate", setRate(2)})
}

func TestALoweredNumberOfPlacesHoldsAtOnce(t *testing.T) {
	explore(t, scenario{algorithms: placesOnly, before: do(reserve(0, a, 1), reserve(1, a, 3)), race: actions{reserve(2, a, 1), do(setRate(2), settle(0, 0))}})
}

func TestAResetLeaksNoPlaceAndFreesNoLaterOne(t *testing.T) {
	for name, before := range map[string]action{"new": nil, "held": reserve(0, a, 1), "again": do(reserve(0, a, 1), reset(a), reserve(3, a, 1))} {
		t.Run(name, func(t *testing.T) {
			explore(t, scenario{algorithms: placesOnly, before: before, race: actions{do(reserve(1, a, 1), settle(1, 0)), do(reset(a), reserve(2, a, 1))}})
		})
	}
}

func TestASweepKeepsEveryPlace(t *testing.T) {
	// The hold 0 is from before a Reset, and the sweep may drop its key in between.
	exploreEach(t, scenario{algorithms: placesOnly, before: do(reserve(0, a, 1), reset(a), reserve(1, b, 1), sweepAfter(10*period)), background: true},
		named{"reserve", do(reserve(2, a, 1), settle(0, 0))}, named{"free", do(settle(1, 0), reserve(2, b, 4))})
}

func TestPlacesDuringGrowth(t *testing.T) {
	before := actions{reserve(0, a, 2)}
	for i := range 5 {
		before = append(before, reserve(3+i, others+key(i), 1))
	}
	exploreEach(t, scenario{algorithms: placesOnly, before: do(before...), race: actions{reserve(1, b, 1)}},
		named{"reserve", reserve(2, a, 2)}, named{"free", settle(0, 0)}, named{"reset", reset(a)})
}

// tryPlace takes a place of a key that the model is not told of, since it knows no cap.
func tryPlace(hold int, name string) action {
	return func(w *world) { w.lockFree(func() { w.holds[hold].Hold, _ = w.Reserve(name, 1) }) }
}

func release(hold int) action {
	return func(w *world) { w.refunding(func() { w.holds[hold].Release() }) }
}

func wantPlaces(name string, want int64) action {
	return func(w *world) {
		if used := w.Usage(name).Used; used != want {
			sched.Fail("%q holds %d places, want %d", name, used, want)
		}
	}
}

func TestPlacesAtTheCap(t *testing.T) {
	t.Run("freed", func(t *testing.T) {
		// However the search for room meets the freeing, the next new key finds it.
		explore(t, scenario{
			algorithms: placesOnly, maxKeys: 2,
			before: do(tryPlace(0, "old"), reserve(1, b, 1)),
			race:   actions{tryPlace(2, "new"), release(0)},
			after:  do(release(2), tryPlace(3, "next"), wantPlaces("next", 1), evicted(0, 0)),
		})
	})
	t.Run("last room", func(t *testing.T) {
		explore(t, scenario{
			algorithms: placesOnly, maxKeys: 2,
			before: reserve(0, a, 1),
			race:   actions{tryPlace(1, "new"), tryPlace(2, "new")},
			after:  wantPlaces("new", 2),
		})
	})
	t.Run("taken again", func(t *testing.T) {
		explore(t, scenario{
			algorithms: placesOnly, maxKeys: 2,
			before: do(reserve(0, a, 1), tryPlace(1, "old"), release(1)),
			race:   actions{tryPlace(2, "new"), do(tryPlace(3, "old"), keepsPlace(3, "old"))},
			// Both may find the last room, so a third new key brings the keys back under the cap.
			after: do(release(2), release(3), tryPlace(4, "next"), wantPlaces("next", 1), evicted(0, 0)),
		})
	})
}

// keepsPlace checks that a key has a place if the hold is open.
func keepsPlace(hold int, name string) action {
	return func(w *world) {
		if w.holds[hold].Hold != (engine.Hold{}) {
			wantPlaces(name, 1)(w)
		}
	}
}

func TestARollBackLeaksNoPlace(t *testing.T) {
	both := func(w *world) {
		var holds [2]engine.Hold
		w.refunding(func() {
			engine.ReserveAll([]engine.Claim{{Limiter: w.Limiter, Key: "x", Cost: 1}, {Limiter: w.Limiter, Key: "y", Cost: capacity}}, holds[:], nil)
		})
		w.holds[0].Hold, w.holds[1].Hold = holds[0], holds[1]
	}
	exploreEach(t, scenario{algorithms: placesOnly, race: actions{both}},
		named{"reserve", tryPlace(2, "y")},
		named{"reset", do(tryPlace(2, "y"), func(w *world) { w.lockFree(func() { w.Reset("x") }) })})
}

// A waiter that is never woken shows as a deadlock, since the clock stands still.
func TestAFreedPlaceWakesItsWaiter(t *testing.T) {
	acquire := func(w *world) {
		w.waited = true
		w.locking(func() {
			h, err := w.Acquire(context.Background(), "x", 1)
			must(err)
			h.Release()
		})
	}
	exploreEach(t, scenario{algorithms: placesOnly, rate: 1, before: tryPlace(0, "x"), race: actions{acquire, acquire}, adjust: onePreemption},
		named{"free", release(0)},
		named{"reset", func(w *world) { w.locking(func() { w.Reset("x") }) }})
}
