package wire

import (
	"context"
	"fmt"
	"net"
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

// Incr calls INCR on random keys, pipelined so deep. Each call that Redis counts is taken as admitted.
func (l *Lab) Incr(r *Redis, keys, depth int) Turn {
	counting := *r.Server
	counting.verdicts = func() (admitted, denied int64, err error) {
		stats := r.client.InfoMap(context.Background(), "commandstats")
		_, _ = fmt.Sscanf(stats.Item("Commandstats", "cmdstat_incr"), "calls=%d", &admitted) // absent until first called
		return admitted, 0, stats.Err()
	}
	return l.RedisCommand(&counting, keys, depth, "incr", RandomKey)
}
