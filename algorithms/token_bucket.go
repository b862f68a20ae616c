package algorithms

import (
	"fmt"
	"time"
)

const (
	// A word is a time plus a usage, and each gets half of its range. The capacity
	// may take half of the usage's part, which leaves as much for debt.
	maxUsage    = 1 << 62
	maxCapacity = maxUsage / 2
	// A token is about this many ticks or more, so that rounding to a whole
	// tick errs by under one part in a million.
	minToken = 1 << 20
	// With more ticks to the nanosecond, a Meter would last under a second.
	maxScale = 1 << 32
	// Unused is the least of the 2^32 highest words, which no bucket writes.
	Unused = 1<<63 - 1<<32
)

// Bucket is the generic cell rate algorithm (GCRA). A word is the instant at
// which the key will be rested, in ticks since the base, plus 1 so that it is
// never 0. Usage is how far that instant lies ahead of now.
//
// The tick is chosen so that both a nanosecond and a token's refill time are
// whole numbers of ticks, which makes every operation exact.
type Bucket struct {
	base int64
	Pace
	capacity uint64 // in ticks
	ceiling  uint64 // in ticks
	rounded  bool

	byScale, byToken divisor
}

// NewTokenBucket returns a bucket that starts with Burst units and refills
// continuously at the rate.
func NewTokenBucket(l Limit) (CompiledLimit, error) { return newBucket(l) }

func newBucket(l Limit) (*Bucket, error) {
	if err := l.check(maxCount); err != nil {
		return nil, err
	}
	if l.Rate > l.Per {
		return nil, fmt.Errorf("the Rate is %d per %v; a bucket refills at most 1000000000 a second", l.Rate, time.Duration(l.Per))
	}
	if l.Burst == 0 {
		l.Burst = l.Rate
	}
	rate, per, burst := uint64(l.Rate), uint64(l.Per), uint64(l.Burst)
	if most := min(maxCount, maxCapacity/mulDivUp(per, 1, rate)); l.Burst < 0 || burst > most {
		return nil, fmt.Errorf("the Burst is %d; at this rate it must be from 1 to %d (at most 10^12, and refilled within 73 years)", l.Burst, most)
	}

	g := gcd(per, rate)
	b := &Bucket{Pace: Pace{rate / g, per / g}}
	if maxToken := maxCapacity / burst; b.token <= maxToken && b.scale <= maxScale {
		finer := mulDivUp(minToken, 1, b.token)
		b.scale, b.token = b.scale*finer, b.token*finer
	} else {
		// No exact tick fits. Take a fine one that does, and round the token up.
		b.scale, _ = mulDiv(maxToken, rate, per)
		b.scale = min(b.scale, minToken)
		b.token, b.rounded = mulDivUp(per, b.scale, rate), true
	}
	b.capacity, b.ceiling = burst*b.token, maxUsage/b.token*b.token
	b.byScale, b.byToken = newDivisor(b.scale), newDivisor(b.token)
	return b, nil
}

// AsBucket returns the Bucket of a token or leaky bucket's limit, and else nil.
func AsBucket(l CompiledLimit) *Bucket {
	if q, ok := l.(*leakyBucket); ok {
		return &q.Bucket
	}
	b, _ := l.(*Bucket)
	return b
}

// Traits implements [CompiledLimit].
func (b *Bucket) Traits() Traits {
	return Traits{
		Capacity: int64(b.capacity / b.token),
		Ceiling:  int64(b.ceiling / b.token),
		Span:     int64(maxSpan / b.scale),
		Lifetime: b.nanos(b.token),
		Rounded:  b.rounded,
	}
}

// Meter implements [CompiledLimit].
func (b *Bucket) Meter(base int64, _ int) Meter { return b.withBase(base) }

func (b Bucket) withBase(base int64) *Bucket {
	b.base = base
	return &b
}

// instant converts now to the scale of a word.
func (b *Bucket) instant(now int64) uint64 { return uint64(now-b.base)*b.scale + 1 }

// nanos returns the time that it takes to refill the given ticks, rounded up.
func (b *Bucket) nanos(ticks uint64) int64 { return int64(b.byScale.divide(ticks + b.scale - 1)) }

// Try is the heart of Step, small enough to be inlined. It returns the word that has taken the cost,
// and the ticks that the key lacks for it, which are not positive if it fits.
func (b *Bucket) Try(word uint64, now, cost int64) (next uint64, lack int64) {
	t := b.instant(now)
	next = max(word, t) + uint64(cost)*b.token
	return next, int64(next - t - b.capacity)
}

// RefillsWithin reports whether so many ticks take no longer than d, which is a second at most.
func (b *Bucket) RefillsWithin(ticks, d int64) bool { return uint64(ticks) <= uint64(d)*b.scale }

// Step implements [Meter].
func (b *Bucket) Step(word uint64, now, cost int64, mode Mode) (uint64, Outcome) {
	var out Outcome
	t := b.instant(now)
	rested := max(word, t)
	next, lack := b.Try(word, now, cost)
	switch {
	case mode&Charge != 0:
		word = min(next, t+b.ceiling)
		rested = word
	case lack > 0:
		out.RetryAfter = b.nanos(uint64(lack))
	case mode&Peek == 0:
		word, rested = next, next
	}
	if mode&RetryAfterOnly == 0 {
		out.Remaining, out.ResetAfter = int64(b.byToken.divide(sub(t+b.capacity, rested))), b.nanos(rested-t)
	}
	return word, out
}

// RefillTime returns how long the units take to refill, up to the ceiling.
func (b *Bucket) RefillTime(units int64) int64 { return b.nanos(b.Ticks(units)) }

// Receipt is the key's usage just after the Step.
func (b *Bucket) Receipt(word uint64, now int64) Entry { return b.Entry(b.Usage(word, now), now) }

// Refund gives back at most the part of the receipt's usage that has not drained
// yet. That is a bound only until another refund; see [Ledger].
func (b *Bucket) Refund(word uint64, now int64, receipt Entry, units int64) uint64 {
	return word - min(saturatingMul(uint64(units), b.token), b.Left(receipt, now), b.Usage(word, now))
}

// Usage implements [Meter].
func (b *Bucket) Usage(word uint64, now int64) uint64 { return b.Drain(sub(word, 1), now-b.base) }

// CarryOver implements [Meter].
func (b *Bucket) CarryOver(from Meter, word uint64, since int64) uint64 {
	old := from.(*Bucket)
	if old.Pace == b.Pace {
		return 1 + old.Usage(word, b.base)
	}
	return 1 + b.Owed(old.Receipt(word, since), b.base)
}

// Export implements [Meter].
func (b *Bucket) Export(dst []Entry, word uint64, now int64) ([]Entry, bool) {
	if used := b.Usage(word, now); used > 0 {
		dst = append(dst, b.Entry(used, now))
	}
	return dst, true
}

// Import implements [Meter].
func (b *Bucket) Import(entries []Entry) uint64 {
	var used uint64
	for _, e := range entries {
		used = min(used+b.Owed(e, b.base), b.ceiling)
	}
	return 1 + used
}
