package suite

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/histogram"
	"github.com/weir/weir/internal/keygen"
)

// flood is a stream of keys that were never seen before, into a fresh limiter.
type flood struct {
	cap        int
	full       bool // whether the limiter is filled to its cap first
	keys       int
	goroutines int
}

func (f flood) shape() string {
	state := "growing to "
	if f.full {
		state = "at a cap of "
	}
	return state + counted(f.cap, "key") + ", " + counted(f.goroutines, "goroutine")
}

// runFlood interleaves the contestants on a flood. Only one is alive at a time,
// so the collector stays on and each pays for its own garbage.
func runFlood[T any](c Config, f flood, contestants []contestant.Contestant, timed func([]string, measure.Loop) (T, error)) (map[string][]T, error) {
	fresh := keygen.Range(keygen.IPv4, f.cap, f.keys)
	var earlier []string
	if f.full {
		earlier = keygen.Range(keygen.IPv4, 0, f.cap)
	}
	var entrants []measure.Entrant[T]
	for _, x := range contestants {
		entrants = append(entrants, measure.Entrant[T]{Name: x.Name, Round: func() (sample T, err error) {
			limiter, err := x.Open(contestant.Setup{Rate: 1000, Per: 24 * time.Hour, Keys: f.cap, Cap: f.cap})
			if err != nil {
				return sample, err
			}
			defer limiter.Close()
			fillFast(earlier, limiter.Loop)
			return timed(fresh, limiter.Loop)
		}})
	}
	samples, err := measure.Interleave(c.longRounds(), entrants)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.shape(), err)
	}
	return samples, nil
}

// fillFast calls each loop on the keys with the collector off, and then collects.
func fillFast(keys []string, loops ...measure.Loop) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for _, loop := range loops {
		loop(keys)
	}
	runtime.GC()
}

func newKeys(c Config) ([]*result.Table, error) {
	table := speedTable("new-keys", "Keys that are always new",
		"Every call brings a key never seen before. At the cap Weir evicts, as does throttled with its LRU store; the others have no cap, and go on growing.")
	for _, f := range []flood{
		{cap: 1_000_000, keys: 1_000_000, goroutines: 1},
		{cap: 1_000_000, keys: 1_000_000, goroutines: 2},
		{cap: 100_000, full: true, keys: 300_000, goroutines: 2},
		{cap: 1_000_000, full: true, keys: 1_000_000, goroutines: 1},
		{cap: 1_000_000, full: true, keys: 1_000_000, goroutines: 2},
	} {
		f.cap, f.keys = c.size(f.cap), c.size(f.keys)
		contestants := append(oneWord(), contestant.Peers()...)
		if f.full {
			contestants[slices.IndexFunc(contestants, func(x contestant.Contestant) bool { return x.Name == "throttled" })] = contestant.ThrottledLRU()
		}
		if contestants = c.chosen(contestants); !c.wants(table, f.shape()) || len(contestants) == 0 {
			continue
		}
		tallies, err := runFlood(c, f, contestants, func(fresh []string, loop measure.Loop) (measure.Tally, error) {
			t := measure.Once(fresh, f.goroutines, loop)
			return t, t.Expect(1, 0)
		})
		if err != nil {
			return nil, err
		}
		checkLead(table, table.Add(f.shape(), columns(contestants), cells(tallies, measure.Tally.Millions)), atLeast(2))
	}
	return []*result.Table{table}, nil
}

func tail(c Config) ([]*result.Table, error) {
	table := &result.Table{ID: "tail", Title: "The slowest decisions", Unit: "microseconds", Better: result.Lower,
		Note: "Each of a million always-new keys is timed alone, which adds one clock reading to it. The peers have no cap, and go on growing. " +
			"The maximum includes whatever the operating system and the collector did meanwhile."}
	contestants := c.chosen(append([]contestant.Contestant{contestant.Weir(bucket, engine.TokenBucket, contestant.Allow)}, contestant.Peers()...))
	n := c.size(1_000_000)
	for _, f := range []flood{{cap: n, keys: n, goroutines: 1}, {cap: n, full: true, keys: n, goroutines: 2}} {
		if !c.wants(table, f.shape()) || len(contestants) == 0 {
			continue
		}
		latencies, err := runFlood(c, f, contestants, func(fresh []string, loop measure.Loop) (histogram.Histogram, error) {
			return timeEach(fresh, f.goroutines, loop)
		})
		if err != nil {
			return nil, err
		}
		for _, p := range []struct {
			name       string
			percentile float64
			target     result.Target
		}{{"p50", 50, noTarget}, {"p99", 99, noTarget}, {"p99.99", 99.99, atMost(3)}, {"maximum", 100, noTarget}} {
			row := table.Add(f.shape()+": "+p.name, columns(contestants), cells(latencies, micros(p.percentile)))
			row.Ratio("Weir's time / best peer's", bucket, table.Best(row, result.Peer), p.target)
		}
	}
	return []*result.Table{table}, nil
}

// timeEach records the time of every single decision, all of which must be admissions.
func timeEach(fresh []string, goroutines int, loop measure.Loop) (histogram.Histogram, error) {
	latency, tally := recordTogether(goroutines, func(g int, start time.Time, record func(time.Duration)) (t measure.Tally) {
		part := measure.Part(fresh, g, goroutines)
		for i := range part {
			before := time.Since(start)
			t.Admitted += loop(part[i : i+1])
			record(time.Since(start) - before)
		}
		t.Calls = len(part)
		return t
	})
	return latency, tally.Expect(1, 0)
}
