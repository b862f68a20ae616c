//go:build integration

package fleet_test

import (
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/redistest"
)

// BenchmarkRoundTrip is the yardstick: the least that any script call for each decision costs.
func BenchmarkRoundTrip(b *testing.B) {
	client := redistest.Start(b).Client()
	digest := client.ScriptLoad(b.Context(), `local now = redis.call('TIME')
		return redis.call('SET', KEYS[1], redis.call('GET', KEYS[1]) or now[2], 'PX', 1000)`).Val()
	var next atomic.Int64
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if err := client.EvalSha(b.Context(), digest, []string{strconv.FormatInt(next.Add(1), 10)}).Err(); err != nil {
				b.Error(err)
			}
		}
	})
}

func benchmark(b *testing.B, limit engine.Limit, warm time.Duration, key func() string) {
	l := newLimiter(b, newNode(b, redistest.Start(b).Client()), limit)
	for start := time.Now(); time.Since(start) < warm && b.N > 1; { // for leases to grow
		l.Allow(key())
	}
	before := l.Stats().RedisCalls
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			l.Allow(key())
		}
	})
	b.ReportMetric(100*float64(l.Stats().RedisCalls-before)/float64(b.N), "calls/100op")
}

func BenchmarkBusyKeys(b *testing.B) {
	for _, n := range []int{1, 100, 1000, 10_000} {
		keys := make([]string, n)
		for i := range keys {
			keys[i] = "client-" + strconv.Itoa(i)
		}
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			benchmark(b, engine.Limit{Rate: 1e9, Per: time.Second}, time.Duration(n)*300*time.Microsecond, func() string { return keys[rand.IntN(n)] })
		})
	}
}

func BenchmarkAbusiveKey(b *testing.B) {
	benchmark(b, engine.Limit{Rate: 1000, Per: time.Second}, 0, func() string { return "client" })
}

func BenchmarkKeysSeenOnce(b *testing.B) {
	var next atomic.Int64
	benchmark(b, engine.Limit{Rate: 100, Per: time.Minute}, 0, func() string { return strconv.FormatInt(next.Add(1), 10) })
}
