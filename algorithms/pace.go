package algorithms

import "math/bits"

// Pace is how fast a bucket drains, and the ticks in which it counts. It is all
// that is needed to read a usage; only admitting needs a capacity too.
type Pace struct {
	scale uint64 // ticks in a nanosecond
	token uint64 // ticks in one unit of cost
}

// NewPace is the inverse of [Pace.Parts]. It reports false for a pace that no bucket has.
func NewPace(scale, token int64) (Pace, bool) {
	return Pace{uint64(scale), uint64(token)}, scale > 0 && scale <= maxScale && scale <= token && token <= maxCapacity
}

// Parts returns the ticks in a nanosecond and in a unit.
func (p Pace) Parts() (scale, token int64) { return int64(p.scale), int64(p.token) }

// Faster returns whichever of the two drains more units a second. The zero Pace is never that.
func (p Pace) Faster(other Pace) Pace {
	hi, lo := bits.Mul64(p.scale, other.token)
	otherHi, otherLo := bits.Mul64(other.scale, p.token)
	if p.scale == 0 || otherHi > hi || otherHi == hi && otherLo > lo {
		return other
	}
	return p
}

// OriginStep divides every [Pace.Origin].
const OriginStep = maxCapacity / maxScale

// Origin returns the instant from which a word that is written at now counts, if it
// has no Meter. It is the same for a stretch of time that the word can span.
func (p Pace) Origin(now int64) int64 { return now &^ (maxCapacity>>bits.Len64(p.scale-1) - 1) }

// Word returns the word for ticks that are used at now, counted from the Origin.
func (p Pace) Word(ticks uint64, now int64) uint64 {
	return 1 + ticks + uint64(now-p.Origin(now))*p.scale
}

// Drain returns how many of the used ticks are left after elapsed nanoseconds.
// It does not overflow, however long that is.
func (p Pace) Drain(used uint64, elapsed int64) uint64 {
	return sub(used, saturatingMul(uint64(max(elapsed, 0)), p.scale))
}

// saturate lowers ticks to the ceiling: the most whole units that a word holds.
func (p Pace) saturate(ticks uint64) uint64 {
	if ticks <= maxUsage-p.token {
		return ticks
	}
	return min(ticks, maxUsage/p.token*p.token)
}

// Ticks converts units to ticks, up to the ceiling.
func (p Pace) Ticks(units int64) uint64 { return p.saturate(saturatingMul(uint64(units), p.token)) }

// Entry returns used ticks, at an instant, as units.
func (p Pace) Entry(used uint64, at int64) Entry {
	return Entry{At: at, Units: int64(used / p.token), Part: int64(used % p.token), Of: int64(p.token)}
}

func (p Pace) ticksLeft(e Entry, now int64, up bool) uint64 {
	var part, rem uint64
	if e.Part != 0 {
		part, rem = mulDiv(uint64(e.Part), p.token, uint64(e.Of))
	}
	if up && rem > 0 {
		part++
	}
	return p.Drain(p.saturate(p.Ticks(e.Units)+min(part, p.token)), now-e.At)
}

// Left returns how many whole ticks of e's usage have not drained by now.
func (p Pace) Left(e Entry, now int64) uint64 { return p.ticksLeft(e, now, false) }

// Owed is Left with a part of a tick rounded up, which is how a key's usage is converted.
func (p Pace) Owed(e Entry, now int64) uint64 { return p.ticksLeft(e, now, true) }

// AgeReceipt returns what is left of a receipt at the instant to, when another pace replaces this one.
func (p Pace) AgeReceipt(receipt Entry, to int64) Entry {
	return p.Entry(p.Left(receipt, to), max(to, receipt.At))
}
