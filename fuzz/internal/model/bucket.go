package model

import (
	"math/big"
	"slices"
)

// Pour adds units, which may be a fraction or negative, to a bucket's usage.
// The result is at least 0, and does not rise past the ceiling.
func (k Key) Pour(units *big.Rat) Key {
	most := whole(k.limit.Ceiling)
	if k.level.Cmp(most) > 0 {
		most = k.level
	}
	level := atLeastZero(lesser(new(big.Rat).Add(k.level, units), most))
	if by := new(big.Rat).Sub(level, k.level); level.Sign() == 0 {
		k.history = nil // lower costs would leave the key rested too
	} else if by.Sign() != 0 {
		k.history = append(slices.Clip(k.history), change{units: by})
	}
	k.level, k.seen = level, lesser(k.seen, level)
	return k
}

func (k Key) drain(now int64) Key {
	refill := new(big.Rat).Mul(whole(k.now-now), k.limit.Refill)
	k.seen = atLeastZero(new(big.Rat).Add(k.seen, refill))
	k = k.Pour(refill)
	k.now = now
	return k
}

func (k Key) untilDrained(units int64) int64 {
	excess := new(big.Rat).Sub(k.level, whole(units))
	return ceil(lesser(excess.Quo(excess, k.limit.Refill), whole(longestWait)))
}

func whole(n int64) *big.Rat { return new(big.Rat).SetInt64(n) }

func atLeastZero(r *big.Rat) *big.Rat {
	if r.Sign() < 0 {
		return new(big.Rat)
	}
	return r
}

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
