//go:build explore

package explore

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/internal/sched"
	"github.com/weir/weir/internal/sched/search"
)

var (
	seed     = flag.Uint64("seed", 0, "picks the random schedules")
	schedule = flag.String("schedule", "", "replays this schedule, step by step")
)

// explored counts the schedules of all tests.
var explored struct{ exhaustive, random int }

func TestMain(m *testing.M) {
	if !underOverlay() {
		fmt.Println("these tests need a build overlay: use make explore")
		os.Exit(1)
	}
	// The heap is tiny and short-lived, so by default most of the time would go to collecting it.
	debug.SetGCPercent(800)
	m.Run()
	fmt.Printf("%d schedules in exhaustive searches, and %d random ones\n", explored.exhaustive, explored.random)
}

func underOverlay() bool {
	r := sched.Run(sched.Options{Strategy: search.Replay(nil), MaxSteps: 1}, func() {
		sched.Race(false, func() { new(clock.Cache).Load() })
	})
	return len(r.Accesses) == 1
}

// maxDepth is the most preemptions of any exhaustive search.
const maxDepth = 4

// effort says how far a search goes.
type effort struct {
	preemptions int // every schedule with up to so many; or if it is 0, none
	// While a search takes fewer schedules than this, one with another preemption follows.
	deepenBelow int
	random      int
	maxSteps    int // that may pass in which no call ends
}

// effortFor returns the effort for a race of so many goroutines.
func effortFor(goroutines int) effort {
	e := effort{preemptions: 2, deepenBelow: 2000, random: 800, maxSteps: 20_000}
	if testing.Short() {
		e.preemptions, e.deepenBelow, e.random = 1, 40, 10
	}
	if goroutines > 3 {
		e.preemptions, e.random = 0, 10*e.random
	}
	return e
}

// fewer divides the number of random schedules.
func fewer(divisor int) func(*effort) { return func(e *effort) { e.random /= divisor } }

// onePreemption is for goroutines that make too many calls for more.
func onePreemption(e *effort) {
	e.preemptions, e.deepenBelow, e.random = min(e.preemptions, 1), 0, e.random/2
}

// oneMorePreemption is for a race whose point needs it.
func oneMorePreemption(e *effort) { e.preemptions++ }

// lockstepOnly gives each goroutine one step in rotation, and tries nothing else.
func lockstepOnly(e *effort) { e.preemptions, e.random = 0, 1 }

// searchSchedules runs main, which calls sched.Race, under many schedules. If one
// fails, it is reported along with what describe returns.
func searchSchedules(t *testing.T, e effort, main func(), describe func() string) {
	t.Helper()
	options := sched.Options{MaxSteps: e.maxSteps}
	test := func(s sched.Strategy) sched.Result {
		options.Strategy = s
		return sched.Run(options, main)
	}
	var last sched.Result
	var depth, exhaustive, random int
	if *schedule != "" {
		turns, err := sched.ParseSchedule(*schedule)
		if err != nil {
			t.Fatal(err)
		}
		options.Trace = func(g int, where string) { fmt.Printf("%s%d %s\n", strings.Repeat("    ", g), g, where) }
		last = test(search.Replay(turns))
	} else {
		// The fewest preemptions come first, since they make the plainest failure.
		for e.preemptions > 0 && last.Err == nil && (depth < e.preemptions || depth < maxDepth && exhaustive < e.deepenBelow) {
			depth++
			exhaustive, last = search.Exhaustive(depth, test)
		}
		if last.Err == nil {
			random, last = search.Random(*seed, e.random, test)
		}
	}
	explored.exhaustive += exhaustive
	explored.random += random
	t.Logf("%d schedules with up to %d preemptions, and %d random ones", exhaustive, depth, random)
	if last.Err != nil {
		only := "^" + strings.ReplaceAll(t.Name(), "/", "$$/^") + "$$"
		t.Fatalf("%v\n%s\nTo replay it:\nmake explore EXPLORE='-run %s -schedule %v'", last.Err, describe(), only, last.Schedule)
	}
}
