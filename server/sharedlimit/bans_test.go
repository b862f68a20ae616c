package sharedlimit

import (
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/server/rules"
)

func TestBansSpreadInMemory(t *testing.T) {
	config, err := rules.Parse("rules.yaml", []byte("nodes: 3\nlimits: {login: {rate: 1/min, ban: 1h, shared: true}, local: {rate: 1/min, ban: 1h}}"))
	if err != nil {
		t.Fatal(err)
	}
	clk := clock.NewManual(time.Now())
	redis, key := InMemory(clk), rules.Key("key")
	start := func() *rules.Set {
		set, err := rules.New(config, redis, rules.WithClock(clk))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = set.Close() })
		return set
	}
	want := func(limit string, left time.Duration, sets ...*rules.Set) {
		t.Helper()
		for i, set := range sets {
			if got := set.Limiter(limit).Banned(key); got != left {
				t.Errorf("under %s, set %d has a ban of %v, want %v", limit, i, got, left)
			}
		}
	}
	a, b := start(), start()
	for range 2 {
		a.Limiter("login").Take(key, 1)
		a.Limiter("local").Take(key, 1)
	}
	clk.Advance(time.Minute)
	late := start()
	want("login", 59*time.Minute, a, b, late)
	want("local", 59*time.Minute, a)
	want("local", 0, b, late)

	late.Limiter("login").Unban(key)
	want("login", 0, a, b, late)
	if err := b.Limiter("local").Ban(key, time.Second); err != nil {
		t.Fatal(err)
	}
	want("local", time.Second, a, b, late)
	clk.Advance(time.Second)
	want("local", 0, a, b, late)
}
