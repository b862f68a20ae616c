package rules_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/respond"
	"github.com/weir/weir/server/rules"
)

func TestOneBudgetIsChargedOnceAtTheHighestCost(t *testing.T) {
	f := start(t, `
limits: {a: 10/min}
rules:
  - {name: all, limit: a, key: ip}
  - {name: export, path: /export, limit: a, key: client, cost: 4}`)
	v := f.decide("/export")
	equal(t, "remaining", v.Remaining, 6)
	equal(t, "rule", v.Rule, "export")
	equal(t, "limit's counts", f.Limiter("a").Counts(), rules.Counts{Allowed: 1})
	for _, r := range f.RuleCounts() {
		equal(t, r.Rule, r.Counts, rules.Counts{Allowed: 1})
	}
}

func TestBindingRule(t *testing.T) {
	f := start(t, "limits: {short: 2/s, long: 3/min}\nrules: [{name: short, limit: short}, {name: long, limit: long}]")
	equal(t, "least remaining", f.decide("/").Rule, "short")
	f.clock.Advance(time.Second)
	f.expect("AA", "/")
	equal(t, "longest wait", f.decide("/").Rule, "long")
}

func TestRacingRequestsAreAllOrNone(t *testing.T) {
	f := start(t, "limits: {each: 5/min, all: 1000/min}\nrules: [{limit: all, key: global}, {limit: each, key: ip}]")
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for i := range 400 {
				if f.decide(fmt.Sprint("/ 203.0.113.", i%20)).Allowed {
					admitted.Add(1)
				}
			}
		})
	}
	wg.Wait()
	equal(t, "admitted", admitted.Load(), 100)
	equal(t, "left overall", f.Limiter("all").Peek(f.key("all", "global"), 1).Remaining, 900)
}

func TestShadow(t *testing.T) {
	var seen []string
	f := start(t, `
limits: {a: {rate: 3/min, ban: 1h}, gate: 4/min}
rules:
  - {name: trial, path: [/trial, /alone], limit: a, key: ip, cost: 2, shadow: true}
  - {name: gate, path: /trial, limit: gate, key: ip}
  - {name: real, path: /real, limit: a, key: ip}`,
		rules.OnDenial(func(l *rules.Limiter, key rules.Key, shadow bool) {
			seen = append(seen, fmt.Sprint(l.Name(), " ", key, " ", shadow))
		}))
	equal(t, "binding limit", f.decide("/trial").Limiter.Name(), "gate")
	f.expect("AAAD", "/trial")
	equal(t, "shadow counts", f.RuleCounts()[0].Counts, rules.Counts{Allowed: 1, Shadowed: 3})
	equal(t, "hook", strings.Join(seen[2:], ", "), "a ip=203.0.113.7 true, gate ip=203.0.113.7 false")
	equal(t, "headers under a shadow alone", f.decide("/alone").Headers(), 0)
	f.expect("AAA", "/real")

	if err := f.Limiter("a").Reset(f.key("a", "ip=203.0.113.7")); err != nil {
		t.Fatal(err)
	}
	f.decide("/alone")
	equal(t, "allowed in shadow after a reset", f.RuleCounts()[0].Allowed, 2)
}

func TestHoldsSettleOnlyTheNamedLimit(t *testing.T) {
	f := start(t, "limits: {a: 10/min, b: 10/min}\nrules: [{limit: a, key: ip, cost: 3}, {limit: b, key: ip, cost: 3}]")
	req, v := request("/"), new(rules.Verdict)
	req.Hold = []string{"b"}
	f.Decide(req, v)
	if len(v.Holds) != 1 || !v.Holds[0].Settle(1) {
		t.Fatalf("holds: %+v", v.Holds)
	}
	key := f.key("a", "ip=203.0.113.7")
	equal(t, "a", f.Limiter("a").Peek(key, 1).Remaining, 7)
	equal(t, "b", f.Limiter("b").Peek(key, 1).Remaining, 9)
}

func TestLeakyBucketDelaysEvenWhenAnotherLimitBinds(t *testing.T) {
	const text = "limits: {queue: {rate: 1/s, burst: 9, algorithm: leaky-bucket}, tight: 2/min}\nrules: [{limit: tight}, {limit: queue}]"
	f := start(t, text)
	f.decide("/")
	v := f.decide("/")
	equal(t, "binding limit", v.Limiter.Name(), "tight")
	equal(t, "delay", v.Delay, time.Second)
	if _, err := rules.New(parse(t, text), rules.BehindProxy()); err == nil || !strings.Contains(err.Error(), "rules.yaml:2: rules[1].limit: a leaky") {
		t.Errorf("behind a proxy: got %v", err)
	}
}

func headersOf(r *rules.Result) string {
	var lines []string
	for h := range respond.Headers(r) {
		lines = append(lines, h.String()+": "+string(respond.AppendHeader(nil, r, h)))
	}
	return strings.Join(lines, "\n")
}

func TestHeadersAndJSON(t *testing.T) {
	f := start(t, "limits: {api: {rate: 2/min, burst: 5}, fast: 1/500ms}")
	l, key := f.Limiter("api"), rules.PlainKey([]byte("k"))
	r := l.Take(key, 1)
	equal(t, "allowed", headersOf(&r), fmt.Sprintf(`X-RateLimit-Limit: 2
X-RateLimit-Remaining: 2
X-RateLimit-Reset: %d
RateLimit: "api";r=2;t=30
RateLimit-Policy: "api";q=2;w=60`, midnight.Unix()+30))
	equal(t, "allowed", string(respond.AppendJSON(nil, &r)), `{"allowed":true,"capacity":5,"remaining":4,"retryAfterMs":0,"resetAfterMs":30000,"delayMs":0}`)

	l.Take(key, 4)
	f.clock.Advance(500 * time.Millisecond)
	r = l.Take(key, 1)
	equal(t, "denied", headersOf(&r), fmt.Sprintf(`X-RateLimit-Limit: 2
X-RateLimit-Remaining: 0
X-RateLimit-Reset: %d
RateLimit: "api";r=0;t=30
RateLimit-Policy: "api";q=2;w=60
Retry-After: 30`, midnight.Unix()+150))
	equal(t, "denied", string(respond.AppendJSON(nil, &r)), `{"allowed":false,"capacity":5,"remaining":0,"retryAfterMs":29500,"resetAfterMs":149500,"delayMs":0,`+
		`"error":"Too Many Requests","message":"Rate limit api (2/min) exceeded. Retry in 30 s.","retryAfter":30,"limit":"api"}`)

	for wait, want := range map[time.Duration]string{1: "1", 200 * time.Millisecond: "1", 1500 * time.Millisecond: "2", 2 * time.Second: "2"} {
		r.RetryAfter = wait
		equal(t, wait.String(), string(respond.AppendHeader(nil, &r, rules.HeaderRetryAfter)), want)
	}
	r = l.Take(key, 6)
	equal(t, "never: wait", r.RetryAfter, engine.Never)
	equal(t, "never: headers", respond.Headers(&r), rules.HeaderRetryAfter)
	equal(t, "never: valid JSON", json.Valid(respond.AppendJSON(nil, &r)), true)

	r = f.Limiter("fast").Take(key, 1)
	equal(t, "a window under a second", string(respond.AppendHeader(nil, &r, rules.HeaderPolicy)), `"fast";q=1`)
}

func TestWindowResetIsItsEndThoughTheClockMoves(t *testing.T) {
	f := start(t, "limits: {a: 5/h}\nrules: [{limit: a}]")
	f.clock.Advance(1234 * time.Millisecond)
	v := f.decide("/")
	f.clock.Advance(time.Millisecond)
	equal(t, "reset", string(v.AppendHeader(nil, rules.HeaderReset)), fmt.Sprint(midnight.Unix()+3600))
}

func TestDecideAllocatesNothing(t *testing.T) {
	api := read(t, "testdata/api.yaml")
	// A sliding log's memory follows its use, so the ample rules have none.
	ample := strings.NewReplacer("/min", "000/min", "burst: 200", "burst: 2000", "5/15min, algorithm: sliding-log", "5000/min").Replace(api)
	v, buf := new(rules.Verdict), make([]byte, 0, 1024)
	for text, allowed := range map[string]bool{api: false, ample: true} {
		f := start(t, text, rules.OnDenial(func(*rules.Limiter, rules.Key, bool) {}))
		for _, req := range []*rules.Request{
			request("POST /login"), request("/API//x/../%65xport 2001:db8::1", "X-API-Key: invented"),
			request("/api/export 192.0.2.1", "X-API-Key: k-paid-1", "X-Forwarded-For: 198.51.100.9, [2001:db8::1]:443"),
		} {
			run := func() {
				f.Decide(req, v)
				for h := range v.Headers() {
					v.AppendHeader(buf, h)
				}
				v.AppendJSON(buf)
			}
			for range 300 {
				run()
			}
			equal(t, req.Target+": allocations", allocations(run), 0)
			equal(t, req.Target+": allowed", v.Allowed, allowed)
		}
		name := []byte("free")
		equal(t, "named limit", testing.AllocsPerRun(200, func() { f.Limiter(view.String(name)).Take(rules.PlainKey(name), 1) }), 0)
	}
}

func TestRateLimitSaysWhenThereIsMore(t *testing.T) {
	// Each key spends 1, and 30 s later the other 99.
	for algorithm, want := range map[string]string{
		"token-bucket": "r=1;t=1", "leaky-bucket": "r=1;t=1", "fixed-window": "r=0;t=30", "sliding-log": "r=0;t=30", "sliding-counter": "r=0;t=31",
	} {
		f := start(t, "limits: {a: {rate: 100/min, algorithm: "+algorithm+"}, b: 1000/min}\nrules: [{limit: a}, {path: /big, limit: a, cost: 99}, {limit: b}]")
		f.decide("/")
		f.clock.Advance(30 * time.Second)
		equal(t, algorithm, string(f.decide("/big").AppendHeader(nil, rules.HeaderRateLimit)), `"a";`+want)
	}
}
