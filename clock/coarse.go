package clock

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// tick is how long a filled cache lasts when its timer is on time.
	tick = time.Millisecond
	// The cache is filled once busyCalls refreshes fall within busySpan. Below
	// that pace the timer would cost more than the readings that it saves.
	busyCalls = 64
	busySpan  = int64(250 * time.Microsecond)
	// Calls are counted only in the first busySpan of each countInterval, so that
	// at an ordinary pace few of them write to memory that all cores read.
	countInterval = int64(4 * time.Millisecond)
	// The cache is rewritten only when it lags by grain or more, because each
	// write makes every other core fetch it again.
	grain = int64(50 * time.Microsecond)
	// A reading looks at the wall clock if none has for wallInterval. A difference
	// under minStep is taken for the noise of reading two clocks.
	wallInterval = 10 * time.Millisecond
	minStep      = time.Millisecond
	// Timers do not see steps, so At reads the clock at least this often.
	maxSleep = time.Minute
)

// Coarse is the real clock: Unix time when it was made, plus the monotonic
// time since, plus the wall clock's steps forward. It notices a step within 10 ms.
//
// While calls are rare its cache is empty and every reading is precise. A
// burst of calls fills the cache, and a timer empties it a millisecond later.
// So a Coarse owns no goroutine, does nothing while idle and needs no closing.
// A timer can be late when every core is busy; callers make up for that by
// calling Refresh now and then.
type Coarse struct {
	start  time.Time
	expiry *time.Timer

	anchor   atomic.Pointer[anchor]
	wallDue  atomic.Int64 // the time since start at which to look at the wall clock again
	readWall func() int64 // in Unix nanoseconds; tests replace it
	watching watcherSet

	// cache is 0 when empty, -t while the caller that read the time t is setting
	// the timer, and then t or a later reading. The timer sets it back to 0 from
	// any of these states.
	cache Cache

	// calls counts the refreshes that found the cache empty, from the instant since.
	calls atomic.Uint64
	since atomic.Int64
}

// anchor ties the monotonic time since start to instants and dates. Each step
// of the wall clock replaces it.
type anchor struct {
	instant int64 // of start; it never falls
	offset  int64
}

// NewCoarse returns a real clock. Any number of limiters may share it.
func NewCoarse() *Coarse {
	c := &Coarse{start: time.Now(), readWall: func() int64 { return time.Now().UnixNano() }}
	c.anchor.Store(&anchor{instant: c.start.UnixNano()})
	c.expiry = time.AfterFunc(time.Hour, func() { c.cache.nano.Store(0) })
	c.expiry.Stop()
	return c
}

// NowNano implements [Clock].
func (c *Coarse) NowNano() int64 {
	elapsed := int64(time.Since(c.start))
	if elapsed >= c.wallDue.Load() {
		c.followWall()
	}
	return c.anchor.Load().instant + elapsed
}

// followWall replaces the anchor if the wall clock has stepped.
func (c *Coarse) followWall() {
	// The wall clock is read between two monotonic readings, and only what lies
	// outside them is a step. Otherwise a stall here would pass for a step back,
	// and its correction for time passed.
	old := c.anchor.Load()
	before := time.Since(c.start)
	wall := time.Duration(c.readWall() - old.instant - old.offset)
	after := time.Since(c.start)
	if step := wall - min(max(wall, before), after); step.Abs() >= minStep {
		if after-before >= minStep/2 {
			return // too vague to measure by; the next reading tries again
		}
		passed := timePassed(step, old.instant+int64(after))
		next := &anchor{old.instant + passed, old.offset + int64(step) - passed}
		if c.anchor.CompareAndSwap(old, next) && next.offset != old.offset {
			go c.watching.notify() // watchers may block, and a reading must not
		}
	}
	c.wallDue.Store(int64(after + wallInterval))
}

func (c *Coarse) offset() int64 { return c.anchor.Load().offset }

func (c *Coarse) watchers() *watcherSet { return &c.watching }

// Refresh implements [Clock].
func (c *Coarse) Refresh() int64 {
	now := c.NowNano()
	switch cached := c.cache.Load(); {
	case cached > 0:
		if now-cached >= grain {
			c.cache.nano.CompareAndSwap(cached, now)
		}
	case cached == 0:
		if since := c.since.Load(); now-since >= countInterval {
			if c.since.CompareAndSwap(since, now) {
				c.calls.Store(0)
			}
		} else if now-since < busySpan && c.calls.Add(1) >= busyCalls {
			c.since.Store(0) // the next count starts as soon as the cache is empty again
			c.fill(now)
		}
	}
	return now
}

// fill caches now. It sets the timer first, so a caller that stalls midway
// cannot leave a reading that never expires.
func (c *Coarse) fill(now int64) {
	if c.cache.nano.CompareAndSwap(0, -now) {
		c.expiry.Reset(tick)
		c.cache.nano.CompareAndSwap(-now, now)
	}
}

// Cache implements [Clock].
func (c *Coarse) Cache() *Cache { return &c.cache }

// At implements [Clock]. After a step forward, f may be up to a minute late.
func (c *Coarse) At(nano int64, f func()) (stop func()) {
	a := &coarseAlarm{clock: c, at: nano, f: f}
	a.mu.Lock()
	defer a.mu.Unlock()
	// A timer that is due already can crash Go 1.26 in a synctest bubble, under the race detector.
	a.timer = time.AfterFunc(max(a.sleep(), 1), a.wake)
	return a.stop
}

type coarseAlarm struct {
	clock *Coarse
	at    int64
	f     func()

	mu    sync.Mutex
	timer *time.Timer // nil once stopped
}

func (a *coarseAlarm) sleep() time.Duration {
	return min(time.Duration(a.at-a.clock.NowNano()), maxSleep)
}

func (a *coarseAlarm) wake() {
	a.mu.Lock()
	left, stopped := a.sleep(), a.timer == nil
	if left > 0 && !stopped {
		a.timer.Reset(left)
	}
	a.mu.Unlock()
	if left <= 0 && !stopped {
		a.f()
	}
}

func (a *coarseAlarm) stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}
