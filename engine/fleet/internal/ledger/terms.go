// Package ledger keeps shared budgets in Redis: the scripts, the names of their keys, and
// calls that never outlast a deadline and never run twice. It holds no state of its own.
package ledger

import (
	_ "embed" // the scripts
	"fmt"
	"math/big"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/engine"
)

var (
	//go:embed call.lua
	callSource string
	//go:embed bucket.lua
	bucketSource string
	//go:embed window.lua
	windowSource string
	//go:embed log.lua
	logSource string

	scripts = map[engine.Algorithm]*script{
		engine.TokenBucket: newScript(callSource + bucketSource),
		engine.FixedWindow: newScript(callSource + windowSource),
		engine.SlidingLog:  newScript(callSource + logSource),
	}
)

type script struct{ source, digest string }

func newScript(source string) *script {
	return &script{source, redis.NewScript(source).Hash()}
}

const (
	// maxTicks bounds a full bucket. Lua's doubles are exact to 2^53, which leaves room for
	// as much again in debt, and for quotients that round the right way.
	maxTicks = 1 << 51
	// minRoundedUnit keeps the error of a rounded rate below one part in a million.
	minRoundedUnit = 1_000_000
)

// Terms is a limit in the whole numbers that its script computes with.
type Terms struct {
	script   *script
	capacity int64
	pace     int64 // buckets: ticks refilled each microsecond
	unit     int64 // buckets: ticks in a unit; otherwise the period in microseconds
}

// NewTerms translates a limit, or says why Redis cannot hold it.
func NewTerms(limit engine.Limit) (*Terms, error) {
	if err := limit.Validate(); err != nil {
		return nil, err
	}
	t := &Terms{script: scripts[limit.Algorithm], capacity: limit.Capacity()}
	switch {
	case !limit.Algorithm.Shareable():
		return nil, fmt.Errorf("a %v cannot be shared: use %v, %v or %v",
			limit.Algorithm, engine.TokenBucket, engine.FixedWindow, engine.SlidingLog)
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

// scale picks ticks such that pace/unit is the rate per microsecond: exactly if a full bucket
// then fits maxTicks, or else a little less. It reports whether that was close enough.
func (t *Terms) scale(limit engine.Limit) bool {
	rate := big.NewRat(limit.Rate, int64(limit.Per))
	rate.Mul(rate, big.NewRat(int64(time.Microsecond), 1))
	num, den, maxUnit := rate.Num(), rate.Denom(), maxTicks/t.capacity
	if den.Int64() <= maxUnit {
		t.pace, t.unit = num.Int64(), den.Int64()
		return true
	}
	n := big.NewInt(maxUnit)
	t.pace = n.Mul(n, num).Quo(n, den).Int64()
	// Rounding the unit up slows the refill, which errs towards denying.
	t.unit = n.Mul(n, den).Add(n, num).Sub(n, big.NewInt(1)).Quo(n, num).Int64()
	return t.unit >= minRoundedUnit
}

// Interval returns the nanoseconds in which a bucket refills one unit.
func (t *Terms) Interval() float64 {
	return float64(t.unit) / float64(t.pace) * float64(time.Microsecond)
}
