package suite

import (
	"fmt"
	"time"

	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/benchmarks/internal/wire"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/keygen"
)

// sharedAlgorithms times the calls that no lease can answer.
func sharedAlgorithms(c Config, lab *wire.Lab) (*result.Table, error) {
	table := &result.Table{ID: "fleet-algorithms", Title: "Each shared algorithm", Unit: "thousands of decisions a second", Better: result.Higher,
		Note: "10,000 keys under 99 a minute, which is too few for a lease, so Redis decides every call. A reservation and its settling count as one, as do taking and freeing a place. " +
			"redis_rate has only its one algorithm."}
	var redis *wire.Redis
	for _, goroutines := range []int{1, 64} {
		shape := counted(goroutines, "goroutine")
		if !c.wants(table, shape) {
			continue
		}
		var err error
		if redis == nil {
			if redis, err = lab.Redis(); err != nil {
				return nil, err
			}
		}
		contestants := c.chosen(append(
			everyAlgorithm(func(name string, a engine.Algorithm) contestant.Contestant {
				return contestant.FleetTake(name, redis.Addr, a)
			}),
			contestant.FleetReserve("Weir reservation", redis.Addr, engine.TokenBucket), contestant.FleetReserve("Weir places", redis.Addr, engine.Concurrent),
			contestant.RedisRate(redis.Addr)))
		tallies, err := c.roundTrips(redis, contestants, goroutines)
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", table.ID, shape, err)
		}
		if len(tallies) > 0 {
			table.Add(shape, columns(contestants), cells(tallies, func(t measure.Tally) float64 { return 1e3 * t.Millions() }))
		}
	}
	return table, nil
}

func (c Config) roundTrips(redis *wire.Redis, contestants []contestant.Contestant, goroutines int) (map[string][]measure.Tally, error) {
	visits := keygen.Uniform(keygen.IPv4, c.size(10_000)).Keys
	var entrants []measure.Entrant[measure.Tally]
	for _, x := range contestants {
		limiter, err := x.Open(contestant.Setup{Rate: 99, Per: time.Minute})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", x.Name, err)
		}
		defer limiter.Close()
		walk := measure.NewWalk(visits, goroutines, 1)
		entrants = append(entrants, measure.Entrant[measure.Tally]{Name: x.Name, Round: func() (measure.Tally, error) {
			if err := redis.Flush(); err != nil {
				return measure.Tally{}, err
			}
			walk.For(c.Slice, limiter.Loop) // opens connections, and loads scripts
			t := walk.For(2*c.Slice, limiter.Loop)
			return t, t.Expect(1, 0)
		}})
	}
	return measure.Interleave(c.Rounds, entrants)
}
