//go:build explore

package explore

import "testing"

func TestSave(t *testing.T) {
	exploreEach(t, scenario{before: do(take(a, 1), tick(unit/2), reserve(0, a, 1)), race: actions{save}}, verbs...)
}

func TestSaveDuringGrowth(t *testing.T) {
	explore(t, scenario{before: full, race: actions{save, do(take(b, 1), take(a, 1), take(a, 1))}})
}

func TestSaveAndAChangeOfLimit(t *testing.T) {
	explore(t, scenario{large: true, before: take(a, 3), race: actions{save, setRate(8)}, after: tick(unit)})
}

func TestRestore(t *testing.T) {
	exploreEach(t, scenario{before: do(take(a, 1), take(b, 2), checkpoint, take(a, 2), tick(unit/2)), race: actions{restore}, background: true},
		named{"take", do(take(a, 1), take(a, 2), peek(b, 3))}, named{"new", take(c, 1)}, named{"close", closeLimiter})
}
