//go:build integration

package fleet_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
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
	for name, fault := range map[string]struct{ begin, end func(*redistest.Server) }{
		"killed":        {(*redistest.Server).Kill, (*redistest.Server).Restart},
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
			spend(t, nodes[0], "counted", 7)
			if took := time.Since(start); took > 2500*time.Millisecond {
				t.Errorf("the calls took %v", took)
			}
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
		if keys := client.DBSize(t.Context()).Val(); keys != 1 || !l.Stats().Degraded {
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

// lossyConn hangs up instead of delivering the next reply, once lose is set.
type lossyConn struct {
	net.Conn
	lose *atomic.Bool
}

func (c lossyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 && c.lose.Swap(false) {
		_ = c.Close()
	} else if !errors.Is(err, net.ErrClosed) {
		return n, err
	}
	return 0, io.EOF
}

func TestIntegrationLostReplyIsNotRetried(t *testing.T) {
	t.Parallel()
	var lose atomic.Bool
	dial := func(_ context.Context, network, addr string) (net.Conn, error) {
		conn, err := net.Dial(network, addr)
		return lossyConn{conn, &lose}, err
	}
	servers := append(redistest.StartCluster(t), redistest.Start(t))
	evalshas := func() (sum int) {
		for _, s := range servers {
			line := s.Client().InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_evalsha")
			calls, _, _ := strings.Cut(strings.TrimPrefix(line, "calls="), ",")
			n, _ := strconv.Atoi(calls)
			sum += n
		}
		return sum
	}
	for _, client := range []redis.UniversalClient{
		redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{servers[0].Addr}, Dialer: dial}),
		redis.NewClient(&redis.Options{Addr: servers[3].Addr, Dialer: dial}),
	} {
		node := newNode(t, client)
		l := newLimiter(t, node, engine.Limit{Rate: 30, Per: year})
		spend(t, l, "key", 1)
		// The sweep that drops the key shows that the node's first probe is over too.
		eventually(t, "the node is idle", func() bool { return l.Stats().Keys == 0 })
		before := evalshas()
		lose.Store(true)
		spend(t, l, "key", 1)
		_ = node.Close()
		// Only a node that had the time to rejoin has sent more: its report of the admission.
		if got, sent := evalshas()-before, l.Stats().RedisCalls-1; int64(got) != sent || l.Stats().Outages != 1 {
			t.Errorf("%T: Redis ran %d scripts for %d calls; %+v", client, got, sent, l.Stats())
		}
		_ = client.Close()
	}
}

func TestIntegrationOneShardPaused(t *testing.T) {
	t.Parallel()
	servers := redistest.StartCluster(t)
	nodes := newTrio(t, clusterClient(t, servers), engine.Limit{Rate: 30, Per: year}, impatient)
	l := nodes[0]
	for i := range 30 {
		spend(t, l, "warm"+strconv.Itoa(i), 1)
	}
	servers[1].Pause()
	start := time.Now()
	for i := range 300 {
		spend(t, l, strconv.Itoa(i), 1)
	}
	if took := time.Since(start); took > 2500*time.Millisecond {
		t.Errorf("the calls took %v", took)
	}
	time.Sleep(1500 * time.Millisecond) // the other shards answer meanwhile
	if got := l.Stats(); !got.Degraded || got.Outages != 1 {
		t.Errorf("while a shard is paused: %+v", got)
	}
	servers[1].Resume()
	nodes.awaitRejoin(t)
	for _, s := range servers {
		s.Await("OK", "script", "flush")
	}
	// The reports of the outage now go to all three shards in pipelines.
	eventually(t, "the last call is reported", func() bool { return nodes[1].Peek("299", 1).Remaining == 29 })
	if got := race(100, "fresh", l); got != 30 || l.Stats().Outages != 1 {
		t.Errorf("admitted %d of 30 after rejoining; %+v", got, l.Stats())
	}
}

func TestIntegrationClusterFailover(t *testing.T) {
	t.Parallel()
	servers := redistest.StartCluster(t)
	replica := redistest.StartReplica(t, servers, servers[1])
	nodes := newTrio(t, clusterClient(t, servers), engine.Limit{Rate: 30, Per: year}, impatient)
	l := nodes[0]
	for i := range 30 {
		spend(t, l, "warm"+strconv.Itoa(i), 1)
	}
	servers[1].Kill()
	for i := 0; !l.Stats().Degraded; i++ {
		spend(t, l, strconv.Itoa(i), 1)
	}
	replica.Await("OK", "cluster", "failover", "takeover")
	nodes.awaitRejoin(t)
}

func TestIntegrationSentinel(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	config := filepath.Join(t.TempDir(), "sentinel.conf")
	if err := os.WriteFile(config, []byte("sentinel monitor main "+strings.Replace(server.Addr, ":", " ", 1)+" 1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	sentinel := redistest.Start(t, config, "--sentinel")
	client := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{sentinel.Addr}})
	t.Cleanup(func() { _ = client.Close() })
	nodes := newTrio(t, client, engine.Limit{Rate: 5, Per: year})
	if got := race(60, "key", nodes...); got != 5 {
		t.Errorf("admitted %d of 5", got)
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
