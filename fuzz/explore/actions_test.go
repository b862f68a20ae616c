//go:build explore

package explore

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/sched"
)

// action does something to a world, and records it in the history.
type action func(*world)

type actions []action

// do is the given actions in order, leaving out any that is nil.
func do(all ...action) action {
	return func(w *world) {
		for _, act := range all {
			if act != nil {
				act(w)
			}
		}
	}
}

// times is an action repeated.
func times(n int, act action) action { return do(copies(n, act)...) }

// copies is n goroutines that do the same.
func copies(n int, act action) actions { return slices.Repeat(actions{act}, n) }

func decide(v verb, k key, cost int64, method func(*engine.Limiter, string, int64) engine.Decision) action {
	return func(w *world) {
		c, lim := call{verb: v, key: k, cost: cost}, w.caller(k)
		c.span = w.lockFree(func() { c.got = method(lim, k.name(), cost) })
		w.history.add(c)
	}
}

func take(k key, cost int64) action   { return decide(verbTake, k, cost, (*engine.Limiter).Take) }
func peek(k key, cost int64) action   { return decide(verbPeek, k, cost, (*engine.Limiter).Peek) }
func charge(k key, cost int64) action { return decide(verbCharge, k, cost, (*engine.Limiter).Charge) }

func allow(k key) action {
	return decide(verbAllow, k, 1, func(l *engine.Limiter, name string, _ int64) engine.Decision {
		return engine.Decision{Allowed: l.Allow(name)}
	})
}

func reset(k key) action {
	return func(w *world) {
		w.wasReset = true
		w.history.add(call{verb: verbReset, key: k, span: w.locking(func() { w.Reset(keyNames[k]) })})
	}
}

// reserve keeps its Hold under a number below maxHolds.
func reserve(hold int, k key, cost int64) action {
	return func(w *world) {
		c, lim := call{verb: verbReserve, hold: hold, key: k, cost: cost}, w.caller(k)
		c.span = w.holding(func() { w.holds[hold].Hold, c.got = lim.Reserve(k.name(), cost) })
		w.holds[hold].key = k
		w.history.add(c)
	}
}

func settle(hold int, actual int64) action {
	return func(w *world) {
		h := w.holds[hold]
		c := call{verb: verbSettle, hold: hold, key: h.key, cost: actual}
		c.span = w.refunding(func() {
			sched.Step() // an inert Hold takes none
			c.got.Allowed = h.Settle(actual)
		})
		w.history.add(c)
	}
}

func wait(k key, cost int64) action {
	return func(w *world) { must(w.wait(context.Background(), k, cost)) }
}

func (w *world) wait(ctx context.Context, k key, cost int64) (err error) {
	w.waited = true
	lim := w.caller(k)
	span := w.locking(func() { err = lim.Wait(ctx, k.name(), cost) })
	w.history.add(call{verb: verbWait, key: k, cost: cost, span: span, got: engine.Decision{Allowed: err == nil}})
	return err
}

func takeBatch(cost int64, keys ...key) action {
	return func(w *world) {
		names, out := make([]string, len(keys)), make([]engine.Decision, len(keys))
		for i, k := range keys {
			names[i] = keyNames[k]
		}
		span := w.lockFree(func() { w.TakeBatch(names, cost, out) })
		for i, k := range keys {
			w.history.add(call{verb: verbTake, key: k, cost: cost, span: span, got: out[i]})
		}
	}
}

func takeAll(cost int64, keys ...key) action {
	return func(w *world) {
		claims := make([]engine.Claim, len(keys))
		for i, k := range keys {
			claims[i] = engine.Claim{Limiter: w.caller(k), Key: k.name(), Cost: cost}
		}
		var d engine.Decision
		run := w.refunding
		if len(keys) == 1 { // which leaves nothing to roll back
			run = w.lockFree
		}
		span := run(func() { d, _ = engine.TakeAll(claims...) })
		for _, k := range keys {
			w.history.add(call{verb: verbClaim, key: k, cost: cost, span: span, got: engine.Decision{Allowed: d.Allowed}})
		}
	}
}

func setRate(rate int64) action {
	return func(w *world) {
		limit := w.history.limit
		limit.Rate = rate
		w.history.add(call{verb: verbSetRate, cost: rate, span: w.locking(func() { must(w.SetLimit(limit)) })})
	}
}

// save is a Save whose snapshot the audit looks into.
func save(w *world) {
	var file bytes.Buffer
	span := w.locking(func() { must(w.Save(&file)) })
	w.saves = append(w.saves, pendingSave{span, file.Bytes()})
}

// checkpoint is a Save, before the race, for restore to go back to.
func checkpoint(w *world) {
	var file bytes.Buffer
	w.history.add(call{verb: verbCheckpoint, span: w.locking(func() { must(w.Save(&file)) })})
	w.snapshot = file.Bytes()
}

func restore(w *world) {
	w.history.add(call{verb: verbRestore, span: w.locking(func() { must(w.Restore(bytes.NewReader(w.snapshot))) })})
}

func closeLimiter(w *world) {
	w.closed = true
	w.locking(func() { must(w.Close()) })
}

// tick moves the clock, in one step.
func tick(d time.Duration) action {
	return func(w *world) {
		span := sched.Call(func() { sched.Atomically(func() { w.clock.Advance(d) }) })
		w.history.add(call{verb: verbTick, cost: int64(d), span: span})
	}
}

// lag moves the clock and leaves its cache behind. No tick may follow.
func lag(d time.Duration) action {
	return func(w *world) {
		span := sched.Call(func() { sched.Atomically(func() { w.clock.Advance(d); w.clock.Advance(-d) }) })
		w.lag += d
		w.history.add(call{verb: verbLag, cost: int64(d), span: span})
	}
}

// sweepAfter moves the clock before a race, and leaves the sweep about to run. It
// judges keys at the first tick since the limiter had any, which ended its pause.
func sweepAfter(d time.Duration) action {
	return do(tick(d), func(w *world) { w.startSweep(0) })
}

// crowd takes cost from each of n keys, which start at others+from.
func crowd(from, n int, cost int64) action {
	var all actions
	for i := range n {
		all = append(all, take(others+key(from+i), cost))
	}
	return do(all...)
}

// flood takes one unit from each of n keys that may be evicted, numbered from from on.
func flood(from, n uint64) action {
	return func(w *world) {
		for k := from; k < from+n; k++ {
			if !slices.Contains(w.flooded, k) {
				w.flooded = append(w.flooded, k)
			}
			w.lockFree(func() { w.Uint64(k).Take(1) })
		}
	}
}
