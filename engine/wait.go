package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/algorithms"
)

var (
	// ErrNever is Wait's error for a cost that is negative or above the capacity.
	ErrNever = errors.New("the cost can never fit")
	// ErrClosed is Wait's error when it would have to block on a closed Limiter.
	ErrClosed = errors.New("the limiter is closed")
)

// Wait is [Limiter.Wait] for this key.
func (k Key) Wait(ctx context.Context, cost int64) error {
	ks := k.keyspace
	if ver := ks.version.Load(); cost < 0 || cost > ver.Capacity {
		return neverError(cost, ver)
	}
	if err := ctx.Err(); err != nil || cost == 0 {
		return err
	}
	var lk lookup
	if ks.waiters.firstCost(k.fp) == 0 && ks.decideSlow(&lk, k.fp, cost, allowMode).RetryAfter == 0 {
		return nil
	}
	if isClosed(ks.waiters.closed) {
		return ErrClosed
	}

	// The word is read before the queue, so no waiter is counted in both.
	lk.recheckUpTo = 0
	ks.find(&lk, k.fp)
	w, ahead := ks.join(k.fp, cost, lk.now)
	defer ks.leave(k.fp, w)
	if ahead > 0 {
		if err := checkDeadline(ctx, lk.turnAfter(ahead, cost)); err != nil {
			return err
		}
	}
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
		w.queue.total.Add(-cost)
		wait := k.takeTurn(&lk, w)
		if w.served = wait == 0; w.served {
			return nil
		}
		if w.queue.total.Add(cost); wait == int64(Never) {
			return neverError(cost, lk.table.Meta.version)
		}
		if err := checkDeadline(ctx, wait); err != nil {
			return err
		}
		w.due = lk.now + wait
		cancel = ks.clock.At(w.due, w.wake)
	}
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
		return ks.decideSlow(lk, k.fp, w.cost, allowMode|firstInLine).RetryAfter
	}
	for lk.recheckUpTo = 0; ; {
		ks.find(lk, k.fp)
		now := lk.now
		lk.now = min(now, max(w.due, w.queue.servedAt, lk.table.Meta.base))
		next, out := lk.step(w.cost, allowMode)
		switch {
		case out.RetryAfter == int64(Never):
			return out.RetryAfter
		case out.RetryAfter > now-lk.now:
			wait, lk.now = out.RetryAfter-(now-lk.now), now
			return wait
		case out.RetryAfter > 0:
			w.due = lk.now + out.RetryAfter
		case ks.commit(lk, k.fp, next):
			w.queue.servedAt = lk.now
			return 0
		}
	}
}

func neverError(cost int64, ver *limitVersion) error {
	return fmt.Errorf("%w: it is %d, and must be from 0 to %d", ErrNever, cost, ver.Capacity)
}

// checkDeadline returns an error if ctx would expire during wait.
func checkDeadline(ctx context.Context, wait int64) error {
	if deadline, ok := ctx.Deadline(); ok && wait > 0 && time.Duration(wait) >= time.Until(deadline) {
		return fmt.Errorf("the wait would be %v: %w", time.Duration(wait), context.DeadlineExceeded)
	}
	return nil
}

// stepBehind is step for a key whose first waiter needs ahead units. The call is
// admitted only if both fit, since small calls would otherwise take each unit as
// it came. Nothing is charged for the waiter, so one that gives up costs nothing.
func (lk *lookup) stepBehind(ahead, cost int64, mode algorithms.Mode) (uint64, algorithms.Outcome) {
	ver := lk.table.Meta.version
	if ahead == 0 || ahead > ver.Capacity {
		return lk.step(cost, mode)
	}
	kept := ahead
	if ver.limit.Algorithm.Delays() {
		kept = ver.Capacity // the waiter needs an empty queue
	}
	if cost > 0 && cost <= ver.Capacity && mode&algorithms.Charge == 0 {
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

// turnAfter returns how long a call must wait if ahead units go before it. Where
// they fill more than one window, the true wait can be longer.
func (lk *lookup) turnAfter(ahead, cost int64) int64 {
	const longest = int64(Never) / 2
	ver, total := lk.table.Meta.version, ahead+cost
	peek := func(cost int64) algorithms.Outcome {
		_, out := lk.step(cost, algorithms.Peek)
		return out
	}
	switch {
	case ver.limit.Algorithm.Delays():
		return min(peek(0).ResetAfter, longest) + min(ver.bucket.RefillTime(ahead), longest-1)
	case total <= ver.Capacity:
		return peek(total).RetryAfter
	case ver.bucket != nil:
		return min(peek(0).ResetAfter, longest) + min(ver.bucket.RefillTime(total-ver.Capacity), longest-1)
	}
	// Each whole capacity takes a period more than the rest does.
	per, periods := int64(ver.limit.Per), (total-1)/ver.Capacity
	wait := peek(total - periods*ver.Capacity).RetryAfter
	if ver.limit.Algorithm.IsAligned() {
		wait -= (lk.now + wait) % per
	}
	return wait + min(periods, longest/per)*per
}
