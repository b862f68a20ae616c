//go:build explore

package explore

import (
	"runtime"
	"testing"
	"time"

	"github.com/weir/weir/internal/sched"
)

func TestCellsAreReusedUnderAReader(t *testing.T) {
	// A ring of four cells goes all the way round, with costs that change its sums.
	exploreEach(t, scenario{
		algorithms: logOnly, rate: 5,
		before: do(take(a, 2), tick(2*unit), reserve(0, a, 2), tick(unit)),
		race:   actions{do(tick(unit), take(a, 3), tick(2*unit), take(a, 1), tick(2*unit), take(a, 2), tick(2*unit), take(a, 3))},
	}, named{"peek", peek(a, 4)}, named{"take", take(a, 1)}, named{"refund", settle(0, 1)}, named{"save", save})
}

func TestARingGrows(t *testing.T) {
	exploreEach(t, scenario{
		algorithms: logOnly, rate: 8,
		before: do(take(a, 2), tick(unit), reserve(0, a, 2), tick(unit), take(a, 1)),
		race:   actions{take(a, 1), do(tick(2*unit), take(a, 2), tick(unit), take(a, 3))},
	}, named{"peek", peek(a, 8)}, named{"take", take(a, 1)}, named{"refund", settle(0, 0)})
}

func TestARingShrinks(t *testing.T) {
	// The ring has 128 cells, and the tick leaves one entry in it.
	exploreEach(t, scenario{
		algorithms: logOnly, rate: 66,
		before: do(times(65, allow(a)), tick(period/2), reserve(0, a, 1)),
		race:   actions{take(a, 2)},
		after:  peek(a, 66),
	}, named{"refund", do(tick(period/2), settle(0, 0))}, named{"take", do(tick(period/2), take(a, 1))})
}

func TestALogRunsOutOfRingIndexes(t *testing.T) {
	// The first table has twelve, and each refund takes one.
	explore(t, scenario{
		algorithms: logOnly,
		before:     do(take(a, 1), times(10, do(reserve(0, a, 1), settle(0, 0))), reserve(0, a, 1), reserve(1, a, 1)),
		race:       actions{do(settle(0, 0), take(b, 1)), do(settle(1, 0), take(a, 1))},
	})
}

func TestARefundFindsItsEntryAfterMerging(t *testing.T) {
	const held = 5000
	explore(t, scenario{
		algorithms: logOnly, rate: 2 * held, maxEntries: 64,
		before: tick(time.Microsecond),
		race: actions{func(w *world) {
			// The model does not merge, so it is not told of this key.
			hold, _ := w.Reserve("merged", held)
			for range 100 {
				tick(time.Millisecond)(w)
				w.Allow("merged")
			}
			hold.Settle(0)
			if d := w.Peek("merged", 0); d.Remaining != 2*held-100 {
				sched.Fail("after the refund, %d remain", d.Remaining)
			}
		}},
		adjust: func(e *effort) { e.preemptions, e.random = 0, 1 },
	})
}

func TestWritersOfALargeLogDoNotAllCopyIt(t *testing.T) {
	const entries, ringBytes = 3000, 4096 * 16
	var before uint64
	allocated := func() uint64 {
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		return m.TotalAlloc
	}
	// The model is too slow for a log of this size, so it is not told of the key.
	write := func(w *world) { w.lockFree(func() { w.Allow("large") }) }
	explore(t, scenario{
		algorithms: logOnly, rate: 2 * entries,
		before: func(w *world) {
			for range entries {
				w.clock.Advance(time.Microsecond)
				write(w)
			}
			sched.Preallocate(1 << 21)
			before = allocated()
		},
		race: copies(32, write),
		after: func(w *world) {
			if rings := (allocated() - before) / ringBytes; rings > 12 {
				sched.Fail("the race allocated %d times the ring", rings)
			}
			if d := w.Peek("large", 0); d.Remaining != entries-32 {
				sched.Fail("%d remain", d.Remaining)
			}
		},
		adjust: func(e *effort) { e.random, e.maxSteps = max(e.random/50, 20), 2_000_000 },
	})
}
