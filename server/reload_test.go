package server

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func TestReloadCarriesUsageBansAndReservations(t *testing.T) {
	cfg := configFor(t, testRules)
	d := start(t, cfg)
	d.do("GET /v1/take?key=k&cost=3").want(200)
	d.do("GET /v1/take?limit=web&key=k&cost=2").want(200)
	d.do("GET /v1/take?limit=login&key=k").want(200)
	d.do("GET /v1/take?limit=login&key=k").want(429)
	id := d.do("POST /v1/reserve?limit=tokens&key=k&cost=50").decision().ID

	writeFile(t, cfg.RulesFile, strings.NewReplacer("3/min", "10/min", "100/h", "200/h", "2/min", "2/min, algorithm: fixed-window").Replace(testRules))
	must(d.admin.Reload(t.Context()))
	d.do("GET /v1/take?key=k").want(200, `"remaining":6`)
	d.do("GET /v1/take?limit=web&key=k").want(200)
	d.do("GET /v1/take?limit=login&key=k").want(429).wantHeaders("Retry-After: 3600")
	d.do("POST /v1/settle?cost=20&id="+id).want(200, "true")
	d.do("GET /v1/peek?limit=tokens&key=k").want(200, `"remaining":180`)
	d.doAdmin("GET /metrics").want(200, `weir_decisions_total{limit="default",outcome="allowed"} 2`, `weir_reloads_total{result="ok"} 1`)
	wantText(t, d.logs.String(), "afresh", "limit=web")
}

func TestReloadsInARowNeedTheMemoryOfOne(t *testing.T) {
	var keys strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&keys, "key-%032d paid\n", i)
	}
	cfg := configFor(t, "limits: {api: {rate: 1/s, tiers: {paid: 2/s}}}\nclients: {file: keys.txt}\nrules: [{path: /*, limit: api}]")
	writeFile(t, filepath.Join(filepath.Dir(cfg.RulesFile), "keys.txt"), keys.String())
	d := start(t, cfg)
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var first, last runtime.MemStats
	runtime.GC()
	must(d.admin.Reload(t.Context()))
	runtime.ReadMemStats(&first)
	const more = 4
	for range more {
		must(d.admin.Reload(t.Context()))
	}
	runtime.ReadMemStats(&last)
	if each := (last.TotalAlloc - first.TotalAlloc) / more; last.HeapAlloc > first.HeapAlloc+2*each {
		t.Errorf("the heap grew from %d bytes to %d, in reloads of %d each", first.HeapAlloc, last.HeapAlloc, each)
	}
}

func TestABadFileLeavesTheOldRules(t *testing.T) {
	cfg := configFor(t, testRules)
	d := start(t, cfg)
	limitsOnly, _, _ := strings.Cut(testRules, "clients:")
	for _, text := range []string{"", limitsOnly, "limits: [", strings.Replace(testRules, "rate: 3", "rat: 3", 1)} {
		writeFile(t, cfg.RulesFile, text)
		d.doAdmin("POST /v1/reload").want(422, "old rules stay")
	}
	d.auth("caddy", "/api/x", "203.0.113.7").want(200).wantHeaders("X-RateLimit-Limit: 2")
	d.doAdmin("GET /metrics").want(200, `weir_reloads_total{result="error"} 4`, "weir_reload_failing 1")
	wantText(t, d.logs.String(), "reload failed", "weir.yaml:3")
	writeFile(t, cfg.RulesFile, testRules)
	d.doAdmin("POST /v1/reload").want(200)
	d.doAdmin("GET /metrics").want(200, "weir_reload_failing 0")
}

func TestNoRequestFailsOrOverspendsDuringReloadsAndSnapshots(t *testing.T) {
	cfg := configFor(t, testRules)
	d := start(t, cfg)
	var allowed, finished atomic.Int32
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			defer finished.Add(1)
			for range 100 {
				if r := d.do("POST /v1/reserve?limit=tokens&key=k"); r.status == 200 {
					allowed.Add(1)
				} else {
					r.want(429)
				}
				d.do(`POST /v1/batch {"requests":[{"limit":"web","key":"k"}]}`).want(200)
			}
		})
	}
	for i := 0; i < 2 || finished.Load() < 4; i++ {
		algorithm := []string{"fixed-window", "sliding-log"}[i%2]
		writeFile(t, cfg.RulesFile, strings.Replace(testRules, "2/min", "2/min, algorithm: "+algorithm, 1))
		if d.Reload() != nil || d.snapshot() != nil {
			t.Error(d.logs)
			break
		}
	}
	wg.Wait()
	if allowed.Load() != 100 {
		t.Errorf("%d allowed", allowed.Load())
	}
}

func TestWatch(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	text := func(rate int) string {
		return fmt.Sprintf("limits: {default: {rate: %d/min}}\nclients: {header: X-API-Key, file: clients}\n"+
			"rules: [{tier: paid, limit: default, key: client}]\n", rate)
	}
	client := func(key string) string { return fmt.Sprintf("sha256:%x paid acme\n", sha256.Sum256([]byte(key))) }
	writeFile(t, at("clients"), client("first"))
	d := start(t, Config{RulesFile: writeFile(t, at("weir.yaml"), text(1)), StateFile: Off, Watch: true})
	applied := func(how, key string, rate int) {
		eventually(t, how, func() bool {
			return d.auth("caddy", "/", "203.0.113.7", "X-API-Key: "+key).header.Get("X-RateLimit-Limit") == fmt.Sprint(rate)
		})
	}
	rename := func(from string) {
		if err := os.Rename(from, at("weir.yaml")); err != nil {
			t.Fatal(err)
		}
	}
	writeFile(t, at("weir.yaml"), text(2))
	applied("a write in place", "first", 2)
	rename(writeFile(t, at("new"), text(3)))
	applied("a rename", "first", 3)
	for rate := 4; rate <= 5; rate++ {
		if err := os.Symlink(writeFile(t, at(fmt.Sprint("v", rate)), text(rate)), at("link")); err != nil {
			t.Fatal(err)
		}
		rename(at("link"))
		applied("a swapped symlink", "first", rate)
	}
	writeFile(t, at("clients"), client("second"))
	applied("a new client", "second", 5)
	writeFile(t, at("weir.yaml"), "")
	eventually(t, "a failed reload", func() bool { return d.metric("weir_reload_failing") == 1 })
	applied("the old rules", "second", 5)
}

func TestUnderWatchAHugeFileChangesNothingAndTheLastKeyCanBeRevoked(t *testing.T) {
	const text = "limits: {few: 1/min, more: 9/min}\nclients: {file: clients}\nrules: [{tier: anonymous, limit: few}, {tier: paid, limit: more}]\n"
	dir := t.TempDir()
	clients := writeFile(t, filepath.Join(dir, "clients"), "k9 paid\n")
	file := writeFile(t, filepath.Join(dir, "weir.yaml"), text)
	d := start(t, Config{RulesFile: file, StateFile: Off, Watch: true})
	logged := func(text string) {
		eventually(t, text, func() bool { return strings.Contains(d.logs.String(), text) })
	}
	writeFile(t, file, "limits: {a: 1/s}\nrules: [{limit: a, path: [&p "+strings.Repeat("/a", 25_000)+strings.Repeat(", *p", 10_000)+"]}]")
	logged("reload failed")
	d.auth("caddy", "/", "203.0.113.7", "X-API-Key: k9").wantHeaders("X-RateLimit-Limit: 9")

	writeFile(t, file, text)
	writeFile(t, clients, "")
	logged("added=0 removed=1")
	d.auth("caddy", "/", "203.0.113.7", "X-API-Key: k9").wantHeaders("X-RateLimit-Limit: 1")
}
