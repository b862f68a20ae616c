//go:build explore

package explore

import (
	"testing"

	"github.com/weir/weir/internal/sched"
)

// verbs has each verb on the key a. They need the hold 0 to be open.
var verbs = []named{
	{"allow", allow(a)},
	{"take", take(a, 2)},
	{"peek", peek(a, 2)},
	{"charge", charge(a, 3)},
	{"reserve", do(reserve(1, a, 2), settle(1, 1))},
	{"refund", settle(0, 0)},
	{"reset", reset(a)},
	{"batch", takeBatch(1, b, a)},
}

func TestEachPairOfVerbs(t *testing.T) {
	// A second reservation needs a number of its own.
	for i, first := range verbs {
		if first.name == "reserve" {
			first.action = do(reserve(2, a, 1), settle(2, 2))
		}
		t.Run(first.name, func(t *testing.T) {
			exploreEach(t, scenario{
				before: do(take(a, 1), tick(unit/2), reserve(0, a, 1), tick(unit/4)),
				race:   actions{first.action, tick(period - unit/2)},
			}, verbs[i:]...)
		})
	}
}

func TestThreeWritersOfOneKey(t *testing.T) {
	explore(t, scenario{before: take(a, 1), race: actions{take(a, 1), take(a, 2), do(take(a, 1), peek(a, 1))}})
}

func TestAnAnswerWasTrueAtSomeInstant(t *testing.T) {
	// The key is spent throughout: by the time its old usage has gone, it has new.
	exploreEach(t, scenario{
		before: do(take(a, capacity), tick(period-unit/2)),
		race:   actions{do(tick(period/8), charge(a, 3*capacity), tick(unit))},
	}, named{"peek", peek(a, capacity)}, named{"take", take(a, capacity)}, named{"reserve", reserve(0, a, capacity)}, named{"free", take(a, 0)})
	t.Run("debt", func(t *testing.T) {
		explore(t, scenario{before: take(a, capacity), race: actions{peek(a, 1), do(charge(a, 3*capacity), tick(period+unit))}})
	})
}

func TestADenialWasTrueAtSomeInstant(t *testing.T) {
	exploreEach(t, scenario{before: charge(a, 2*capacity), race: actions{do(reset(a), tick(unit/2))}},
		named{"take", take(a, 1)}, named{"reserve", reserve(0, a, 1)}, named{"never", take(a, capacity+1)})
}

func TestAHoldIsSettledOnce(t *testing.T) {
	explore(t, scenario{
		before: do(take(a, 1), reserve(0, a, 2)),
		race:   actions{settle(0, 1), settle(0, 1), do(reserve(1, a, 1), settle(1, 0))},
	})
}

func TestTakeAllIsAllOrNothing(t *testing.T) {
	exploreEach(t, scenario{before: do(take(a, 1), take(b, 1)), race: actions{takeAll(2, a, b)}},
		named{"take", do(take(b, 2), take(a, 2))}, named{"reset", do(take(b, 2), reset(a))}, named{"rate", setRate(2)})
}

func TestOpposedTakeAllsFinish(t *testing.T) {
	explore(t, scenario{
		before: do(take(a, 1), take(b, 1)),
		race:   actions{takeAll(2, a, b), takeAll(2, b, a)},
		after: func(w *world) {
			if w.Peek(keyNames[a], 2).Allowed {
				sched.Fail("both were denied")
			}
		},
	})
}

func TestNoWaiterIsForgotten(t *testing.T) {
	exploreEach(t, scenario{before: reserve(0, a, capacity), race: actions{wait(a, 1)}},
		named{"refund", settle(0, 0)}, named{"reset", reset(a)}, named{"time", tick(2 * period)})
	t.Run("rate", func(t *testing.T) {
		explore(t, scenario{algorithms: logOnly, before: take(a, capacity), race: actions{wait(a, 1), setRate(2 * capacity)}})
	})
	t.Run("queue", func(t *testing.T) {
		explore(t, scenario{algorithms: bothLayouts, before: take(a, capacity), race: actions{wait(a, 1), wait(a, 2), reset(a)}})
	})
}
