//go:build explore

package explore

import (
	"slices"
	"testing"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/sched"
)

// scenario is a race on one limiter. Whatever it does, explore checks that
//
//   - some order of its calls explains their answers, and what is left on each key;
//   - no call that is lock-free waits for a mutex, and some call always ends soon;
//   - the caps hold, and the counts return to 0 once the sweep has taken every key.
//
// A preempted goroutine stays so until the others have returned, in most schedules.
// That is how they are shown to finish without it.
type scenario struct {
	algorithms          []engine.Algorithm // nil means all
	rate                int64              // in each period; 0 means capacity
	maxKeys, maxEntries int                // 0 means a cap that is never met
	shardKeys           int64              // in place of shard.MaxKeys, so that a few keys have several shards

	before action
	race   actions // one for each goroutine
	after  action

	// background lets the limiter's own goroutines and timers take part in the race.
	background bool
	// large keeps the full effort for bothLayouts, and gives the other algorithms one preemption.
	large bool
	// adjust, if set, changes the effort.
	adjust func(*effort)
}

var (
	logOnly     = []engine.Algorithm{engine.SlidingLog}
	tokenOnly   = []engine.Algorithm{engine.TokenBucket}
	bucketsOnly = []engine.Algorithm{engine.TokenBucket, engine.LeakyBucket}
	counterOnly = []engine.Algorithm{engine.SlidingCounter}
	placesOnly  = []engine.Algorithm{engine.Concurrent}
	// bothLayouts has a word that holds a key's state, and one that refers to it.
	// That is the only difference that tables know of.
	bothLayouts = []engine.Algorithm{engine.TokenBucket, engine.SlidingLog}
)

// explore checks a scenario under each of its algorithms.
func explore(t *testing.T, s scenario) {
	t.Helper()
	if s.algorithms == nil {
		s.algorithms = engine.Algorithms()
	}
	for _, algorithm := range s.algorithms {
		e := effortFor(len(s.race))
		if s.large && !slices.Contains(bothLayouts, algorithm) {
			onePreemption(&e)
		}
		if s.adjust != nil {
			s.adjust(&e)
		}
		t.Run(algorithm.String(), func(t *testing.T) {
			w, explained := new(world), map[string]bool{}
			bodies := make([]func(), len(s.race))
			for i, act := range s.race {
				bodies[i] = func() { act(w) }
			}
			searchSchedules(t, e, func() {
				w.open(&s, algorithm)
				do(s.before)(w)
				sched.Race(s.background, bodies...)
				w.history.raced = true
				sched.Quiesce()
				do(s.after)(w)
				w.audit()
				// Most schedules repeat a history, and the model is slow.
				if id := w.history.appendID(w.buffer[:0]); !explained[string(id)] {
					if !w.history.linearizable() {
						sched.Fail("no order of these calls explains their answers")
					}
					explained[string(id)] = true
				}
				w.auditCounts()
			}, func() string { return w.history.String() })
		})
	}
}

// exploreEach explores variants of a scenario, each with one more goroutine.
func exploreEach(t *testing.T, s scenario, rivals ...named) {
	t.Helper()
	for _, rival := range rivals {
		variant := s
		variant.race = append(actions{rival.action}, s.race...)
		t.Run(rival.name, func(t *testing.T) { explore(t, variant) })
	}
}

type named struct {
	name string
	action
}
