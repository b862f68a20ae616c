package suite

import (
	"fmt"
	"runtime"
	"time"

	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/keygen"
)

// clockTurns is a turn on the clock, in slices: long enough for the scheduler
// to preempt many times.
const clockTurns = 25

// clockLoad is goroutines that each do other work, look at the cache, make some
// calls, and start again.
type clockLoad struct {
	label      string
	goroutines int
	load
	calls int
	work  time.Duration
}

func coarseClock(c Config) ([]*result.Table, error) {
	stale := &result.Table{ID: "staleness", Title: "How far the cached time lags", Unit: "microseconds",
		Note: "The precise time less the cached time, sampled between calls by the goroutines that make them, over all rounds. " +
			"The lag is 0 while the cache is empty, since callers then read the precise clock. The denials have a long wait, which no fresher time could overturn, so they " +
			"leave the cache to its timer. Between bursts every core is busy with other work, which makes that timer late."}
	cores := runtime.GOMAXPROCS(0)
	for _, shape := range []clockLoad{
		{"admitting", 1, inUse, 7, 0},
		{"admitting", cores, inUse, 7, 0},
		{"admitting", 64, inUse, 7, 0},
		{"denying", cores, longWait, 7, 0},
		{"a call every 100 µs", cores, inUse, 1, 100 * time.Microsecond},
		{"a burst of 200 calls every 5 ms", cores, inUse, 200, 5 * time.Millisecond},
	} {
		name := shape.label + ", " + counted(shape.goroutines, "goroutine")
		if !c.wants(stale, name) || !c.runs("Weir") {
			continue
		}
		lags, err := c.staleness(shape)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		stale.Add(name, []result.Column{{Name: "median", Role: result.Weir}, {Name: "p99", Role: result.Weir}, {Name: "worst", Role: result.Weir}}, lags)
	}
	accuracy, err := c.accuracy()
	return []*result.Table{stale, accuracy}, err
}

func (c Config) staleness(l clockLoad) (map[string]result.Cell, error) {
	n := c.size(10_000)
	visits, coarse := keygen.Uniform(keygen.IPv4, n), clock.NewCoarse()
	limiter, err := contestant.NewEngine(engine.TokenBucket, l.setup(n, visits), engine.WithClock(coarse))
	if err != nil {
		return nil, err
	}
	defer limiter.Close()
	allow := contestant.Allow(limiter)
	allow(visits.Keys)
	lag, tally := recordTogether(l.goroutines, func(g int, start time.Time, record func(time.Duration)) (t measure.Tally) {
		at := g * len(visits.Keys) / l.goroutines
		for t.Calls == 0 || time.Since(start) < time.Duration(c.longRounds())*clockTurns*c.Slice {
			for busy := time.Since(start) + l.work; l.work > 0 && time.Since(start) < busy; {
				continue
			}
			// In this order a pause between the two readings cannot pass for a lag.
			now := coarse.NowNano()
			if cached := coarse.Cache().Load(); cached > 0 {
				record(time.Duration(now - cached))
			} else {
				record(0) // no cached time: the call reads the precise clock
			}
			at = (at + l.calls) % (len(visits.Keys) - l.calls)
			t.Admitted += allow(visits.Keys[at : at+l.calls])
			t.Calls += l.calls
		}
		return t
	})
	return map[string]result.Cell{"median": {micros(50)(lag)}, "p99": {micros(99)(lag)}, "worst": {micros(100)(lag)}}, tally.Expect(l.admitted, 0)
}

func (c Config) accuracy() (*result.Table, error) {
	table := &result.Table{ID: "accuracy", Title: "What the cached time costs in admissions", Unit: "percent of burst + rate × time",
		Note: "Every core calls on one key as fast as it can, at 100,000 a second with a burst of 100. The other bucket reads the precise clock under a mutex."}
	shape := "1 key, " + counted(runtime.GOMAXPROCS(0), "goroutine")
	contestants := c.chosen([]contestant.Contestant{contestant.Weir(bucket, engine.TokenBucket, contestant.Allow), contestant.MutexBucket()})
	if !c.wants(table, shape) || len(contestants) == 0 {
		return table, nil
	}
	var entrants []measure.Entrant[float64]
	for _, x := range contestants {
		entrants = append(entrants, measure.Entrant[float64]{Name: x.Name, Round: func() (float64, error) {
			limiter, err := x.Open(contestant.Setup{Rate: 100, Per: time.Millisecond, Keys: 1})
			if err != nil {
				return 0, err
			}
			defer limiter.Close()
			t := measure.NewWalk(keygen.Uniform(keygen.IPv4, 1).Keys, runtime.GOMAXPROCS(0), stride).For(clockTurns*c.Slice, limiter.Loop)
			return 100 * float64(t.Admitted) / (100 + 100_000*t.Elapsed.Seconds()), nil
		}})
	}
	shares, err := measure.Interleave(c.longRounds(), entrants)
	if err != nil {
		return nil, err
	}
	row := table.Add(shape, columns(contestants), cells(shares, func(share float64) float64 { return share }))
	row.Ratio("Weir / mutex", bucket, "mutex bucket", result.Target{AtLeast: 0.95, AtMost: 1.05})
	return table, nil
}
