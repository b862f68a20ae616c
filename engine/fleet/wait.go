package fleet

import (
	"container/list"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// pollPlaces is about how often a waiter asks whether another node has freed a place.
const pollPlaces = 50 * time.Millisecond

// Wait blocks until the cost is admitted. It fails at once, as [engine.Limiter.Wait] does, if that
// cannot be before the context's deadline.
//
// On a bucket it books its turn, so waiters on all nodes go in order and at the full rate. One that
// gives up gets its units back unless another has booked since. Otherwise a node's waiters go in
// order, and the first of them asks Redis again when its cost should fit.
func (l *Limiter) Wait(ctx context.Context, key string, cost int64) error {
	_, err := l.wait(ctx, key, cost, false)
	return err
}

// Acquire is Wait, with a Hold as from [Limiter.Reserve]. It is how to wait for a place.
func (l *Limiter) Acquire(ctx context.Context, key string, cost int64) (engine.Hold, error) {
	h, err := l.wait(ctx, key, cost, true)
	if err != nil {
		return engine.Hold{}, err
	}
	return h.handOut(), nil
}

func (l *Limiter) wait(ctx context.Context, key string, cost int64, reserves bool) (*hold, error) {
	var place *list.Element // in the key's line, once the first try has failed
	redisKey := l.namespace.Key(key)
	defer func() { l.lines.leave(redisKey, place) }()
	for {
		h, p := &hold{units: cost, reserves: reserves}, l.policy.Load()
		r := &request{verb: ledger.Book, cost: cost, holds: []*hold{h}, patience: patience(ctx), waits: place != nil}
		if r.policy = p; r.neverFits() {
			return nil, fmt.Errorf("%w: it is %d, and must be from 0 to %d", engine.ErrNever, cost, p.capacity)
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		var pause time.Duration
		if place != nil || l.lines.firstCost(redisKey) == 0 || cost == 0 {
			d := l.decide(r, key)
			switch {
			case d.Allowed:
				l.lines.leave(redisKey, place)
				place = nil
				return h, l.awaitTurn(ctx, h, d.Delay)
			case p.places:
				pause = pollPlaces/2 + rand.N(pollPlaces)
			case d.RetryAfter >= patience(ctx) && !d.Local:
				return nil, fmt.Errorf("the wait would be %v: %w", d.RetryAfter, context.DeadlineExceeded)
			default:
				pause = min(d.RetryAfter, leaseTTL) // another node may refund or reset meanwhile
			}
		}
		if place == nil {
			var first bool
			if place, first = l.lines.join(redisKey, cost); !first {
				pause = engine.Never
			}
		}
		if err := l.sleep(ctx, pause, place.Value.(*waiter).woken); err != nil {
			return nil, err
		}
	}
}

// patience returns the time to the context's deadline.
func patience(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return engine.Never
}

// awaitTurn waits for the turn that a bucket has given the hold, or else gives that up.
func (l *Limiter) awaitTurn(ctx context.Context, h *hold, delay time.Duration) error {
	if delay == 0 {
		return nil
	}
	err := l.sleep(ctx, delay, nil)
	if err != nil {
		h.booked = true
		h.Settle(h.units, 0)
	}
	return err
}

// sleep returns nil after d by the node's clock, or once woken.
func (ks *keyspace) sleep(ctx context.Context, d time.Duration, woken <-chan struct{}) error {
	due := make(chan struct{})
	if clk := ks.node.clock; d != engine.Never {
		defer clk.At(clk.NowNano()+int64(d), func() { close(due) })()
	}
	select {
	case <-due:
	case <-woken:
	case <-ctx.Done():
		return ctx.Err()
	case <-ks.closed:
		return engine.ErrClosed
	}
	return nil
}

// lines has this node's waiters for each Redis key, in order. Only the first asks Redis.
type lines struct {
	count atomic.Int64 // of waiters, so that other calls need not lock while there are none
	mu    sync.Mutex
	byKey map[string]*list.List
}

type waiter struct {
	cost  int64
	woken chan struct{}
}

func (ls *lines) join(key string, cost int64) (place *list.Element, first bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byKey == nil {
		ls.byKey = map[string]*list.List{}
	}
	if first = ls.byKey[key] == nil; first {
		ls.byKey[key] = list.New()
	}
	ls.count.Add(1)
	return ls.byKey[key].PushBack(&waiter{cost, make(chan struct{}, 1)}), first
}

func (ls *lines) leave(key string, place *list.Element) {
	if place == nil {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.count.Add(-1)
	line := ls.byKey[key]
	wasFirst := line.Front() == place
	if line.Remove(place); line.Len() == 0 {
		delete(ls.byKey, key)
	} else if wasFirst {
		line.Front().Value.(*waiter).wake()
	}
}

// first returns the key's first waiter, or nil.
func (ls *lines) first(key string) *waiter {
	if ls.count.Load() == 0 {
		return nil
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if line := ls.byKey[key]; line != nil {
		return line.Front().Value.(*waiter)
	}
	return nil
}

// firstCost returns what the key's first waiter needs, which other calls must leave free.
func (ls *lines) firstCost(key string) int64 {
	if w := ls.first(key); w != nil {
		return w.cost
	}
	return 0
}

// wake has the key's first waiter try again.
func (ls *lines) wake(key string) {
	if w := ls.first(key); w != nil {
		w.wake()
	}
}

func (w *waiter) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}
