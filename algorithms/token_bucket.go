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
)

// bucket is the generic cell rate algorithm (GCRA). A word is the instant at
// which the key will be rested, in ticks since the base, plus 1 so that it is
// never 0. Usage is how far that instant lies ahead of now.
//
// The tick is chosen so that both a nanosecond and a token's refill time are
// whole numbers of ticks, which makes every operation exact.
type bucket struct {
	base     int64
	scale    uint64 // ticks in a nanosecond
	token    uint64 // ticks in one unit of cost
	capacity uint64 // in ticks
	ceiling  uint64 // in ticks
	rounded  bool

	byScale, byToken divisor
}

// NewTokenBucket returns a bucket that starts with Burst units and refills
// continuously at the rate.
func NewTokenBucket(l Limit) (CompiledLimit, error) { return newBucket(l) }

func newBucket(l Limit) (*bucket, error) {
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
	b := &bucket{scale: rate / g, token: per / g}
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

func (b *bucket) Traits() Traits {
	return Traits{
		Capacity: int64(b.capacity / b.token),
		Ceiling:  int64(b.ceiling / b.token),
		Span:     int64(maxSpan / b.scale),
		Lifetime: b.nanos(b.token),
		Rounded:  b.rounded,
	}
}

func (b *bucket) Meter(base int64, _ int) Meter { return b.withBase(base) }

func (b bucket) withBase(base int64) *bucket {
	b.base = base
	return &b
}

// ticks converts an instant to the scale of a word.
func (b *bucket) ticks(now int64) uint64 { return uint64(now-b.base)*b.scale + 1 }

// nanos returns the time that it takes to refill the given ticks, rounded up.
func (b *bucket) nanos(ticks uint64) int64 { return int64(b.byScale.divide(ticks + b.scale - 1)) }

// drain returns how many of the used ticks are left after elapsed nanoseconds.
// It does not overflow, however long that is.
func (b *bucket) drain(used uint64, elapsed int64) uint64 {
	return sub(used, saturatingMul(uint64(max(elapsed, 0)), b.scale))
}

func (b *bucket) Step(word uint64, now, cost int64, mode Mode) (uint64, Outcome) {
	var out Outcome
	t := b.ticks(now)
	rested := max(word, t)
	next := rested + uint64(cost)*b.token
	switch {
	case mode&Charge != 0:
		word = min(next, t+b.ceiling)
		rested = word
	case next > t+b.capacity:
		out.RetryAfter = b.nanos(next - t - b.capacity)
	case mode&Peek == 0:
		word, rested = next, next
	}
	if mode&RetryAfterOnly == 0 {
		out.Remaining, out.ResetAfter = int64(b.byToken.divide(sub(t+b.capacity, rested))), b.nanos(rested-t)
	}
	return word, out
}

func (b *bucket) entry(used uint64, at int64) Entry {
	return Entry{At: at, Units: int64(used / b.token), Part: int64(used % b.token), Of: int64(b.token)}
}

// ticksLeft returns how much of e's usage has not drained by now, in ticks. A
// fraction of a tick is rounded up if up is set, and else down.
func (b *bucket) ticksLeft(e Entry, now int64, up bool) uint64 {
	part, rem := mulDiv(uint64(e.Part), b.token, uint64(max(e.Of, 1)))
	if up && rem > 0 {
		part++
	}
	whole := min(saturatingMul(uint64(e.Units), b.token), b.ceiling)
	return b.drain(min(whole+min(part, b.token), b.ceiling), now-e.At)
}

// Receipt is the key's usage just after the Step.
func (b *bucket) Receipt(word uint64, now int64) Entry { return b.entry(b.Usage(word, now), now) }

func (b *bucket) AgeReceipt(receipt Entry, to int64) Entry {
	return b.entry(b.ticksLeft(receipt, to, false), max(to, receipt.At))
}

// Refund gives back at most the part of the receipt's usage that has not drained
// yet. Refill has already returned the rest.
func (b *bucket) Refund(word uint64, now int64, receipt Entry, units int64) uint64 {
	return word - min(saturatingMul(uint64(units), b.token), b.ticksLeft(receipt, now, false), b.Usage(word, now))
}

func (b *bucket) Usage(word uint64, now int64) uint64 { return b.drain(sub(word, 1), now-b.base) }

func (b *bucket) CarryOver(from Meter, word uint64, since int64) uint64 {
	old := from.(*bucket)
	if old.token == b.token && old.scale == b.scale {
		return 1 + old.Usage(word, b.base)
	}
	return 1 + b.ticksLeft(old.Receipt(word, since), b.base, true)
}

func (b *bucket) Export(dst []Entry, word uint64, now int64) ([]Entry, bool) {
	if used := b.Usage(word, now); used > 0 {
		dst = append(dst, b.entry(used, now))
	}
	return dst, true
}

func (b *bucket) Import(entries []Entry) uint64 {
	var used uint64
	for _, e := range entries {
		used = min(used+b.ticksLeft(e, b.base, true), b.ceiling)
	}
	return 1 + used
}
