package model

import "math/big"

// Pour adds units, which may be a fraction or negative, to a bucket's usage.
// The result is kept between 0 and the ceiling.
func (k Key) Pour(units *big.Rat) Key {
	k.level = lesser(new(big.Rat).Add(k.level, units), whole(k.limit.Ceiling))
	if k.level.Sign() < 0 {
		k.level = new(big.Rat)
	}
	return k
}

func (k Key) drain(now int64) Key {
	k = k.Pour(new(big.Rat).Mul(whole(k.now-now), k.limit.Refill))
	k.now = now
	return k
}

func (k Key) untilDrained(units int64) int64 {
	excess := new(big.Rat).Sub(k.level, whole(units))
	return ceil(excess.Quo(excess, k.limit.Refill))
}

func whole(n int64) *big.Rat { return new(big.Rat).SetInt64(n) }

func lesser(a, b *big.Rat) *big.Rat {
	if a.Cmp(b) < 0 {
		return a
	}
	return b
}

func ceil(r *big.Rat) int64 { return divideUp(r.Num(), r.Denom()) }

// divideUp returns a/b rounded up. Neither is negative.
func divideUp(a, b *big.Int) int64 {
	quo, rem := new(big.Int).QuoRem(a, b, new(big.Int))
	if quo.Add(quo, big.NewInt(int64(rem.Sign()))); !quo.IsInt64() {
		panic("model: a result does not fit in 64 bits")
	}
	return quo.Int64()
}
