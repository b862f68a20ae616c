package algorithms

import "math/bits"

// A usage that was counted at one pace can be more than a word holds at another. It
// then stays an Entry, and this file drains it in 128 bits.

// Overflows reports whether e is more than a word holds.
func (p Pace) Overflows(e Entry) bool {
	most := int64(maxUsage / p.token)
	return e.Units > most || e.Units == most && e.Part > 0
}

// wide returns e in ticks, rounded up, less the given units.
func (p Pace) wide(e Entry, less int64) (hi, lo uint64) {
	hi, lo = bits.Mul64(uint64(e.Units-less), p.token)
	lo, carry := bits.Add64(lo, p.Owed(Entry{Part: e.Part, Of: e.Of}, 0), 0)
	return hi + carry, lo
}

// Repay returns what is left of e at now, once ticks have been given back as well.
func (p Pace) Repay(e Entry, now int64, ticks uint64) Entry {
	paidHi, paid := bits.Mul64(uint64(max(now-e.At, 0)), p.scale)
	paid, carry := bits.Add64(paid, ticks, 0)
	hi, lo := p.wide(e, 0)
	lo, borrow := bits.Sub64(lo, paid, 0)
	if hi, borrow = bits.Sub64(hi, paidHi+carry, borrow); borrow != 0 {
		return Entry{At: now}
	}
	units, part := bits.Div64(hi, lo, p.token)
	return Entry{At: now, Units: int64(units), Part: int64(part), Of: int64(p.token)}
}

// Until returns how long e takes to drain to units, which it exceeds. That saturates at 146 years.
func (p Pace) Until(e Entry, units int64) int64 {
	hi, lo := p.wide(e, units)
	if hi >= p.scale {
		return maxUsage
	}
	wait, part := bits.Div64(hi, lo, p.scale)
	return int64(min(min(wait, maxUsage)+min(part, 1), maxUsage))
}
