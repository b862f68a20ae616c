package engine_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

func newLimiter(t testing.TB, limit engine.Limit, opts ...engine.Option) *engine.Limiter {
	t.Helper()
	lim, err := engine.New(limit, opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { lim.Close() })
	return lim
}

var testStart = time.Unix(1_800_000_000, 0) // the start of an hour

// eachHourly runs test on each algorithm at 5 an hour, on a manual clock.
func eachHourly(t *testing.T, test func(t *testing.T, lim *engine.Limiter, c *clock.Manual), opts ...engine.Option) {
	for _, a := range engine.Algorithms() {
		t.Run(a.String(), func(t *testing.T) {
			c := clock.NewManual(testStart)
			test(t, newLimiter(t, engine.Limit{Algorithm: a, Rate: 5, Per: time.Hour}, append(opts, engine.WithClock(c))...), c)
		})
	}
}

func wantRemaining(t *testing.T, k engine.Key, want int64) {
	t.Helper()
	if got := k.Peek(0).Remaining; got != want {
		t.Fatalf("%d remain, want %d", got, want)
	}
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}
