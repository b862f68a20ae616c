//go:build explore

package explore

import (
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/internal/sched"
)

// exploreClock runs the goroutines that setUp returns beside the clock's timers.
func exploreClock(t *testing.T, setUp func() (bodies []func(), check func())) {
	t.Helper()
	searchSchedules(t, effort{preemptions: 2, random: effortFor(8).random, maxSteps: 1000}, func() {
		bodies, check := setUp()
		sched.Race(true, bodies...)
		check()
	}, func() string { return "" })
}

// busyCoarse returns a clock whose cache the next Refresh fills.
func busyCoarse() *clock.Coarse {
	probe, calls := clock.NewCoarse(), 0
	for ; probe.Cache().Load() <= 0; calls++ {
		sched.Call(func() { probe.Refresh() })
	}
	sched.Elapse(time.Second)
	sched.Quiesce()
	c := clock.NewCoarse()
	for range calls - 1 {
		c.Refresh()
	}
	return c
}

// checkCache holds at every step: a reading is not ahead, and will expire.
func checkCache(c *clock.Coarse) {
	sched.Atomically(func() {
		if cached := c.Cache().Load(); cached > c.NowNano() {
			sched.Fail("the cache is %d ns ahead", cached-c.NowNano())
		} else if cached > 0 && !sched.TimerPending() {
			sched.Fail("the cache holds a reading, and no timer will discard it")
		}
	})
}

func TestACachedReadingAlwaysExpires(t *testing.T) {
	for name, refreshes := range map[string]int{"filling": 0, "filled": 1} {
		t.Run(name, func(t *testing.T) {
			exploreClock(t, func() ([]func(), func()) {
				c := busyCoarse()
				for range refreshes {
					c.Refresh()
				}
				sched.Elapse(100 * time.Microsecond)
				refresh := func() { c.Refresh() }
				return []func(){refresh, refresh, func() {
						checkCache(c)
						sched.Elapse(time.Millisecond)
						checkCache(c)
					}}, func() {
						checkCache(c)
						sched.Elapse(time.Millisecond)
						if sched.Quiesce(); c.Cache().Load() != 0 {
							sched.Fail("an idle clock's cache holds %d", c.Cache().Load())
						}
					}
			})
		})
	}
}

func TestACachedReadingNeverRunsBack(t *testing.T) {
	exploreClock(t, func() ([]func(), func()) {
		c := busyCoarse()
		// The first of these fills the cache, and the rest come before it expires.
		var latest int64
		observe := func() {
			cached := max(c.Cache().Load(), 0)
			if cached < latest {
				sched.Fail("the cache went from %d to %d", latest, cached)
			}
			latest = cached
		}
		refresh := func() {
			sched.Elapse(100 * time.Microsecond)
			c.Refresh()
			observe()
		}
		return []func(){refresh, refresh, refresh}, observe
	})
}

func TestAManualClockLosesNoAlarm(t *testing.T) {
	exploreClock(t, func() ([]func(), func()) {
		m, fired := clock.NewManual(start), 0
		advance := func() { m.Advance(unit) }
		return []func(){advance, advance, func() {
				m.At(start.Add(2*unit).UnixNano(), func() { fired++ })
				if cached := m.Cache().Load(); cached > m.NowNano() {
					sched.Fail("the cache is ahead")
				}
			}}, func() {
				if fired != 1 {
					sched.Fail("the alarm fired %d times", fired)
				}
			}
	})
}

func TestAStepOfTheWallClockCountsOnce(t *testing.T) {
	for _, step := range []time.Duration{0, time.Hour, -time.Hour} {
		t.Run(step.String(), func(t *testing.T) {
			exploreClock(t, func() ([]func(), func()) {
				c, latest := clock.NewCoarse(), int64(0)
				first := c.NowNano()
				sched.Elapse(time.Second)
				read := func() {
					var before int64
					sched.Atomically(func() { before = latest })
					now := c.NowNano()
					if now < before {
						sched.Fail("the clock ran back by %v", time.Duration(before-now))
					}
					sched.Atomically(func() { latest = max(latest, now) })
				}
				stepAndRead := func() {
					sched.StepWall(step)
					sched.Elapse(time.Second)
					read()
				}
				return []func(){read, stepAndRead, func() { stepAndRead(); read() }}, func() {
					sched.Elapse(time.Second)
					passed, offset := time.Duration(c.NowNano()-first), time.Duration(clock.Offset(c))
					if passed != 4*time.Second+2*max(step, 0) || offset != 2*min(step, 0) {
						sched.Fail("%v passed, and the offset is %v", passed, offset)
					}
				}
			})
		})
	}
}

func TestAnAlarmOfTheRealClockFiresOnce(t *testing.T) {
	exploreClock(t, func() ([]func(), func()) {
		c, fired := clock.NewCoarse(), 0
		due := c.NowNano() + int64(90*time.Second)
		set := func() {
			c.At(due, func() {
				if fired++; c.NowNano() < due {
					sched.Fail("the alarm is early")
				}
			})
		}
		return []func(){set, func() { sched.Elapse(time.Minute); sched.Elapse(time.Minute) }}, func() {
			sched.Elapse(2 * time.Minute)
			if sched.Quiesce(); fired != 1 {
				sched.Fail("the alarm fired %d times", fired)
			}
		}
	})
}
