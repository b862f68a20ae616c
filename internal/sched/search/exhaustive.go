package search

import (
	"slices"

	"github.com/weir/weir/internal/sched"
)

// Exhaustive runs test under every schedule with up to the given number of
// preemptions, until one fails. It returns how many it ran, and the last result.
// A switch at which a goroutine blocks or returns is no preemption.
//
// Of schedules that differ only in the order of steps that do not conflict, it
// may run just one. Suppose that a goroutine is preempted, and its next step
// conflicts with nothing that the others then do, in any schedule. To preempt it
// one step later would only move that step past theirs, so that is skipped.
func Exhaustive(preemptions int, test Test) (schedules int, last sched.Result) {
	s := &depthFirst{preemptions: preemptions}
	for {
		s.depth = 0
		last = test(s)
		if schedules++; last.Err != nil {
			return schedules, last
		}
		if s.learn(last); !s.backtrack() {
			return schedules, last
		}
	}
}

// depthFirst is a path in the tree of schedules, with a choice for each turn.
type depthFirst struct {
	preemptions int
	path        []choice
	depth       int // how much of path the current run has followed
}

// choice gives a turn to each candidate in order: first an unlimited one, and
// then each shorter one.
type choice struct {
	candidates []int // the first is the current one
	steps      int
	length     int // the steps that the unlimited turn took
	spare      int // the preemptions that earlier choices have left
	// independent is how many steps after the preemption have had no conflict, in
	// any schedule so far.
	independent int
}

func (s *depthFirst) Next(runnable []int) sched.Turn {
	if s.depth == len(s.path) {
		s.path = append(s.path, s.newChoice(runnable))
	}
	c := &s.path[s.depth]
	if s.depth++; !slices.Contains(runnable, c.candidates[0]) {
		sched.Fail("the test is not deterministic")
	}
	return sched.Turn{Goroutine: c.candidates[0], Steps: c.steps}
}

func (s *depthFirst) newChoice(runnable []int) choice {
	c := choice{candidates: slices.Clone(runnable), steps: sched.Unlimited, spare: s.preemptions}
	if s.depth == 0 {
		return c
	}
	previous := &s.path[s.depth-1]
	if c.spare = previous.spare; previous.steps != sched.Unlimited {
		if c.spare--; len(runnable) == 1 {
			c.spare = 0 // nobody else could run, so the unlimited turn has covered all of this
		} else {
			c.candidates = slices.DeleteFunc(c.candidates, func(g int) bool { return g == previous.candidates[0] })
		}
	}
	return c
}

func (s *depthFirst) learn(r sched.Result) {
	for i := range s.path {
		if c := &s.path[i]; c.steps == sched.Unlimited {
			c.length = r.Schedule[i].Steps
		} else if c.independent > 0 {
			c.independent = independentSteps(r.Accesses, i, c.independent)
		}
	}
}

// independentSteps returns how many steps, up to most, the goroutine that was
// preempted in the given turn took on resuming before one conflicted with what the
// others had done meanwhile.
func independentSteps(accesses []sched.Access, turn, most int) int {
	paused := slices.IndexFunc(accesses, func(a sched.Access) bool { return a.Turn > turn })
	g := accesses[paused-1].Goroutine
	resumed := paused + slices.IndexFunc(accesses[paused:], func(a sched.Access) bool { return a.Goroutine == g })
	for n, a := range accesses[resumed:] {
		if n == most || a.Turn != accesses[resumed].Turn {
			break
		}
		if a.Kind&sched.Barrier != 0 || slices.ContainsFunc(accesses[paused:resumed], a.Conflicts) {
			return n
		}
	}
	return most
}

// backtrack moves to the next path, and reports false if there is none.
func (s *depthFirst) backtrack() bool {
	for ; len(s.path) > 0; s.path = s.path[:len(s.path)-1] {
		c := &s.path[len(s.path)-1]
		next := 1
		if c.steps != sched.Unlimited {
			next = c.steps + 1 + c.independent
		}
		if c.spare > 0 && next < c.length {
			c.steps, c.independent = next, c.length
			return true
		}
		if c.candidates, c.steps = c.candidates[1:], sched.Unlimited; len(c.candidates) > 0 {
			return true
		}
	}
	return false
}
