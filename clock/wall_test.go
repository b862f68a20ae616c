package clock

import (
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// steppable returns a Coarse, and the amount by which its wall clock is set ahead.
func steppable() (*Coarse, *atomic.Int64) {
	c, ahead := NewCoarse(), new(atomic.Int64)
	c.readWall = func() int64 { return time.Now().UnixNano() + ahead.Load() }
	return c, ahead
}

func TestStepsOfTheWallClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		coarse, ahead := steppable()
		manual := NewManual(time.Now())
		for c, step := range map[Clock]func(time.Duration){
			manual: manual.StepWall,
			coarse: func(d time.Duration) {
				ahead.Add(int64(d))
				time.Sleep(wallInterval)
			},
		} {
			var changes atomic.Int64
			stop := OnOffsetChange(c, func() { changes.Add(1) })
			for i, want := range []struct {
				step, passed, offset time.Duration
				changes              int64
			}{
				{2 * time.Hour, 2 * time.Hour, 0, 0},
				{-time.Minute, 0, -time.Minute, 1},
				{time.Second, time.Second, -time.Minute, 1},
				{-time.Hour, 0, -61 * time.Minute, 2},
				{-time.Hour, 0, -121 * time.Minute, 2},
			} {
				if i == 4 {
					stop()
				}
				before, start := c.NowNano(), time.Now()
				step(want.step)
				passed := time.Duration(c.NowNano()-before) - time.Since(start)
				if synctest.Wait(); passed != want.passed || Offset(c) != int64(want.offset) || changes.Load() != want.changes {
					t.Errorf("%T, %+v: %v passed, offset %v, %d changes", c, want, passed, time.Duration(Offset(c)), changes.Load())
				}
			}
		}
	})
}

func TestAStallIsNotAStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewCoarse()
		c.readWall = func() int64 {
			time.Sleep(time.Second)
			defer time.Sleep(time.Second)
			return time.Now().UnixNano()
		}
		c.NowNano()
		if got, want := c.NowNano(), time.Now().UnixNano(); got != want || Offset(c) != 0 {
			t.Fatalf("read %d at %d, with offset %d", got, want, Offset(c))
		}
	})
}

func TestAnAlarmFollowsAStepForward(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ahead := steppable()
		start, rang := time.Now(), make(chan struct{})
		c.At(c.NowNano()+int64(time.Hour), func() { close(rang) })
		ahead.Add(int64(2 * time.Hour))
		if <-rang; time.Since(start) > maxSleep {
			t.Fatalf("it rang after %v", time.Since(start))
		}
	})
}

func TestASwingingWallClockOverflowsNothing(t *testing.T) {
	const swing = 50 * 365 * 24 * time.Hour
	m := NewManual(time.Unix(0, 0))
	for range 20 {
		m.StepWall(swing)
		m.StepWall(-swing)
	}
	if now := m.NowNano(); now+Offset(m) != 0 || now <= 0 || now > math.MaxInt64-int64(swing) {
		t.Fatalf("the instant is %d, and the offset %d", now, Offset(m))
	}
}

func BenchmarkNowNano(b *testing.B) {
	c := NewCoarse()
	for b.Loop() {
		c.NowNano()
	}
}
