//go:build explore

package explore

import (
	"testing"

	"github.com/weir/weir/internal/sched"
)

// atCap fills a cap of 12 with nine spent keys and three that have used one unit.
var atCap = scenario{large: true, maxKeys: 12, before: do(crowd(0, 9, capacity), flood(0, 3))}

func (s scenario) with(race ...action) scenario {
	s.race = race
	return s
}

func TestTheNewcomerIsWeighedAsItWasWritten(t *testing.T) {
	exploreEach(t, atCap.with(flood(3, 1)), named{"write", times(capacity-1, flood(3, 1))}, named{"rate", setRate(64 * capacity)}, named{"lower", setRate(1)})
}

func TestTwoEvictorsDropOnlyLightKeys(t *testing.T) {
	s := atCap.with(do(flood(3, 1), withinCap), do(flood(4, 1), withinCap))
	s.after = do(allAccountedFor, evicted(2, 4))
	explore(t, s)
}

func TestEvictionKeepsWhatIsWrittenMeanwhile(t *testing.T) {
	s := atCap.with(flood(3, 1), charge(others, 1))
	explore(t, s)
}

func TestAStalledRebuilderDoesNotRaiseTheCap(t *testing.T) {
	explore(t, scenario{
		large: true, maxKeys: 9,
		before: flood(0, 9),
		race:   actions{flood(9, 1), do(flood(10, 5), withinCap)},
		after:  allAccountedFor,
	})
}

func TestRestedKeysGoFirst(t *testing.T) {
	explore(t, scenario{
		large: true, maxKeys: 4,
		before: do(flood(0, 2), tick(2*period), crowd(0, 2, 1)),
		race:   actions{take(a, 2), take(b, 2)},
		after:  evicted(0, 0),
	})
}

func TestALateEvictorDropsNothingBelowTheCap(t *testing.T) {
	var kept int64
	explore(t, scenario{
		large: true, maxKeys: 9,
		before: flood(0, 9),
		race: actions{flood(9, 1), do(flood(10, 1), func(w *world) {
			sched.Atomically(func() { kept = w.tracked() })
		})},
		after: func(w *world) {
			if left := w.tracked(); kept < w.maxKeys && left < kept {
				sched.Fail("%d keys fell to %d", kept, left)
			}
		},
	})
}

func TestAStalledEvictorBlocksNobody(t *testing.T) {
	race := actions{flood(64, 1), nil}
	for i := range uint64(4) {
		race[1] = do(race[1], flood(100+8*i, 8), withinCap)
	}
	explore(t, scenario{
		algorithms: bothLayouts, maxKeys: 64,
		before: do(take(a, capacity), flood(0, 63)),
		race:   race,
		after:  allAccountedFor,
		adjust: onePreemption,
	})
}

func TestAFloodDoesNotTrapTheEvictor(t *testing.T) {
	var refills int
	var done bool
	explore(t, scenario{
		large: true, maxKeys: 128,
		before: do(flood(0, 128), func(*world) { refills, done = 0, false }),
		race: actions{do(flood(128, 1), func(*world) { done = true }), func(w *world) {
			// As soon as the evictor has made room, others fill it.
			for next := uint64(200); !done && refills < 20; {
				sched.Atomically(func() {
					if s := w.Stats(); s.Evicted > 0 && s.Keys < w.maxKeys {
						for refills++; w.Stats().Keys <= w.maxKeys; next++ {
							w.Uint64(next).Allow()
						}
					}
				})
			}
		}},
		after: func(*world) {
			if refills < 2 || refills == 20 {
				sched.Fail("one call made room %d times", refills)
			}
		},
		adjust: func(e *effort) { lockstepOnly(e); e.maxSteps *= 50 },
	})
}

func TestAFloodPardonsNobody(t *testing.T) {
	explore(t, scenario{
		maxKeys: 64,
		before:  do(crowd(0, 48, capacity), flood(0, 16)),
		race: actions{
			do(flood(100, 12), withinCap), do(flood(200, 12), withinCap),
			flood(100, 12), do(flood(300, 12), withinCap),
		},
		// In lockstep, all four can copy a table to grow it and again to evict before any call ends.
		adjust: func(e *effort) { e.random, e.maxSteps = e.random/10, 30_000 },
	})
}
