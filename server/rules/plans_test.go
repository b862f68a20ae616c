package rules_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/rules"
)

const plans = `
limits:
  api:
    rate: 2/min
    tiers: {free: 4/min, Paid: {rate: 60/min, burst: 6}}
    clients: {acme: 8/min, monitor: unlimited, bursty: {burst: 9}}
  quota:
    rate: 3/month
    zone: Europe/Berlin
    tiers: {paid: 5/month}
    clients: {acme: {anchor: 31, zone: America/Santiago}}
  login: {rate: 1/h, ban: 1h}
  org: 5/min
clients:
  keys: {k-free: free alice, k-paid: paid bob, k-acme: paid acme, k-monitor: free monitor, k-bursty: paid bursty}
rules:
  - {path: /api, limit: api}
  - {path: /quota, limit: quota}
  - {path: /both, limit: api}
  - {path: /both, limit: quota}
  - {path: /login, limit: login, key: ip}
  - {path: /org, limit: org, key: [client, "value:org"]}
`

// admitted sends the request as the sender until it is denied, 100 times at most.
func (f *fixture) admitted(path string, who rules.Identity) (n int, last *rules.Verdict) {
	req, v := request(path), new(rules.Verdict)
	for req.Identity = who; n < 100; n++ {
		if f.Decide(req, v); !v.Allowed {
			break
		}
	}
	return n, v
}

func (f *fixture) usage(limit string, who rules.Sender) engine.Usage {
	f.t.Helper()
	l, key, err := f.Budget(limit, who)
	if err != nil {
		f.t.Fatal(err)
	}
	return l.Usage(key)
}

func TestTheMostParticularRateApplies(t *testing.T) {
	for _, c := range []struct {
		who    rules.Identity
		want   int
		policy string
	}{
		{rules.Identity{}, 2, `"api";q=2;w=60`},
		{rules.Identity{Client: "x", Tier: "gold"}, 2, `"api";q=2;w=60`},
		{rules.Identity{Tier: "paid"}, 2, `"api";q=2;w=60`},
		{rules.Identity{Client: "x", Tier: "FREE"}, 4, `"api";q=4;w=60`},
		{rules.Identity{Client: "x", Tier: "paid"}, 6, `"api";q=60;w=60`},
		{rules.Identity{Client: "acme", Tier: "paid"}, 8, `"api";q=8;w=60`},
		{rules.Identity{Client: "bursty", Tier: "paid"}, 9, `"api";q=60;w=60`},
		{rules.Identity{Client: "acme", Rates: map[string]rules.Rate{"api": {Rate: "11/h"}}}, 11, `"api";q=11;w=3600`},
		{rules.Identity{Client: "monitor", Rates: map[string]rules.Rate{"api": {Rate: "3/s"}}}, 3, `"api";q=3;w=1`},
	} {
		n, v := start(t, plans).admitted("/api", c.who)
		equal(t, fmt.Sprint(c.who), n, c.want)
		equal(t, fmt.Sprint(c.who), string(v.AppendHeader(nil, rules.HeaderPolicy)), c.policy)
	}
}

func TestAnUnlimitedClientIsNotCountedButCanBeBanned(t *testing.T) {
	f, monitor := start(t, plans), rules.Identity{Client: "monitor"}
	n, v := f.admitted("/api", monitor)
	equal(t, "admitted", n, 100)
	equal(t, "headers", v.Headers(), 0)
	equal(t, "usage", f.usage("api", rules.Sender{Identity: monitor}), engine.Usage{})
	n, v = f.admitted("/both", monitor)
	equal(t, "admitted beside a quota", n, 3)
	equal(t, "the binding limit", v.Limiter.Name(), "quota")
	if err := f.Limiter("api").Ban(f.key("api", "client=monitor"), time.Hour); err != nil {
		t.Fatal(err)
	}
	_, v = f.admitted("/api", monitor)
	equal(t, "Retry-After", string(v.AppendHeader(nil, v.Headers()-1)), "3600")
}

func TestAChangeOfPlanKeepsUsage(t *testing.T) {
	f := start(t, plans)
	f.expect("AAAAD", "/api", "X-API-Key: k-free")
	f.reload(strings.Replace(plans, "k-free: free", "k-free: paid", 1))
	f.expect("AAD", "/api", "X-API-Key: k-free")
	f.reload(plans)
	f.expect("D", "/api", "X-API-Key: k-free")
	alice := rules.Sender{Identity: rules.Identity{Client: "alice"}}
	equal(t, "the debt", f.usage("api", alice), engine.Usage{Used: 6, Capacity: 4, ResetAfter: 90 * time.Second})
	f.clock.Advance(44 * time.Second)
	f.expect("D", "/api", "X-API-Key: k-free")
	f.clock.Advance(time.Second)
	f.expect("AD", "/api", "X-API-Key: k-free")
}

func TestEachClientHasItsOwnMonth(t *testing.T) {
	f := start(t, plans)
	f.expect("AAAAAD", "/quota", "X-API-Key: k-acme") // its tier's rate
	f.expect("AAAD", "/quota", "X-API-Key: k-free")
	for key, end := range map[string]string{"k-acme": "2030-01-31T00:00:00-03:00", "k-free": "2030-02-01T00:00:00+01:00"} {
		at, _ := time.Parse(time.RFC3339, end)
		v := f.decide("/quota", "X-API-Key: "+key)
		// At midnight UTC it is still 31 December in Santiago, which starts acme's month.
		equal(t, key, v.RetryAfter, at.Sub(midnight))
		equal(t, key, string(v.AppendHeader(nil, rules.HeaderReset)), fmt.Sprint(at.Unix()))
	}
}

func TestABadRateFromACallbackChargesNothing(t *testing.T) {
	for rate, cause := range map[rules.Rate]string{
		{Rate: "5/day"}: "counts per month", {Rate: "many"}: "not a count", {Zone: "Mars/Olympus"}: "IANA",
		{Anchor: 32}: "day of the month", {Burst: 3}: "no burst", {Concurrent: 2}: "not calls in flight",
	} {
		f, who := start(t, plans), rules.Identity{Client: "x", Rates: map[string]rules.Rate{"quota": rate, "qouta": {}}}
		for _, path := range []string{"/quota", "/both"} {
			if n, v := f.admitted(path, who); n != 0 || v.Err == nil || !strings.Contains(v.Err.Error(), cause) {
				t.Errorf("%+v on %s: admitted %d, with the error %v", rate, path, n, v.Err)
			}
		}
		equal(t, "used", f.usage("api", rules.Sender{Identity: who}).Used, 0)
		equal(t, "lines that give the cause", strings.Count(f.log.String(), cause), 1)
		equal(t, "lines about the misspelt limit", strings.Count(f.log.String(), "qouta"), 1)
	}
}

func TestMistakesInRatesHaveTheirLine(t *testing.T) {
	for setting, cause := range map[string]string{
		"rate: 5/month\n    zone: europe/berlin":                   "IANA",
		"rate: 5/month\n    zone: Local":                           "IANA",
		"rate: 5/month\n    anchor: 32":                            "day of the month",
		"rate: 5/day\n    anchor: 3":                               "by the month",
		"rate: 5/min\n    zone: UTC":                               "calendar quota",
		"rate: 5/month\n    burst: 3":                              "no burst",
		"algorithm: sliding-log\n    rate: 5/year":                 "fixed window",
		"rate: 5/min\n    concurrent: 3":                           "either a rate or calls",
		"concurrent: 3\n    algorithm: sliding-log":                "no algorithm",
		"concurrent: 3\n    tiers: {paid: 5/min}":                  "not a rate",
		"rate: 5/day\n    tiers: {paid: 5/min}":                    "counts per day",
		"rate: 5/min\n    tiers: {paid: 5/month}":                  "fixed window",
		"rate: 5/min\n    tiers: {paid: {}}":                       "nothing is changed",
		"rate: 5/min\n    tiers: {paid: 6/min, PAID: 7/min}":       "twice",
		"rate: 5/min\n    tiers: {two words: 6/min}":               "cannot name a tier",
		"rate: 5/min\n    tiers: [free, paid]":                     "names with values",
		"rate: 5/min\n    clients: {acme: {rate: 6/min, ban: 1h}}": "unknown field",
		"rate: 5/min\n    clients: {acme: 1,000/min}":              "comma",
	} {
		_, err := rules.Parse("rules.yaml", []byte("limits:\n  a:\n    "+setting+"\nrules: [{limit: a}]"))
		if list, _ := errors.AsType[rules.ErrorList](err); len(list) != 1 || list[0].Line != 4 || !strings.Contains(list[0].Cause, cause) {
			t.Errorf("%q: got %v, want one mistake on line 4 with %q", setting, err, cause)
		}
	}
	for text, cause := range map[string]string{
		"limits: {a: {rate: 5/min, tiers: {paid: 9/min}}}\nrules: [{limit: a, key: ip}]":                             "put client in the key",
		"limits: {a: {rate: 5/min, tiers: {paid: 9/min}}}\nrules: [{limit: a, cost: 10}]":                            "write 1 to 9",
		"limits: {a: {concurrent: 1}}\nrules: [{limit: a}]":                                                          "no place would be freed",
		"limits: {a: {rate: 5/min, clients: {sk-very-secret: 9/min}}}\nclients: {keys: {sk-very-secret: free acme}}": "is an API key",
	} {
		_, err := rules.Parse("rules.yaml", []byte(text), rules.BehindProxy())
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "very-secret") {
			t.Errorf("%q: got %v, want %q", text, err, cause)
		}
	}
}

func TestAnUnlimitedLimitCountsAsItsFirstRateDoes(t *testing.T) {
	f := start(t, "limits: {a: {rate: unlimited, tiers: {trial: 2/day}}}\nrules: [{limit: a}]")
	n, _ := f.admitted("/", rules.Identity{})
	equal(t, "anyone", n, 100)
	n, v := f.admitted("/", rules.Identity{Client: "x", Tier: "trial"})
	equal(t, "a trial", n, 2)
	equal(t, "its wait", v.RetryAfter, 24*time.Hour)
}

func TestABudgetIsNamedByValues(t *testing.T) {
	f, addr := start(t, plans), netip.MustParseAddr("::ffff:203.0.113.7")
	member := rules.Identity{Client: "bob", Values: map[string]string{"org": "7"}}
	f.expect("A", "/login")
	f.expect("AA", "/api")
	f.expect("AAA", "/api", "X-API-Key: k-paid")
	f.admitted("/org", member)
	equal(t, "by address", f.usage("login", rules.Sender{Addr: addr, Identity: member}).Used, 1)
	equal(t, "anonymous", f.usage("api", rules.Sender{Addr: addr}).Used, 2)
	equal(t, "a listed client", f.usage("api", rules.Sender{Addr: addr, Identity: member}), engine.Usage{Used: 3, Capacity: 6, ResetAfter: 3 * time.Second})
	equal(t, "a combination", f.usage("org", rules.Sender{Identity: member}).Used, 5)
	for limit, cause := range map[string]string{"login": "[ip]", "org": "value:org", "nope": "no limit"} {
		if _, _, err := f.Budget(limit, rules.Sender{Identity: rules.Identity{Client: "bob"}}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", limit, err, cause)
		}
	}
	f.reload(plans + "  - {path: /signup, limit: login}")
	if _, _, err := f.Budget("login", rules.Sender{Addr: addr, Identity: member}); err == nil || !strings.Contains(err.Error(), "several") {
		t.Errorf("two budgets: got %v", err)
	}
}

func TestASetIsRestoredWholeOrNotAtAll(t *testing.T) {
	f := start(t, plans)
	f.clock.Advance(29 * 24 * time.Hour) // the 30th
	f.expect("AAAD", "/quota", "X-API-Key: k-free")
	f.expect("AAAAAAD", "/api", "X-API-Key: k-paid")
	f.expect("AD", "/login")
	var saved bytes.Buffer
	if err := f.Save(&saved); err != nil {
		t.Fatal(err)
	}

	g := start(t, plans)
	g.clock.Advance(29*24*time.Hour + 2*time.Second)
	g.expect("AAD", "/api")
	damaged := slices.Clone(saved.Bytes())
	damaged[len(damaged)/2]++
	if err := g.Restore(bytes.NewReader(damaged)); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Fatalf("got %v", err)
	}
	g.expect("D", "/api")
	if err := g.Restore(&saved); err != nil {
		t.Fatal(err)
	}
	g.expect("AAD", "/api", "X-API-Key: k-paid") // it drained at its own rate meanwhile
	equal(t, "banned", g.decide("/login").Banned, true)
	g.clock.Advance(24 * time.Hour)
	g.expect("D", "/quota", "X-API-Key: k-free")
	g.clock.Advance(23 * time.Hour)
	g.expect("AAAD", "/quota", "X-API-Key: k-free")
}

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestANewRateWithEveryCallTakesBoundedMemoryThatReturns(t *testing.T) {
	f := start(t, plans)
	before, goroutines := heap(), runtime.NumGoroutine()
	for burst := range int64(70_000) {
		l, err := f.Limiter("api").Under(rules.Rate{Burst: burst + 1})
		if err != nil || l.Peek(rules.Key("k"), 0).Remaining != burst+1 {
			t.Fatalf("a burst of %d: %v", burst+1, err)
		}
	}
	if grown := heap() - before; grown > 30<<20 || runtime.NumGoroutine() > goroutines {
		t.Errorf("the rates take %d bytes and %d goroutines", grown, runtime.NumGoroutine()-goroutines)
	}
	f.clock.Advance(time.Minute)
	if grown := heap() - before; grown > 1<<20 {
		t.Errorf("%d bytes have not come back", grown)
	}
}

func TestRatesAreDecidedWithoutAllocating(t *testing.T) {
	f, v := start(t, plans), new(rules.Verdict)
	for _, path := range []string{"/api", "/both"} {
		req := request(path, "X-API-Key: k-acme")
		req.Identity.Rates = map[string]rules.Rate{"api": {Rate: "1000/s"}, "quota": {Rate: "1000/month"}}
		equal(t, path, allocations(func() { f.Decide(req, v) }), 0)
		equal(t, path, v.Allowed, true)
	}
}
