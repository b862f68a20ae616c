//go:build explore

package explore

import (
	"testing"
	"time"

	"github.com/weir/weir/engine"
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
	{"all", takeAll(2, a)},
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

func TestAStaleCache(t *testing.T) {
	for name, d := range map[string]time.Duration{"short": unit / 2, "long": period} {
		t.Run(name, func(t *testing.T) {
			exploreEach(t, scenario{
				before: do(take(a, 2), tick(period-unit/4), take(a, 1), reserve(0, a, 1), lag(d)),
				race:   actions{do(take(a, 1), take(a, 2))},
			}, named{"take", take(a, 2)}, named{"refund", settle(0, 0)}, named{"rate", setRate(2 * capacity)})
		})
	}
}

func TestAStaleCacheCausesNoShortDenial(t *testing.T) {
	t.Run("allow", func(t *testing.T) {
		// The model excuses any denial by Allow at a stale reading, since it cannot see the wait.
		explore(t, scenario{algorithms: tokenOnly, before: do(take(a, capacity), tick(unit/2), lag(unit/2)), race: actions{allow(a)}, after: func(w *world) {
			if !w.history.calls[len(w.history.calls)-1].got.Allowed {
				sched.Fail("only the cache denied the call")
			}
		}})
	})
	t.Run("after a long one", func(t *testing.T) {
		spent := times(2, take(a, capacity))
		explore(t, scenario{before: do(spent, tick(period-unit/2), lag(unit/2)), race: actions{take(a, capacity)}})
	})
}

func TestAllowIgnoresAReadingOlderThanItsTable(t *testing.T) {
	explore(t, scenario{algorithms: tokenOnly, before: do(take(a, capacity), lag(unit/2), setRate(2*capacity)), race: actions{times(capacity+2, allow(a))}})
}

// racers returns a race of n goroutines for a key that the model is not told of,
// since it would try every order of their denials.
func racers(n int, before action) scenario {
	var won int64
	return scenario{
		rate:   int64(n - 2),
		before: do(before, func(w *world) { won = int64(n-2) - w.Peek("contested", 0).Remaining }),
		race: copies(n, func(w *world) {
			w.lockFree(func() {
				if w.Take("contested", 1).Allowed {
					won++
				}
			})
		}),
		after: func(*world) {
			if won != int64(n-2) {
				sched.Fail("the racers won %d of %d", won, n-2)
			}
		},
		adjust: func(e *effort) { e.random, e.maxSteps = e.random*2/n, 20_000*n },
	}
}

func TestRacersWinExactlyTheCapacity(t *testing.T) {
	t.Run("new", func(t *testing.T) { explore(t, racers(64, nil)) })
	// Each of these copies a log's full ring, and they outnumber the indexes for rings.
	t.Run("tracked", func(t *testing.T) { explore(t, racers(16, times(3, func(w *world) { w.Take("contested", 1) }))) })
}

func TestALongDenialAtTheCachedTime(t *testing.T) {
	// The first denial is at the precise time, and lets the rest use the cache.
	exploreEach(t, scenario{
		algorithms: []engine.Algorithm{engine.LeakyBucket, engine.SlidingLog},
		before:     do(take(a, 2), reserve(0, a, 2), take(a, 3)),
		race:       actions{do(take(a, 3), allow(a))},
	}, append(verbs, named{"time", do(tick(period), take(a, 1))}, named{"rate", setRate(8)})...)
}
