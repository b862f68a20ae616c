package ledger

import (
	"fmt"
	"math/big"
	"time"

	"github.com/weir/weir/engine"
)

const (
	// maxTicks bounds a full bucket. Lua's doubles are exact to 2^53, which leaves room for
	// as much again in debt, and for quotients that round the right way.
	maxTicks = 1 << 51
	// minRoundedUnit keeps the error of a rounded rate below one part in a million.
	minRoundedUnit = 1_000_000
)

// Params is a limit in the whole numbers that its script computes with.
type Params struct {
	algorithm engine.Algorithm
	capacity  int64
	tickRate  int64 // buckets: ticks refilled each microsecond
	unit      int64 // buckets: ticks in a unit; otherwise the period in microseconds
}

// NewParams translates a limit, or says why Redis cannot hold it.
func NewParams(limit engine.Limit) (*Params, error) {
	if err := limit.Validate(); err != nil {
		return nil, err
	}
	t := &Params{algorithm: limit.Algorithm, capacity: limit.Capacity()}
	switch {
	case limit.Algorithm == engine.Concurrent || limit.IsCalendar(): // no period, or one that comes with each Op
	case limit.Algorithm.IsBucket():
		if !t.scale(limit) {
			return nil, fmt.Errorf("a burst of %d at %d per %v is beyond the precision of Redis's numbers: "+
				"keep the burst to 10^9 or less, and the time that it takes to refill under 70 years",
				t.capacity, limit.Rate, limit.Per)
		}
	case limit.Per%time.Microsecond != 0:
		return nil, fmt.Errorf("the period of a shared %v must be whole microseconds, not %v", limit.Algorithm, limit.Per)
	default:
		t.unit = limit.Per.Microseconds()
	}
	return t, nil
}

// scale chooses the size of a tick, the fraction of a unit that a bucket is counted in, so that
// tickRate/unit is the rate per microsecond. That is exact if a full bucket then fits maxTicks;
// otherwise the rate is rounded down, and scale reports whether the error is small enough.
func (t *Params) scale(limit engine.Limit) bool {
	rate := big.NewRat(limit.Rate, int64(limit.Per))
	rate.Mul(rate, big.NewRat(int64(time.Microsecond), 1))
	num, den, maxUnit := rate.Num(), rate.Denom(), maxTicks/t.capacity
	if den.Int64() <= maxUnit {
		t.tickRate, t.unit = num.Int64(), den.Int64()
		return true
	}
	n := big.NewInt(maxUnit)
	t.tickRate = n.Mul(n, num).Quo(n, den).Int64()
	// Rounding the unit up slows the refill, which errs towards denying.
	t.unit = n.Mul(n, den).Add(n, num).Sub(n, big.NewInt(1)).Quo(n, num).Int64()
	return t.unit >= minRoundedUnit
}

// Interval returns the nanoseconds in which a bucket refills one unit.
func (t *Params) Interval() float64 {
	return float64(t.unit) / float64(t.tickRate) * float64(time.Microsecond)
}
