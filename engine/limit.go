package engine

import (
	"fmt"
	"math"
	"time"

	"github.com/weir/weir/algorithms"
)

// Algorithm selects how a limit is counted. The values are stored in
// snapshots, so they never change.
type Algorithm uint8

const (
	// TokenBucket starts with Burst units and refills continuously at the rate.
	TokenBucket Algorithm = iota
	// LeakyBucket is a queue of Burst places that drains at the rate. Take
	// admits with a Delay that the caller waits out, which spaces calls evenly.
	LeakyBucket
	// FixedWindow admits Rate units in each period of Unix time.
	FixedWindow
	// SlidingLog admits Rate units in any one period, exactly. It is the only
	// algorithm whose memory grows with a key's use.
	SlidingLog
	// SlidingCounter estimates the last period's usage from the counts of two
	// fixed windows.
	SlidingCounter
)

var registry = [...]struct {
	name string
	rule func(algorithms.Limit) (algorithms.Rule, error)
}{
	TokenBucket:    {"token-bucket", algorithms.NewTokenBucket},
	LeakyBucket:    {"leaky-bucket", algorithms.NewLeakyBucket},
	FixedWindow:    {"fixed-window", algorithms.NewFixedWindow},
	SlidingLog:     {"sliding-log", algorithms.NewSlidingLog},
	SlidingCounter: {"sliding-counter", algorithms.NewSlidingCounter},
}

// Algorithms returns every Algorithm.
func Algorithms() []Algorithm {
	all := make([]Algorithm, len(registry))
	for i := range all {
		all[i] = Algorithm(i)
	}
	return all
}

// String returns the name that a rules file uses, such as "token-bucket".
func (a Algorithm) String() string {
	if int(a) < len(registry) {
		return registry[a].name
	}
	return fmt.Sprintf("Algorithm(%d)", uint8(a))
}

// Limit allows each key Rate units in every Per.
//
// Per is from 1 ms to 366 days, and Rate from 1 to 10^12. A sliding counter's
// Rate is at most 10^8. A bucket refills at most 10^9 a second, and must refill
// its Burst within 73 years.
type Limit struct {
	Algorithm Algorithm
	Rate      int64
	Per       time.Duration
	// Burst is a bucket's size; 0 means Rate. The other algorithms have none.
	Burst int64
}

// Capacity returns the most that a rested key may take at once.
func (l Limit) Capacity() int64 {
	if l.Burst > 0 {
		return l.Burst
	}
	return l.Rate
}

// Validate returns the error that New would return for l.
func (l Limit) Validate() error {
	_, err := l.rule(defaultMaxEntries)
	return err
}

func (l Limit) rule(maxEntries int) (algorithms.Rule, error) {
	if int(l.Algorithm) >= len(registry) {
		return nil, fmt.Errorf("invalid limit: unknown %v", l.Algorithm)
	}
	rule, err := registry[l.Algorithm].rule(algorithms.Limit{Rate: l.Rate, Per: int64(l.Per), Burst: l.Burst, MaxEntries: maxEntries})
	if err != nil {
		return nil, fmt.Errorf("invalid %v limit: %w", l.Algorithm, err)
	}
	return rule, nil
}

// Never is the RetryAfter of a cost that can never fit: one that is negative,
// or above the capacity.
const Never time.Duration = math.MaxInt64

// Decision is the answer to one call.
type Decision struct {
	Allowed bool
	// Remaining is the whole units that could be taken now, from 0 to the capacity.
	Remaining int64
	// RetryAfter is 0 if the call was allowed, and else the shortest wait after
	// which the same call fits, or Never.
	RetryAfter time.Duration
	// ResetAfter is the time until the key is fully rested.
	ResetAfter time.Duration
	// Delay is how long a call that a leaky bucket allowed must wait for its turn.
	Delay time.Duration
}

// set fills d, unless it is nil. A Decision is too large for the compiler to
// keep in registers, so it is written once, in place.
func (d *Decision) set(v algorithms.Verdict) {
	if d != nil {
		d.Allowed, d.Remaining = v.RetryAfter == 0, v.Remaining
		d.RetryAfter, d.ResetAfter, d.Delay = time.Duration(v.RetryAfter), time.Duration(v.ResetAfter), time.Duration(v.Delay)
	}
}
