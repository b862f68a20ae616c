// Package clock gives limiters their time: [Coarse], the real monotonic clock
// behind a cache, and [Manual], which moves only when a test says so.
//
// An instant is an int64 of nanoseconds that starts at Unix time and never runs
// back. A step forward of the wall clock, as after the machine has slept, counts
// as time passed. A step back changes only the [Offset] between instants and
// dates, so add that to any instant that is saved or shown.
package clock

import "sync/atomic"

// Clock is a source of time that never runs back. Its methods are safe for
// concurrent use.
type Clock interface {
	// NowNano reads the precise time.
	NowNano() int64
	// Refresh reads the precise time, and may update the cache with it.
	Refresh() int64
	// Cache returns the clock's cache, the same one on every call.
	Cache() *Cache
	// At calls f, which must not block, once the precise time has reached
	// nano, unless stop is called first.
	At(nano int64, f func()) (stop func())
}

// Cache holds a recent reading of a clock. It is padded to a processor cache
// line of its own, because every core reads it on every decision.
type Cache struct {
	_    [56]byte
	nano atomic.Int64
	_    [56]byte
}

// Load returns a reading that is never ahead of the precise time. A result
// that is not positive means that there is none: call Refresh instead.
func (c *Cache) Load() int64 { return c.nano.Load() }

// Recent returns c's cached time if there is one, and else the precise time.
func Recent(c Clock) int64 {
	if now := c.Cache().Load(); now > 0 {
		return now
	}
	return c.Refresh()
}
