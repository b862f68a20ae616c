package algorithms

import "math/bits"

// sub returns a-b, or 0 if that is negative.
func sub(a, b uint64) uint64 { return max(a, b) - b }

// saturatingMul returns a×b, or the largest uint64 if that overflows.
func saturatingMul(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	if hi != 0 {
		return 1<<64 - 1
	}
	return lo
}

// mulDiv returns a×b/c and its remainder, or the largest uint64 if that overflows.
func mulDiv(a, b, c uint64) (quo, rem uint64) {
	hi, lo := bits.Mul64(a, b)
	if hi >= c {
		return 1<<64 - 1, 0
	}
	return bits.Div64(hi, lo, c)
}

// mulDivUp is mulDiv rounded up, for results far from overflow.
func mulDivUp(a, b, c uint64) uint64 {
	quo, rem := mulDiv(a, b, c)
	return quo + min(rem, 1)
}

func gcd(a, b uint64) uint64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// divisor divides by a constant with one multiplication, exactly for every
// dividend below 2^63 (the method of Granlund and Montgomery).
type divisor struct {
	magic uint64
	shift uint
}

func newDivisor(d uint64) divisor {
	shift := uint(bits.Len64(d - 1))
	magic, _ := mulDiv(1<<63, 1<<shift, d)
	return divisor{magic + 1, shift}
}

func (d *divisor) divide(n uint64) uint64 {
	hi, _ := bits.Mul64(d.magic, n<<1)
	return hi >> (d.shift & 63)
}
