package engine_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/engine"
)

// These benchmarks are for profiling. The comparison with other limiters is
// the benchmarks module.

// visits returns a power of two of seeded picks among n addresses, with their
// bytes laid out in visiting order.
func visits(n int) []string {
	rng := rand.New(rand.NewPCG(1, uint64(n)))
	keys := make([]string, 1<<16)
	if n > 10_000 {
		keys = make([]string, 1<<22)
	}
	var all strings.Builder
	all.Grow(16 * len(keys))
	for i := range keys {
		k, start := rng.IntN(n)*7919+10<<24, all.Len()
		fmt.Fprintf(&all, "%d.%d.%d.%d", byte(k>>24), byte(k>>16), byte(k>>8), int64(k)%256+int64(k)>>32<<8)
		keys[i] = all.String()[start:]
	}
	return keys
}

func generous(a engine.Algorithm) engine.Limit {
	switch a {
	case engine.SlidingCounter:
		return engine.Limit{Algorithm: a, Rate: 1e8, Per: 100 * time.Millisecond}
	case engine.SlidingLog:
		return engine.Limit{Algorithm: a, Rate: 1e6, Per: time.Millisecond}
	case engine.LeakyBucket:
		return engine.Limit{Algorithm: a, Rate: 1e9, Per: time.Second}
	}
	return engine.Limit{Algorithm: a, Rate: 1e12, Per: 24 * time.Hour}
}

func eachShape(b *testing.B, run func(b *testing.B, lim *engine.Limiter, keys []string)) {
	for _, n := range []int{1, 10_000, 1_000_000} {
		for _, a := range engine.Algorithms() {
			b.Run(fmt.Sprintf("%v/%d", a, n), func(b *testing.B) {
				lim, keys := newLimiter(b, generous(a)), visits(n)
				for _, key := range keys {
					lim.Allow(key)
				}
				b.ReportAllocs()
				b.ResetTimer()
				run(b, lim, keys)
			})
		}
	}
}

func BenchmarkAllow(b *testing.B) {
	eachShape(b, func(b *testing.B, lim *engine.Limiter, keys []string) {
		for i := range b.N {
			if !lim.Allow(keys[i&(len(keys)-1)]) {
				b.Fatal("denied")
			}
		}
	})
}

func BenchmarkTake(b *testing.B) {
	eachShape(b, func(b *testing.B, lim *engine.Limiter, keys []string) {
		for i := range b.N {
			if !lim.Take(keys[i&(len(keys)-1)], 1).Allowed {
				b.Fatal("denied")
			}
		}
	})
}

func BenchmarkReserveSettle(b *testing.B) {
	for _, actual := range []int64{1, 2} {
		b.Run(fmt.Sprintf("%d of 2", actual), func(b *testing.B) {
			eachShape(b, func(b *testing.B, lim *engine.Limiter, keys []string) {
				for i := range b.N {
					if h, _ := lim.Reserve(keys[i&(len(keys)-1)], 2); !h.Settle(actual) {
						b.Fatal("denied")
					}
				}
			})
		})
	}
}

func BenchmarkTakeBatch(b *testing.B) {
	eachShape(b, func(b *testing.B, lim *engine.Limiter, keys []string) {
		out := make([]engine.Decision, 256)
		for i := 0; i < b.N; i += len(out) {
			if lim.TakeBatch(keys[i&(len(keys)-1):][:len(out)], 1, out); !out[0].Allowed {
				b.Fatal("denied")
			}
		}
	})
}

func BenchmarkTakeAllOfThree(b *testing.B) {
	eachShape(b, func(b *testing.B, lim *engine.Limiter, keys []string) {
		second, third := newLimiter(b, lim.Limit()), newLimiter(b, lim.Limit())
		for i := range b.N {
			key := keys[i&(len(keys)-1)]
			if d, _ := engine.TakeAll(engine.Claim{Limiter: lim, Key: key, Cost: 1}, engine.Claim{Limiter: second, Key: key, Cost: 1}, engine.Claim{Limiter: third, Key: key, Cost: 1}); !d.Allowed {
				b.Fatal("denied")
			}
		}
	})
}

func BenchmarkNewKeysAtCap(b *testing.B) {
	lim := newLimiter(b, engine.Limit{Rate: 5, Per: time.Hour}, engine.WithMaxKeys(1_000_000))
	b.ReportAllocs()
	for i := range b.N {
		if !lim.Uint64(uint64(i)).Allow() {
			b.Fatal("denied")
		}
	}
}

func BenchmarkFill(b *testing.B) {
	for _, n := range []int{100, 1000, 3000, 10_000, 30_000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				lim, err := engine.New(engine.Limit{Rate: 5, Per: time.Hour})
				if err != nil {
					b.Fatal(err)
				}
				for i := range n {
					if !lim.Uint64(uint64(i)).Allow() {
						b.Fatal("denied")
					}
				}
				lim.Close()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/key")
		})
	}
}
