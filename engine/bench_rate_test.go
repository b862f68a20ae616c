package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir/weir/engine"
)

func BenchmarkTakeByPlan(b *testing.B) {
	bucket, daily := generous(engine.TokenBucket), generous(engine.FixedWindow)
	monthly := engine.Limit{Algorithm: engine.FixedWindow, Rate: 1e12, Per: engine.Month, Zone: "Europe/Berlin"}
	for _, n := range []int{1, 10_000, 100_000} {
		for name, limits := range map[string][]engine.Limit{
			"bucket": {bucket}, "bucket-under": {{Rate: 1, Per: time.Second}, bucket},
			"window": {daily}, "window-under": {daily, daily}, "calendar": {monthly}, "calendar-under": {monthly, monthly},
		} {
			b.Run(fmt.Sprintf("%s/%d", name, n), func(b *testing.B) {
				lim, keys := newLimiter(b, limits[0]), visits(n)
				if len(limits) > 1 {
					lim = under(b, lim, limits[1])
				}
				for _, key := range keys {
					lim.Allow(key)
				}
				b.ReportAllocs()
				b.ResetTimer()
				for i := range b.N {
					if !lim.Take(keys[i&(len(keys)-1)], 1).Allowed {
						b.Fatal("denied")
					}
				}
			})
		}
	}
}

func BenchmarkPlace(b *testing.B) {
	for _, n := range []int{1, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			lim, keys := newLimiter(b, places(4)), visits(n)
			b.ReportAllocs()
			b.ResetTimer()
			for i := range b.N {
				if h, _ := lim.Reserve(keys[i&(len(keys)-1)], 1); !h.Release() {
					b.Fatal("denied")
				}
			}
		})
	}
}
