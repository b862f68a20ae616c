//go:build explore

package explore

import (
	"testing"

	"github.com/weir/weir/engine"
)

func TestAChangeOfLimit(t *testing.T) {
	exploreEach(t, scenario{before: do(take(a, 1), reserve(0, a, 2), tick(unit/2)), race: actions{setRate(2 * capacity)}},
		append(verbs, named{"new", take(b, capacity+1)})...)
}

func TestAChangeOfLimitWhileTimePasses(t *testing.T) {
	explore(t, scenario{before: take(a, 2), race: actions{setRate(2), do(tick(unit/2), take(a, 1), tick(unit/2))}})
}

func TestTheOldLimitIsNotUsedAfterItsEnd(t *testing.T) {
	// Each rival reads the clock and the limit in its own code.
	exploreEach(t, scenario{
		algorithms: tokenOnly,
		before:     do(full, take(a, 2)),
		race:       actions{setRate(2), tick(unit)},
		adjust:     func(e *effort) { e.preemptions = 2 },
	}, named{"take", take(a, 1)}, named{"reserve", reserve(1, a, 1)}, named{"refund", settle(0, 0)}, named{"growth", take(b, 1)})
}

func TestTwoChangesOfLimit(t *testing.T) {
	exploreEach(t, scenario{
		large:  true,
		before: do(take(a, 1), reserve(0, a, 3)),
		race:   actions{do(setRate(8), tick(unit/2), setRate(2), tick(unit/2))},
	}, named{"take", take(a, 1)}, named{"refund", settle(0, 0)})
}

func TestAChangeOfLimitBeforeTheFirstKey(t *testing.T) {
	explore(t, scenario{race: actions{take(a, 2), do(setRate(2), tick(unit), setRate(1))}})
}

func TestAllShardsChangeLimitAtOneInstant(t *testing.T) {
	exploreEach(t, scenario{large: true, shardKeys: 5, before: do(fourShards, take(a, 3), take(far, 3)), race: actions{setRate(8)}},
		named{"one", do(peek(a, 2), tick(unit/2))}, named{"both", do(peek(a, 2), tick(unit/2), take(far, 2))})
}

func TestNoShortcutUsesTheOldLimitAfterAnotherShardHasTheNew(t *testing.T) {
	s := scenario{algorithms: bothLayouts, shardKeys: 5, before: do(flood(0, 16), take(far, 3)), race: actions{setRate(8)}, adjust: onePreemption}
	exploreEach(t, s, named{"new", do(peek(far, 2), take(a, 1))})
	// The second take is a long denial, after which a log and a leaky bucket deny at the cached time.
	s.before = do(s.before, times(2, take(a, capacity)))
	exploreEach(t, s, named{"denial", do(peek(far, 1), take(a, capacity))})
}

func TestTheWallClockIsSetBack(t *testing.T) {
	// The model knows no steps, but this one leaves every window where it is.
	exploreEach(t, scenario{
		algorithms: []engine.Algorithm{engine.FixedWindow, engine.SlidingCounter},
		before:     do(take(a, 2), tick(period+unit), reserve(0, a, 1)),
		race:       actions{func(w *world) { w.locking(func() { w.clock.StepWall(-period) }) }},
	}, named{"take", take(a, 1)}, named{"refund", settle(0, 0)}, named{"rate", setRate(2)})
}
