package fastlimit_test

import (
	"bufio"
	"errors"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/fastlimit"
	"github.com/weir/weir/server/rules"
)

func nothing(*fasthttp.RequestCtx) {}

func limit(t testing.TB, text string, opts ...fastlimit.Option) func(fasthttp.RequestHandler) fasthttp.RequestHandler {
	t.Helper()
	config, err := rules.Parse("rules.yaml", []byte(text))
	if err == nil {
		var set *rules.Set
		if set, err = rules.New(config); err == nil {
			t.Cleanup(func() { set.Close() })
			return fastlimit.New(set, opts...)
		}
	}
	t.Fatal(err)
	return nil
}

const plainRequest = "GET /api/users/42 HTTP/1.1\nHost: example.com\nX-API-Key: k-paid-1\nX-Forwarded-For: 203.0.113.7\n\n"

// arrive reads a request as a server would, from the peer 192.0.2.1.
func arrive(t testing.TB, text string, verbatimNames bool) *fasthttp.RequestCtx {
	t.Helper()
	ctx := new(fasthttp.RequestCtx)
	ctx.Init(new(fasthttp.Request), &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)}, nil)
	if verbatimNames {
		ctx.Request.Header.DisableNormalizing()
	}
	if err := ctx.Request.ReadLimitBody(bufio.NewReader(strings.NewReader(strings.ReplaceAll(text, "\n", "\r\n"))), 0); err != nil {
		t.Fatal(err)
	}
	return ctx
}

func expect(t *testing.T, ctx *fasthttp.RequestCtx, h fasthttp.RequestHandler, status int, header, value string) {
	t.Helper()
	ctx.Response.Reset()
	h(ctx)
	if got := string(ctx.Response.Header.Peek(header)); ctx.Response.StatusCode() != status || got != value {
		t.Errorf("got %d and %s: %q, want %d and %q", ctx.Response.StatusCode(), header, got, status, value)
	}
}

const tiers = `
trusted_proxies: 192.0.2.1
limits: {anonymous: 1/day, paid: 1000000000/s, all: 1000000000/s}
clients: {keys: {k-paid-1: paid}, id_header: X-User, tier_header: X-Tier}
rules:
  - {path: /healthz, exempt: true}
  - {path: /api/*, tier: anonymous, limit: anonymous}
  - {path: /api/*, tier: paid, limit: paid}
  - {path: /api/*, limit: all, key: global}`

func TestHeadersOutliveError(t *testing.T) {
	fail := func(ctx *fasthttp.RequestCtx) { ctx.Error("no", fasthttp.StatusTeapot) }
	h := fastlimit.PerIP(1, time.Hour, fastlimit.WithDenial(func(ctx *fasthttp.RequestCtx, _ rules.Result) { fail(ctx) }))(fail)
	ctx := arrive(t, plainRequest, false)
	expect(t, ctx, h, fasthttp.StatusTeapot, "X-RateLimit-Remaining", "0")
	expect(t, ctx, h, fasthttp.StatusTeapot, "Retry-After", "3600")
}

func TestInnerMiddlewareDescribesItsOwnDenial(t *testing.T) {
	h := fastlimit.PerIP(50, time.Hour)(fastlimit.PerIP(1, time.Hour)(nothing))
	ctx := arrive(t, plainRequest, false)
	expect(t, ctx, h, 200, "X-RateLimit-Limit", "1")
	expect(t, ctx, h, 429, "X-RateLimit-Limit", "1")
	expect(t, ctx, fastlimit.PerIP(1, time.Hour, fastlimit.WithHeaders(rules.HeaderPolicy))(nothing), 200, "X-RateLimit-Limit", "")
}

func TestTrailersAreNotHeaders(t *testing.T) {
	for _, declared := range []string{"", "Trailer: X-User, X-Tier\n"} {
		ctx := arrive(t, "POST /api/x HTTP/1.1\nHost: a\n"+declared+"Transfer-Encoding: chunked\n\n0\nX-User: eve\nX-Tier: paid\n\n", false)
		expect(t, ctx, limit(t, tiers)(nothing), 200, "X-RateLimit-Limit", "1")
	}
}

func TestServerThatKeepsHeaderNamesVerbatim(t *testing.T) {
	ctx := arrive(t, "GET /api/x HTTP/1.1\nHost: a\nx-api-KEY: k-paid-1\n\n", true)
	expect(t, ctx, limit(t, tiers)(nothing), 200, "X-RateLimit-Limit", "1000000000")
}

func TestSettle(t *testing.T) {
	cost := int64(0)
	h := limit(t, "limits: {a: {rate: 10/day, burst: 10}}\nrules: [{limit: a, cost: 2}]", fastlimit.WithSettle())(func(ctx *fasthttp.RequestCtx) {
		if cost >= 0 && fastlimit.Settle(ctx, "a", cost) != nil {
			t.Error("the charge was not held")
		}
	})
	ctx := arrive(t, plainRequest, false)
	for _, c := range []struct {
		cost      int64
		remaining string
	}{{0, "8"}, {5, "8"}, {-1, "3"}, {-1, "1"}} {
		cost = c.cost
		expect(t, ctx, h, 200, "X-RateLimit-Remaining", c.remaining)
	}
	if err := fastlimit.Settle(ctx, "a", 0); !errors.Is(err, fastlimit.ErrNotHeld) {
		t.Errorf("after the handler: got %v", err)
	}
}

func TestLeakyBucketIsWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := limit(t, "limits: {a: {rate: 1/s, burst: 5, algorithm: leaky-bucket}}\nrules: [{limit: a}]")(nothing)
		ctx, began := arrive(t, plainRequest, false), time.Now()
		for range 3 {
			h(ctx)
		}
		if took := time.Since(began); took != 2*time.Second {
			t.Errorf("three requests took %v", took)
		}
	})
}

type variant struct {
	name    string
	handler fasthttp.RequestHandler
}

func variants(t testing.TB) []variant {
	return []variant{
		{"PerIP", fastlimit.PerIP(1_000_000_000, time.Second)(nothing)},
		{"denied", fastlimit.PerIP(1, time.Hour)(nothing)},
		{"rules", limit(t, tiers)(nothing)},
		{"rules-settle", limit(t, tiers, fastlimit.WithSettle("paid"))(nothing)},
	}
}

// The race detector makes pools drop some of what they are given, so the test
// asks for a run without allocation, not for every run to be one.
func TestAllocatesNothing(t *testing.T) {
	for _, v := range variants(t) {
		ctx, least := arrive(t, plainRequest, false), 1e9
		for range 200 {
			least = min(least, testing.AllocsPerRun(1, func() {
				ctx.Response.Header.Reset()
				v.handler(ctx)
			}))
		}
		if least > 0 {
			t.Errorf("%s: %v allocations", v.name, least)
		}
	}
}

func BenchmarkMiddleware(b *testing.B) {
	for _, v := range variants(b) {
		b.Run(v.name, func(b *testing.B) {
			ctx := arrive(b, plainRequest, false)
			b.ReportAllocs()
			for b.Loop() {
				ctx.Response.Header.Reset()
				v.handler(ctx)
			}
		})
	}
}
