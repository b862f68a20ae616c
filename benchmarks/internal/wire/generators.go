package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
	"time"
)

// Connections is how many connections every generator keeps busy.
const Connections = 64

// Sample is one turn of load on a server.
type Sample struct {
	Decisions, Refused int64 // the latter by an HTTP status
	Seconds            float64
	// ServerBusy and GeneratorBusy are the shares of their cores that the two sides used.
	ServerBusy, GeneratorBusy float64
}

// PerSecond returns decisions a second.
func (s Sample) PerSecond() float64 { return float64(s.Decisions) / s.Seconds }

// Turn loads a server for about so long.
type Turn func(time.Duration) (Sample, error)

// generate runs a generator against s, reads its output with parse, and holds
// the verdicts against what the server counted.
func (l *Lab) generate(s *Server, denying bool, parse func([]byte, *Sample) error, program string, args ...string) (sample Sample, err error) {
	cmd, err := l.pinned(generatorCore, program, args...)
	if err != nil {
		return sample, err
	}
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	before, err := s.read()
	if err != nil {
		return sample, err
	}
	out, err := cmd.Output()
	if err == nil {
		err = parse(out, &sample)
	}
	if err != nil {
		return sample, fmt.Errorf("%s: %w\n%s%s", program, err, out, &complaints)
	}
	after, err := s.read()
	if err != nil {
		return sample, err
	}
	sample.ServerBusy = (after.cpu - before.cpu) / sample.Seconds
	sample.GeneratorBusy = (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds() / sample.Seconds

	admitted, denied := after.admitted-before.admitted, after.denied-before.denied
	ok := sample.Refused == 0
	switch {
	case s.verdicts != nil && denying:
		ok = denied >= sample.Refused && sample.Refused > sample.Decisions/2
	case s.verdicts != nil:
		ok = ok && denied == 0 && admitted >= sample.Decisions
	}
	if !ok || sample.Decisions == 0 {
		return sample, fmt.Errorf("not the verdicts meant: of %d decisions %d were refused, and the server counted %d admitted and %d denied",
			sample.Decisions, sample.Refused, admitted, denied)
	}
	return sample, nil
}

type reading struct {
	cpu              float64 // seconds
	admitted, denied int64
}

func (s *Server) read() (r reading, err error) {
	times, err := s.process.Times()
	if err != nil {
		return r, err
	}
	r.cpu = times.User + times.System
	if s.verdicts != nil {
		r.admitted, r.denied, err = s.verdicts()
	}
	return r, err
}

// Requests is HTTP traffic: raw requests, sent in turn.
type Requests struct {
	Raw       []string
	Decisions int  // in each
	Denying   bool // whether a limiter is meant to deny most of them, and not admit all
}

// wrkScript does the least that varied requests allow, and has wrk end with one
// line to parse. A NUL ends each request in the file.
const wrkScript = `
local requests, at = {}, 0
function init()
  for raw in io.open(%q):read("*a"):gmatch("([^%%z]+)%%z") do requests[#requests + 1] = raw end
end
function request()
  at = at %% #requests + 1
  return requests[at]
end
function done(summary)
  local e = summary.errors
  print("totals:", summary.requests, summary.duration, e.status, e.connect + e.read + e.write + e.timeout)
end
`

// Wrk loads an HTTP server with wrk, which runs for whole seconds.
func (l *Lab) Wrk(s *Server, r Requests) (Turn, error) {
	file, err := l.write(strings.Join(r.Raw, "\x00") + "\x00")
	if err != nil {
		return nil, err
	}
	script, err := l.write(fmt.Sprintf(wrkScript, file))
	if err != nil {
		return nil, err
	}
	parse := func(out []byte, sample *Sample) error {
		_, totals, _ := strings.Cut(string(out), "totals:")
		var requests, micros, refused, failed int64
		if _, err := fmt.Sscan(totals, &requests, &micros, &refused, &failed); err != nil {
			return err
		}
		if failed > 0 {
			return fmt.Errorf("%d requests failed", failed)
		}
		sample.Decisions, sample.Refused, sample.Seconds = requests*int64(r.Decisions), refused*int64(r.Decisions), float64(micros)/1e6
		return nil
	}
	return func(d time.Duration) (Sample, error) {
		return l.generate(s, r.Denying, parse, "wrk", "-t1", "-c"+strconv.Itoa(Connections), fmt.Sprintf("-d%.0fs", math.Ceil(d.Seconds())),
			"--timeout", "10s", "-s", script, "http://"+s.Addr)
	}, nil
}

// RedisBenchmark calls the GCRA script on random keys, pipelined so deep, with a
// daily limit of 100,000.
func (l *Lab) RedisBenchmark(r *Redis, keys, depth int) Turn {
	return l.RedisCommand(r.Script(), keys, depth)
}

// RandomKey stands for one of the keys in a Command.
const RandomKey = "key:__rand_int__"

// RedisCommand has redis-benchmark send a command to any server of the Redis protocol, pipelined so deep.
func (l *Lab) RedisCommand(c Command, keys, depth int) Turn {
	host, port, _ := net.SplitHostPort(c.Server.Addr)
	// The generator takes a count, not a time, so each turn is sized by the last.
	perSecond := 100_000.0
	return func(d time.Duration) (Sample, error) {
		round := Connections * depth
		calls := (int(perSecond*d.Seconds())/round + 1) * round
		sample, err := l.generate(c.Server, false, func(out []byte, sample *Sample) error {
			// The last line is "command","rps", then six latencies.
			fields := strings.Split(strings.TrimSpace(string(out)), `","`)
			if len(fields) < 8 {
				return fmt.Errorf("no figures in %d bytes", len(out))
			}
			rate, err := strconv.ParseFloat(fields[len(fields)-7], 64)
			sample.Decisions, sample.Seconds = int64(calls), float64(calls)/rate
			return err
		}, "redis-benchmark", append([]string{"-h", host, "-p", port, "-c", strconv.Itoa(Connections), "-P", strconv.Itoa(depth), "-n", strconv.Itoa(calls),
			"-r", strconv.Itoa(keys), "--csv"}, c.Words...)...)
		if err == nil {
			perSecond = sample.PerSecond()
		}
		return sample, err
	}
}

// WeirBench loads a daemon with `weir bench`, which unlike wrk can use a Unix socket.
func (l *Lab) WeirBench(s *Server, keys, batch int) Turn {
	return func(d time.Duration) (Sample, error) {
		return l.generate(s, false, func(out []byte, sample *Sample) error {
			return json.Unmarshal(out, sample) // "decisions" and "seconds"
		}, l.built[weirFolder], "bench", s.Addr, "--json", "--keys", strconv.Itoa(keys), "--batch", strconv.Itoa(batch),
			"--goroutines", strconv.Itoa(Connections), "--duration", d.String())
	}
}
