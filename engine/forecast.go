package engine

import (
	"cmp"
	"slices"

	"github.com/weir/weir/algorithms"
)

// This file says how long a call must wait behind waiters. No answer is too long,
// unless a waiter gives up, units are given back or the limit changes. Those
// ahead are taken to be under the call's own rate.

const (
	longestWait = algorithms.LongestWait
	// creditPerWait is how many waiters a Wait may go through on average. So a queue
	// of up to that many is forecast afresh for each.
	creditPerWait = 32
)

// peek reports no wait for a log that has been written to since lk was found.
func (lk *lookup) peek(cost int64) algorithms.Outcome {
	next, out := lk.step(cost, algorithms.Peek)
	if next == algorithms.Conflict {
		return algorithms.Outcome{}
	}
	return out
}

// turnAfter returns how long a call must wait behind one waiter.
func (lk *lookup) turnAfter(ahead, cost int64) int64 {
	r := lk.rate()
	if r.limit.Algorithm == Concurrent {
		return algorithms.PlaceWait
	}
	if turns, ok := algorithms.NewTurns(lk.table.Meta.meter, r.terms(), lk.word, lk.now); ok {
		turns.Next(ahead)
		return turns.Next(cost)
	}
	if r.bucket == nil && ahead+cost > r.Capacity {
		return lk.peek(ahead).RetryAfter + int64(r.limit.Per) // when the waiter's entry expires
	}
	return lk.turnAfterUnits(ahead, cost)
}

// turnAfterUnits returns how long a call must wait if ahead units go before it.
// On a window or a log the true wait can be longer, since a cost cannot be split.
func (lk *lookup) turnAfterUnits(ahead, cost int64) int64 {
	r, total := lk.rate(), ahead+cost
	switch {
	case r.limit.Algorithm.Delays():
		return min(lk.peek(0).ResetAfter, longestWait) + min(r.bucket.RefillTime(ahead), longestWait)
	case total <= r.Capacity:
		return lk.peek(total).RetryAfter
	case r.bucket != nil:
		return min(lk.peek(0).ResetAfter, longestWait) + min(r.bucket.RefillTime(total-r.Capacity), longestWait)
	case lk.table.Meta.version.isDated():
		return lk.peek(0).ResetAfter
	}
	// Each whole capacity takes a period more than the rest does.
	per, periods := int64(r.limit.Per), (total-1)/r.Capacity
	wait := lk.peek(total - periods*r.Capacity).RetryAfter
	if r.limit.Algorithm.IsAligned() {
		windows, _ := lk.table.Meta.version.windows()
		wait = windows.windowAt(lk.now+wait, per) - lk.now
	}
	return wait + min(periods, longestWait/per)*per
}

// forecast plays out a queue on a window or a log, one waiter at a time. Other
// takes and late timers only delay the turns, so it stays a lower bound. A copy
// may be extended and thrown away.
type forecast struct {
	version *limitVersion // nil if there is no forecast
	limit   Limit         // that of the call which it was made for
	made    int64         // the instant from which its waits count
	window  algorithms.Turns
	log     []logTurn
}

// logTurn is a waiter's wait, and the costs up to and including its own.
type logTurn struct{ wait, total int64 }

// add appends a waiter that has ahead units queued before it, and returns its wait
// from lk.now.
func (f *forecast) add(lk *lookup, ahead, cost int64) int64 {
	r, elapsed := lk.rate(), lk.now-f.made
	if cost > r.Capacity {
		return 0 // the limit was lowered, and it will fail
	}
	if r.limit.Algorithm.IsAligned() {
		return f.window.Next(cost) - elapsed
	}
	turn := logTurn{0, cost}
	if n := len(f.log); n > 0 {
		turn = logTurn{f.log[n-1].wait, f.log[n-1].total + cost}
	}
	if excess := turn.total - r.Capacity; excess > 0 {
		// It goes when the first waiters that add up to the excess have expired.
		i, _ := slices.BinarySearchFunc(f.log, excess, func(t logTurn, n int64) int { return cmp.Compare(t.total, n) })
		turn.wait = max(turn.wait, min(f.log[i].wait+int64(r.limit.Per), longestWait))
	} else {
		turn.wait = max(turn.wait, elapsed+lk.peek(min(ahead+cost, turn.total)).RetryAfter)
	}
	f.log = append(f.log, turn)
	return turn.wait - elapsed
}

// predict returns the wait of a newcomer to q, and q's forecast should it join. It
// needs waiters.mu, under which lk was found.
func (q *queue) predict(lk *lookup, cost int64) (wait int64, next forecast) {
	meta := &lk.table.Meta
	if meta.version.bucket != nil {
		then := *lk
		then.now = q.Front().Value.(*waiter).countedAt(lk)
		return then.turnAfterUnits(q.total, cost) - (lk.now - then.now), next
	}
	if q.credit += creditPerWait; q.credit >= q.Len() {
		q.credit = 0
		q.forecast = forecast{version: meta.version, limit: lk.rate().limit, made: lk.now, log: q.forecast.log[:0]}
		q.forecast.window, _ = algorithms.NewTurns(meta.meter, lk.rate().terms(), lk.word, lk.now)
		var ahead int64
		for place := q.Front(); place != nil; place = place.Next() {
			w := place.Value.(*waiter)
			q.forecast.add(lk, ahead, w.cost)
			ahead += w.cost
		}
	}
	if wait = lk.turnAfterUnits(q.total, cost); q.forecast.version == meta.version && q.forecast.limit == lk.rate().limit {
		q.forecast.log = slices.Grow(q.forecast.log, 1) // or each copy that is thrown away would
		next = q.forecast
		wait = max(wait, next.add(lk, q.total, cost))
	}
	return wait, next
}
