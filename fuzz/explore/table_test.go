//go:build explore

package explore

import (
	"fmt"
	"testing"
)

// full leaves the first table, which has room for six keys, with no more. Its keys
// are a, whose hold 0 is open, and five others.
var full = do(take(a, 1), reserve(0, a, 1), crowd(0, 5, 1))

func TestTheFirstKeys(t *testing.T) {
	exploreEach(t, scenario{race: actions{take(a, 3), tick(unit)}}, named{"same", take(a, 2)}, named{"colliding", take(b, 2)})
}

func TestNewKeysThatCollide(t *testing.T) {
	explore(t, scenario{before: take(c, 1), race: actions{take(a, 3), do(take(a, 2), peek(b, 1)), take(b, 1)}})
}

func TestTheLastRoomInATable(t *testing.T) {
	explore(t, scenario{large: true, before: crowd(0, 5, 1), race: actions{take(a, 1), take(b, 2)}})
}

func TestGrowth(t *testing.T) {
	exploreEach(t, scenario{before: full, race: actions{take(b, 1)}}, verbs...)
}

func TestGrowthWhileTimePasses(t *testing.T) {
	explore(t, scenario{before: full, race: actions{take(b, 1), do(tick(period), take(a, 3), tick(unit/2))}})
}

func TestATableOutlivesItsSpan(t *testing.T) {
	// A sliding counter's word numbers 127 windows.
	explore(t, scenario{
		algorithms: counterOnly,
		before:     do(take(b, 1), tick(124*period), take(a, 2)),
		race:       actions{take(a, 1), do(tick(period+unit), take(a, 2), tick(2*period), take(a, 1))},
	})
}

func TestManyInsertOneKey(t *testing.T) {
	// They outnumber the first table's room. Where the key's slot is decides whether
	// a freeze reaches it before they do.
	for k := c; k < others+1; k++ {
		t.Run(fmt.Sprint(k), func(t *testing.T) {
			explore(t, scenario{large: true, race: copies(7+int(k%2), take(k, 1)), adjust: fewer(2)})
		})
	}
}

func TestManyInsertManyKeys(t *testing.T) {
	explore(t, scenario{
		race:   actions{crowd(0, 4, 1), crowd(0, 4, 2), crowd(2, 4, 1), crowd(4, 4, 3), crowd(8, 4, 1), crowd(8, 4, 4)},
		after:  allAccountedFor,
		adjust: fewer(4),
	})
}

func TestASweep(t *testing.T) {
	exploreEach(t, scenario{
		before:     do(crowd(0, 2, 1), tick(2*period), reserve(0, a, 1), sweepAfter(unit/2)),
		after:      sweptTo(2),
		background: true,
	}, verbs...)
}

func TestASweepOfTheLastKey(t *testing.T) {
	exploreEach(t, scenario{before: do(take(a, 1), sweepAfter(2*period)), background: true},
		named{"same", take(a, 3)}, named{"new", take(b, 3)}, named{"rate", setRate(8)}, named{"close", closeLimiter})
}

func TestAReadingFromBeforeASweep(t *testing.T) {
	// The caller may read the clock while the key is spent, and its word once it is gone.
	explore(t, scenario{
		before:     do(take(b, 1), crowd(0, 2, 1), sweepAfter(2*period), take(a, capacity)),
		race:       actions{take(a, 2), do(tick(2*period), take(b, 1))},
		background: true,
		large:      true,
	})
}

func TestASweepAtTheCapEvictsNothing(t *testing.T) {
	explore(t, scenario{
		large: true, maxKeys: 4,
		before:     do(flood(0, 4), sweepAfter(2*period)),
		race:       actions{do(take(a, 1), take(b, 2), take(c, 1), withinCap)},
		after:      evicted(0, 0),
		background: true,
	})
}

func TestAWriterStallsThroughManyRebuilds(t *testing.T) {
	explore(t, scenario{
		before: full,
		race:   actions{do(take(b, 1), take(a, 1)), do(crowd(0, 20, 1), take(a, 1), take(b, 1))},
		after:  allAccountedFor,
		adjust: onePreemption,
	})
}

func TestManyInsertAKeyEach(t *testing.T) {
	var race actions
	for i := range 8 {
		race = append(race, crowd(i, 1, 1))
	}
	explore(t, scenario{large: true, race: race, after: allAccountedFor, adjust: fewer(2)})
}

func TestAStalledSweepDoesNotRaiseTheCap(t *testing.T) {
	explore(t, scenario{
		large: true, maxKeys: 6,
		before:     do(flood(0, 4), sweepAfter(2*period)),
		race:       actions{do(flood(4, 9), withinCap)},
		background: true,
		adjust:     onePreemption,
	})
}

func TestTwoShardsLowerTheCountsAtOnce(t *testing.T) {
	explore(t, scenario{
		algorithms: logOnly, shardKeys: 2,
		before:     do(fourShards, take(a, 1), take(far, 1), sweepAfter(2*period)),
		race:       actions{take(a, 1), take(far, 1)},
		background: true,
	})
}

func TestAStaleReadingIsNotUsedOnASweptKey(t *testing.T) {
	explore(t, scenario{
		before:     do(take(a, capacity), lag(2*period), func(w *world) { w.startSweep(0) }),
		race:       actions{do(take(b, 1), take(a, 2))},
		background: true,
	})
}

func TestAStaleReadingIsNotUsedOnAKeyThatOthersOutlasted(t *testing.T) {
	// The debt of c keeps a table, which must not keep the base at which a was spent.
	explore(t, scenario{
		algorithms: tokenOnly,
		before:     do(take(a, capacity), charge(c, 10*capacity), lag(2*period), func(w *world) { w.startSweep(0) }),
		race:       actions{take(a, 2)},
		background: true,
	})
}

func TestAStaleReadingMeetsGrowth(t *testing.T) {
	// The copy keeps its base, so the reading is still good for it.
	exploreEach(t, scenario{before: do(full, lag(unit+unit/2)), race: actions{take(b, 1)}},
		named{"take", do(take(a, 2), take(a, 2))}, named{"refund", do(settle(0, 0), take(a, 3))}, named{"reset", do(reset(a), take(a, 3))})
}
