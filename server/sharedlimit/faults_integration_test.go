//go:build integration

package sharedlimit

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/server/rules"
)

func TestIntegrationFaultsPardonAndBanNobody(t *testing.T) {
	t.Parallel()
	configure := func(s *redistest.Server, name, value string) func() {
		return func() { s.Await("OK", "config", "set", name, value) }
	}
	for name, start := range map[string]func(*testing.T) (addr string, begin, end func()){
		"killed": func(t *testing.T) (string, func(), func()) {
			s := redistest.Start(t)
			return s.Addr, s.Kill, s.Restart
		},
		"frozen": func(t *testing.T) (string, func(), func()) {
			s := redistest.Start(t)
			return s.Addr, s.Pause, s.Resume
		},
		"full": func(t *testing.T) (string, func(), func()) {
			s := redistest.Start(t)
			return s.Addr, configure(s, "maxmemory", "1"), configure(s, "maxmemory", "0")
		},
		"failed over": func(t *testing.T) (string, func(), func()) {
			primary, replica := redistest.Setup{}.StartPair(t)
			relay := redistest.StartRelay(t, primary.Addr, 0)
			return relay.Addr, primary.Pause, func() {
				replica.Await("OK", "replicaof", "no", "one")
				relay.PointAt(replica.Addr)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			addr, begin, end := start(t)
			const timeout = 400 * time.Millisecond
			m := startMember(t, "redis://"+addr, timeout)
			quota, probes := m.Limiter("quota"), 0
			shares := func() bool {
				probes++
				return quota.Take(rules.Key(fmt.Sprint("probe", probes)), 1).Remaining == 29
			}
			m.await("sharing", shares)
			// Neither key has been denied, so no ban hides what the node makes of them.
			spent, innocent := rules.Key("spent"), rules.Key("innocent")
			if r := quota.Take(spent, 30); !r.Allowed || r.Remaining != 0 {
				t.Fatalf("spending the quota gave %+v", r)
			}
			time.Sleep(1500 * time.Millisecond) // for what the node only caches to lapse

			begin()
			var admitted int64
			// The innocent key asks for 25 of its 30, which is far more than the node's share.
			for range 25 {
				began := time.Now()
				if quota.Take(innocent, 1).Allowed {
					admitted++
				}
				if took := time.Since(began); took > timeout+2*time.Second {
					t.Errorf("a decision took %v", took)
				}
				if quota.Peek(spent, 1).Allowed {
					t.Fatal("the spent key was pardoned")
				}
			}
			if admitted != 10 || !m.stats().Degraded || quota.Take(spent, 1).Allowed {
				t.Errorf("the innocent key got %d of a share of 10, or the spent key got more; %+v", admitted, m.stats())
			}
			end()
			took := m.await("sharing again", shares)
			if t.Logf("rejoined in %v", took); took > 5*time.Second {
				t.Error("that is too late")
			}
			m.await("the report of the outage", func() bool { return quota.Peek(innocent, 1).Remaining < 30 })
			if r := quota.Take(innocent, 5); !r.Allowed || quota.Banned(innocent) > 0 {
				t.Errorf("afterwards the innocent key gets %+v", r)
			}
		})
	}
}

func TestIntegrationReloadOfTheFleetKeepsUsageAndBans(t *testing.T) {
	t.Parallel()
	url := "redis://" + redistest.Start(t).Addr
	a, b := startMember(t, url, patient), startMember(t, url, patient)
	a.Limiter("quota").Take(rules.Key("key"), 10)
	b.ban("plain", "key", time.Hour)
	b.sync(a)
	config, err := rules.Parse("rules.yaml", fmt.Appendf(nil, strings.Replace(bansRules, "nodes: 3", "nodes: 4", 1), url, 2*patient))
	if err == nil {
		err = a.Reload(config)
	}
	if err != nil {
		t.Fatal(err)
	}
	if got := a.Limiter("quota").Peek(rules.Key("key"), 1).Remaining; got != 20 || a.banned("plain", "key") == 0 || a.log.String() != "" {
		t.Errorf("%d of 20 remain, the ban has %v to run, and the log is %q", got, a.banned("plain", "key"), a.log.String())
	}
	a.sync(b)
	b.sync(a)
}
