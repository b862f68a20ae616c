package clock

import (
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
	// The cache is rewritten only when it lags by grain or more, because each
	// write makes every other core fetch it again.
	grain = int64(50 * time.Microsecond)
)

// Coarse is the real clock: Unix time when it was made, plus the monotonic
// time since. Steps of the wall clock do not move it.
//
// While calls are rare its cache is empty and every reading is precise. A
// burst of calls fills the cache, and a timer empties it a millisecond later.
// So a Coarse owns no goroutine, does nothing while idle and needs no closing.
// A timer can be late when every core is busy; callers make up for that by
// calling Refresh now and then.
type Coarse struct {
	start  time.Time
	anchor int64
	expiry *time.Timer

	// cache is 0 when empty, -t while the caller that read the time t is setting
	// the timer, and then t or a later reading. The timer sets it back to 0 from
	// any of these states.
	cache Cache

	// calls counts refreshes that found the cache empty. since is the time of the
	// last one that brought calls to a multiple of busyCalls.
	calls atomic.Uint64
	since atomic.Int64
}

// NewCoarse returns a real clock. Any number of limiters may share it.
func NewCoarse() *Coarse {
	c := &Coarse{start: time.Now()}
	c.anchor = c.start.UnixNano()
	c.expiry = time.AfterFunc(time.Hour, func() { c.cache.nano.Store(0) })
	c.expiry.Stop()
	return c
}

// NowNano implements [Clock].
func (c *Coarse) NowNano() int64 { return c.anchor + int64(time.Since(c.start)) }

// Refresh implements [Clock].
func (c *Coarse) Refresh() int64 {
	now := c.NowNano()
	switch cached := c.cache.Load(); {
	case cached > 0:
		if now-cached >= grain {
			c.cache.nano.CompareAndSwap(cached, now)
		}
	case cached == 0:
		if c.calls.Add(1)%busyCalls == 0 && now-c.since.Swap(now) < busySpan {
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

// At implements [Clock].
func (c *Coarse) At(nano int64, f func()) (stop func()) {
	t := time.AfterFunc(time.Duration(nano-c.NowNano()), f)
	return func() { t.Stop() }
}
