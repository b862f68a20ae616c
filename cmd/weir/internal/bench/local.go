package bench

import (
	"fmt"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/keygen"
	"github.com/weir/weir/internal/units"
)

const (
	// topSpeed is more calls a second than one goroutine makes.
	topSpeed = 2e8
	// leastCap is the engine's default cap on keys, which a larger run raises.
	leastCap = 4_000_000
)

// local is the engine in this process. The spent keys have a limiter of their
// own, of one call a year.
type local struct {
	open, spent *engine.Limiter
}

func newLocal(c Config, open *pool) (*local, error) {
	a, err := c.algorithm()
	if err != nil {
		return nil, err
	}
	limit := outOfReach(a, topSpeed*float64(c.Goroutines)*c.Duration.Seconds()*open.hottest())
	if c.Limit != "" {
		var bad *units.Error // not err, in which a nil *units.Error would not be nil
		if limit.Rate, limit.Per, bad = units.Rate(c.Limit); bad != nil {
			return nil, fmt.Errorf("--limit: %w", bad)
		}
	}
	l, room := new(local), engine.WithMaxKeys(max(leastCap, c.Keys))
	if l.open, err = engine.New(limit, room); err != nil {
		return nil, fmt.Errorf("--limit: %w", err)
	}
	if l.spent, err = engine.New(engine.Limit{Algorithm: a, Rate: 1, Per: 366 * 24 * time.Hour}, room); err != nil {
		l.open.Close()
		return nil, err
	}
	return l, nil
}

// outOfReach returns a limit that admits so many calls on a key. Where it can it
// is a daily one, under which keys stay in use and so in memory.
func outOfReach(a engine.Algorithm, calls float64) engine.Limit {
	daily := engine.Limit{Algorithm: a, Rate: 1000, Per: 24 * time.Hour}
	for float64(daily.Rate) < calls && daily.Validate() == nil {
		daily.Rate *= 10
	}
	// What neither drains nor counts by window would record each of the day's calls.
	if daily.Validate() != nil || !a.IsBucket() && !a.IsAligned() {
		return engine.Limit{Algorithm: a, Rate: 1e7, Per: 10 * time.Millisecond}
	}
	return daily
}

func (l *local) limiter(spent bool) *engine.Limiter {
	if spent {
		return l.spent
	}
	return l.open
}

func (l *local) limit(spent bool) limit {
	of := l.limiter(spent).Limit()
	return limit{algorithms: []engine.Algorithm{of.Algorithm}, rate: of.Rate, capacity: of.Capacity(), per: of.Per, ourClock: true}
}

func (l *local) caller(batch int) caller {
	switch {
	case batch > 1:
		return l.batchCaller(batch)
	case l.open.Limit().Algorithm.Delays(): // Allow would admit only calls that have no delay
		return l.take
	}
	return l.allow
}

func (l *local) allow(keys keygen.Block, spent bool) (admitted int, _ error) {
	limiter := l.limiter(spent)
	for i := range keys.Len() {
		if limiter.Allow(keys.Key(i)) {
			admitted++
		}
	}
	return admitted, nil
}

func (l *local) take(keys keygen.Block, spent bool) (admitted int, _ error) {
	limiter := l.limiter(spent)
	for i := range keys.Len() {
		if limiter.Take(keys.Key(i), 1).Allowed {
			admitted++
		}
	}
	return admitted, nil
}

func (l *local) batchCaller(batch int) caller {
	names, out := make([]string, batch), make([]engine.Decision, batch)
	return func(keys keygen.Block, spent bool) (admitted int, _ error) {
		for from, all := 0, keys.Len(); from < all; from += batch {
			n := min(batch, all-from)
			for i := range n {
				names[i] = keys.Key(from + i)
			}
			l.limiter(spent).TakeBatch(names[:n], 1, out[:n])
			for i := range n {
				if out[i].Allowed {
					admitted++
				}
			}
		}
		return admitted, nil
	}
}

func (l *local) bytesPerKey() float64 {
	var bytes, keys int64
	for _, stats := range []engine.Stats{l.open.Stats(), l.spent.Stats()} {
		if stats.Keys > 0 {
			bytes, keys = bytes+stats.Bytes, keys+stats.Keys
		}
	}
	return float64(bytes) / float64(max(keys, 1))
}

func (l *local) close() {
	l.open.Close()
	l.spent.Close()
}
