//go:build explore

package explore

import "testing"

// atCap fills a cap of 12 with nine spent keys and three that have used one unit.
var atCap = scenario{algorithms: bothLayouts, maxKeys: 12, before: do(crowd(0, 9, capacity), flood(0, 3))}

func (s scenario) with(race ...action) scenario {
	s.race = race
	return s
}

func TestTheNewcomerIsWeighedAsItWasWritten(t *testing.T) {
	exploreEach(t, atCap.with(flood(3, 1)), named{"write", flood(3, 1)}, named{"rate", setRate(64 * capacity)}, named{"lower", setRate(1)})
}

func TestTwoEvictorsDropOnlyLightKeys(t *testing.T) {
	s := atCap.with(do(flood(3, 1), withinCap), do(flood(4, 1), withinCap))
	s.after = do(allAccountedFor, evicted(2, 4))
	explore(t, s)
}

func TestEvictionKeepsWhatIsWrittenMeanwhile(t *testing.T) {
	s := atCap.with(flood(3, 1), charge(others, 1))
	s.algorithms = nil
	explore(t, s)
}

func TestAStalledRebuilderDoesNotRaiseTheCap(t *testing.T) {
	explore(t, scenario{
		algorithms: bothLayouts, maxKeys: 9,
		before: flood(0, 9),
		race:   actions{flood(9, 1), do(flood(10, 5), withinCap)},
		after:  allAccountedFor,
	})
}

func TestRestedKeysGoFirst(t *testing.T) {
	explore(t, scenario{
		algorithms: bothLayouts, maxKeys: 4,
		before: do(flood(0, 2), tick(2*period), crowd(0, 2, 1)),
		race:   actions{take(a, 2), take(b, 2)},
		after:  evicted(0, 0),
	})
}

func TestTheCapOnEntries(t *testing.T) {
	explore(t, scenario{
		algorithms: logOnly, maxEntries: 20,
		before: do(take(a, capacity), flood(0, 4)),
		race:   actions{flood(4, 1), flood(5, 1)},
		after:  allAccountedFor,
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
		adjust: fewer(10),
	})
}
