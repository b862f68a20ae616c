package clock

import (
	"container/list"
	"math"
	"sync"
	"time"
)

// horizon is the instant past which no step takes a clock, in the year 2188. It
// leaves room to add any period or ban, however often the wall clock swings.
const horizon = math.MaxInt64 / 4 * 3

// stepped is a Clock that follows steps of the wall clock. Embedding a Coarse or
// a Manual makes one.
type stepped interface {
	offset() int64
	watchers() *watcherSet
}

// Offset returns what to add to an instant of c to get its date: Unix
// nanoseconds by the wall clock. It is 0 until the wall clock is set back, and
// always for a Clock from another package.
func Offset(c Clock) int64 {
	if s, ok := c.(stepped); ok {
		return s.offset()
	}
	return 0
}

// OnOffsetChange calls f after each change of c's [Offset], until stop is called.
func OnOffsetChange(c Clock, f func()) (stop func()) {
	if s, ok := c.(stepped); ok {
		return s.watchers().add(f)
	}
	return func() {}
}

// timePassed returns how much of a step of the wall clock, at the instant now,
// counts as time passed. The rest goes to the offset.
func timePassed(step time.Duration, now int64) int64 { return max(min(int64(step), horizon-now), 0) }

// watcherSet holds the functions given to OnOffsetChange.
type watcherSet struct {
	mu    sync.Mutex
	funcs list.List
}

func (w *watcherSet) add(f func()) (remove func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	added := w.funcs.PushBack(f)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.funcs.Remove(added)
	}
}

// notify calls the functions outside the lock, so that they may add and remove.
func (w *watcherSet) notify() {
	w.mu.Lock()
	var funcs []func()
	for e := w.funcs.Front(); e != nil; e = e.Next() {
		funcs = append(funcs, e.Value.(func()))
	}
	w.mu.Unlock()
	for _, f := range funcs {
		f()
	}
}
