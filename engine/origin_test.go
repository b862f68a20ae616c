package engine_test

import (
	"io"
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

func marshalled(t *testing.T, h engine.Hold) []byte {
	t.Helper()
	data, err := h.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func restoredHold(t *testing.T, lim *engine.Limiter, data []byte) engine.Hold {
	t.Helper()
	h, err := lim.RestoreHold(data)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func setRate(t *testing.T, lim *engine.Limiter, rate int64, per time.Duration) {
	t.Helper()
	if err := lim.SetLimit(engine.Limit{Algorithm: lim.Limit().Algorithm, Rate: rate, Per: per}); err != nil {
		t.Fatal(err)
	}
}

func TestARestoreBehindItsSaveIsAStepBack(t *testing.T) {
	for _, age := range []time.Duration{0, 20 * time.Minute, 55 * time.Minute, 109 * time.Minute, 3 * time.Hour} {
		eachStepBack(t, func(t *testing.T, lim *engine.Limiter, c *clock.Manual, step time.Duration) {
			hold, _ := lim.Reserve("k", 4)
			c.Advance(age)
			lim.Charge("k", 1)
			data, file := marshalled(t, hold), saved(t, lim)
			c.StepWall(step)
			other := clock.NewManual(wallTime(c))
			next := restoredOn(t, file, lim.Limit(), other)
			same := func(when string) {
				if got, want := next.Peek("k", 5), lim.Peek("k", 5); got != want {
					t.Fatalf("at the age of %v, %s: %+v, want %+v", age, when, got, want)
				}
			}
			same("restored")
			c.Advance(2 * time.Minute)
			other.Advance(2 * time.Minute)
			c.StepWall(-time.Minute)
			other.StepWall(-time.Minute)
			lim.Charge("k", 2)
			next.Charge("k", 2)
			hold.Settle(0)
			restoredHold(t, next, data).Settle(0)
			same("settled")
		})
	}
}

// stallingClock moves on by stall after its next reading.
type stallingClock struct {
	*clock.Manual
	stall time.Duration
}

func (c *stallingClock) NowNano() int64 {
	now, stall := c.Manual.NowNano(), c.stall
	c.stall = 0
	c.Advance(stall)
	return now
}

func TestAHoldDrainsDuringASlowSave(t *testing.T) {
	c := &stallingClock{Manual: clock.NewManual(testStart)}
	lim := newLimiter(t, engine.Limit{Rate: 1, Per: sec, Burst: 100}, engine.WithClock(c))
	lim.Close() // or the sweep would read the clock
	hold, _ := lim.Reserve("k", 50)
	lim.Take("k", 50)
	data := marshalled(t, hold)
	c.stall = 10 * sec
	next := restored(t, saved(t, lim), lim.Limit(), testStart.Add(-time.Hour))
	wantRemaining(t, next.Key("k"), 10)
	restoredHold(t, next, data).Settle(0)
	wantRemaining(t, next.Key("k"), 50)
}

func TestASavedHoldDrainsAtTheFasterRate(t *testing.T) {
	for _, pers := range [][2]time.Duration{{24 * time.Hour, time.Minute}, {time.Minute, 24 * time.Hour}} {
		lim := newLimiter(t, engine.Limit{Rate: 100, Per: pers[0]}, engine.WithClock(clock.NewManual(testStart)))
		hold, _ := lim.Reserve("k", 100)
		data := marshalled(t, hold)
		setRate(t, lim, 100, pers[1])
		next := restored(t, saved(t, lim), lim.Limit(), testStart.Add(2*time.Minute))
		next.Take("k", 100)
		restoredHold(t, next, data).Settle(0)
		wantRemaining(t, next.Key("k"), 0)
	}
}

func TestAHoldRestoredAfterManyChangesOfLimit(t *testing.T) {
	for changes, want := range map[int64]int64{64: 5, 66: 1} {
		eachHourly(t, func(t *testing.T, lim *engine.Limiter, _ *clock.Manual) {
			hold, _ := lim.Reserve("k", 4)
			data := marshalled(t, hold)
			next := restored(t, saved(t, lim), lim.Limit(), testStart)
			for i := range changes {
				setRate(t, next, 10-i%2*5, time.Hour)
			}
			restoredHold(t, next, data).Settle(0)
			wantRemaining(t, next.Key("k"), want)
		})
	}
}

// watchedReader calls atEnd once its bytes have been read.
type watchedReader struct {
	rest  []byte
	atEnd func()
}

func (r *watchedReader) Read(p []byte) (int, error) {
	if len(r.rest) == 0 {
		r.atEnd()
		return 0, io.EOF
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

func TestRestoringFollowsTheCap(t *testing.T) {
	if raceDetector {
		t.Skip("it has no race to find, and many keys")
	}
	const keys, heavy = 100_000, 100
	for _, a := range []engine.Algorithm{engine.TokenBucket, engine.SlidingLog} {
		limit, c := engine.Limit{Algorithm: a, Rate: 5, Per: time.Hour}, engine.WithClock(clock.NewManual(testStart))
		lim, small := newLimiter(t, limit, c), newLimiter(t, limit, c, engine.WithMaxKeys(1000))
		flood(t, lim, 0, keys, 1)
		flood(t, lim, keys, heavy, 5)
		file := saved(t, lim)
		var held int64
		before := liveHeap()
		if err := small.Restore(&watchedReader{file, func() { held = liveHeap() - before }}); err != nil || held > 1<<20 {
			t.Errorf("%v: %d bytes were held: %v", a, held, err)
		}
		if s := small.Stats(); s.Keys > 1000 || s.Keys+s.Evicted != keys+heavy {
			t.Errorf("%v: %+v", a, s)
		}
		for key := range uint64(heavy) {
			wantRemaining(t, small.Uint64(keys+key), 0)
		}
	}
}

func TestAHoldSavedAfterItsLimiterKnowsOfAReset(t *testing.T) {
	eachHourly(t, func(t *testing.T, lim *engine.Limiter, c *clock.Manual) {
		hold, _ := lim.Reserve("k", 4)
		lim.Reset("k")
		lim.Take("k", 3)
		file := saved(t, lim)
		data := marshalled(t, hold)
		next := restoredOn(t, file, lim.Limit(), c)
		restoredHold(t, next, data).Settle(0)
		wantRemaining(t, next.Key("k"), 2)
	})
}
