package fuzz_test

import (
	"flag"
	"math"
	"math/big"
	"math/bits"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/engine"
)

const (
	oneDay   = int64(24 * time.Hour)
	oneYear  = 365 * oneDay
	tenYears = 10*oneYear + 3*oneDay
	// lastInstant keeps a run short of 2262, where Unix nanoseconds end.
	lastInstant = 230 * oneYear
)

// forEachAlgorithm checks a property on the given number of cases for each
// algorithm, from a fixed seed. rapid's own flags override both.
func forEachAlgorithm(t *testing.T, cases int, property func(*rapid.T, engine.Algorithm)) {
	forEach(t, cases, engine.Algorithms(), property)
}

func forEach(t *testing.T, cases int, algorithms []engine.Algorithm, property func(*rapid.T, engine.Algorithm)) {
	for name, value := range map[string]int{"rapid.seed": 1, "rapid.checks": cases} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			if err := f.Value.Set(strconv.Itoa(value)); err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = f.Value.Set(f.DefValue) })
		}
	}
	for _, a := range algorithms {
		t.Run(a.String(), rapid.MakeCheck(func(t *rapid.T) { property(t, a) }))
	}
}

// drawIndex returns a number below n, without rapid's lean to small ones.
func drawIndex(t *rapid.T, label string, n int) int {
	return int(rapid.Uint64().Draw(t, label) * 0x9e3779b97f4a7c15 >> 33 % uint64(n))
}

func drawOneOf[T any](t *rapid.T, label string, choices ...T) T {
	return choices[drawIndex(t, label, len(choices))]
}

// drawUpTo returns a number from 1 to most: small, at the top, round, or of any magnitude.
func drawUpTo(t *rapid.T, label string, most int64) int64 {
	var n int64
	switch drawIndex(t, label+" kind", 5) {
	case 0, 1:
		n = rapid.Int64Range(1, 12).Draw(t, label)
	case 2:
		n = most - rapid.Int64Range(0, 2).Draw(t, label+" below the top")
	case 3:
		n = int64(math.Pow10(drawIndex(t, label+" zeros", 13)))
	default:
		top := int64(1) << drawIndex(t, label+" bits", bits.Len64(uint64(most)))
		n = top | rapid.Int64Range(0, top-1).Draw(t, label)
	}
	return min(max(n, 1), most)
}

func drawPeriod(t *rapid.T) time.Duration {
	const least, most = time.Millisecond, 366 * 24 * time.Hour
	if drawIndex(t, "odd period", 2) == 1 {
		return least - 1 + time.Duration(drawUpTo(t, "period", int64(most-least)+1))
	}
	return drawOneOf(t, "period", time.Second, least, 13*time.Second, time.Minute, 24*time.Hour, most)
}

// drawLimit returns a limit from anywhere in the documented range.
func drawLimit(t *rapid.T, a engine.Algorithm, per time.Duration) engine.Limit {
	limit := engine.Limit{Algorithm: a, Per: per}
	switch a {
	case engine.SlidingCounter:
		limit.Rate = drawUpTo(t, "rate", 1e8)
	case engine.Concurrent:
		limit.Rate, limit.Per = drawUpTo(t, "places", 1e12), 0
	case engine.FixedWindow, engine.SlidingLog:
		limit.Rate = drawUpTo(t, "rate", 1e12)
	default:
		limit.Rate = drawUpTo(t, "rate", min(1e12, int64(per)))
		if drawIndex(t, "has burst", 3) > 0 {
			limit.Burst = drawUpTo(t, "burst", scaled(73*oneYear, limit.Rate, int64(per), 1e12))
		}
	}
	return limit
}

// drawSuccessor returns a limit that SetLimit must accept after old.
func drawSuccessor(t *rapid.T, old engine.Limit) engine.Limit {
	if isBucket(old.Algorithm) && drawIndex(t, "new period", 2) == 1 {
		old.Per = drawPeriod(t)
	}
	return drawLimit(t, old.Algorithm, old.Per)
}

// drawCost favours the costs at which the answer changes.
func drawCost(t *rapid.T, capacity, remaining int64) int64 {
	switch drawIndex(t, "cost kind", 12) {
	case 0, 1:
		return 1
	case 2:
		return remaining
	case 3:
		return remaining + 1
	case 4:
		return capacity
	case 5:
		return drawOneOf(t, "odd cost", 0, -1, capacity+1, 2*capacity, math.MaxInt64, math.MinInt64)
	case 6, 7:
		return max(remaining/int64(2+drawIndex(t, "share", 6)), 1)
	}
	return drawUpTo(t, "cost", capacity)
}

// drawPause favours the time steps at which a limit's state turns.
func drawPause(t *rapid.T, limit engine.Limit, now, resetAfter int64) int64 {
	per, near := max(int64(limit.Per), 1), drawOneOf[int64](t, "offset", 0, -1, 1)
	switch drawIndex(t, "pause kind", 12) {
	case 0:
		return 1
	case 1:
		return max(per/limit.Rate+near, 0)
	case 2:
		return per + near
	case 3:
		return per - now%per + near
	case 4:
		return max(resetAfter+near, 0)
	case 5, 6, 7:
		return resetAfter / int64(2+drawIndex(t, "share", 9))
	case 8:
		// A window's number is stored in few bits, and must not wrap.
		return scaled(per, 1<<drawOneOf(t, "periods", 1, 7, 8, 22)+near, 1, tenYears)
	case 9:
		return drawUpTo(t, "long pause", tenYears)
	}
	return drawUpTo(t, "pause", per)
}

func drawStart(t *rapid.T) time.Time {
	const recent = 1_800_000_000 * int64(time.Second)
	return time.Unix(0, drawOneOf(t, "era", recent, recent, 0)+drawUpTo(t, "start", oneYear)-1)
}

// scaled returns n×num/den, or most if that is less.
func scaled(n, num, den, most int64) int64 {
	r := new(big.Int).Mul(big.NewInt(n), big.NewInt(num))
	if r.Quo(r, big.NewInt(den)).Cmp(big.NewInt(most)) > 0 {
		return most
	}
	return r.Int64()
}

func isBucket(a engine.Algorithm) bool { return a == engine.TokenBucket || a == engine.LeakyBucket }
