//go:build unix && integration

package integration

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

// testForgery has a banned client try to pass for another, directly and through the balancer.
func (r *rig) testForgery(t *testing.T) {
	// A host worth claiming.
	writeFile(t, r.rules, string(must(os.ReadFile(r.rules))(t))+"  - {host: open.example, exempt: true}\n")
	must(r.admin().Reload(t.Context()))(t)

	for _, to := range []string{r.addr, r.balancer} {
		c := r.newClient(t, to)
		for _, limit := range []string{"login", "api"} {
			must(r.admin().Ban(t.Context(), limit, "ip="+c.ip, time.Hour))(t)
		}
		c.expect(http.StatusOK, "POST /login", "Host: open.example")

		for _, headers := range [][]string{
			{"X-Forwarded-For: 203.0.113.9"},
			{"X-Forwarded-For: 203.0.113.9, " + balancerIP},
			{"X-Forwarded-For: 203.0.113.9", "X-Forwarded-For: 127.0.0.1"},
			{"X-Forwarded-For: nonsense"},
			{"X-Real-IP: 203.0.113.9", "Forwarded: for=203.0.113.9"},
			{"X-Forwarded-Uri: /healthz"},
			{"X-Original-URI: /healthz", "X-Original-URL: /healthz", "X-Forwarded-Prefix: /healthz"},
			{"X-Forwarded-Method: GET", "X-Original-Method: GET"},
			{"X-Forwarded-Host: open.example"},
			{"Connection: X-Forwarded-Uri, X-Forwarded-Method, X-Forwarded-Host"},
			{"Connection: Upgrade", "Upgrade: websocket"},
			{"X-API-Key: invented", "X-Tier: paid"},
			{"Origin: https://example.com", "Sec-Fetch-Site: cross-site", "Host: example.com"},
		} {
			wantDenial(t, c.expect(http.StatusTooManyRequests, "POST /login", headers...), "login", 5)
			wantDenial(t, c.expect(http.StatusTooManyRequests, "GET /api/a", headers...), "api", 20)
		}
		for _, target := range []string{
			"/login?cost=0", "/login?key=other&limit=paid", "/login?/healthz",
			"/login/", "//login", "/LOGIN", "/%6Cogin", "/healthz/../login",
		} {
			wantDenial(t, c.expect(http.StatusTooManyRequests, "POST "+target), "login", 5)
		}
	}

	// Our parameters do not change what an allowed request costs, either.
	if allowed, _ := r.newClient(t, r.addr).exhaust("POST /login?cost=0&key=other&limit=paid"); allowed != 5 {
		t.Errorf("%d logins were allowed, want 5", allowed)
	}
}

// testOversizedHeaders shows that a request which Weir cannot read does not pass for an outage.
func (r *rig) testOversizedHeaders(t *testing.T) {
	c := r.newClient(t, r.addr)
	must(r.admin().Ban(t.Context(), "", "ip="+c.ip, time.Hour))(t)
	hits := r.app.hits.Load()
	for _, size := range []int{8000, 70_000, 900_000} {
		for _, name := range []string{"Cookie", "X-API-Key", "X-Forwarded-For", "X-Other"} {
			// The proxy may also hang up on it.
			resp, err := roundTrip(c.transport, c.request("POST /login", nil, name+": "+strings.Repeat("x", size)))
			if err == nil && resp.status < http.StatusBadRequest {
				t.Errorf("%s of %d bytes: got %d", name, size, resp.status)
			}
		}
	}
	if got := r.app.hits.Load() - hits; got != 0 {
		t.Errorf("%d requests of a banned client reached the application", got)
	}
}
