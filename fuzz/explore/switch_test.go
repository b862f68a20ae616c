//go:build explore

package explore

import (
	"testing"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/sched"
)

// The key a, for calls under half the limiter's rate and under twice it.
var slow, fast = a.at(capacity / 2), a.at(2 * capacity)

// drains lets time pass after a race, so that the audit sees which rate each key was left with.
var drains = tick(unit / 2)

// rivalsInACell need the key a to be under fast, with the hold 0 open.
var rivalsInACell = []named{
	{"same", take(fast, 2)},
	{"other", take(a.at(5), 1)},
	{"alike", charge(slow, 1)},
	{"own", take(a, 1)},
	{"peek", do(peek(fast, 8), peek(a, 4))},
	{"reserve", do(reserve(1, fast, 1), settle(1, 2))},
	{"refund", settle(0, 0)},
	{"reset", reset(a)},
	{"rate", setRate(4 * capacity)},
	{"save", save},
}

func TestASwitchOfRate(t *testing.T) {
	for name, cost := range map[string]int64{"admitted": 1, "denied": 2} {
		t.Run(name, func(t *testing.T) {
			exploreEach(t, scenario{
				algorithms: tokenOnly,
				before:     do(reserve(0, fast, 2), tick(unit/2)),
				race:       actions{take(slow, cost)},
				after:      drains,
			}, rivalsInACell...)
		})
	}
}

func TestAKeysFirstSwitch(t *testing.T) {
	exploreEach(t, scenario{
		algorithms: bucketsOnly, large: true,
		before: do(peek(fast, 1), take(a, 1), reserve(0, a, 1), tick(unit/2)),
		race:   actions{take(fast, 1)},
		after:  drains,
	}, append(verbs, named{"other", take(slow, 1)})...)
}

func TestSwitchesWhileTimePasses(t *testing.T) {
	exploreEach(t, scenario{
		algorithms: tokenOnly,
		before:     reserve(0, fast, 4),
		race:       actions{take(slow, 1), tick(unit)},
		after:      drains,
	}, named{"same", take(fast, 1)}, named{"own", take(a, 1)}, named{"peek", peek(fast, 8)}, named{"refund", settle(0, 0)})
}

func TestCountsUnderManyRates(t *testing.T) {
	explore(t, scenario{large: true, before: do(take(fast, 1), tick(unit/2)), race: actions{take(slow, 1), take(fast, 3), take(a, 2)}, after: drains})
}

func TestAStaleCacheAndASwitch(t *testing.T) {
	explore(t, scenario{algorithms: tokenOnly, before: do(take(fast, 6), lag(2*unit)), race: actions{charge(slow, 1), take(fast, 1)}})
}

func TestTheFirstUnder(t *testing.T) {
	exploreEach(t, scenario{
		algorithms: tokenOnly,
		before:     do(take(a, 1), reserve(0, a, 1), tick(unit/2)),
		race:       actions{take(fast, 3)},
		after:      drains,
	}, named{"another", take(slow, 1)}, named{"take", take(a, 2)}, named{"refund", settle(0, 0)}, named{"rate", setRate(2)}, named{"new", take(b.at(2), 1)})
	t.Run("restore", func(t *testing.T) {
		explore(t, scenario{algorithms: tokenOnly, before: do(take(a, 1), checkpoint), race: actions{take(fast, 3), restore}, after: take(slow, 1), background: true})
	})
}

func TestCellsDuringGrowth(t *testing.T) {
	exploreEach(t, scenario{algorithms: tokenOnly, before: do(reserve(0, fast, 2), crowd(0, 5, 1)), race: actions{take(b, 1)}, after: drains}, rivalsInACell...)
}

func TestTheLastCellOfATable(t *testing.T) {
	// The first table has four.
	explore(t, scenario{
		algorithms: tokenOnly,
		before:     do(take(fast, 1), take(slow, 1), take(fast, 1)),
		race:       actions{charge(slow, 1), take(b.at(2), 1)},
		after:      do(drains, allAccountedFor),
	})
}

func TestAKeyThatIsBackUnderTheLimitFollowsIt(t *testing.T) {
	exploreEach(t, scenario{algorithms: tokenOnly, before: do(reserve(0, fast, 2), take(a, 1), tick(unit/2)), race: actions{setRate(2)}, after: drains},
		named{"own", take(a, 1)}, named{"switch", take(fast, 1)}, named{"time", do(tick(unit/2), peek(a, 2))})
}

func TestASweepOfCells(t *testing.T) {
	exploreEach(t, scenario{algorithms: tokenOnly, before: do(take(fast, 1), take(b.at(2), 1), sweepAfter(2*period)), after: drains, background: true},
		named{"same", take(fast, 3)}, named{"other", take(slow, 1)}, named{"own", take(a, 3)})
}

func TestTakeAllUnderRates(t *testing.T) {
	exploreEach(t, scenario{algorithms: tokenOnly, before: do(take(slow, 1), take(b, 1)), race: actions{takeAll(2, fast, b)}},
		named{"take", take(b, 2)}, named{"switch", do(take(b, 2), charge(slow, 1))}, named{"opposed", takeAll(2, b.at(3), a)})
}

func TestAWaiterUnderARate(t *testing.T) {
	exploreEach(t, scenario{algorithms: tokenOnly, before: reserve(0, fast, 2), race: actions{wait(slow, 1)}},
		named{"refund", settle(0, 0)}, named{"reset", reset(a)})
}

func TestManySwitchersAllFinish(t *testing.T) {
	// They outnumber a small table's cells. The model is not told, since it would try every order.
	const switchers = 12
	var race actions
	for i := range int64(switchers) {
		race = append(race, func(w *world) {
			lim := w.caller(a.at(1 << (i % 4)))
			w.lockFree(func() { lim.Charge("contested", 1) })
		})
	}
	explore(t, scenario{
		algorithms: []engine.Algorithm{engine.TokenBucket},
		before:     peek(fast, 1),
		race:       race,
		after: func(w *world) {
			if used := w.Usage("contested").Used; used != switchers {
				sched.Fail("%d charges left %d used", switchers, used)
			}
			w.Reset("contested")
		},
		adjust: fewer(8),
	})
}
