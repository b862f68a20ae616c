//go:build explore

package explore

import (
	"testing"

	"github.com/weir/weir/internal/sched"
)

func TestAHoldIsSettledOnce(t *testing.T) {
	explore(t, scenario{
		before: do(take(a, 1), reserve(0, a, 2)),
		race:   actions{settle(0, 1), settle(0, 1), do(reserve(1, a, 1), settle(1, 0))},
	})
}

func TestTwoRefundsOfOneKey(t *testing.T) {
	// Each lowers what the other may give back, and the Take raises the usage again.
	explore(t, scenario{
		before: do(reserve(0, a, 2), tick(unit/2), reserve(1, a, 2), tick(unit)),
		race:   actions{settle(0, 0), settle(1, 0), take(a, 1)},
	})
}

func TestReservationsEnterTheLedgerInOrder(t *testing.T) {
	explore(t, scenario{
		algorithms: bucketsOnly,
		race:       actions{reserve(0, a, 1), reserve(1, a, 3)},
		after:      do(tick(3*unit/2), take(a, 1), settle(0, 0), peek(a, 1), settle(1, 0)),
	})
}

func TestAHoldFromBeforeAReset(t *testing.T) {
	explore(t, scenario{
		before: take(a, 1),
		race:   actions{reserve(0, a, 2), do(reset(a), take(a, 2))},
		after:  settle(0, 0),
	})
}

func TestASweepKeepsTheLedgerOfAnOpenHold(t *testing.T) {
	// By the settlement, only the ledger knows that the hold's units are still there.
	explore(t, scenario{
		algorithms: tokenOnly,
		before:     do(reserve(1, a, 1), crowd(0, 2, 1), sweepAfter(2*period)),
		race:       actions{do(take(a, 3), reserve(0, a, 1))},
		after:      do(tick(2*unit), settle(0, 0)),
		background: true,
	})
}

func TestTakeAllIsAllOrNothing(t *testing.T) {
	exploreEach(t, scenario{before: do(take(a, 1), take(b, 1), reserve(0, a, 1)), race: actions{takeAll(2, a, b)}},
		named{"take", do(take(b, 2), take(a, 2))},
		named{"refund", do(take(b, 2), settle(0, 0))},
		named{"rate", setRate(2)})
}

func TestARollBackBesideAResetRefundsNoMore(t *testing.T) {
	// It cannot tell which came first, so the claim may stay charged.
	explore(t, scenario{
		before: do(take(a, 1), take(b, 1)),
		race:   actions{takeAll(2, a, b), do(take(b, 2), reset(a), take(a, 1))},
		after: func(w *world) {
			if d := w.Peek(keyNames[a], 0); d.Remaining != 1 && d.Remaining != 3 {
				sched.Fail("%d remain", d.Remaining)
			}
		},
	})
}

func TestARollBackLowersLaterRefunds(t *testing.T) {
	// The reservation may see the units of the TakeAll. Once those are rolled back,
	// they must not count as usage that it may refund.
	explore(t, scenario{
		algorithms: tokenOnly,
		race:       actions{takeAll(3, a, b), do(reserve(0, a, 1), take(b, capacity))},
		after:      do(tick(unit), charge(a, capacity), settle(0, 0)),
	})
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
