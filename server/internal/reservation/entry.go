package reservation

import (
	"math"
	"sync/atomic"

	"github.com/weir/weir/server/internal/limits"
)

// entry is an outstanding hold. Whoever moves until to settled or expired ends it.
type entry struct {
	hold  limits.Hold
	until atomic.Int64 // the instant at which it expires
	// stop ends the timer of a hold on places, which others wait for. Any other
	// keeps its charge when it expires, and so can wait for a sweep.
	stop atomic.Pointer[func()]
}

const (
	settled = math.MinInt64
	expired = math.MinInt64 + 1
)

// keep reports false if the ticket has an entry already.
func (r *Registry) keep(t ticket, hold limits.Hold, until int64) bool {
	e := &entry{hold: hold}
	e.until.Store(until)
	_, twice := r.open.LoadOrStore(t, e)
	if !twice {
		r.watch(t, e)
	}
	return !twice
}

// watch sets the timer of a hold on places, in place of any that it has.
func (r *Registry) watch(t ticket, e *entry) {
	if !e.hold.Limiter.CountsPlaces() {
		return
	}
	// If until changes meanwhile, its writer may have replaced an older timer than this one.
	for {
		until := e.until.Load()
		if until <= expired {
			e.setTimer(nil)
			return
		}
		e.setTimer(new(r.clock.At(until, func() { r.expire(t, e, r.clock.NowNano()) })))
		if e.until.Load() == until {
			return
		}
	}
}

func (e *entry) setTimer(stop *func()) {
	if old := e.stop.Swap(stop); old != nil {
		(*old)()
	}
}

func (r *Registry) expire(t ticket, e *entry, now int64) {
	if until := e.until.Load(); until > expired && until <= now && e.until.CompareAndSwap(until, expired) {
		if e.hold.Limiter.Engine() == nil {
			go e.hold.Keep() // it may wait for Redis, which a clock's callback must not
		} else {
			e.hold.Keep()
		}
		r.remove(t, e)
	}
}

func (r *Registry) remove(t ticket, e *entry) {
	r.open.Delete(t)
	r.Release(1)
	if e.stop.Load() != nil {
		e.setTimer(nil)
	}
}

// Sweep drops expired holds, which keep their charge.
func (r *Registry) Sweep() {
	now := r.clock.NowNano()
	for t, e := range r.open.Range {
		r.expire(t, e, now)
	}
}
