//go:build integration

package sharedlimit

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/internal/banlog"
	"github.com/weir/weir/internal/logtest"
	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/server/internal/bans"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/rules"
)

const bansRules = `
redis: %q
nodes: 3
redis_timeout: %v
limits:
  login: {rate: 3/365days, ban: 1h, shared: true}
  quota: {rate: 30/365days, ban: 1h, shared: true}
  local: {rate: 3/365days, ban: 1h}
  plain: {rate: 3/365days}
`

// patient is a timeout that a busy machine does not reach.
const patient = 10 * time.Second

// A member is one node's Set under bansRules.
type member struct {
	*rules.Set
	t   *testing.T
	log logtest.Buffer
}

func startMember(t *testing.T, url string, timeout time.Duration) *member {
	t.Helper()
	m := &member{t: t}
	config, err := rules.Parse("rules.yaml", fmt.Appendf(nil, bansRules, url, timeout))
	if err == nil {
		logger := slog.New(slog.NewTextHandler(&m.log, nil))
		m.Set, err = rules.New(config, Dial(fleet.WithLogger(logger)), rules.WithLogger(logger))
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = m.Close() })
	return m
}

func (m *member) await(what string, ok func() bool) time.Duration {
	m.t.Helper()
	return await(m.t, &m.log, what, ok)
}

func (m *member) banned(limit, key string) time.Duration {
	return m.Limiter(limit).Banned(rules.Key(key))
}

func (m *member) ban(limit, key string, d time.Duration) {
	m.t.Helper()
	if err := m.Limiter(limit).Ban(rules.Key(key), d); err != nil {
		m.t.Fatal(err)
	}
}

func (m *member) earnBan(limit, key string) {
	m.t.Helper()
	for range 4 {
		m.Limiter(limit).Take(rules.Key(key), 1)
	}
	if m.banned(limit, key) == 0 {
		m.t.Fatalf("%s has earned no ban under %s", key, limit)
	}
}

// awaitBan waits until the key's ban has about so long to run.
func (m *member) awaitBan(limit, key string, left time.Duration) time.Duration {
	m.t.Helper()
	return m.await(fmt.Sprint("a ban of ", left, " for ", key), func() bool {
		got := m.banned(limit, key)
		return (got-left).Abs() < time.Minute && (got == 0) == (left == 0)
	})
}

// sync returns once the others have heard all that m has posted.
func (m *member) sync(others ...*member) {
	m.t.Helper()
	key := fmt.Sprint("sync ", time.Now().UnixNano())
	m.ban("plain", key, time.Hour)
	for _, other := range others {
		other.awaitBan("plain", key, time.Hour)
	}
}

func (m *member) stats() fleet.Stats {
	stats, _ := Stats(m.Limiter("login"))
	return stats
}

func TestIntegrationBansReachEveryNode(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *redistest.Server{
		"one server": func(t *testing.T) *redistest.Server { return redistest.Start(t) },
		"Valkey":     func(t *testing.T) *redistest.Server { return redistest.Valkey(t).Start(t) },
		"Cluster":    func(t *testing.T) *redistest.Server { return redistest.StartCluster(t)[0] },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := "redis://" + start(t).Addr
			a, b := startMember(t, url, patient), startMember(t, url, patient)
			a.sync(b)
			fastest := time.Hour // of several, since a busy machine can delay any one
			for _, key := range []string{"mallory", "eve", "trudy"} {
				a.earnBan("login", key)
				fastest = min(fastest, b.awaitBan("login", key, time.Hour))
			}
			if fastest > time.Second {
				t.Errorf("a ban took %v", fastest)
			}
			before := b.stats().RedisCalls
			for range 1000 {
				if r := b.Limiter("login").Take(rules.Key("mallory"), 1); r.Allowed || !r.Banned {
					t.Fatalf("the other node answers %+v", r)
				}
			}
			if calls := b.stats().RedisCalls - before; calls > 5 {
				t.Errorf("1,000 refusals took %d calls to Redis", calls)
			}

			a.earnBan("local", "mallory")
			a.ban("plain", "carol", 48*time.Hour)
			b.awaitBan("plain", "carol", 48*time.Hour)
			if b.banned("local", "mallory") != 0 || b.banned("login", "carol") != 0 {
				t.Error("a ban under a local limit was spread, or one reached another limit")
			}

			// An operator's word, on any node, takes the place of a ban.
			b.ban("plain", "carol", 5*time.Minute)
			b.Limiter("login").Unban(rules.Key("eve"))
			b.Limiter("local").Unban(rules.Key("mallory"))
			a.awaitBan("plain", "carol", 5*time.Minute)
			a.awaitBan("login", "eve", 0)
			a.awaitBan("local", "mallory", 0)
			a.earnBan("login", "eve")
			b.awaitBan("login", "eve", time.Hour)
			if !a.Limiter("local").Take(rules.Key("mallory"), 1).Allowed {
				t.Error("an unbanned key kept the usage that bans it again")
			}

			late := startMember(t, url, patient)
			late.earnBan("local", "mallory") // before it hears of the unban, which is older
			late.awaitBan("plain", "carol", 5*time.Minute)
			late.awaitBan("login", "eve", time.Hour)
			if late.banned("local", "mallory") == 0 {
				t.Error("an unban lifted a later ban")
			}
			for _, m := range []*member{a, b, late} {
				if got := m.Limiter("login").NumBans(); got != 3 {
					t.Errorf("a node counts %d bans, want 3", got)
				}
			}
		})
	}
}

func TestIntegrationRedisSeesNoBannedKey(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--rdbcompression", "no")
	// This is the ACL of the first release, under which bans must spread too.
	server.Await("OK", "acl", "setuser", "weir", "on", ">pw", "~weir:*", "+eval", "+evalsha", "+time", "+get", "+set", "+del", "+pexpireat", "+@sortedset")
	a, b := startMember(t, "redis://weir:pw@"+server.Addr, patient), startMember(t, "redis://weir:pw@"+server.Addr, patient)
	a.ban("plain", "sk-live-secret", 2*time.Second)
	b.await("the ban", func() bool { return b.banned("plain", "sk-live-secret") > 0 })
	client := server.Client()
	keys := client.Keys(t.Context(), "weir:{bans}*").Val()
	for _, key := range keys {
		if dump := client.Dump(t.Context(), key).Val(); strings.Contains(dump, "secret") || strings.Contains(dump, "plain") {
			t.Errorf("%s holds %q", key, dump)
		}
	}
	if len(keys) == 0 {
		t.Error("Redis has no bans")
	}
	a.await("Redis to be empty again", func() bool { return client.DBSize(t.Context()).Val() == 0 })
	a.sync(b)
}

func TestIntegrationBansOutlastOutages(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	relay := redistest.StartRelay(t, server.Addr, 0)
	url := "redis://" + server.Addr
	cutOff, b := startMember(t, "redis://"+relay.Addr, 200*time.Millisecond), startMember(t, url, patient)
	b.ban("plain", "before", time.Hour)
	b.ban("plain", "forgiven", time.Hour)
	b.sync(cutOff)

	relay.Freeze()
	cutOff.await("an outage", func() bool { return cutOff.stats().Degraded })
	cutOff.ban("plain", "during", time.Hour)
	cutOff.Limiter("plain").Unban(rules.Key("forgiven"))
	cutOff.ban("local", "disputed", time.Hour)
	time.Sleep(1500 * time.Millisecond)
	b.Limiter("local").Unban(rules.Key("disputed")) // the later word, though it arrives first
	time.Sleep(200 * time.Millisecond)
	relay.Thaw()
	b.awaitBan("plain", "during", time.Hour)
	b.awaitBan("plain", "forgiven", 0)
	cutOff.awaitBan("local", "disputed", 0)
	if b.banned("local", "disputed") != 0 {
		t.Error("an earlier ban took the place of an unban")
	}

	// Only b, which imposed neither, is left to give an empty Redis the bans.
	cutOff.ban("plain", "before", 2*time.Hour)
	_ = cutOff.Close()
	b.awaitBan("plain", "before", 2*time.Hour)
	server.Restart()
	late := startMember(t, url, patient)
	late.awaitBan("plain", "before", 2*time.Hour)
	late.awaitBan("plain", "during", time.Hour)
}

func TestIntegrationRestartUndoesNoUnban(t *testing.T) {
	t.Parallel()
	url := "redis://" + redistest.Start(t).Addr
	a, b := startMember(t, url, patient), startMember(t, url, patient)
	a.earnBan("login", "lifted")
	a.ban("plain", "lifted", 1000*time.Hour)
	a.earnBan("local", "kept")
	a.sync(b)
	var state bytes.Buffer
	if err := a.Save(&state); err != nil {
		t.Fatal(err)
	}
	_ = a.Close()
	b.Limiter("login").Unban(rules.Key("lifted"))
	b.Limiter("plain").Unban(rules.Key("lifted"))

	a = startMember(t, url, patient)
	b.sync(a)
	if err := a.Restore(&state); err != nil {
		t.Fatal(err)
	}
	a.awaitBan("login", "lifted", 0)
	a.awaitBan("plain", "lifted", 0)
	a.sync(b)
	if b.banned("login", "lifted")+b.banned("plain", "lifted") != 0 || a.banned("local", "kept") == 0 {
		t.Error("the restart brought back a lifted ban, or lost a local one")
	}
}

func TestIntegrationBansInRedisAreBounded(t *testing.T) {
	server := redistest.Start(t)
	a := startMember(t, "redis://"+server.Addr, patient)
	client := server.Client()
	held := func() int64 { return client.ZCard(t.Context(), "weir:{bans}:log").Val() }
	// Each limit has room for these, and the fleet has not.
	const each = banlog.MaxEntries/2 + 100
	for i, limit := range []string{"plain", "local"} {
		for n := range each {
			a.ban(limit, fmt.Sprint(n), time.Hour)
		}
		a.await("the posts", func() bool { return held() >= int64(min((i+1)*each, banlog.MaxEntries)) })
	}
	a.await("a warning", func() bool { return strings.Contains(a.log.String(), "too many bans") })
	if held() != banlog.MaxEntries || a.banned("local", fmt.Sprint(each-1)) == 0 {
		t.Errorf("Redis has %d bans, and the last one has %v to run on its node", held(), a.banned("local", fmt.Sprint(each-1)))
	}
	late := startMember(t, "redis://"+server.Addr, patient)
	took := late.awaitBan("local", fmt.Sprint(banlog.MaxEntries-each-1), time.Hour)
	if got := late.Limiter("plain").NumBans() + late.Limiter("local").NumBans(); got != banlog.MaxEntries {
		t.Errorf("a later node has %d bans", got)
	}
	t.Logf("it read them in %v; Redis uses %s", took, client.InfoMap(t.Context(), "memory").Item("Memory", "used_memory_human"))
	key := rules.Key("anyone")
	if allocs := testing.AllocsPerRun(100, func() { late.Limiter("plain").Banned(key) }); allocs != 0 {
		t.Errorf("a look-up makes %v allocations", allocs)
	}
}

func TestIntegrationABannedRangeReachesEveryNode(t *testing.T) {
	url := "redis://" + redistest.Start(t).Addr
	a, b := startMember(t, url, patient), startMember(t, url, patient)
	blocked := func(m *member) bool {
		var v rules.Verdict
		m.Decide(&rules.Request{Target: "/", Peer: netip.MustParseAddr("2001:db8::1")}, &v)
		return v.Blocked
	}
	who := bans.OfRange(netip.MustParsePrefix("2001:db8::/40"))
	a.Registry().Senders.Ban(who, limits.Forever, bans.Note{})
	b.await("the ban", func() bool { return blocked(b) })
	var saved bytes.Buffer
	if err := errors.Join(a.Save(&saved), a.Close()); err != nil {
		t.Fatal(err)
	}
	late := startMember(t, url, patient)
	late.await("the ban on a later node", func() bool { return blocked(late) })
	late.Registry().Senders.Unban(who)
	b.await("the unban", func() bool { return !blocked(b) })

	// A node that was down for the unban does not bring the ban back.
	a = startMember(t, url, patient)
	if err := a.Restore(&saved); err != nil {
		t.Fatal(err)
	}
	a.await("the unban after a restart", func() bool { return !blocked(a) })
	if blocked(b) {
		t.Error("the ban is back")
	}
}
