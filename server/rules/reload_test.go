package rules_test

import (
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/server/rules"
)

func TestReloadCarriesStateOverByName(t *testing.T) {
	f := start(t, `
limits: {api: {rate: 10/min, algorithm: fixed-window}, login: {rate: 1/min, ban: 1h}}
rules: [{path: /api, limit: api}, {path: /login, limit: login}]`)
	f.expect("AAAAAA", "/api")
	hold, _, _ := f.Limiter("api").Reserve(f.key("api", "ip=203.0.113.7"), 4)
	f.expect("D", "/api")
	f.expect("AD", "/login")

	f.reload(`
limits: {added: 1/s, api: {rate: 100/min, algorithm: fixed-window}, login: {rate: 5/h, burst: 5, ban: 1h}}
rules: [{path: /login, limit: login}, {path: /new, limit: added}, {path: /api, limit: api}]`)
	equal(t, "usage", f.decide("/api").Remaining, 89)
	hold.Settle(0)
	equal(t, "usage after the refund", f.decide("/api").Remaining, 92)
	equal(t, "ban", f.decide("/login").RetryAfter, time.Hour)
	equal(t, "limit's counts", f.Limiter("api").Counts(), rules.Counts{Allowed: 9, Denied: 1})
	equal(t, "rule's counts", f.RuleCounts()[2].Counts, rules.Counts{Allowed: 8, Denied: 1})
	equal(t, "log", f.log.String(), "")
}

func TestIncompatibleLimitStartsAfreshAndSaysSo(t *testing.T) {
	for _, next := range []string{"{rate: 1/2h}", "{rate: 1/h, algorithm: sliding-log}"} {
		f := start(t, "limits: {a: 1/h}\nrules: [{limit: a}]")
		f.expect("AD", "/")
		f.reload("limits: {a: " + next + "}\nrules: [{limit: a}]")
		f.expect("AD", "/")
		equal(t, "logged", strings.Contains(f.log.String(), "afresh") && strings.Contains(f.log.String(), "limit=a"), true)
	}
}

func TestFailedReloadChangesNothing(t *testing.T) {
	for name, next := range map[string]*rules.Config{
		"no rules":   parse(t, "limits: {a: 9/min}"),
		"no factory": parse(t, "nodes: 2\nlimits: {a: 9/min, b: 1/s, c: {rate: 1/s, shared: true}}\nrules: [{limit: a}]"),
		"invalid":    {Limits: map[string]rules.Limit{"a": {Rate: "9/min"}}, Rules: []rules.Rule{{Limit: "b"}}},
	} {
		f := start(t, "limits: {a: 1/min}\nrules: [{limit: a}]")
		equal(t, name+" is refused", f.Reload(next) != nil, true)
		f.expect("AD", "/")
		equal(t, name+": limits", len(f.Limiters()), 2) // with the one on preflights
	}
}

func TestReloadUnderTrafficKeepsTheCount(t *testing.T) {
	const text = "limits: {a: 500/day, b: %d/day}\nrules: [%s]"
	configs := []*rules.Config{
		parse(t, fmt.Sprintf(text, 900, "{limit: a, key: global}, {limit: b, key: ip}")),
		parse(t, fmt.Sprintf(text, 800, "{limit: b, key: ip}, {limit: a, key: global}")),
	}
	f := start(t, fmt.Sprintf(text, 900, "{limit: a, key: global}"))
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for i := range 300 {
				if f.decide("/").Allowed {
					admitted.Add(1)
				}
				if err := f.Reload(configs[i%2]); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	equal(t, "admitted", admitted.Load(), 500)
	equal(t, "counts", f.Limiter("a").Counts(), rules.Counts{Allowed: 500, Denied: 700})
}

func TestReloadsLeakNothing(t *testing.T) {
	config := func(i int) *rules.Config {
		name := fmt.Sprint("l", i)
		return &rules.Config{
			Limits: map[string]rules.Limit{"kept": {Rate: fmt.Sprint(1+i%2, "/h"), MaxKeys: 100}, name: {Rate: "1/h", MaxKeys: 100}},
			Rules:  []rules.Rule{{Limit: name}, {Limit: "kept"}},
		}
	}
	set, err := rules.New(config(0), rules.WithCounting(), rules.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	req, v, goroutines, before := request("/"), new(rules.Verdict), runtime.NumGoroutine(), heap()
	for i := range 20_000 {
		if err := set.Reload(config(i)); err != nil {
			t.Fatal(err)
		}
		set.Decide(req, v)
	}
	for deadline := time.Now().Add(10 * time.Second); runtime.NumGoroutine() > goroutines+2 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	if grown, more := heap()-before, runtime.NumGoroutine()-goroutines; grown > 1<<20 || more > 2 {
		t.Errorf("the heap grew by %d bytes, and the goroutines by %d", grown, more)
	}
}
