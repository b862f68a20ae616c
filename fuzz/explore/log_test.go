//go:build explore

package explore

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/weir/weir/engine"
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

// fullRing leaves a's ring of four cells with three entries, the last of them the
// hold 0. The next cell has the running sum from before the oldest, which expires
// after two more units.
var fullRing = do(take(a, 2), tick(unit), take(a, 3), tick(unit), reserve(0, a, 2))

func TestACellIsFilledButNotCommitted(t *testing.T) {
	// The word is unchanged, so only the cursor tells a reader that a cell was reused.
	exploreEach(t, scenario{
		algorithms: logOnly, rate: 8,
		before: fullRing,
		race:   actions{do(tick(2*unit), take(a, 2))},
		adjust: oneMorePreemption,
	}, named{"peek", peek(a, 1)}, named{"denial", peek(a, 4)}, named{"take", take(a, 1)}, named{"refund", settle(0, 0)}, named{"save", save})
}

func TestAWordFromBeforeEveryLiveEntry(t *testing.T) {
	exploreEach(t, scenario{algorithms: logOnly, before: reserve(0, a, 1), race: actions{do(take(a, 1), tick(period), take(a, 1))}},
		named{"take", take(a, 1)}, named{"refund", settle(0, 0)}, named{"save", save})
}

func TestASweepKeepsALogThatIsBeingWritten(t *testing.T) {
	// The writer may acquire a cell after the freeze, at a later time than the sweep's.
	explore(t, scenario{
		algorithms: logOnly, rate: 8,
		before:     do(crowd(0, 2, 1), tick(period), fullRing, sweepAfter(unit)),
		race:       actions{take(a, 1), tick(unit)},
		after:      sweptTo(1),
		background: true,
		adjust:     oneMorePreemption,
	})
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

func TestLogsMergeAtTheCapOnEntries(t *testing.T) {
	// The three rings fill the cap, and b's is about to double. Entries of one instant
	// merge with no error, so the model still holds.
	exploreEach(t, scenario{
		algorithms: logOnly, rate: 24, maxEntries: 64,
		before: do(times(16, allow(a)), reserve(0, a, 2), times(15, allow(b)), times(15, allow(c))),
		race:   actions{take(b, 1)},
		after:  evicted(0, 0),
	}, named{"take", take(a, 1)}, named{"refund", settle(0, 0)}, named{"grow", take(c, 1)}, named{"rate", setRate(30)}, named{"save", save})
}

func TestALargeRingIsTakenOver(t *testing.T) {
	// Above 64 cells, a writer counts stalls before it copies the ring.
	exploreEach(t, scenario{
		algorithms: logOnly, rate: 70,
		before: do(times(64, allow(a)), reserve(0, a, 1)),
		race:   actions{take(a, 1)},
		adjust: onePreemption,
	}, named{"take", take(a, 2)}, named{"refund", settle(0, 0)})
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
		adjust: lockstepOnly,
	})
}

func allocated() uint64 {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m.TotalAlloc
}

func TestWritersOfALargeLogDoNotAllCopyIt(t *testing.T) {
	const entries, writers, ringBytes = 1000, 32, 1024 * 16
	// The model is too slow for a log of this size, so it is not told of the key.
	write := func(w *world) { w.lockFree(func() { w.Allow("large") }) }
	for _, refunds := range []int{0, 10} {
		var before uint64
		holds, race := make([]engine.Hold, refunds), copies(writers, write)
		for i := range holds {
			race[i] = do(write, func(w *world) { w.lockFree(func() { holds[i].Settle(0) }) })
		}
		t.Run(fmt.Sprint(refunds), func(t *testing.T) {
			explore(t, scenario{
				algorithms: logOnly, rate: 2 * entries,
				before: func(w *world) {
					times(entries, write)(w)
					for i := range holds {
						holds[i], _ = w.Reserve("large", 1)
					}
					sched.Preallocate(1 << 21)
					before = allocated()
				},
				race: race,
				after: func(w *world) {
					// Each refund is a copy, and so is passing a stalled writer. Here backing off
					// takes no time, so a few more writers than usual take a copier for stalled.
					if copies := (allocated() - before) / ringBytes; copies > uint64(24+10*refunds) {
						sched.Fail("the race allocated %d times the ring", copies)
					}
					if d := w.Peek("large", 0); d.Remaining != entries-writers {
						sched.Fail("%d remain", d.Remaining)
					}
				},
				// Random schedules stall many writers, and each of those costs a copy.
				adjust: func(e *effort) { e.random, e.maxSteps = 5, 2_000_000 },
			})
		})
	}
}
