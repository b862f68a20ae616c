package limits

import (
	"errors"
	"math"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/units"
)

// ThrottleLimit names the limit that holds the keys of redis-cell's CL.THROTTLE.
const ThrottleLimit = "cl.throttle"

// ThrottleSpec is that limit unless the rules define it. Every call brings a rate, so it has none.
var ThrottleSpec = Spec{Name: ThrottleLimit, Terms: Terms{Limit: engine.Limit{Rate: 1, Per: time.Second}, Unlimited: true}, BuiltIn: true}

// Throttle is a token bucket as redis-cell describes one. It holds MaxBurst+1 units,
// and gains one in every Seconds/Count, rounded down to whole nanoseconds.
type Throttle struct{ MaxBurst, Count, Seconds int64 }

// The engine's bounds on a bucket, which are checked here so that an error can name the caller's own figures.
const (
	longestPeriod = 366 * 24 * time.Hour
	longestRefill = 1 << 61 // in nanoseconds
	mostUnits     = 1_000_000_000_000
)

// ErrNegativeThrottle refuses a negative figure in a call of CL.THROTTLE.
var ErrNegativeThrottle = errors.New("max_burst, count, period and quantity cannot be negative")

var (
	errZeroRate = errors.New("Zero rates are not supported") //nolint:staticcheck // Callers match redis-cell's words.
	errSlowRate = errors.New("the period can be at most 292 years, and period / count at most 366 days")
	errBigBurst = errors.New("max_burst must be below 10^12, and refill within 73 years")
)

// UnderThrottle is [Limiter.Under] for a Throttle. The rate's label has the caller's own figures.
func UnderThrottle(l *Limiter, t Throttle) (*Limiter, error) {
	if t.Count == 0 { // the zero Throttle would read as none
		return nil, errZeroRate
	}
	return l.cached(origin{from: l, throttle: t})
}

// ThrottleOf returns the Throttle that l is under, if UnderThrottle made it.
func ThrottleOf(l *Limiter) (t Throttle, ok bool) {
	return l.origin.throttle, l.origin.throttle.Count != 0
}

func (l *Limiter) deriveThrottle(t Throttle) (*Limiter, error) {
	count, per, err := t.rate()
	if err != nil {
		return nil, err
	}
	under, err := l.derive(Rate{Rate: units.FormatRate(count, per), Burst: t.MaxBurst + 1})
	if err == nil {
		under.origin = origin{from: l, throttle: t}
		under.labels.Rate = units.FormatRate(t.Count, time.Duration(t.Seconds)*time.Second)
	}
	return under, err
}

// rate returns a count and a period that give exactly t's interval between units.
func (t Throttle) rate() (count int64, per time.Duration, _ error) {
	switch {
	case min(t.MaxBurst, t.Count, t.Seconds) < 0:
		return 0, 0, ErrNegativeThrottle
	case t.Seconds > math.MaxInt64/int64(time.Second):
		return 0, 0, errSlowRate
	}
	per = time.Duration(t.Seconds) * time.Second
	switch interval := per / time.Duration(t.Count); {
	case interval == 0:
		return 0, 0, errZeroRate
	case interval > longestPeriod:
		return 0, 0, errSlowRate
	case t.MaxBurst >= min(mostUnits, int64(longestRefill/interval)):
		return 0, 0, errBigBurst
	case per%time.Duration(t.Count) == 0 && per <= longestPeriod && t.Count <= mostUnits:
		return t.Count, per, nil
	case interval < time.Millisecond: // the engine's shortest period
		return int64(time.Millisecond), interval * time.Millisecond, nil
	default:
		return 1, interval, nil
	}
}
