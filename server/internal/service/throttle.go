package service

import (
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
)

// ThrottleLimit names the limit that holds the keys of [Service.QueueThrottle].
const ThrottleLimit = "cl.throttle"

// throttleSpec is that limit unless the rules define it. Every call brings a rate, so it has none.
var throttleSpec = limits.Spec{
	Name: ThrottleLimit, Terms: limits.Terms{Limit: engine.Limit{Rate: 1, Per: time.Second}, Unlimited: true}, BuiltIn: true,
}

// Throttle is a token bucket as redis-cell describes one. It holds MaxBurst+1 units,
// and gains one in every Seconds/Count, rounded down to whole nanoseconds.
type Throttle struct{ MaxBurst, Count, Seconds int64 }

// throttleRate remembers the Limiter that a Throttle gave. A reload replaces from.
type throttleRate struct {
	Throttle
	from, under *limits.Limiter
	current     bool // from has been looked up since the pipeline was reset
	text        []byte
}

// The engine's bounds on a bucket, which are checked here so that an error can name the caller's own figures.
const (
	longestPeriod = 366 * 24 * time.Hour
	longestRefill = 1 << 61 // in nanoseconds
	mostUnits     = 1_000_000_000_000
)

var (
	errZeroRate = errors.New("Zero rates are not supported") //nolint:staticcheck // Callers match redis-cell's words.
	errNegative = errors.New("max_burst, count, period and quantity cannot be negative")
	errSlowRate = errors.New("the period can be at most 292 years, and period / count at most 366 days")
	errBigBurst = errors.New("max_burst must be below 10^12, and refill within 73 years")
)

// QueueThrottle adds a call that takes quantity units from a key under the given bucket. Each
// database has keys of its own. A quantity that can never fit is a denial, not an error.
func (s *Service) QueueThrottle(p *Pipeline, database int, key []byte, t Throttle, quantity int64) error {
	if quantity < 0 {
		return errNegative
	}
	if len(key) > MaxKey {
		return CheckKey("key", view.String(key))
	}
	last := &p.lastRate
	if !last.current || t != last.Throttle {
		if err := last.set(s.Set.Limiter(ThrottleLimit), t); err != nil {
			return err
		}
	}
	p.add(last.under, p.throttleKey(database, key), quantity, false, "")
	return nil
}

func (p *Pipeline) throttleKey(database int, text []byte) keys.Key {
	if database == 0 {
		return keys.FromText(text)
	}
	start := len(p.keys)
	p.keys = keys.Part{Kind: keys.Value, Name: "db" + strconv.Itoa(database)}.Append(append(p.keys, keys.Marker), view.String(text))
	return p.keys[start:]
}

func (r *throttleRate) set(from *limits.Limiter, t Throttle) error {
	if r.current = from == r.from && t == r.Throttle; r.current {
		return nil
	}
	count, per, err := t.rate()
	if err != nil {
		return err
	}
	r.text = append(strconv.AppendInt(append(strconv.AppendInt(r.text[:0], count, 10), '/'), int64(per), 10), "ns"...)
	under, err := from.Under(limits.Rate{Rate: view.String(r.text), Burst: t.MaxBurst + 1})
	if err == nil {
		r.Throttle, r.from, r.under, r.current = t, from, under, true
	}
	return err
}

// rate returns a count and a period that give exactly t's interval between units. They
// are t's own if those do, since operators see them.
func (t Throttle) rate() (count int64, per time.Duration, _ error) {
	switch {
	case min(t.MaxBurst, t.Count, t.Seconds) < 0:
		return 0, 0, errNegative
	case t.Count == 0:
		return 0, 0, errZeroRate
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
