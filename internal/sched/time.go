package sched

import (
	"slices"
	"time"
)

// epoch is the time at which every Run begins.
var epoch = time.Unix(1_800_000_000, 0)

// Now stands for time.Now. It moves only in [Elapse] and [StepWall].
func Now() time.Time { return epoch.Add(time.Duration(Load(&run.now)) + run.stepped) }

// Since stands for time.Since, for a time that was read before any StepWall.
func Since(t time.Time) time.Duration { return epoch.Add(time.Duration(Load(&run.now))).Sub(t) }

// Until stands for time.Until, likewise.
func Until(t time.Time) time.Duration { return -Since(t) }

// StepWall moves the wall clock, and not the monotonic one.
func StepWall(d time.Duration) {
	Atomically(func() {
		Add(&run.now, 0) // which is what readers conflict with
		run.stepped += d
	})
}

// Elapse moves the time, and starts a goroutine for each timer that comes due.
func Elapse(d time.Duration) {
	Atomically(func() {
		Add(&run.now, int64(d))
		for _, t := range run.timers {
			if t.set && t.due <= run.now {
				t.set = false
				t.firing++
				start(func() {
					t.f()
					t.firing--
				})
			}
		}
	})
}

// TimerPending reports whether any timer is set, or has a function yet to return.
func TimerPending() bool {
	return slices.ContainsFunc(run.timers, func(t *Timer) bool { return t.set || t.firing > 0 })
}

// Timer stands for time.Timer.
type Timer struct {
	f      func()
	due    int64
	set    bool
	firing int
}

// AfterFunc stands for time.AfterFunc.
func AfterFunc(d time.Duration, f func()) *Timer {
	t := &Timer{f: f}
	t.Reset(d)
	run.timers = append(run.timers, t)
	return t
}

// After stands for time.After, where the time that it sends is not used.
func After(d time.Duration) <-chan struct{} {
	c := make(chan struct{})
	AfterFunc(d, func() { Close(c) })
	return c
}

// Reset stands for time.Timer's.
func (t *Timer) Reset(d time.Duration) bool {
	was := t.Stop()
	t.set, t.due = true, run.now+int64(d)
	return was
}

// Stop stands for time.Timer's.
func (t *Timer) Stop() bool {
	barrier()
	was := t.set
	t.set = false
	return was
}
