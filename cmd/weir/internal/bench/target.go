package bench

import (
	"math"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/keygen"
)

// target is what a run loads: the engine or a daemon.
type target interface {
	// caller returns a way to make requests of batch keys, for one goroutine.
	caller(batch int) caller
	// limit returns the limit on the open keys, or on the spent ones.
	limit(spent bool) limit
	// bytesPerKey returns the memory that a key takes, or 0 if that is not known.
	bytesPerKey() float64
	close()
}

// caller decides on keys. On an open key a call costs 1. On a spent key it costs
// the whole capacity, so the first spends it, and it fits again only at rest.
type caller func(keys keygen.Block, spent bool) (admitted int, err error)

// limit is what is known of a target's limit.
type limit struct {
	algorithms     []engine.Algorithm // those that it may have
	rate, capacity int64              // the rate is 0 if not known
	per            time.Duration      // 0 if not known
	ourClock       bool               // whether we know when its windows begin
}

// cost returns the cost of a call on an open key, or on a spent one.
func (l limit) cost(spent bool) int64 {
	if spent {
		return l.capacity
	}
	return 1
}

// allows returns the most units that one key may be granted between two instants.
func (l limit) allows(from, to time.Time) float64 {
	if l.rate == 0 {
		return math.Inf(1)
	}
	periods := float64(to.Sub(from)) / float64(max(l.per, time.Millisecond)) // no period is shorter
	most := 0.0
	for _, a := range l.algorithms {
		switch {
		case a.IsBucket():
			most = max(most, float64(l.capacity)+float64(l.rate)*periods)
		case a.IsAligned():
			windows := math.Ceil(periods) + 1
			if l.ourClock {
				windows = float64(to.UnixNano()/int64(l.per) - from.UnixNano()/int64(l.per) + 1)
			}
			most = max(most, float64(l.rate)*windows)
		default: // no period, wherever it starts, holds more than the rate
			most = max(most, float64(l.rate)*(math.Floor(periods)+1))
		}
	}
	return math.Floor(most)
}
