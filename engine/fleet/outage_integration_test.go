//go:build integration

package fleet_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/internal/logtest"
	"github.com/weir/weir/internal/redistest"
)

// The timeout is long enough for a busy machine, and well short of go-redis's own.
var impatient = fleet.WithTimeout(time.Second)

func (nodes trio) awaitRejoin(t *testing.T) {
	t.Helper()
	for _, l := range nodes {
		eventually(t, "the node rejoins", func() bool { return !l.Stats().Degraded })
	}
}

func TestIntegrationOutages(t *testing.T) {
	t.Parallel()
	configure := func(name, value string) func(*redistest.Server) {
		return func(s *redistest.Server) { s.Await("OK", "config", "set", name, value) }
	}
	// A call that is written before the node sees the connection end may have run, for all that the
	// node knows, and so is not reported.
	kill := func(s *redistest.Server) {
		s.Kill()
		time.Sleep(500 * time.Millisecond)
	}
	for name, fault := range map[string]struct{ begin, end func(*redistest.Server) }{
		"killed":        {kill, (*redistest.Server).Restart},
		"paused":        {(*redistest.Server).Pause, (*redistest.Server).Resume},
		"out of memory": {configure("maxmemory", "1"), configure("maxmemory", "0")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			var log logtest.Buffer
			nodes := newTrio(t, server.Client(), engine.Limit{Rate: 30, Per: year}, impatient, logTo(&log))
			race(3, "warm", nodes...)

			fault.begin(server)
			start := time.Now()
			if got := race(300, "flooded", nodes...); got != 30 {
				t.Errorf("admitted %d, want three shares of 10", got)
			}
			if took := time.Since(start); took > 2500*time.Millisecond {
				t.Errorf("the calls took %v", took)
			}
			for _, l := range nodes {
				eventually(t, "the node sees an outage", func() bool { return l.Stats().Degraded })
			}
			spend(t, nodes[0], "counted", 7)
			time.Sleep(time.Second) // for several probes
			fault.end(server)
			nodes.awaitRejoin(t)

			eventually(t, "Redis learns what was admitted without it", func() bool {
				return nodes[1].Peek("counted", 1).Remaining == 23 && nodes[1].Peek("flooded", 1).Remaining == 0
			})
			if got := race(100, "fresh", nodes[0]); got != 30 {
				t.Errorf("one node admitted %d after rejoining, want the whole limit", got)
			}
			if down, up := strings.Count(log.String(), "unavailable"), strings.Count(log.String(), "is back"); down != 3 || up != 3 {
				t.Errorf("three nodes logged %d outages and %d recoveries", down, up)
			}
		})
	}
}

// Redis lets a script that has begun to write go on past maxmemory, even if it began by deleting.
func TestIntegrationFullRedisTakesNoNewKey(t *testing.T) {
	t.Parallel()
	for _, a := range sharedAlgorithms {
		server := redistest.Start(t)
		client := server.Client()
		l := newLimiter(t, newNode(t, client), engine.Limit{Algorithm: a, Rate: 30, Per: year})
		spend(t, l, "warm", 1)
		eventually(t, "the node is idle", func() bool { return l.Stats().Keys == 0 && client.DBSize(t.Context()).Val() == 1 })
		server.Await("OK", "config", "set", "maxmemory", "1")
		for i := range 50 {
			spend(t, l, strconv.Itoa(i), 1)
		}
		if keys := client.DBSize(t.Context()).Val(); keys != 1 {
			t.Errorf("%v: a full Redis went from 1 key to %d; %+v", a, keys, l.Stats())
		}
	}
}

func TestIntegrationLeaseThatLapsesInAnOutageGoesBack(t *testing.T) {
	t.Parallel()
	for _, a := range sharedAlgorithms[:2] {
		t.Run(a.String(), func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			nodes := newTrio(t, server.Client(), engine.Limit{Algorithm: a, Rate: 6000, Per: year})
			spent := nodes.lease(t, "key")
			server.Await("OK", "config", "set", "maxmemory", "1")
			spend(t, nodes[0], "notices", 1)
			time.Sleep(2 * time.Second) // the lease lapses, and is swept several times
			server.Await("OK", "config", "set", "maxmemory", "0")
			nodes.awaitRejoin(t)
			eventually(t, "the lease goes back", func() bool { return nodes[1].Peek("key", 1).Remaining == 6000-spent })
			eventually(t, "the keys are dropped", func() bool { return nodes[0].Stats().Keys == 0 })
		})
	}
}

func TestIntegrationLeaseDoesNotMintInARestartedRedis(t *testing.T) {
	t.Parallel()
	for _, a := range sharedAlgorithms[:2] {
		server := redistest.Start(t)
		nodes := newTrio(t, server.Client(), engine.Limit{Algorithm: a, Rate: 6000, Per: year})
		nodes.lease(t, "key")
		server.Restart()
		nodes.awaitRejoin(t)
		if !nodes[2].Take("key", 6000).Allowed {
			t.Fatalf("%v: the restarted Redis was not empty", a)
		}
		_ = nodes[0].Close()
		if got := nodes[1].Peek("key", 1).Remaining; got != 0 {
			t.Errorf("%v: the old lease minted %d units", a, got)
		}
	}
}

func TestIntegrationCloseLeavesNoGoroutine(t *testing.T) {
	client := redistest.Start(t).Client()
	if err := client.Ping(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	for i := range 200 {
		node := newNode(t, client)
		spend(t, newLimiter(t, node, engine.Limit{Rate: 1000, Per: time.Second}), strconv.Itoa(i), 20)
		if err := errors.Join(node.Close(), node.Close()); err != nil {
			t.Fatal(err)
		}
	}
}
