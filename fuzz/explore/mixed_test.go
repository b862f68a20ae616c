//go:build explore

package explore

import "testing"

func TestEightGoroutinesOnOneKey(t *testing.T) {
	explore(t, scenario{
		rate:   8,
		before: do(take(a, 1), tick(unit/2)),
		race: actions{
			do(take(a, 1), take(a, 2)), do(allow(a), allow(a)), do(peek(a, 4), peek(a, 8)), charge(a, 1),
			take(a, 3), take(a, 1), do(take(a, 2), peek(a, 1)), do(tick(period-unit/4), tick(unit/2)),
		},
		adjust: fewer(4),
	})
}

func TestEverythingAtOnce(t *testing.T) {
	explore(t, scenario{
		before: do(take(c, 1), crowd(0, 3, 1), sweepAfter(2*period)),
		race: actions{
			do(take(a, 2), take(b, 1), peek(a, 4)), do(reserve(0, b, 2), settle(0, 1)), do(charge(a, 1), take(c, 4)),
			crowd(2, 5, 1), setRate(8), save, do(tick(unit/4), tick(unit/2)),
		},
		background: true,
		adjust:     fewer(4),
	})
}
