//go:build unix && integration

package integration

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/server/admin"
)

const (
	freeKey = "X-API-Key: example-free-key"
	paidKey = "X-API-Key: example-paid-key"
)

func unedited(config string) string { return config }

func TestIntegrationProxies(t *testing.T) {
	for _, p := range proxies {
		t.Run(p.name, func(t *testing.T) {
			r := startRig(t, p, unedited)
			t.Run("limited client", r.testLimitedClient)
			t.Run("charged once", r.testChargedOnce)
			t.Run("unlimited paths", r.testUnlimitedPaths)
			t.Run("large requests", r.testLargeRequests)
			t.Run("behind a balancer", r.testBehindBalancer)
			t.Run("forgery", r.testForgery)
			t.Run("oversized headers", r.testOversizedHeaders)
			t.Run("response headers", r.testResponseHeaders)
			t.Run("request headers", r.testRequestHeaders)
			t.Run("claimed identity", r.testClaimedIdentity)
			t.Run("daemon down", r.testDaemonDown)
		})
	}
}

func (r *rig) testLimitedClient(t *testing.T) {
	c := r.newClient(t, r.addr)
	hits := r.app.hits.Load()
	for remaining := 4; remaining >= 0; remaining-- {
		resp := c.expect(http.StatusOK, "POST /login")
		if r.relaysOnAllow {
			wantHeaders(t, resp, "login", 5, remaining)
		} else {
			wantNoHeaders(t, resp)
		}
	}
	wantDenial(t, c.send("POST /login", strings.NewReader("user=a")), "login", 5)
	if got := r.app.hits.Load() - hits; got != 5 {
		t.Errorf("the application saw %d requests, want 5", got)
	}
	c.expect(http.StatusOK, "GET /login")
	r.newClient(t, r.addr).expect(http.StatusOK, "POST /login")

	// The denial is JSON whatever the path's extension.
	allowed, denial := c.exhaust("GET /api/page.html")
	if wantDenial(t, denial, "api", 20); allowed < 20 {
		t.Errorf("%d requests were allowed, want 20", allowed)
	}
}

func (r *rig) testChargedOnce(t *testing.T) {
	once := func(line string, status int) response {
		t.Helper()
		before := r.charged(t)
		resp := r.newClient(t, r.addr).expect(status, line)
		if got := r.charged(t) - before; got != 1 {
			t.Errorf("%s was charged %d times", line, got)
		}
		if r.relaysOnAllow {
			wantHeaders(t, resp, "api", 20, 19)
		}
		return resp
	}
	for _, line := range []string{"GET /api/a?b=c%20d", "POST /api/a", "DELETE /api/a"} {
		wantEcho(t, once(line, http.StatusOK), echo(line, 0, 0))
	}
	once("HEAD /api/a", http.StatusOK)
	once("GET /api/forbidden", http.StatusForbidden)
	if r.redirectsInner {
		wantEcho(t, once("GET /api/redirect", http.StatusOK), echo("GET /api/target", 0, 0))
	}

	// The application's failure must not pass for Weir's, and so be tried again.
	hits := r.app.hits.Load()
	once("POST /api/crash", http.StatusBadGateway)
	if got := r.app.hits.Load() - hits; got != 1 {
		t.Errorf("a request that failed reached the application %d times", got)
	}

	// Every request so far, denials included, came in turn, so one connection can have served them all.
	if got := r.weir.Metric("weir_connections", `listener="decision"`); got < 1 || got > 2 {
		t.Errorf("the proxy keeps %v connections to Weir", got)
	}
}

func (r *rig) testUnlimitedPaths(t *testing.T) {
	c := r.newClient(t, r.addr)
	must(r.admin().Ban(t.Context(), "api", "ip="+c.ip, time.Hour))(t)
	c.expect(http.StatusTooManyRequests, "GET /api/a")
	wantNoHeaders(t, c.expect(http.StatusOK, "GET /healthz"))
	wantNoHeaders(t, c.expect(http.StatusOK, "GET /about"))

	// A ban from everything holds whatever the key and the rules.
	must(r.admin().Ban(t.Context(), "", c.ip, time.Hour))(t)
	c.expect(http.StatusTooManyRequests, "GET /api/a", freeKey)
	c.expect(http.StatusTooManyRequests, "GET /healthz")
	must(r.admin().Ban(t.Context(), "", c.ip, admin.Forever))(t)
	c.expect(http.StatusForbidden, "GET /about")

	const added = `
  - {header: {User-Agent: "*bot*"}, block: true}
  - {path: /session, limit: login, key: "cookie:sid", cost: 5}
  - {ip: 198.51.100.0/24, block: true}`
	r.editRules(t, "\nrules:", "\naddress_header: CF-Connecting-IP\nrules:"+added)
	defer r.editRules(t, "\naddress_header: CF-Connecting-IP\nrules:"+added, "\nrules:")
	c = r.newClient(t, r.addr)
	if resp := c.expect(http.StatusForbidden, "GET /about", "User-Agent: a-Bot/1"); !strings.Contains(string(resp.body), "blocked") {
		t.Errorf("a blocked request got %q", resp.body)
	}
	c.expect(http.StatusOK, "GET /session", "Cookie: sid=1")
	c.expect(http.StatusOK, "GET /session", "Cookie: sid=2")
	c.expect(http.StatusTooManyRequests, "GET /session", "Cookie: a=b; sid=1")
	c.expect(http.StatusOK, "GET /about", "CF-Connecting-IP: 198.51.100.1")
	r.newClient(t, r.balancer).expect(http.StatusForbidden, "GET /about", "CF-Connecting-IP: 198.51.100.1")
}

func (r *rig) testLargeRequests(t *testing.T) {
	const cookie, body = 8000, 900_000 // just within nginx's defaults
	c := r.newClient(t, r.addr)
	large := []string{"Cookie: " + strings.Repeat("c", cookie), "Authorization: " + strings.Repeat("a", 7000)}
	for _, upload := range uploads(body) {
		wantEcho(t, c.send("POST /login", upload.body(), append(upload.headers, large...)...), echo("POST /login", body, cookie))
	}
	if allowed, _ := c.exhaust("POST /login", large...); allowed != 5-len(uploads(0)) {
		t.Errorf("%d more logins were allowed after %d", allowed, len(uploads(0)))
	}
	for _, upload := range uploads(1000) {
		wantDenial(t, c.send("POST /login", upload.body(), append(upload.headers, large...)...), "login", 5)
	}
}

type upload struct {
	body    func() io.Reader
	headers []string
}

// uploads are the ways to send a body. Weir gets none, so it must not be left waiting for one.
func uploads(size int) []upload {
	sized := func() io.Reader { return strings.NewReader(strings.Repeat("b", size)) }
	chunked := func() io.Reader { return io.MultiReader(sized()) }
	return []upload{{body: sized}, {body: chunked}, {sized, []string{"Expect: 100-continue"}}}
}

func (r *rig) testBehindBalancer(t *testing.T) {
	a, b := r.newClient(t, r.balancer), r.newClient(t, r.balancer)

	allowed, denial := a.exhaust("GET /api/a", freeKey)
	if wantDenial(t, denial, "api", 100); allowed < 100 {
		t.Errorf("the free client got %d requests, want 100", allowed)
	}
	allowed, denial = b.exhaust("GET /api/a", paidKey)
	if wantDenial(t, denial, "api", 1000); allowed < 200 {
		t.Errorf("the paid client got %d requests, want 200", allowed)
	}

	// Each is also known by its own address, and not by the balancer's.
	for _, c := range []client{a, b} {
		if allowed, _ := c.exhaust("POST /login"); allowed != 5 {
			t.Errorf("%s got %d logins, want 5", c.ip, allowed)
		}
		if row := must(r.admin().Inspect(t.Context(), "login", "ip="+c.ip))(t)[0]; row.BannedForMs == 0 {
			t.Errorf("%s is not banned: %+v", c.ip, row)
		}
	}
}
