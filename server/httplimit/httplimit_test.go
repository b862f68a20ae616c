package httplimit_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/rules"
)

var nothing = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

func newSet(t testing.TB, text string) *rules.Set {
	t.Helper()
	config, err := rules.Parse("rules.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	set, err := rules.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { set.Close() })
	return set
}

func get(h http.Handler, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	return w
}

func expect(t *testing.T, h http.Handler, target string, statuses ...int) {
	t.Helper()
	for i, want := range statuses {
		if got := get(h, target).Code; got != want {
			t.Errorf("%s, call %d: got %d, want %d", target, i+1, got, want)
		}
	}
}

func TestIdentityGivesTiersAndValues(t *testing.T) {
	set := newSet(t, `
limits: {few: 1/h, more: 2/h}
clients: {tiers: paid}
rules: [{tier: anonymous, limit: few}, {tier: paid, limit: more, key: "value:org"}]`)
	h := httplimit.New(set, httplimit.WithIdentity(func(r *http.Request) rules.Identity {
		q := r.URL.Query()
		return rules.Identity{Client: q.Get("user"), Tier: q.Get("tier"), Values: map[string]string{"org": q.Get("org")}}
	}))(nothing)
	expect(t, h, "/?user=ann&tier=paid&org=1", 200)
	expect(t, h, "/?user=bob&tier=paid&org=1", 200, 429)
	expect(t, h, "/?user=bob&tier=paid&org=2", 200)
	expect(t, h, "/?user=eve&tier=gold", 200, 429)
}

func TestCustomDenialKeepsTheHeaders(t *testing.T) {
	h := httplimit.PerIP(1, time.Hour, httplimit.WithHeaders(rules.HeaderRateLimit),
		httplimit.WithDenial(func(w http.ResponseWriter, _ *http.Request, r rules.Result) {
			w.WriteHeader(http.StatusServiceUnavailable)
			fmt.Fprint(w, r.Limiter.Name())
		}))(nothing)
	get(h, "/")
	w := get(h, "/")
	got := fmt.Sprint(w.Code, " ", w.Body, " ", slices.Sorted(maps.Keys(w.Header())))
	if want := "503 default [Ratelimit Retry-After]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestHeaderValuesAreNotShared(t *testing.T) {
	name := strings.Repeat("n", 64)
	h := httplimit.New(newSet(t, fmt.Sprintf("limits: {%s: 5/day}\nrules: [{limit: %[1]s}]", name)))(nothing)
	first := get(h, "/").Header()
	for range 100 {
		get(h, "/")
	}
	first.Add("X-RateLimit-Limit", "added")
	if first.Get("X-RateLimit-Remaining") != "4" || first.Get("RateLimit-Policy") != `"`+name+`";q=5;w=86400` {
		t.Errorf("got %v", first)
	}
}

func TestSettleThroughNestedMiddleware(t *testing.T) {
	outer := httplimit.New(newSet(t, "limits: {tokens: {rate: 100/day, burst: 100}}\nrules: [{limit: tokens, cost: 10}]"), httplimit.WithSettle("tokens"))
	inner := httplimit.New(newSet(t, "limits: {a: 9/day, b: 9/day}\nrules: [{limit: a}, {limit: b}]"), httplimit.WithSettle("a"))
	var kept *http.Request
	h := outer(inner(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { kept = r })))
	expect(t, h, "/", 200)
	if httplimit.Settle(kept, "tokens", -1) == nil {
		t.Error("a negative cost was accepted")
	}
	if err := httplimit.Settle(kept, "tokens", 95); err != nil {
		t.Fatal(err)
	}
	for _, limit := range []string{"tokens", "b", "unknown"} {
		if err := httplimit.Settle(kept, limit, 0); !errors.Is(err, httplimit.ErrNotHeld) {
			t.Errorf("%s: got %v", limit, err)
		}
	}
	expect(t, h, "/", 429)
}

func TestWithSettleAloneCoversEveryLimit(t *testing.T) {
	h := httplimit.PerIP(1, time.Hour, httplimit.WithSettle())(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if err := httplimit.Settle(r, "default", 0); err != nil {
			t.Error(err)
		}
	}))
	expect(t, h, "/", 200, 200, 200)
}

func TestPathIsTheClientsOwn(t *testing.T) {
	limited := httplimit.New(newSet(t, "limits: {a: {rate: 1/h, burst: 1}}\nrules: [{path: /v1/x, limit: a}]"))(nothing)
	expect(t, http.StripPrefix("/v1", limited), "/v1/x", 200, 429)

	byHand, err := http.NewRequest(http.MethodGet, "http://example.com/v1/x", nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []int{200, 429} {
		w := httptest.NewRecorder()
		if limited.ServeHTTP(w, byHand); w.Code != want {
			t.Errorf("built by hand: got %d, want %d", w.Code, want)
		}
	}
}

func TestLeakyBucketIsWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		served, began := 0, time.Now()
		h := httplimit.New(newSet(t, "limits: {a: {rate: 1/s, burst: 5, algorithm: leaky-bucket}}\nrules: [{limit: a}]"))(
			http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served++ }))
		expect(t, h, "/", 200, 200, 200)
		if took := time.Since(began); took != 2*time.Second {
			t.Errorf("three requests took %v", took)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		w := httptest.NewRecorder()
		h.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
		if w.Code != http.StatusServiceUnavailable || served != 3 {
			t.Errorf("after a timeout: status %d, %d served", w.Code, served)
		}
	})
}

func TestPerIPRefusesABadLimit(t *testing.T) {
	defer func() {
		if message := fmt.Sprint(recover()); !strings.Contains(message, "PerIP(0, 1m0s)") {
			t.Errorf("got %s", message)
		}
	}()
	httplimit.PerIP(0, time.Minute)
}

func TestCompilesNeitherFastHTTPNorRedis(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	if deps := string(out); err != nil || strings.Contains(deps, "fasthttp") || strings.Contains(deps, "redis") {
		t.Errorf("%v\n%s", err, deps)
	}
}

// bareWriter keeps a recorder's own costs out of a benchmark.
type bareWriter struct {
	http.ResponseWriter
	header http.Header
}

func (w *bareWriter) Header() http.Header { return w.header }

func BenchmarkMiddleware(b *testing.B) {
	const ample = 1_000_000_000
	const text = `
limits: {paid: 1000000000/s, all: 1000000000/s}
clients: {keys: {k-paid-1: paid}}
rules: [{path: /healthz, exempt: true}, {path: /api/*, tier: paid, limit: paid}, {path: /api/*, limit: all, key: global}]`
	nested := httplimit.New(newSet(b, text))
	for _, c := range []struct {
		name string
		wrap func(http.Handler) http.Handler
	}{
		{"PerIP", httplimit.PerIP(ample, time.Second)},
		{"PerIP-three-headers", httplimit.PerIP(ample, time.Second, httplimit.WithHeaders(rules.HeaderLimit, rules.HeaderRemaining, rules.HeaderReset))},
		{"PerIP-no-headers", httplimit.PerIP(ample, time.Second, httplimit.WithHeaders())},
		{"rules", httplimit.New(newSet(b, text))},
		{"rules-settle", httplimit.New(newSet(b, text), httplimit.WithSettle("paid"))},
		{"rules-nested", func(h http.Handler) http.Handler { return nested(nested(h)) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			h, w, r := c.wrap(nothing), &bareWriter{header: http.Header{}}, httptest.NewRequest(http.MethodGet, "/api/users/42", nil)
			r.Header.Set("X-API-Key", "k-paid-1")
			b.ReportAllocs()
			for b.Loop() {
				clear(w.header)
				h.ServeHTTP(w, r)
			}
		})
	}
}
