package rules_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/rules"
)

const banning = `
limits: {login: {rate: 2/min, ban: 1h}, all: 100/day}
rules:
  - {name: login, path: /login, limit: login, key: ip}
  - {name: all, limit: all, key: global}`

func TestBanRunsItsTimeAndRetriesDoNotExtendIt(t *testing.T) {
	f := start(t, banning)
	f.expect("AA", "/login")
	for _, left := range []time.Duration{time.Hour, 40 * time.Minute, 20 * time.Minute} {
		v := f.decide("/login")
		equal(t, "verdict", v.Decision, engine.Decision{RetryAfter: left, ResetAfter: left})
		equal(t, "banned", v.Banned, true)
		f.expect("A", "/elsewhere")
		f.clock.Advance(20 * time.Minute)
	}
	equal(t, "bans", f.Limiter("login").NumBans(), 0)
	f.expect("A", "/login")
	equal(t, "login's counts", f.Limiter("login").Counts(), rules.Counts{Allowed: 3, Denied: 3, Bans: 1})
	equal(t, "its rule's counts", f.RuleCounts()[0].Counts, rules.Counts{Allowed: 3, Denied: 3, Bans: 1})
	equal(t, "left overall", f.Limiter("all").Peek(f.key("all", "global"), 1).Remaining, 94)
}

func TestOnlyItsOwnDenialEarnsABan(t *testing.T) {
	f := start(t, banning)
	login, key := f.Limiter("login"), f.key("login", "ip=203.0.113.7")
	f.Limiter("all").Take(f.key("all", "global"), 100)
	f.expect("DDD", "/login")
	login.Take(key, 3)
	login.Take(key, 2)
	equal(t, "peek", login.Peek(key, 1).Allowed, false)
	equal(t, "bans", login.NumBans(), 0)
}

func TestEveryVerbHonoursABan(t *testing.T) {
	f := start(t, banning)
	l, key := f.Limiter("all"), rules.PlainKey([]byte("k"))
	if err := l.Ban(key, time.Minute); err != nil {
		t.Fatal(err)
	}
	_, reserved, _ := l.Reserve(key, 1)
	each := limits.Batch{Claims: []limits.Claim{{Limiter: l, Key: key, Cost: 1}}}
	all := each
	each.TakeEach()
	all.TakeAll()
	for i, r := range []rules.Result{each.Results[0], all.Results[0], reserved, l.Take(key, 1), l.Peek(key, 1)} {
		equal(t, strconv.Itoa(i), !r.Allowed && r.Banned && r.RetryAfter == time.Minute, true)
	}
	charged, _ := l.Charge(key, 10)
	equal(t, "charge", charged.Allowed && charged.Remaining == 0, true)
	equal(t, "unban by the masked form", l.Unban(f.key("all", key.String())), true)
	equal(t, "unban again", l.Unban(key), false)
	equal(t, "remaining", l.Take(key, 1).Remaining, 89)
	equal(t, "a ban of no time is refused", l.Ban(key, 0) != nil, true)
}

func TestBansSurviveAFloodAndStayBounded(t *testing.T) {
	f := start(t, "limits: {a: {rate: 1/min, ban: 1h, max_keys: 1000}}")
	l := f.Limiter("a")
	key := func(i int) rules.Key { return rules.PlainKey(strconv.AppendInt(nil, int64(i), 10)) }
	n := 0
	for ; n < limits.MaxBans+500; n++ {
		l.Take(key(n), 1)
		if l.Take(key(n), 1).Allowed {
			t.Fatalf("key %d is not limited", n)
		}
	}
	equal(t, "bans", l.NumBans(), limits.MaxBans)
	equal(t, "the first ban", l.Banned(key(0)), time.Hour)
	for range 10_000 {
		if n++; l.Ban(key(n), time.Minute) != nil {
			t.Fatal("the operator's room is gone")
		}
	}
	equal(t, "past the room", errors.Is(l.Ban(key(-1), time.Minute), limits.ErrTooManyBans), true)
	f.clock.Advance(time.Hour)
	l.Take(key(-2), 1)
	equal(t, "expiry makes room", l.Take(key(-2), 1).Banned, true)
	equal(t, "bans", l.NumBans(), 1)
}

func TestBansCarryOverARestart(t *testing.T) {
	before := start(t, banning)
	before.expect("AAD", "/login")
	before.clock.Advance(30 * time.Minute)
	before.expect("AAD", "/login 203.0.113.8")

	after := start(t, banning)
	after.clock.Advance(70 * time.Minute)
	after.Limiter("login").RestoreBans(before.Limiter("login").Bans())
	after.expect("A", "/login")
	equal(t, "left", after.decide("/login 203.0.113.8").RetryAfter, 20*time.Minute)
}

func TestBatchMatchesSingleTakes(t *testing.T) {
	f := start(t, "limits: {batch: 3/min, single: 3/min}")
	var b limits.Batch
	for i := range 150 {
		b.Claims = append(b.Claims, limits.Claim{Limiter: f.Limiter("batch"), Key: rules.PlainKey([]byte{byte(i % 40)}), Cost: 1})
	}
	b.TakeEach()
	for i, c := range b.Claims {
		equal(t, strconv.Itoa(i), b.Results[i].Decision, f.Limiter("single").Take(c.Key, 1).Decision)
	}
	equal(t, "counts", f.Limiter("batch").Counts(), rules.Counts{Allowed: 120, Denied: 30})
}
