package bench

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	handoverTime = 5 * time.Millisecond
	// Round trips are timed in groups, so that reading the clock does not count.
	tripsInGroup = 50
)

// Handover is how long a cache line took to pass between two cores, in
// nanoseconds, before and after a run. Goroutines that write the same keys wait
// for that on most calls, and the host of a virtual machine can change it
// severalfold at any moment by moving a core.
type Handover struct {
	Before int64 `json:"before"`
	After  int64 `json:"after"`
}

// handover has two goroutines write one word in turn, and returns the median
// nanoseconds of a pass. It returns 0 if they did not get to run side by side.
func handover() int64 {
	var word struct {
		_ [64]byte
		atomic.Int64
		_ [64]byte
	}
	const ours, theirs, over = 0, 1, 2
	var partner sync.WaitGroup
	partner.Go(func() {
		for turn := word.Load(); turn != over; turn = word.Load() {
			if turn == theirs {
				word.CompareAndSwap(theirs, ours)
			}
		}
	})
	defer partner.Wait()
	defer word.Store(over)
	// If the two share a core, one group would take seconds.
	defer time.AfterFunc(handoverTime, func() { word.Store(over) }).Stop()

	var passes []int64
	for deadline := time.Now().Add(handoverTime); time.Now().Before(deadline); {
		start, trips := time.Now(), 0
		for turn := word.Load(); turn != over && trips < tripsInGroup; turn = word.Load() {
			if turn == ours && word.CompareAndSwap(ours, theirs) {
				trips++
			}
		}
		if trips == tripsInGroup {
			passes = append(passes, time.Since(start).Nanoseconds()/(2*tripsInGroup))
		}
	}
	if len(passes) == 0 {
		return 0
	}
	slices.Sort(passes)
	return passes[len(passes)/2]
}
