package engine_test

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

func under(t testing.TB, lim *engine.Limiter, limit engine.Limit) *engine.Limiter {
	t.Helper()
	view, err := lim.Under(limit)
	if err != nil {
		t.Fatal(err)
	}
	return view
}

// atRate returns lim under its own limit with another Rate.
func atRate(t testing.TB, lim *engine.Limiter, rate int64) *engine.Limiter {
	t.Helper()
	limit := lim.Limit()
	limit.Rate = rate
	return under(t, lim, limit)
}

func wantUsed(t *testing.T, lim *engine.Limiter, key string, want int64) {
	t.Helper()
	if got := lim.Usage(key); got.Used != want {
		t.Fatalf("%q: %+v, want %d used", key, got, want)
	}
}

func TestUnderRefusesWhatItCannotCarry(t *testing.T) {
	lim := newLimiter(t, engine.Limit{Algorithm: engine.FixedWindow, Rate: 5, Per: engine.Month})
	for _, c := range []struct {
		limit        engine.Limit
		incompatible bool
	}{
		{engine.Limit{Rate: 5, Per: time.Hour}, true},
		{engine.Limit{Algorithm: engine.FixedWindow, Rate: 5, Per: engine.Year}, true},
		{engine.Limit{Algorithm: engine.FixedWindow, Per: engine.Month}, false},
		{engine.Limit{Algorithm: engine.FixedWindow, Rate: 5, Per: engine.Month, Anchor: 32}, false},
		{engine.Limit{Algorithm: engine.FixedWindow, Rate: 5, Per: engine.Month, Zone: "Europe/../Europe/Berlin"}, false},
	} {
		if _, err := lim.Under(c.limit); err == nil || errors.Is(err, engine.ErrIncompatible) != c.incompatible {
			t.Errorf("%+v: %v", c.limit, err)
		}
	}
}

func TestRacingSwitchesLoseNoUnit(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		const calls = 300
		views := []*engine.Limiter{lim, atRate(t, lim, 1), atRate(t, lim, 1000), atRate(t, lim, 3600)}
		var wg sync.WaitGroup
		for _, view := range views {
			wg.Go(func() {
				var seen int64
				for range calls {
					view.Charge("k", 1)
					used := view.Usage("k").Used
					if used <= seen {
						t.Errorf("a charge took the key from %d used to %d", seen, used)
					}
					seen = used
				}
			})
		}
		wg.Wait()
		wantUsed(t, lim, "k", calls*int64(len(views)))
	})
}

func TestASlowRateKeepsMoreThanItsCeiling(t *testing.T) {
	// A word holds some 200,000 units at the second rate, and 146 at the third.
	for _, slow := range []engine.Limit{{Rate: 100_001, Per: engine.Day}, {Rate: 1, Per: 365 * engine.Day}} {
		c := clock.NewManual(testStart)
		lim := newLimiter(t, engine.Limit{Rate: 1_000_000, Per: engine.Day}, engine.WithClock(c))
		lim.Take("k", 1_000_000)
		under(t, lim, slow).Allow("k")
		wantUsed(t, lim, "k", 1_000_000)
		c.Advance(slow.Per)
		next := restoredOn(t, saved(t, lim), lim.Limit(), c)
		next.Charge("k", 1)
		if used := next.Usage("k").Used; used < 1_000_001-slow.Rate || used > 1_000_002-slow.Rate {
			t.Fatalf("after a period of %+v, %d are used", slow, used)
		}
		lim.Reset("k")
		wantUsed(t, lim, "k", 0)
	}
}

func TestAcquiringNothingStillGivesAHold(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
		hold, err := lim.Acquire(t.Context(), "k", 0)
		if err != nil || !hold.Settle(3) {
			t.Fatalf("it could not be settled: %v", err)
		}
		wantUsed(t, lim, "k", 3)
	})
}

func TestAWaiterGoesAtItsOwnRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newLimiter(t, engine.Limit{Rate: 1, Per: time.Hour})
		lim.Take("k", 1)
		start := time.Now()
		if err := under(t, lim, engine.Limit{Rate: 1, Per: time.Second}).Wait(t.Context(), "k", 1); err != nil || time.Since(start) != time.Second {
			t.Fatalf("after %v: %v", time.Since(start), err)
		}
	})
}

func TestALateHoldRefundsNothingThatAFasterRateReturned(t *testing.T) {
	hourly, brief := engine.Limit{Rate: 10, Per: time.Hour}, engine.Limit{Rate: 10, Per: time.Second}
	c := clock.NewManual(testStart)
	old := newLimiter(t, hourly, engine.WithClock(c))
	hold, _ := old.Reserve("k", 10)
	data, _ := hold.MarshalBinary()
	lim := restoredOn(t, saved(t, old), brief, c)
	c.Advance(time.Minute)
	under(t, lim, hourly).Take("k", 10)
	back, err := lim.RestoreHold(data)
	if err != nil || !back.Settle(0) {
		t.Fatal(err)
	}
	wantUsed(t, lim, "k", 10)
}

func TestAHoldUnderARateIsNotDamagedByAnotherAlgorithm(t *testing.T) {
	hold, _ := atRate(t, newLimiter(t, engine.Limit{Rate: 5, Per: time.Hour}), 9).Reserve("k", 1)
	data, _ := hold.MarshalBinary()
	_, err := newLimiter(t, engine.Limit{Algorithm: engine.SlidingLog, Rate: 5, Per: time.Hour}).RestoreHold(data)
	if !errors.Is(err, engine.ErrIncompatible) || errors.Is(err, engine.ErrDamaged) {
		t.Fatal(err)
	}
}

func TestTheMemoryOfRatesReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const own, plain = 3000, 4500
		before := liveHeap()
		lim := newLimiter(t, engine.Limit{Rate: 1, Per: 10 * time.Minute}, engine.WithMaxKeys(8000))
		flood(t, lim, own, plain, 1)
		for i := range int64(own) {
			under(t, lim, engine.Limit{Rate: 60 + i, Per: time.Minute}).Uint64(uint64(i)).Take(60)
		}
		// They are the fewer keys, but have most of the memory.
		if time.Sleep(3 * time.Minute); lim.Stats().Keys != plain {
			t.Fatalf("%+v", lim.Stats())
		}
		time.Sleep(10 * time.Minute)
		if size := liveHeap() - before; size > 64<<10 || lim.Stats().Bytes != 0 {
			t.Fatalf("at rest, %d bytes for %+v", size, lim.Stats())
		}
		runtime.KeepAlive(lim)
	})
}

func TestCallsUnderAKeptRateAllocateNothing(t *testing.T) {
	check := func(t *testing.T, lim *engine.Limiter, c *clock.Manual) {
		lim.Close() // the sweeper's timers would be counted
		view, out := atRate(t, lim, 7), make([]engine.Decision, 1)
		calls := func() {
			for range 200 {
				c.Advance(7 * time.Minute)
				view.Allow("a")
				view.Take("a", 2)
				view.Peek("a", 1)
				view.Usage("a")
				view.TakeBatch([]string{"a"}, 1, out)
				engine.TakeAll(engine.Claim{Limiter: view, Key: "b", Cost: 1}, engine.Claim{Limiter: lim, Key: "c", Cost: 1})
				if !raceDetector { // under which a Pool drops what it is given
					h, _ := view.Reserve("d", 1)
					h.Release()
				}
			}
		}
		// The runtime's own goroutines are counted too, and now and then one allocates.
		if n := min(testing.AllocsPerRun(1, calls), testing.AllocsPerRun(1, calls)); n != 0 {
			t.Fatalf("%v allocations", n)
		}
	}
	eachHourly(t, check)
	for _, limit := range []engine.Limit{{Algorithm: engine.FixedWindow, Rate: 5, Per: engine.Day, Zone: "Europe/Berlin"}, {Algorithm: engine.Concurrent, Rate: 5}} {
		c := clock.NewManual(testStart)
		check(t, newLimiter(t, limit, engine.WithClock(c)), c)
	}
}

// The fixtures never change. In the first, under 5 an hour, alice reserved 40 under 60
// an hour and bob took 4. In the second, under 5 a month in Berlin, alice reserved 40
// under 60 a month from the 31st in Santiago, and bob took 4.
func TestFormat2Opens(t *testing.T) {
	for name, want := range map[string][2]engine.Usage{
		"token-bucket": {{Used: 25, Capacity: 5, ResetAfter: 300 * time.Minute}, {Used: 3, Capacity: 5, ResetAfter: 33 * time.Minute}},
		"fixed-window": {{Used: 40, Capacity: 5, ResetAfter: 379*time.Hour - 15*time.Minute}, {Used: 4, Capacity: 5, ResetAfter: 399*time.Hour - 15*time.Minute}},
	} {
		file, err := os.ReadFile("testdata/format2-" + name + ".snapshot")
		data, holdErr := os.ReadFile("testdata/format2-" + name + ".hold")
		if err := errors.Join(err, holdErr); err != nil {
			t.Fatal(err)
		}
		lim, err := engine.Load(bytes.NewReader(file), engine.WithClock(clock.NewManual(testStart.Add(15*time.Minute))))
		if err != nil {
			t.Fatal(err)
		}
		defer lim.Close()
		if got := [2]engine.Usage{lim.Usage("alice"), lim.Usage("bob")}; got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
		hold, err := lim.RestoreHold(data)
		if err != nil || !hold.Settle(30) {
			t.Fatal(err)
		}
		wantUsed(t, lim, "alice", want[0].Used-10)
	}
}
