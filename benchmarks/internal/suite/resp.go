package suite

import (
	"fmt"
	"strings"

	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/benchmarks/internal/wire"
)

const (
	throttle  = "Weir, CL.THROTTLE"
	namedTake = "Weir, WEIR.TAKE"
	redisIncr = "Redis INCR"
)

// generator returns the load of one command.
type generator func(lab *wire.Lab, c wire.Command, keys, depth int) (wire.Turn, error)

func redisBenchmark(lab *wire.Lab, c wire.Command, keys, depth int) (wire.Turn, error) {
	return lab.RedisCommand(c, keys, depth), nil
}

func respStations(load generator, keys, depth int) []station {
	weir := func(name string, lines int, words ...string) station {
		return station{result.Column{Name: name, Role: result.Weir}, func(lab *wire.Lab) (wire.Turn, error) {
			server, err := lab.WeirRESP(oneLimit)
			if err != nil {
				return nil, err
			}
			return load(lab, wire.Command{Server: server, Words: words, Lines: lines}, keys, depth)
		}}
	}
	redis := func(name string, role result.Role, command func(*wire.Redis) wire.Command) station {
		return station{result.Column{Name: name, Role: role}, func(lab *wire.Lab) (wire.Turn, error) {
			server, err := lab.Redis()
			if err != nil {
				return nil, err
			}
			return load(lab, command(server), keys, depth)
		}}
	}
	return []station{
		weir(throttle, 6, "CL.THROTTLE", wire.RandomKey, "99999", "100000", "86400"), // the script's limit
		weir(namedTake, 7, "WEIR.TAKE", "default", wire.RandomKey),
		redis(redisScript, result.Peer, (*wire.Redis).Script),
		redis(redisIncr, result.Floor, (*wire.Redis).Incr),
	}
}

func redisProtocol(c Config) ([]*result.Table, error) {
	n := c.size(10_000)
	speed := &result.Table{ID: "resp", Title: "CL.THROTTLE beside Redis", Unit: "thousands of decisions a second", Better: result.Higher, Note: fmt.Sprintf(
		"Over loopback with %d connections and %s, each server on one core and its load generator on another. "+
			"redis-benchmark parses five integers in each of Weir's replies and one in INCR's, and with deep pipelines that fills its core. "+
			"So the first row has [a generator](../benchmarks/internal/wire/pipeliner/main.go) that only counts lines, for every server. "+
			"Redis runs a GCRA script under the same limit, and a bare INCR, which limits nothing. "+
			"The programs are %s. A server that was less than 90%% busy is listed here, since it could have done more.",
		wire.Connections, counted(n, "key"), strings.Join(wire.Versions(), ", "))}
	cost := &result.Table{ID: "resp-cpu", Title: "The servers' processor time", Unit: "microseconds a decision", Better: result.Lower,
		Note: "User and system time of the server in the table above."}
	lab, err := wire.NewLab(c.Root)
	if err != nil {
		return nil, err
	}
	defer lab.Close()
	c.Slice = c.Slice * 2 / 5 // there are twelve stations, and their turns can be a fraction of a second
	for _, shape := range []struct {
		name             string
		load             generator
		depth            int
		ofScript, ofIncr result.Target
	}{
		{"pipelined 100 deep", (*wire.Lab).Pipeliner, 100, atLeast(15), atLeast(1.5)},
		{"pipelined 100 deep, by redis-benchmark", redisBenchmark, 100, atLeast(15), noTarget},
		{"one at a time, by redis-benchmark", redisBenchmark, 1, atLeast(1.15), noTarget},
	} {
		if !c.wants(speed, shape.name) {
			continue
		}
		names, samples, err := c.load(lab, respStations(shape.load, n, shape.depth))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", shape.name, err)
		}
		if len(samples) == 0 {
			continue
		}
		row := speed.Add(shape.name, names, cells(samples, func(s wire.Sample) float64 { return s.PerSecond() / 1e3 }))
		row.Ratio("CL.THROTTLE / script", throttle, redisScript, shape.ofScript)
		row.Ratio("CL.THROTTLE / INCR", throttle, redisIncr, shape.ofIncr)
		row = cost.Add(shape.name, names, cells(samples, func(s wire.Sample) float64 { return 1e6 * s.ServerBusy / s.PerSecond() }))
		row.Ratio("script / CL.THROTTLE", redisScript, throttle, noTarget)
		row.Ratio("INCR / CL.THROTTLE", redisIncr, throttle, noTarget)
		speed.Note += generatorBound(shape.name, names, samples)
	}
	return []*result.Table{speed, cost}, nil
}
