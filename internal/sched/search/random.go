package search

import (
	"math/rand/v2"
	"slices"

	"github.com/weir/weir/internal/sched"
)

// Random runs test under n schedules, until one fails. It returns how many it ran,
// and the last result. Whatever the seed, the first three are pure lockstep: by
// steps, by writes and by CASes. In the next two, goroutine 0 is stopped before its
// first CAS and then before its second, and the rest are in lockstep.
func Random(seed uint64, n int, test Test) (schedules int, last sched.Result) {
	for ; schedules < n && last.Err == nil; schedules++ {
		last = test(nthStrategy(schedules, rand.New(rand.NewPCG(seed, uint64(schedules)))))
	}
	return schedules, last
}

// units are what a turn can be measured in.
var units = [...]sched.Kind{0, sched.Write | sched.Barrier, sched.CAS}

func nthStrategy(n int, random *rand.Rand) sched.Strategy {
	switch {
	case n < len(units):
		return &lockstep{unit: units[n], last: -1, stopped: -1}
	case n < len(units)+2:
		return &lockstep{last: -1, stopped: 0, opening: &sched.Turn{Steps: n - len(units), Only: sched.CAS}}
	case n%4 == 0:
		return &lockstep{unit: units[random.IntN(len(units))], last: -1, stopped: -1, random: random, ragged: random.IntN(8), stopOne: random.IntN(2) == 0}
	case n%4 == 1:
		return &jitter{random: random, scale: 1 + random.IntN(7)}
	}
	return &stalls{random: random, left: 2 + random.IntN(7), scale: 3 + random.IntN(7)}
}

// randomTurn returns a turn of up to 2^scale steps, short ones being the likelier.
// Most turns end just before a write, which is where a stall does harm.
func randomTurn(random *rand.Rand, goroutine, scale int) sched.Turn {
	turn := sched.Turn{Goroutine: goroutine, Only: units[random.IntN(len(units))]}
	if turn.Only == 0 {
		turn.Steps = 1 + random.IntN(2<<random.IntN(scale))
	} else {
		turn.Steps = random.IntN(2 << random.IntN(max(scale-2, 1)))
	}
	return turn
}

func pick(random *rand.Rand, goroutines []int) int { return goroutines[random.IntN(len(goroutines))] }

// lockstep gives each goroutine one unit in rotation. That is fair, and is how
// goroutines that undo each other's work do so for ever.
type lockstep struct {
	unit    sched.Kind
	last    int
	steps   int         // 0 in the first round, which brings each up to its first unit
	opening *sched.Turn // if set, it comes first
	random  *rand.Rand
	ragged  int  // how many random turns come first
	stopOne bool // whether the last of those stops its goroutine while any other can run
	stopped int
}

func (s *lockstep) Next(runnable []int) sched.Turn {
	if turn := s.opening; turn != nil {
		s.opening = nil
		return *turn
	}
	if s.ragged > 0 {
		s.ragged--
		turn := randomTurn(s.random, pick(s.random, runnable), 5)
		if s.stopOne {
			s.stopped = turn.Goroutine
		}
		return turn
	}
	i, _ := slices.BinarySearch(runnable, s.last+1)
	if runnable[i%len(runnable)] == s.stopped {
		i++
	}
	next := runnable[i%len(runnable)]
	if next <= s.last {
		s.steps = 1
	}
	s.last = next
	return sched.Turn{Goroutine: next, Steps: s.steps, Only: s.unit}
}

// jitter switches often, and at random.
type jitter struct {
	random *rand.Rand
	scale  int
}

func (s *jitter) Next(runnable []int) sched.Turn {
	return randomTurn(s.random, pick(s.random, runnable), s.scale)
}

// stalls preempts only a few times, so each stall lasts for whole calls of the others.
type stalls struct {
	random      *rand.Rand
	left, scale int
}

func (s *stalls) Next(runnable []int) sched.Turn {
	g := pick(s.random, runnable)
	if s.left == 0 || s.random.IntN(4) == 0 {
		return sched.Turn{Goroutine: g, Steps: sched.Unlimited}
	}
	s.left--
	return randomTurn(s.random, g, s.scale)
}
