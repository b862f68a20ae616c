//go:build integration

package fleet_test

import (
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/redistest"
)

func TestIntegrationAddressPointedAtANewPrimary(t *testing.T) {
	t.Parallel()
	for name, retire := range map[string]func(old, next *redistest.Server){
		"frozen": func(old, _ *redistest.Server) { old.Pause() },
		"demoted": func(old, next *redistest.Server) {
			host, port, _ := net.SplitHostPort(next.Addr)
			old.Await("OK", "replicaof", host, port)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			old, next := redistest.Start(t), redistest.Start(t)
			relay := redistest.StartRelay(t, old.Addr, 0)
			l := join(t, redis.NewClient(&redis.Options{Addr: relay.Addr, PoolSize: 160, MinIdleConns: 160}), defaultTimeout)
			retire(old, next)
			l.awaitOutage()
			time.Sleep(1200 * time.Millisecond) // for new connections to the old primary
			relay.PointAt(next.Addr)
			l.wantRejoin()
		})
	}
}

func TestIntegrationLifetimeLeavesAServerThatStillTakesWrites(t *testing.T) {
	t.Parallel()
	next, relay := redistest.Start(t), redistest.StartRelay(t, redistest.Start(t).Addr, 0)
	l := join(t, redis.NewClient(&redis.Options{Addr: relay.Addr, ConnMaxLifetime: 300 * time.Millisecond}), 5*time.Second)
	relay.PointAt(next.Addr)
	client := next.Client()
	eventually(t, "the node writes to the new server", func() bool { l.countShared(5); return client.DBSize(t.Context()).Val() > 0 })
	if got := l.Stats().LocalDecisions; got != 0 {
		t.Errorf("the change cost %d calls their answers", got)
	}
}

// The old primary goes on taking writes here, so nothing fails to tell the node.
func TestIntegrationSentinelsAreFollowedToANewPrimary(t *testing.T) {
	t.Parallel()
	w := redistest.Setup{}.StartSentinels(t)
	l := join(t, redis.NewFailoverClient(&redis.FailoverOptions{MasterName: redistest.MasterName, SentinelAddrs: []string{w.Sentinels[0].Addr}}), 5*time.Second)
	w.Sentinels[0].Await("OK", "sentinel", "failover", redistest.MasterName)
	_, port, _ := net.SplitHostPort(w.Replica.Addr)
	w.Sentinels[0].Await(port, "sentinel", "get-master-addr-by-name", redistest.MasterName)
	start, promoted := time.Now(), w.Replica.Client()
	eventually(t, "the node writes to the new primary", func() bool {
		before := promoted.DBSize(t.Context()).Val()
		return l.countShared(5) == 5 && promoted.DBSize(t.Context()).Val() >= before+5
	})
	if took := time.Since(start); took > rejoinWithin {
		t.Errorf("that took %v", took)
	}
}

func memberClient(servers []*redistest.Server) *redis.ClusterClient {
	return redis.NewClusterClient(&redis.ClusterOptions{Addrs: redistest.Addrs(servers), Username: "weir", Password: "PASSWORD"})
}

func TestIntegrationOnlyADeadShardsKeysDegrade(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]func(testing.TB) redistest.Setup{
		"Redis":  func(testing.TB) redistest.Setup { return redistest.Setup{} },
		"Valkey": redistest.Valkey,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := setup(t).StartCluster(t)
			replica := redistest.StartReplica(t, servers, servers[1])
			grant(t, append(servers, replica))
			l := join(t, memberClient(servers), 500*time.Millisecond)
			wantTwoThirds := func(l *linked) {
				t.Helper()
				l.awaitOutage()
				// The keys are the same in each run, and about a third of them are on each shard.
				if got := l.countShared(300); got < 160 || got > 240 {
					t.Errorf("Redis decided %d of 300 calls", got)
				}
			}
			servers[1].Pause()
			wantTwoThirds(l)
			servers[1].Resume()
			l.wantRejoin()
			l.wantOutages(1)

			servers[1].Kill()
			wantTwoThirds(l)
			late := startLinked(t, memberClient(servers), 500*time.Millisecond)
			late.keys.Store(1 << 20)
			wantTwoThirds(late)
			replica.Await("OK", "cluster", "failover", "takeover")
			l.wantRejoin()
			late.wantRejoin()
			if !strings.Contains(l.log.String(), "shard="+servers[1].Addr) {
				t.Error("the log does not name the shard")
			}
		})
	}
}

func TestIntegrationSlotMigration(t *testing.T) {
	t.Parallel()
	servers := redistest.StartCluster(t)
	grant(t, servers)
	l := join(t, memberClient(servers), 5*time.Second)
	for _, s := range servers {
		s.Await("OK", "flushall")
	}
	spent := int64(0)
	spend := func(when string) {
		t.Helper()
		if spent++; l.Take("key", 1).Remaining != linkedRate-spent {
			t.Fatalf("%s, call %d was not counted by Redis", when, spent)
		}
	}
	spend("at first")
	i := slices.IndexFunc(servers, func(s *redistest.Server) bool { return s.Client().DBSize(t.Context()).Val() > 0 })
	from, to := servers[i], servers[(i+1)%len(servers)]
	key := from.Client().RandomKey(t.Context()).Val()
	slot := from.Client().ClusterKeySlot(t.Context(), key).Val()

	to.Await("OK", "cluster", "setslot", slot, "importing", from.ID())
	from.Await("OK", "cluster", "setslot", slot, "migrating", to.ID())
	spend("before the key moved")
	host, port, _ := net.SplitHostPort(to.Addr)
	from.Await("OK", "migrate", host, port, key, 0, 5000)
	spend("after the key moved")
	to.Await("OK", "script", "flush")
	spend("after the scripts were flushed")

	grant(t, servers, "-asking")
	old := startLinked(t, memberClient(servers), 5*time.Second)
	eventually(t, "a node under a narrower ACL says what it lacks", func() bool {
		old.Peek("key", 1)
		return strings.Contains(old.log.String(), "add +asking")
	})

	for _, s := range []*redistest.Server{to, from} {
		s.Await("OK", "cluster", "setslot", slot, "node", to.ID())
	}
	spend("after the slot moved")
	l.wantOutages(0)
}
