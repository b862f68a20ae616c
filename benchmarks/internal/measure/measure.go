// Package measure times contestants: it drives their loops and takes turns
// between them.
package measure

import (
	"fmt"
	"runtime"
	"sync"
	"time"
)

// Loop decides on each key in turn and returns how many it admitted. Every
// contestant writes its own, so no indirect call lies between two decisions.
type Loop func(keys []string) (admitted int)

// Tally is the work done in one timed stretch.
type Tally struct {
	Calls, Admitted, Mallocs int
	Elapsed                  time.Duration
}

// Add joins another stretch to t.
func (t *Tally) Add(u Tally) {
	t.Calls += u.Calls
	t.Admitted += u.Admitted
	t.Mallocs += u.Mallocs
	t.Elapsed += u.Elapsed
}

// Millions returns millions of calls a second.
func (t Tally) Millions() float64 { return float64(t.Calls) / t.Elapsed.Seconds() / 1e6 }

// Nanos returns nanoseconds a call.
func (t Tally) Nanos() float64 { return float64(t.Elapsed) / float64(t.Calls) }

// Expect fails unless the share admitted is within tolerance of want.
func (t Tally) Expect(want, tolerance float64) error {
	if share := float64(t.Admitted) / float64(t.Calls); !(share >= want-tolerance && share <= want+tolerance) {
		return fmt.Errorf("admitted %d of %d calls, but the shape is meant to admit %.0f%%", t.Admitted, t.Calls, 100*want)
	}
	return nil
}

// Walk is a set of goroutines that go round one key sequence, evenly spaced.
// Each resumes where it last stopped.
type Walk struct {
	keys   []string
	stride int
	next   []int
}

// NewWalk returns a walk that looks at the time once in stride keys.
func NewWalk(keys []string, goroutines, stride int) *Walk {
	w := &Walk{keys, stride, make([]int, goroutines)}
	for g := range w.next {
		w.next[g] = g * len(keys) / goroutines
	}
	return w
}

// For runs the loop on every goroutine for about d.
func (w *Walk) For(d time.Duration, loop Loop) Tally {
	// The scheduler alone would give only a few goroutines a turn in so short a time.
	yield := len(w.next) > runtime.GOMAXPROCS(0)
	return Together(len(w.next), func(g int, start time.Time) (t Tally) {
		at := w.next[g]
		for t.Calls == 0 || time.Since(start) < d {
			end := min(at+w.stride, len(w.keys))
			t.Admitted += loop(w.keys[at:end])
			t.Calls += end - at
			at = end % len(w.keys)
			if yield {
				runtime.Gosched()
			}
		}
		w.next[g] = at
		return t
	})
}

// Once runs the loop over every key once, a part on each goroutine.
func Once(keys []string, goroutines int, loop Loop) Tally {
	return Together(goroutines, func(g int, _ time.Time) Tally {
		part := Part(keys, g, goroutines)
		return Tally{Calls: len(part), Admitted: loop(part)}
	})
}

// Part returns the i-th of n equal parts of keys.
func Part(keys []string, i, n int) []string {
	return keys[i*len(keys)/n : (i+1)*len(keys)/n]
}

// Together runs work on several goroutines and sums their calls and admissions.
// The time runs until the last one ends.
func Together(goroutines int, work func(g int, start time.Time) Tally) Tally {
	var (
		wg            sync.WaitGroup
		before, after runtime.MemStats
		total         Tally
	)
	parts := make([]Tally, goroutines)
	runtime.ReadMemStats(&before)
	start := time.Now()
	for g := range parts {
		wg.Go(func() { parts[g] = work(g, start) })
	}
	wg.Wait()
	total.Elapsed = time.Since(start)
	runtime.ReadMemStats(&after)
	total.Mallocs = int(after.Mallocs - before.Mallocs)
	for _, p := range parts {
		total.Add(p)
	}
	return total
}

// Entrant is a contestant ready to be measured, one round at a time.
type Entrant[T any] struct {
	Name  string
	Round func() (T, error)
}

// Interleave gives every entrant a turn in each round, so that a slow spell of
// the machine falls on all alike. Each round starts with a different one.
func Interleave[T any](rounds int, entrants []Entrant[T]) (map[string][]T, error) {
	samples := map[string][]T{}
	for round := range rounds {
		for i := range entrants {
			e := entrants[(i+round)%len(entrants)]
			sample, err := e.Round()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", e.Name, err)
			}
			samples[e.Name] = append(samples[e.Name], sample)
		}
	}
	return samples, nil
}

// LiveHeap returns the bytes of heap that survive a collection.
func LiveHeap() int64 {
	// The second collection frees what finalizers and pools held through the first.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
