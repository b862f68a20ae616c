//go:build explore

package explore

import (
	"context"
	"errors"
	"testing"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/sched"
)

// A waiter that is never woken shows as a deadlock.
func TestNoWaiterIsForgotten(t *testing.T) {
	// A bucket counts a waiter at the instant when it was due, so the clock stops at each.
	exploreEach(t, scenario{before: reserve(0, a, capacity), race: actions{wait(a, 1)}},
		named{"refund", settle(0, 0)}, named{"reset", reset(a)}, named{"time", do(tick(unit), tick(period-unit), tick(period))})
	t.Run("rate", func(t *testing.T) {
		explore(t, scenario{algorithms: bothLayouts, before: take(a, capacity), race: actions{wait(a, 1), setRate(2 * capacity)}})
	})
	t.Run("queue", func(t *testing.T) {
		explore(t, scenario{algorithms: bothLayouts, before: take(a, capacity), race: actions{wait(a, 1), wait(a, 2), reset(a)}})
	})
	t.Run("keys", func(t *testing.T) {
		explore(t, scenario{algorithms: tokenOnly, before: takeBatch(capacity, a, b), race: actions{wait(a, 1), wait(b, 1), do(reset(a), reset(b))}})
	})
	t.Run("rollback", func(t *testing.T) {
		explore(t, scenario{algorithms: bothLayouts, before: take(a, 1), race: actions{takeAll(3, a, b), func(w *world) {
			// If this Take is allowed, the TakeAll is not.
			if take(b, 3)(w); w.history.calls[len(w.history.calls)-1].got.Allowed {
				wait(a, 1)(w)
			}
		}}})
	})
}

func TestAWaiterThatGivesUpTakesNothing(t *testing.T) {
	var ctx context.Context
	var cancel func()
	explore(t, scenario{
		algorithms: bothLayouts,
		before:     do(take(a, 3), func(*world) { ctx, cancel = context.WithCancel(context.Background()) }),
		race: actions{
			func(w *world) {
				if err := w.wait(ctx, a, 2); !errors.Is(err, context.Canceled) {
					sched.Fail("Wait returned %v", err)
				}
			},
			wait(a, 1),
			func(*world) { sched.Atomically(cancel) },
		},
	})
}

func TestAWaiterKeepsItsUnits(t *testing.T) {
	var ctx context.Context
	var cancel func()
	// One waiter comes and goes, and the other stays until after the race.
	exploreEach(t, scenario{
		algorithms: bothLayouts,
		before:     do(take(a, 2), func(*world) { ctx, cancel = context.WithCancel(context.Background()) }),
		race: actions{func(w *world) {
			sched.Atomically(cancel)
			sched.Go(func() { _ = w.Wait(context.Background(), keyNames[a], capacity) })
		}},
		after: func(w *world) {
			if w.Allow(keyNames[a]) {
				sched.Fail("a call took what the waiter needs")
			}
			closeLimiter(w)
			sched.Quiesce()
		},
		background: true,
	}, named{"leaver", func(w *world) { _ = w.wait(ctx, a, 3) }}, named{"rate", setRate(capacity + 1)})
}

func TestCloseEndsEveryWait(t *testing.T) {
	explore(t, scenario{
		algorithms: bothLayouts,
		before:     take(a, capacity),
		race: actions{closeLimiter, func(w *world) {
			if err := w.wait(context.Background(), a, 1); !errors.Is(err, engine.ErrClosed) {
				sched.Fail("Wait returned %v", err)
			}
		}},
	})
}

func TestAWaiterDelaysNoDecision(t *testing.T) {
	explore(t, scenario{
		algorithms: bothLayouts,
		before:     do(take(a, 3), take(b, 1)),
		race:       actions{wait(a, 2), do(take(a, 1), setRate(2*capacity), take(b, 4), peek(a, 1))},
	})
}
