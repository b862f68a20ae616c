package wire

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"time"
)

// WeirRESP starts the daemon with a rules file, and returns its listener for the Redis protocol.
func (l *Lab) WeirRESP(rules string) (*Server, error) {
	addr, err := freeAddr()
	if err != nil {
		return nil, err
	}
	s, err := l.Weir(rules, true, "--resp", addr)
	if err != nil {
		return nil, err
	}
	// That has waited only for the first of the daemon's listeners.
	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", addr); err == nil {
			s.Addr = addr
			return s, conn.Close()
		}
	}
	return nil, fmt.Errorf("the daemon did not listen on %s within %v", addr, startTimeout)
}

// Command is what a generator sends to a server of the Redis protocol.
type Command struct {
	Server *Server
	Words  []string // one of which is RandomKey
	Lines  int      // in its reply
}

// Script is a call of the GCRA script, with a daily limit of 100,000.
func (r *Redis) Script() Command {
	return Command{r.Server, []string{"evalsha", r.script, "1", RandomKey, "864000", "100000"}, 4}
}

// Incr is a bare INCR. Each call that Redis counts is taken as admitted.
func (r *Redis) Incr() Command {
	counting := *r.Server
	counting.verdicts = func() (admitted, denied int64, err error) {
		stats := r.client.InfoMap(context.Background(), "commandstats")
		_, _ = fmt.Sscanf(stats.Item("Commandstats", "cmdstat_incr"), "calls=%d", &admitted) // absent until first called
		return admitted, 0, stats.Err()
	}
	return Command{&counting, []string{"incr", RandomKey}, 1}
}

// Pipeliner is RedisCommand with a generator that leaves the replies unparsed, and so keeps up with any server.
func (l *Lab) Pipeliner(c Command, keys, depth int) (Turn, error) {
	program, err := l.build("benchmarks/internal/wire/pipeliner")
	return func(d time.Duration) (Sample, error) {
		return l.generate(c.Server, false, func(out []byte, sample *Sample) error { return json.Unmarshal(out, sample) }, program, append([]string{
			"-addr", c.Server.Addr, "-conns", strconv.Itoa(Connections), "-depth", strconv.Itoa(depth), "-keys", strconv.Itoa(keys),
			"-lines", strconv.Itoa(c.Lines), "-duration", d.String(),
		}, c.Words...)...)
	}, err
}
