// Package search chooses the schedules under which package sched runs a test.
package search

import (
	"slices"

	"github.com/weir/weir/internal/sched"
)

// Test makes one [sched.Run] under the given strategy. Given the same turns, it
// must take the same steps.
type Test func(sched.Strategy) sched.Result

// Replay returns the strategy that follows a schedule.
func Replay(s sched.Schedule) sched.Strategy { return &replay{s} }

type replay struct{ rest sched.Schedule }

func (r *replay) Next(runnable []int) sched.Turn {
	if len(r.rest) == 0 {
		return sched.Turn{Goroutine: runnable[0], Steps: sched.Unlimited}
	}
	turn := r.rest[0]
	if r.rest = r.rest[1:]; !slices.Contains(runnable, turn.Goroutine) {
		sched.Fail("the schedule does not fit this code: goroutine %d cannot run", turn.Goroutine)
	}
	return turn
}
