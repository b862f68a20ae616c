// The race detector slows a copy far more than the wait for one, which is what
// this test weighs it against.

//go:build !race

package engine

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/clock"
)

func TestWritersBehindAStalledOneCopyALogFewTimes(t *testing.T) {
	const entries, writers, ringBytes = 200_000, 32, 1 << 18 * algorithms.EntryBytes
	for _, refunds := range []int{0, 10} {
		tr := newTrap(traceComputed)
		l, err := New(Limit{Algorithm: SlidingLog, Rate: 1e6, Per: time.Hour}, WithClock(clock.NewManual(time.Unix(1e9, 0))))
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		l.keyspace.Load().trace = tr.trace
		for range entries {
			l.Allow("k")
		}
		holds := make([]Hold, writers)
		for i := range refunds {
			holds[i], _ = l.Reserve("k", 1)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		tr.suspend(t, func() { l.Allow("k") }, func() {
			var wg sync.WaitGroup
			for _, hold := range holds {
				wg.Go(func() {
					l.Allow("k")
					hold.Settle(0)
				})
			}
			wg.Wait()
		})
		runtime.ReadMemStats(&after)
		// Each refund is a copy, and so is passing the stalled writer.
		copies, used := (after.TotalAlloc-before.TotalAlloc)/ringBytes, 1e6-l.Peek("k", 0).Remaining
		t.Logf("%d refunds: %d MB allocated", refunds, (after.TotalAlloc-before.TotalAlloc)>>20)
		if copies > uint64(writers/2+4*refunds) || used != entries+writers+1 {
			t.Errorf("with %d refunds: %d copies, and %d used", refunds, copies, used)
		}
	}
}
