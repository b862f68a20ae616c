// Package model says what a limiter must answer. It is written to be read, not
// to be fast: fractions are exact, nothing is packed or cached, and it imports
// nothing of Weir's. Instants are Unix nanoseconds, and durations nanoseconds.
package model

import (
	"math"
	"math/big"
	"slices"
)

// Algorithm is the name that a rules file gives one.
type Algorithm string

// The algorithms.
const (
	TokenBucket    Algorithm = "token-bucket"
	LeakyBucket    Algorithm = "leaky-bucket"
	FixedWindow    Algorithm = "fixed-window"
	SlidingLog     Algorithm = "sliding-log"
	SlidingCounter Algorithm = "sliding-counter"
	Concurrent     Algorithm = "concurrent"
)

// IsBucket reports whether usage drains continuously.
func (a Algorithm) IsBucket() bool { return a == TokenBucket || a == LeakyBucket }

// Limit is what a key is allowed.
type Limit struct {
	Algorithm Algorithm
	Capacity  int64
	Ceiling   int64     // the usage at which debt saturates
	Refill    *big.Rat  // a bucket's units per nanosecond
	Period    int64     // a window's length
	Calendar  *Calendar // where a fixed window ends, if not at multiples of Period
}

// Never is the wait for a cost that cannot fit.
const Never = math.MaxInt64

const (
	longestWait = 1 << 62 // any other wait saturates here
	placeWait   = 1e9     // what a call that finds no place is told
)

// Decision is the answer to one call.
type Decision struct {
	Allowed                                  bool
	Remaining, RetryAfter, ResetAfter, Delay int64
}

// Verb is a way to ask for units.
type Verb string

// The verbs. A Reserve that is allowed is followed by a call of Hold.
const (
	Take    Verb = "Take"
	Reserve Verb = "Reserve"
	Peek    Verb = "Peek"
	Charge  Verb = "Charge"
	Allow   Verb = "Allow" // Take, but only with no Delay
)

// Key is one key at one instant. It is a value: methods return a new one.
type Key struct {
	limit  Limit
	now    int64
	level  *big.Rat // a bucket's usage
	counts []count  // a window's usage, oldest first
	resets int

	history []change // what has happened to a bucket since it was last rested
	// For SettleCautiously: a bucket's holds, oldest first, and what is left of the
	// usage at the last look.
	open []openHold
	seen *big.Rat
}

// New returns a rested key.
func New(limit Limit, now int64) Key {
	return Key{limit: limit, now: now, level: new(big.Rat), seen: new(big.Rat)}
}

// Reset returns k with no usage, and with nothing for its holds to refund.
func (k Key) Reset() Key {
	rested := New(k.limit, k.now)
	rested.resets = k.resets + 1
	return rested
}

// At returns k as it will be at an instant no earlier than its own.
func (k Key) At(now int64) Key {
	if now == k.now {
		return k
	}
	if k.limit.Algorithm.IsBucket() {
		return k.drain(now)
	}
	return k.expire(now)
}

// Under returns k with another limit, and the same usage up to that limit's ceiling.
func (k Key) Under(limit Limit) Key {
	k.limit = limit
	return k.Pour(new(big.Rat).Sub(lesser(k.level, whole(limit.Ceiling)), k.level))
}

// Switch returns k with the limit that a call brings, and all its usage.
func (k Key) Switch(limit Limit) Key {
	k.limit = limit
	return k
}

// Used returns the usage in whole units, rounded up. Costs and capacities are
// whole, so the rounding changes no comparison with them.
func (k Key) Used() int64 {
	if k.limit.Algorithm.IsBucket() {
		return ceil(k.level)
	}
	return k.counted(k.now)
}

// until returns the shortest wait after which at most the given units are used.
func (k Key) until(units int64) int64 {
	switch {
	case k.Used() <= units:
		return 0
	case k.limit.Algorithm.IsBucket():
		return k.untilDrained(units)
	case k.limit.Algorithm == Concurrent:
		return placeWait
	}
	return k.untilExpired(units)
}

// delay returns how long a call must wait for those queued ahead of it.
func (k Key) delay(verb Verb, cost int64) int64 {
	if k.limit.Algorithm != LeakyBucket || verb == Charge || cost == 0 {
		return 0
	}
	return k.until(0)
}

// retryAfter returns the shortest wait after which a call is admitted.
func (k Key) retryAfter(verb Verb, cost int64) int64 {
	switch {
	case cost < 0, cost > 0 && k.limit.Algorithm == Concurrent && verb != Reserve && verb != Peek:
		return Never
	case cost == 0 || verb == Charge:
		return 0
	case cost > k.limit.Capacity:
		return Never
	case verb == Allow:
		return max(k.until(k.limit.Capacity-cost), k.delay(verb, cost))
	}
	return k.until(k.limit.Capacity - cost)
}

// Admits reports whether a call is allowed.
func (k Key) Admits(verb Verb, cost int64) bool { return k.retryAfter(verb, cost) == 0 }

// Do makes a call.
func (k Key) Do(verb Verb, cost int64) (Key, Decision) {
	return k.Answer(verb, cost, k.Admits(verb, cost))
}

// Answer is Do with the outcome given. It lets the model follow a limiter that
// is entitled to either outcome, because its limit is rounded.
func (k Key) Answer(verb Verb, cost int64, allowed bool) (Key, Decision) {
	d := Decision{Allowed: allowed}
	if !allowed {
		d.RetryAfter = k.retryAfter(verb, cost)
	} else if d.Delay = k.delay(verb, cost); verb != Peek {
		k = k.spend(cost)
	}
	d.Remaining = max(k.limit.Capacity-k.Used(), 0)
	if k.limit.Algorithm != Concurrent {
		d.ResetAfter = k.until(0)
	}
	return k, d
}

func (k Key) spend(units int64) Key {
	if k.limit.Algorithm.IsBucket() {
		return k.Pour(whole(units))
	}
	return k.record(units)
}

// Equal reports whether two keys have the same usage.
func (k Key) Equal(other Key) bool {
	return k.level.Cmp(other.level) == 0 && slices.Equal(k.counts, other.counts)
}
