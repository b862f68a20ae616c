package engine_test

import (
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

const room = 10_000

func floodSize() int64 {
	if raceDetector {
		return 60_000
	}
	return 1_000_000
}

// flood takes cost from each of n keys from the given one on.
func flood(t *testing.T, lim *engine.Limiter, from, n, cost int64) {
	t.Helper()
	for key := from; key < from+n; key++ {
		if d := lim.Uint64(uint64(key)).Take(cost); !d.Allowed {
			t.Fatalf("key %d: %+v", key, d)
		}
	}
}

// shrunk returns n, or a quarter of it under the race detector.
func shrunk(n int64) int64 {
	if raceDetector {
		return n / 4
	}
	return n
}

func TestAFloodDoesNotPardonAnOffender(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		keys := floodSize()
		lim.Take("offender", 5)
		for from := int64(0); from < keys; from += room {
			flood(t, lim, from, room, 1)
			if s := lim.Stats(); s.Keys > room || s.Bytes > 40*room+16*s.Entries || s.Entries > 4*room || s.Keys+s.Evicted != from+room+1 {
				t.Fatalf("after %d keys: %+v", from+room, s)
			}
		}
		wantRemaining(t, lim.Key("offender"), 0)
		for i := range 6 {
			if got := lim.Take("newcomer", 1).Allowed; got != (i < 5) {
				t.Fatalf("a new key's call %d: allowed is %v", i, got)
			}
		}
	}, engine.WithMaxKeys(room))
}

func TestAFloodDisplacesOnlyItsOwnKind(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		const heavy = room * 9 / 10
		flood(t, lim, 0, heavy, 2)
		flood(t, lim, heavy, shrunk(3*room), 1)
		for key := range uint64(heavy) {
			wantRemaining(t, lim.Uint64(key), 3)
		}
	}, engine.WithMaxKeys(room))
}

func TestAFloodThatRestsAndResumesDisplacesOnlyItsOwnKind(t *testing.T) {
	if raceDetector {
		t.Skip("it has no race to find, and many keys")
	}
	const maxKeys, heavy = 800_000, 744_000
	c := clock.NewManual(testStart)
	lim := newLimiter(t, engine.Limit{Rate: 5, Per: time.Hour}, engine.WithClock(c), engine.WithMaxKeys(maxKeys))
	lim.Close() // no sweep
	flood(t, lim, 0, heavy, 5)
	flood(t, lim, heavy, maxKeys-heavy, 1)
	c.Advance(12 * time.Minute)
	flood(t, lim, maxKeys, 2*(maxKeys-heavy), 1)
	for key := range uint64(heavy) {
		wantRemaining(t, lim.Uint64(key), 1)
	}
}

func TestNothingInUseIsDroppedBelowTheCap(t *testing.T) {
	maxKeys := shrunk(40_000)
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, c *clock.Manual) {
		lim.Close() // no sweep: the cap alone must find the rested keys
		flood(t, lim, 0, maxKeys, 5)
		c.Advance(2 * time.Hour)
		flood(t, lim, maxKeys, maxKeys, 1)
		if s := lim.Stats(); s.Evicted != 0 || s.Keys != maxKeys {
			t.Fatalf("%+v", s)
		}
		if lim.Allow("one more"); lim.Stats().Evicted == 0 {
			t.Fatalf("past the cap: %+v", lim.Stats())
		}
	}, engine.WithMaxKeys(int(maxKeys)))
}

func TestANewKeyIsLimitedAmongHeavierOnes(t *testing.T) {
	for _, maxKeys := range []int64{1, 2, 100, room} {
		eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
			flood(t, lim, 0, maxKeys, 5)
			lim.Take("new", 1)
			wantRemaining(t, lim.Key("new"), 4)
			if s := lim.Stats(); s.Keys > maxKeys || s.Evicted > max(2, maxKeys/3) {
				t.Fatalf("%+v", s)
			}
		}, engine.WithMaxKeys(int(maxKeys)))
	}
}

func TestAFewNewKeysInTurnAreLimitedAmongHeavierOnes(t *testing.T) {
	const keys, turns = 40, 500
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		flood(t, lim, keys, 1000, 2)
		admitted := 0
		for i := range uint64(keys * turns) {
			if lim.Uint64(i % keys).Take(1).Allowed {
				admitted++
			}
		}
		if admitted > keys*turns/10 {
			t.Fatalf("admitted %d", admitted)
		}
	}, engine.WithMaxKeys(1000))
}

func TestTheLogIsBoundedAsAWhole(t *testing.T) {
	const maxEntries, rate = 4096, 200
	lim := newLimiter(t, engine.Limit{Algorithm: engine.SlidingLog, Rate: rate, Per: time.Hour}, engine.WithMaxEntries(maxEntries))
	for range rate {
		lim.Allow("offender")
	}
	for key := range uint64(2000) {
		for range key%40 + 1 {
			lim.Uint64(key).Allow()
		}
		if s := lim.Stats(); s.Entries > max(maxEntries, 10*s.Keys) {
			t.Fatalf("%+v", s)
		}
	}
	if wantRemaining(t, lim.Key("offender"), 0); lim.Stats().Evicted != 0 {
		t.Fatalf("%+v", lim.Stats())
	}
}
