package suite

import (
	"fmt"
	"os"
	"strings"

	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/benchmarks/internal/wire"
)

const (
	// wireTurns is a turn over the wire, in slices.
	wireTurns = 50
	// saturated is the share of its core above which a server is taken to be the bound.
	saturated = 0.9

	daemon      = "Weir"
	logging     = "Weir, decision log"
	emptyServer = "empty fasthttp"
	redisScript = "Redis script"
)

// station is a server and its load. It is started only if it is chosen.
type station struct {
	result.Column
	start func(*wire.Lab) (wire.Turn, error)
}

func underWrk(name string, role result.Role, serve func(*wire.Lab) (*wire.Server, error), requests wire.Requests) station {
	return station{result.Column{Name: name, Role: role}, func(lab *wire.Lab) (wire.Turn, error) {
		server, err := serve(lab)
		if err != nil {
			return nil, err
		}
		return lab.Wrk(server, requests)
	}}
}

func weirUnderWrk(rules string, requests wire.Requests) station {
	return underWrk(daemon, result.Weir, func(lab *wire.Lab) (*wire.Server, error) { return lab.Weir(rules, false) }, requests)
}

// loggingUnderWrk formats and writes every line of a decision log, though not to a disk.
func loggingUnderWrk(rules string, requests wire.Requests) station {
	return underWrk(logging, result.Weir, func(lab *wire.Lab) (*wire.Server, error) { return lab.Weir(rules, false, "--decision-log", os.DevNull) }, requests)
}

func emptyUnderWrk(requests wire.Requests) station {
	return underWrk(emptyServer, result.Floor, (*wire.Lab).Empty, requests)
}

func redisStation(keys, depth int) station {
	return station{result.Column{Name: redisScript, Role: result.Peer}, func(lab *wire.Lab) (wire.Turn, error) {
		server, err := lab.Redis()
		if err != nil {
			return nil, err
		}
		return lab.RedisBenchmark(server, keys, depth), nil
	}}
}

func underWeirBench(name string, unix bool, keys int) station {
	return station{result.Column{Name: name, Role: result.Weir}, func(lab *wire.Lab) (wire.Turn, error) {
		server, err := lab.Weir(oneLimit, unix)
		if err != nil {
			return nil, err
		}
		return lab.WeirBench(server, keys, 1), nil
	}}
}

func overTheWire(c Config) ([]*result.Table, error) {
	const thousands = "thousands of decisions a second"
	n := c.size(10_000)
	http := &result.Table{ID: "wire", Title: "The daemon beside Redis and nginx", Unit: thousands, Better: result.Higher, Note: fmt.Sprintf(
		"Over loopback with %d connections and %s, each server on one core and its load generator on another: wrk, or for Redis redis-benchmark. "+
			"Redis runs a GCRA script, pipelined 100 deep against the batch. The empty handler is sent the same requests as Weir. "+
			"The `/v1/auth` rows use [a typical API's rules](../benchmarks/internal/suite/api.yaml), as written and with the rates raised. "+
			"In the flood every address is over its limit, and so has an entry of its own in the record of denials. "+
			"The programs are %s. A server that was less than 90%% busy is listed here, since it could have done more.",
		wire.Connections, counted(n, "key"), strings.Join(wire.Versions(), ", "))}
	socket := &result.Table{ID: "socket", Title: "A Unix socket beside TCP", Unit: thousands, Better: result.Higher,
		Note: "The generator is `weir bench`, since wrk cannot use a Unix socket. It does more for each request than wrk, so compare these two only with each other."}
	cost := &result.Table{ID: "wire-cpu", Title: "The servers' processor time", Unit: "microseconds a decision", Better: result.Lower,
		Note: "User and system time of the server in the first table, which tells the servers apart even where the generator is the bound."}

	take, admitting, denying := takeRequests(n), authRequests(n, false, "", "k-free-1", "", "k-paid-1"), authRequests(n, true, "k-free-1", "k-paid-1")
	flood := authRequests(n, true, "")
	lab, err := wire.NewLab(c.Root)
	if err != nil {
		return nil, err
	}
	defer lab.Close()
	for _, shape := range []struct {
		table         *result.Table
		name          string
		ofEmpty, lead result.Target
		stations      []station
	}{
		{http, "/v1/take", atLeast(0.95), atLeast(1.4), []station{
			weirUnderWrk(oneLimit, take), redisStation(n, 1), underWrk("nginx limit_req", result.Peer, (*wire.Lab).Nginx, take), emptyUnderWrk(take),
		}},
		{http, "/v1/batch of 100", noTarget, atLeast(10), []station{weirUnderWrk(oneLimit, batchRequests(n)), redisStation(n, batchSize)}},
		{http, "/v1/auth/nginx, admitting", atLeast(0.8), noTarget, []station{weirUnderWrk(lenientAPIRules, admitting), emptyUnderWrk(admitting)}},
		{http, "/v1/auth/nginx, denying", atLeast(0.8), noTarget, []station{weirUnderWrk(apiRules, denying), emptyUnderWrk(denying)}},
		{http, "/v1/auth/nginx, a flood of denials", atLeast(0.8), noTarget, []station{
			weirUnderWrk(floodRules, flood), loggingUnderWrk(floodRules, flood), emptyUnderWrk(flood),
		}},
		{socket, "/v1/take by weir bench", noTarget, noTarget, []station{underWeirBench("Weir, Unix", true, n), underWeirBench("Weir, TCP", false, n)}},
	} {
		if !c.wants(shape.table, shape.name) {
			continue
		}
		names, samples, err := c.load(lab, shape.stations)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", shape.name, err)
		}
		if len(samples) == 0 {
			continue
		}
		row := shape.table.Add(shape.name, names, cells(samples, func(s wire.Sample) float64 { return s.PerSecond() / 1e3 }))
		row.Ratio("Weir / empty", daemon, emptyServer, shape.ofEmpty)
		row.Ratio("Weir / Redis", daemon, redisScript, shape.lead)
		row.Ratio("with the log / without", logging, daemon, atLeast(0.9))
		row.Ratio("Unix / TCP", "Weir, Unix", "Weir, TCP", noTarget)
		cpu := cells(samples, func(s wire.Sample) float64 { return 1e6 * s.ServerBusy / s.PerSecond() })
		if shape.table == http {
			cost.Add(shape.name, names, cpu).Ratio("empty / Weir", emptyServer, daemon, noTarget)
		} else if unix, tcp := cpu["Weir, Unix"], cpu["Weir, TCP"]; unix != nil && tcp != nil {
			row.Checks = append(row.Checks, result.Check{Name: "the daemon's processor time, Unix / TCP", Value: unix.Median() / tcp.Median(), Unit: "x"})
		}
		shape.table.Note += generatorBound(shape.name, names, samples)
	}
	return []*result.Table{http, socket, cost}, nil
}

// load starts the chosen stations and gives them their turns.
func (c Config) load(lab *wire.Lab, stations []station) (names []result.Column, samples map[string][]wire.Sample, err error) {
	var entrants []measure.Entrant[wire.Sample]
	for _, s := range stations {
		if !c.runs(s.Name) {
			continue
		}
		turn, err := s.start(lab)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", s.Name, err)
		}
		names = append(names, s.Column)
		entrants = append(entrants, measure.Entrant[wire.Sample]{Name: s.Name, Round: func() (wire.Sample, error) { return turn(wireTurns * c.Slice) }})
	}
	samples, err = measure.Interleave(c.longRounds(), entrants)
	return names, samples, err
}

// generatorBound names the servers that had time to spare, if any did.
func generatorBound(shape string, names []result.Column, samples map[string][]wire.Sample) string {
	servers := cells(samples, func(s wire.Sample) float64 { return s.ServerBusy })
	generators := cells(samples, func(s wire.Sample) float64 { return s.GeneratorBusy })
	var note strings.Builder
	for _, c := range names {
		server, generator := servers[c.Name].Median(), generators[c.Name].Median()
		if server >= saturated {
			continue
		}
		bound := "the load generator was the bound"
		if generator < saturated {
			bound = "neither side kept its core busy"
		}
		fmt.Fprintf(&note, "\n- `%s`, %s: %s (server %.0f%% busy, generator %.0f%%).", shape, c.Name, bound, 100*server, 100*min(generator, 1))
	}
	return note.String()
}
