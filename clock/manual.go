package clock

import (
	"sync"
	"sync/atomic"
	"time"
)

// Manual is a clock for tests. It moves only in Advance and StepWall.
type Manual struct {
	cache Cache        // start plus every Advance
	now   atomic.Int64 // the highest value that cache has held

	wallOffset atomic.Int64
	watching   watcherSet

	mu     sync.Mutex // guards alarms, and orders the writers of the above
	alarms map[*alarm]struct{}
}

type alarm struct {
	at int64
	f  func()
}

// NewManual returns a clock stopped at start, which must be before the year
// 2262. Any start before 1970, such as the zero Time, means the Unix epoch.
func NewManual(start time.Time) *Manual {
	m := &Manual{alarms: map[*alarm]struct{}{}}
	if start.Unix() >= 0 {
		m.Advance(time.Duration(start.UnixNano()))
	}
	return m
}

// Advance moves the clock by d and wakes whatever has come due.
//
// The precise time never runs back. A negative d makes only the cached
// reading lag, as a real clock's does under load, and later advances make up
// that lag first.
func (m *Manual) Advance(d time.Duration) {
	m.mu.Lock()
	reading := m.cache.Load() + int64(d)
	m.now.Store(max(m.now.Load(), reading))
	m.cache.nano.Store(reading)
	m.mu.Unlock()
	m.fireAlarms()
}

// StepWall steps the wall clock by d, as an operator does, or a machine that
// wakes from sleep. A step forward counts as time passed, and a step back changes
// only the [Offset]. Limiters have followed the step when it returns.
func (m *Manual) StepWall(d time.Duration) {
	passed := timePassed(d, m.NowNano())
	m.Advance(time.Duration(passed))
	if rest := int64(d) - passed; rest != 0 {
		m.wallOffset.Add(rest)
		m.watching.notify()
	}
}

func (m *Manual) offset() int64 { return m.wallOffset.Load() }

func (m *Manual) watchers() *watcherSet { return &m.watching }

// fireAlarms calls the alarms that are due, outside the lock so that they may
// set more.
func (m *Manual) fireAlarms() {
	var due []func()
	m.mu.Lock()
	for a := range m.alarms {
		if a.at <= m.now.Load() {
			due = append(due, a.f)
			delete(m.alarms, a)
		}
	}
	m.mu.Unlock()
	for _, f := range due {
		f()
	}
}

// NowNano implements [Clock].
func (m *Manual) NowNano() int64 { return m.now.Load() }

// Refresh implements [Clock].
func (m *Manual) Refresh() int64 { return m.now.Load() }

// Cache implements [Clock].
func (m *Manual) Cache() *Cache { return &m.cache }

// At implements [Clock].
func (m *Manual) At(nano int64, f func()) (stop func()) {
	a := &alarm{nano, f}
	m.mu.Lock()
	m.alarms[a] = struct{}{}
	m.mu.Unlock()
	if nano <= m.now.Load() {
		m.fireAlarms()
	}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.alarms, a)
	}
}
