// Package sched lets a test own the schedule of real code. The overlay command
// redirects that code's atomics, mutexes, pools, channels, timers and random
// numbers to this package. Goroutines then run one at a time, as coroutines, and
// a [Strategy] says which one takes each step. A step is one such operation, with
// the plain code that follows it.
//
// All state is global, so one process makes one [Run] at a time.
package sched

import (
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"time"
)

// Strategy chooses a schedule.
type Strategy interface {
	// Next returns a turn for one of the runnable goroutines, which are in
	// ascending order and never none.
	Next(runnable []int) Turn
}

// Options are those of a Run.
type Options struct {
	Strategy Strategy
	// MaxSteps is how many steps may pass in which no [Call] ends.
	MaxSteps int
	// Trace, if set, is told the source line of each step of the race.
	Trace func(goroutine int, where string)
}

// Result describes a Run. Its slices are valid until the next one.
type Result struct {
	Schedule Schedule
	Accesses []Access
	// Err is the first panic, deadlock or livelock, or what was given to Fail.
	Err error
}

// state is that of the Run in progress.
type state struct {
	Options
	Result
	goroutines []*goroutine
	current    *goroutine // nil while the function given to Run is running
	racing     bool
	ending     bool // goroutines are being unwound, and steps do nothing
	atomically bool

	turn  Turn // what is left of the current one
	steps int
	// deadline is the step by which a Call must end.
	deadline int

	now     int64         // nanoseconds since the Run began
	stepped time.Duration // how far the wall clock is ahead of that
	timers  []*Timer
	draws   uint64
}

var (
	run = state{deadline: math.MaxInt}
	// runs tells a Pool that its items are from an earlier Run.
	runs int
)

// errUnwind is the panic that ends a goroutine early.
var errUnwind = errors.New("the run is over")

// Run calls main, which sets something up, calls [Race] once and checks the
// outcome. It ends every goroutine that is left.
func Run(o Options, main func()) Result {
	runs++
	run = state{Options: o, deadline: o.MaxSteps, goroutines: run.goroutines[:0], timers: run.timers[:0],
		Result: Result{Schedule: run.Schedule[:0], Accesses: run.Accesses[:0]}}
	protect(main)
	run.racing, run.ending, run.deadline = false, true, math.MaxInt
	for _, g := range run.goroutines {
		g.release()
	}
	return run.Result
}

// Fail ends the Run with an error.
func Fail(format string, args ...any) {
	if run.Err == nil {
		run.Err = fmt.Errorf(format, args...)
	}
	panic(errUnwind)
}

func protect(f func()) {
	defer func() {
		if p := recover(); p != nil && run.Err == nil && !run.ending {
			run.Err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	f()
}

// Race runs each body in a goroutine, under the Run's Strategy, until all have
// returned. They are numbered from 0. If background is set, the goroutines that
// the code under test starts take part too, under the next numbers, until they
// end or block. Otherwise those wait for [Quiesce].
func Race(background bool, bodies ...func()) {
	earlier := slices.Clone(run.goroutines)
	run.goroutines = run.goroutines[:0]
	for _, body := range bodies {
		start(body)
	}
	run.goroutines = append(run.goroutines, earlier...)

	run.racing, run.deadline = true, run.steps+run.MaxSteps
	runnable := make([]int, 0, 16)
	for {
		runnable = runnable[:0]
		for i, g := range run.goroutines {
			if (background || i < len(bodies)) && g.runnable() {
				runnable = append(runnable, i)
			}
		}
		if len(runnable) == 0 {
			break
		}
		turn, before := run.Strategy.Next(runnable), run.steps
		run.Schedule = append(run.Schedule, Turn{Goroutine: turn.Goroutine})
		run.goroutines[turn.Goroutine].take(turn)
		run.Schedule[len(run.Schedule)-1].Steps = run.steps - before
		stopIfFailed()
	}
	run.racing, run.deadline = false, run.steps+run.MaxSteps
	for i, g := range run.goroutines[:len(bodies)] {
		if g.body != nil {
			Fail("deadlock: goroutine %d is blocked for good", i)
		}
	}
}

// Quiesce runs the goroutines that the code under test started, until each has
// ended or is blocked. It is for use outside a race.
func Quiesce() {
	for i := 0; i < len(run.goroutines); i++ {
		if g := run.goroutines[i]; g.runnable() {
			g.take(Turn{Steps: Unlimited})
			stopIfFailed()
			i = -1
		}
	}
}

func stopIfFailed() {
	if run.Err != nil {
		panic(errUnwind)
	}
}

// Preallocate makes room to record a race of so many steps, for a test that
// measures what the race itself allocates.
func Preallocate(steps int) {
	run.Accesses, run.Schedule = slices.Grow(run.Accesses, steps), slices.Grow(run.Schedule, steps)
}

// Span is where a Call lies among the steps of a race.
type Span struct {
	// First and Last are indexes into the Accesses. Both are -1 outside a race.
	First, Last int
	// Waited says that the call had to wait for a mutex.
	Waited bool
}

// Call calls f, which must take a step, and counts its return as progress.
func Call(f func()) Span {
	g, first := run.current, len(run.Accesses)
	if !run.racing {
		f()
		run.deadline = run.steps + run.MaxSteps
		return Span{First: -1, Last: -1}
	}
	waits := g.waits
	f()
	run.deadline = run.steps + run.MaxSteps
	for run.Accesses[first].Goroutine != run.turn.Goroutine {
		first++
	}
	// Whether other calls begin before this one ends or after is part of the history.
	markBarrier()
	return Span{first, len(run.Accesses) - 1, g.waits != waits}
}

// Atomically calls f as one step.
func Atomically(f func()) {
	barrier()
	was := run.atomically
	run.atomically = true
	f()
	run.atomically = was
}
