package suite

import (
	"fmt"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/internal/keygen"
)

const (
	// stride is how many decisions go between two looks at the time.
	stride = 500
	// longestStretch is short enough that no key spends half its budget in one.
	longestStretch = 25 * time.Millisecond
	// cached is the most keys that are worth bringing into the caches before a turn.
	cached = 100_000
	// attempts allows for a turn that meets the refill of a short limit.
	attempts = 5
)

// race is a contest in steady state, on keys that are all tracked beforehand.
type race struct {
	table       *result.Table
	label       string // put before the keys and goroutines in the shape's name
	contestants []contestant.Contestant
	load        load
	keys        int
	form        keygen.Form                            // nil for IPv4
	visit       func(keygen.Form, int) keygen.Sequence // nil for uniform
	goroutines  []int                                  // a row for each; nil for one goroutine
	collect     bool                                   // whether the collector runs during turns
	judge       func(heat)
}

// heat is one row of a race, to be judged.
type heat struct {
	*result.Row
	goroutines int
	tallies    map[string][]measure.Tally
}

// race runs the races in order and adds their rows to their tables.
func (c Config) race(races ...race) error {
	for _, r := range races {
		r.keys = c.size(r.keys)
		if r.form == nil {
			r.form = keygen.IPv4
		}
		if r.visit == nil {
			r.visit = keygen.Uniform
		}
		if r.goroutines == nil {
			r.goroutines = []int{1}
		}
		r.goroutines = slices.DeleteFunc(slices.Clone(r.goroutines), func(g int) bool { return !c.wants(r.table, r.shape(g)) })
		r.contestants = c.chosen(r.contestants)
		if len(r.goroutines) == 0 || len(r.contestants) == 0 {
			continue
		}
		if err := r.run(c); err != nil {
			return fmt.Errorf("%s: %s: %w", r.table.ID, r.shape(r.goroutines[0]), err)
		}
	}
	return nil
}

func (r race) shape(goroutines int) string {
	shape := counted(r.keys, "key") + ", " + counted(goroutines, "goroutine")
	if r.label == "" {
		return shape
	}
	return r.label + ", " + shape
}

func (r race) run(c Config) error {
	runtime.GC()
	if !r.collect {
		// All contestants share one heap: one's garbage must not start a collection in another's turn.
		defer debug.SetGCPercent(debug.SetGCPercent(-1))
	}
	visits := r.visit(r.form, r.keys)
	// Those who keep keys keep these copies, not the ones that they are then asked about.
	tracked := keygen.Range(r.form, 0, r.keys)
	var (
		runners []*runner
		filling errgroup.Group
	)
	filling.SetLimit(runtime.GOMAXPROCS(0))
	for _, x := range r.contestants {
		runner := &runner{Contestant: x, load: r.load, setup: r.load.setup(r.keys, visits), visits: visits, tracked: tracked}
		runner.limiter.Close = func() {}
		defer func() { runner.limiter.Close() }()
		runners = append(runners, runner)
		filling.Go(func() error {
			if err := runner.open(); err != nil {
				return fmt.Errorf("%s: %w", x.Name, err)
			}
			return nil
		})
	}
	if err := filling.Wait(); err != nil {
		return err
	}
	for _, g := range r.goroutines {
		var entrants []measure.Entrant[measure.Tally]
		for _, runner := range runners {
			walk := measure.NewWalk(visits.Keys, g, stride)
			entrants = append(entrants, measure.Entrant[measure.Tally]{
				Name:  runner.Name,
				Round: func() (measure.Tally, error) { return runner.turn(walk, c.Slice) },
			})
		}
		tallies, err := measure.Interleave(c.Rounds, entrants)
		if err != nil {
			return err
		}
		figure := measure.Tally.Millions
		if r.table.Better == result.Lower {
			figure = measure.Tally.Nanos
		}
		row := r.table.Add(r.shape(g), columns(r.contestants), cells(tallies, figure))
		if r.judge != nil {
			r.judge(heat{row, g, tallies})
		}
	}
	return nil
}

// runner is a contestant in a race.
type runner struct {
	contestant.Contestant
	load    load
	setup   contestant.Setup
	visits  keygen.Sequence
	tracked []string
	limiter contestant.Limiter
	calls   int // since the limiter was opened
}

func (r *runner) open() error {
	limiter, err := r.Open(r.setup)
	if err != nil {
		return err
	}
	if limiter.Loop(r.tracked) == 0 {
		limiter.Close()
		return fmt.Errorf("admitted none of %d new keys", len(r.tracked))
	}
	r.limiter, r.calls = limiter, 0
	return nil
}

// turn warms the caches, then times the contestant for d and checks its decisions.
func (r *runner) turn(walk *measure.Walk, d time.Duration) (timed measure.Tally, err error) {
	for range attempts {
		if len(r.tracked) <= cached {
			// This also spends what a short limit has refilled since the last turn.
			r.limiter.Loop(r.tracked)
			r.calls += len(r.tracked)
		}
		if _, err = r.stretch(walk, d/4); err != nil {
			return timed, err
		}
		if timed, err = r.stretch(walk, d); err != nil {
			return timed, err
		}
		if err = timed.Expect(r.load.admitted, r.load.slack); err == nil || r.load.slack == 0 {
			break
		}
	}
	return timed, err
}

// stretch times d of calls. It starts afresh, untimed, before a key's budget runs out.
func (r *runner) stretch(walk *measure.Walk, d time.Duration) (total measure.Tally, err error) {
	for total.Calls == 0 || total.Elapsed < d {
		if r.load == inUse && float64(r.calls)*r.visits.Hottest > float64(r.setup.Rate)/2 {
			spent := r.limiter
			if err := r.open(); err != nil {
				return total, err
			}
			spent.Close()
		}
		t := walk.For(min(d-total.Elapsed, longestStretch), r.limiter.Loop)
		r.calls += t.Calls
		total.Add(t)
	}
	return total, nil
}

// allocations returns the most that any of the named contestants allocated for
// a call, to two places, and whether any of them ran. Rounding drops the few
// allocations that start a turn.
func (h heat) allocations(names ...string) (most float64, ran bool) {
	each := cells(h.tallies, func(t measure.Tally) float64 { return float64(t.Mallocs) / float64(t.Calls) })
	for _, name := range names {
		if cell := each[name]; cell != nil {
			most, ran = max(most, math.Round(100*cell.Median())/100), true
		}
	}
	return most, ran
}

// none is the target for a count that is rounded to two places.
var none = atMost(0.001)

// checkAllocations records how much the named contestants allocate for a call.
func (h heat) checkAllocations(target result.Target, names ...string) {
	if most, ran := h.allocations(names...); ran {
		h.Checks = append(h.Checks, result.Check{Name: "allocations", Value: most, Target: target})
	}
}
