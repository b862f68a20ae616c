package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/algorithms"
)

var (
	// ErrNever is Wait's error for a cost that is negative or above the capacity,
	// and for any on places.
	ErrNever = errors.New("the cost can never fit")
	// ErrClosed is Wait's error when it would have to block on a closed Limiter.
	ErrClosed = errors.New("the limiter is closed")
)

// Wait is [Limiter.Wait] for this key.
func (k Key) Wait(ctx context.Context, cost int64) error {
	if k.keyspace.isPlaces && cost > 0 {
		return fmt.Errorf("%w: nothing would free a place that Wait took; use Acquire", ErrNever)
	}
	return k.wait(ctx, cost, nil)
}

// Acquire is [Limiter.Acquire] for this key.
func (k Key) Acquire(ctx context.Context, cost int64) (h Hold, err error) {
	if err = k.wait(ctx, cost, &h); err == nil && cost == 0 {
		h, _ = k.Reserve(0) // by which a cost can still be charged
	}
	return h, err
}

// wait fills h unless it is nil.
func (k Key) wait(ctx context.Context, cost int64, h *Hold) error {
	ks := k.keyspace
	if r := k.rate(ks.version.Load()); cost < 0 || cost > r.Capacity {
		return neverError(cost, r)
	}
	if err := ctx.Err(); err != nil || cost == 0 {
		return err
	}
	lk := lookup{under: k.under, intent: toSpend}
	if ks.waiters.firstCost(k.fp) == 0 && k.holding(h, &lk, cost, func() int64 {
		return ks.decideSlow(&lk, k.fp, cost, waitMode).RetryAfter
	}) == 0 {
		return nil
	}
	if isClosed(ks.waiters.closed) {
		return ErrClosed
	}

	w, err := k.join(ctx, cost)
	if err != nil {
		return err
	}
	defer ks.leave(k.fp, w)
	cancel := func() {}
	for {
		select {
		case <-w.woken:
		case <-ctx.Done():
		case <-ks.waiters.closed:
		}
		cancel()
		if err := ctx.Err(); err != nil {
			return err
		}
		if isClosed(ks.waiters.closed) {
			return ErrClosed
		}
		wait := k.serve(&lk, w, h)
		if wait == 0 {
			return nil
		}
		if wait == int64(Never) {
			return neverError(cost, lk.rate())
		}
		if err := ks.checkDeadline(ctx, wait); err != nil {
			return err
		}
		cancel = ks.clock.At(w.due, w.wake)
	}
}

const waitMode = allowMode | algorithms.Hold

// holding runs take, which returns 0 if it has committed cost by lk and else a wait.
// Unless h is nil, it becomes a hold on that charge.
func (k Key) holding(h *Hold, lk *lookup, cost int64, take func() int64) (wait int64) {
	if h == nil {
		return take()
	}
	var s *ledgerShard
	serial := k.latestReset()
	if k.keyspace.isBucket {
		s = k.lockLedgers()
		defer s.mu.Unlock()
	}
	if wait = take(); wait == 0 {
		if s != nil {
			serial = s.open(k, lk, 1)
		}
		h.set(k, lk, cost, serial)
	}
	return wait
}

// serve is takeTurn, after which w has left its queue or is due at the end of the
// wait. Under the lock, a newcomer finds w's cost in the queue or on the key, and
// never in both or neither.
func (k Key) serve(lk *lookup, w *waiter, h *Hold) (wait int64) {
	ws := &k.keyspace.waiters
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if wait = k.holding(h, lk, w.cost, func() int64 { return k.takeTurn(lk, w) }); wait == 0 {
		w.served = true
		k.keyspace.remove(k.fp, w)
	} else if wait != int64(Never) {
		w.due = lk.now + wait
	}
	return wait
}

// countedAt returns the instant, up to lk.now, at which a bucket would count its
// first waiter.
func (w *waiter) countedAt(lk *lookup) int64 {
	earliest := max(w.due, w.queue.servedAt, lk.table.Meta.base, lk.origin())
	if c := lk.cell(); c != nil {
		earliest = max(earliest, c.base)
	}
	return min(lk.now, earliest)
}

// takeTurn takes the first waiter's cost and returns 0, or returns its wait from
// lk.now.
//
// A bucket counts the waiter at the instant when it was due, not when it woke:
// a bucket that fills up meanwhile would lose that refill. To a Meter this is
// just a stale reading. A window's end does not move with late calls, and a log
// promises its bound for the instants at which calls really go.
func (k Key) takeTurn(lk *lookup, w *waiter) (wait int64) {
	ks := k.keyspace
	if !ks.isBucket {
		return ks.decideSlow(lk, k.fp, w.cost, waitMode|firstInLine).RetryAfter
	}
	for lk.recheckUpTo = 0; ; {
		ks.find(lk, k.fp)
		now := lk.now
		lk.now = w.countedAt(lk)
		next, out := lk.step(w.cost, allowMode)
		switch {
		case out.RetryAfter == int64(Never):
			return out.RetryAfter
		case out.RetryAfter > now-lk.now:
			if !lk.switching || ks.commit(lk, k.fp, lk.word) { // the key must drain at the waiter's pace
				wait, lk.now = out.RetryAfter-(now-lk.now), now
				return wait
			}
		case out.RetryAfter > 0:
			w.due = lk.now + out.RetryAfter
		case ks.commit(lk, k.fp, next):
			w.queue.servedAt = lk.now
			return 0
		}
	}
}

func neverError(cost int64, r *rate) error {
	return fmt.Errorf("%w: it is %d, and must be from 0 to %d", ErrNever, cost, r.Capacity)
}

// checkDeadline returns an error if ctx would expire during wait. Nothing says when
// a place will be free.
func (ks *keyspace) checkDeadline(ctx context.Context, wait int64) error {
	if deadline, ok := ctx.Deadline(); ok && !ks.isPlaces && wait > 0 && time.Duration(wait) >= time.Until(deadline) {
		return fmt.Errorf("the wait would be %v: %w", time.Duration(wait), context.DeadlineExceeded)
	}
	return nil
}

// stepBehind is step for a key whose first waiter needs ahead units. The call is
// admitted only if both fit, since small calls would otherwise take each unit as
// it came. Nothing is charged for the waiter, so one that gives up costs nothing.
func (lk *lookup) stepBehind(ahead, cost int64, mode algorithms.Mode) (uint64, algorithms.Outcome) {
	r := lk.rate()
	if ahead == 0 || ahead > r.Capacity {
		return lk.step(cost, mode)
	}
	kept := ahead
	if r.limit.Algorithm.Delays() {
		kept = r.Capacity // the waiter needs an empty queue
	}
	if cost > 0 && cost <= r.Capacity && mode&algorithms.Charge == 0 && (r.limit.Algorithm != Concurrent || mode&(algorithms.Hold|algorithms.Peek) != 0) {
		next, out := lk.step(0, algorithms.Peek)
		if next == algorithms.Conflict {
			return next, out
		}
		if out.Remaining = max(out.Remaining-kept, 0); out.Remaining < cost {
			out.RetryAfter = max(lk.turnAfter(ahead, cost), 1)
			return next, out
		}
	}
	next, out := lk.step(cost, mode)
	out.Remaining = max(out.Remaining-kept, 0)
	return next, out
}
