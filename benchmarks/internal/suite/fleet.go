package suite

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/benchmarks/internal/wire"
	"github.com/weir/weir/internal/keygen"
)

// fleetTurns is a turn on busy keys, in slices: long enough for leases to be renewed.
const fleetTurns = 30

// sharedLoad is traffic on a shared limit.
type sharedLoad struct {
	busy             bool // whether the keys come again and again, or once each
	keys, goroutines int
}

// sharedSample is a turn, and the commands that Redis ran for it.
type sharedSample struct {
	measure.Tally
	commands int64
}

func sharedLimits(c Config) ([]*result.Table, error) {
	table := &result.Table{ID: "fleet", Title: "A limit shared through Redis", Unit: "thousands of decisions a second", Better: result.Higher,
		Note: "One node of three with a token bucket, beside go-redis/redis_rate, which calls a script for every decision. Redis is on loopback, pinned to one core, " +
			"and the callers are not pinned. Every call is admitted. Commands are Weir's for 100 decisions, with those inside its scripts."}
	lab, err := wire.NewLab(c.Root)
	if err != nil {
		return nil, err
	}
	defer lab.Close()
	var redis *wire.Redis
	for _, l := range []sharedLoad{{true, 100, 1}, {true, 100, 64}, {false, c.size(5000), 1}, {false, c.size(60_000), 64}} {
		shape, lead, commands := counted(l.keys, "key")+" seen once", atLeast(0.9), noTarget
		if l.goroutines > 1 {
			lead = atLeast(3)
		}
		if l.busy {
			shape, lead, commands = counted(l.keys, "busy key"), atLeast(100), atMost(1)
		}
		if shape += ", " + counted(l.goroutines, "goroutine"); !c.wants(table, shape) {
			continue
		}
		if redis == nil {
			if redis, err = lab.Redis(); err != nil {
				return nil, err
			}
		}
		contestants := c.chosen([]contestant.Contestant{contestant.Fleet(daemon, redis.Addr), contestant.RedisRate(redis.Addr)})
		var entrants []measure.Entrant[sharedSample]
		for _, x := range contestants {
			entrants = append(entrants, measure.Entrant[sharedSample]{Name: x.Name, Round: func() (sharedSample, error) {
				return l.turn(x, redis, fleetTurns*c.Slice)
			}})
		}
		samples, err := measure.Interleave(c.longRounds(), entrants)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", shape, err)
		}
		if len(samples) == 0 {
			continue
		}
		row := table.Add(shape, columns(contestants), cells(samples, func(s sharedSample) float64 { return 1e3 * s.Millions() }))
		row.Ratio("Weir / redis_rate", daemon, "redis_rate", lead)
		if sent := cells(samples, func(s sharedSample) float64 { return 100 * float64(s.commands) / float64(s.Calls) })[daemon]; sent != nil {
			row.Checks = append(row.Checks, result.Check{Name: "commands", Value: sent.Median(), Target: commands})
		}
	}
	batch, err := distantBatch(c, lab)
	if err != nil {
		return nil, err
	}
	algorithms, err := sharedAlgorithms(c, lab)
	return []*result.Table{table, algorithms, batch}, err
}

// distantBatch times a batch beside one call, which is a round trip.
func distantBatch(c Config, lab *wire.Lab) (*result.Table, error) {
	const roundTrip, one, all = 5 * time.Millisecond, "One call", "The batch"
	table := &result.Table{ID: "fleet-batch", Title: "A batch on a distant Redis", Unit: "milliseconds", Better: result.Lower,
		Note: "`TakeBatch` on keys seen once, with a relay that puts Redis 5 ms away."}
	size := c.size(1000)
	shape := "a batch of " + counted(size, "key")
	if !c.wants(table, shape) {
		return table, nil
	}
	redis, err := lab.Redis()
	if err != nil {
		return nil, err
	}
	addr, err := lab.Distant(redis.Addr, roundTrip)
	if err != nil {
		return nil, err
	}
	contestants := c.chosen([]contestant.Contestant{contestant.Fleet(one, addr), contestant.FleetBatch(all, addr)})
	var entrants []measure.Entrant[measure.Tally]
	used := 0
	for _, x := range contestants {
		limiter, err := x.Open(contestant.Setup{Rate: 1000, Per: time.Minute})
		if err != nil {
			return nil, err
		}
		defer limiter.Close()
		round := func() (measure.Tally, error) {
			n := map[string]int{one: 1, all: size}[x.Name]
			used += n
			t := measure.Once(keygen.Range(keygen.IPv4, used-n, n), 1, limiter.Loop)
			return t, t.Expect(1, 0)
		}
		if _, err := round(); err != nil { // connects, and loads the script
			return nil, err
		}
		entrants = append(entrants, measure.Entrant[measure.Tally]{Name: x.Name, Round: round})
	}
	samples, err := measure.Interleave(3*c.Rounds, entrants)
	if err == nil && len(samples) > 0 {
		row := table.Add(shape, columns(contestants), cells(samples, func(t measure.Tally) float64 { return 1e3 * t.Elapsed.Seconds() }))
		row.Ratio("round trips", all, one, atMost(3))
	}
	return table, err
}

// turn starts from an empty Redis and a new client, so that nothing of one
// contestant's goes on in the background of another's turn.
func (l sharedLoad) turn(x contestant.Contestant, redis *wire.Redis, d time.Duration) (s sharedSample, err error) {
	if err := redis.Flush(); err != nil {
		return s, err
	}
	setup := contestant.Setup{Rate: 1000, Per: time.Minute}
	if l.busy {
		setup.Rate = 1e8
	}
	limiter, err := x.Open(setup)
	if err != nil {
		return s, err
	}
	defer limiter.Close()
	// The warm-up opens connections, loads scripts and lets leases grow.
	var timed func() measure.Tally
	if l.busy {
		step := stride
		if x.Role != result.Weir {
			step = 1 // a round trip a call
		}
		walk := measure.NewWalk(keygen.Uniform(keygen.IPv4, l.keys).Keys, l.goroutines, step)
		walk.For(d, limiter.Loop)
		timed = func() measure.Tally { return walk.For(d, limiter.Loop) }
	} else {
		measure.Once(keygen.Range(keygen.IPv4, l.keys, 10*l.goroutines), l.goroutines, limiter.Loop)
		fresh := keygen.Range(keygen.IPv4, 0, l.keys)
		timed = func() measure.Tally { return measure.Once(fresh, l.goroutines, limiter.Loop) }
	}
	before, errBefore := redis.Commands()
	s.Tally = timed()
	after, errAfter := redis.Commands()
	s.commands = after - before
	return s, errors.Join(errBefore, errAfter, s.Expect(1, 0))
}
