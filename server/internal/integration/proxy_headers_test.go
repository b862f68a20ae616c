//go:build unix && integration

package integration

import (
	"net/http"
	"slices"
	"strings"
	"testing"
)

func wantValues(t *testing.T, h http.Header, name string, want ...string) {
	t.Helper()
	if got := h.Values(name); !slices.Equal(got, want) {
		t.Errorf("%s is %q, want %q", name, got, want)
	}
}

// testResponseHeaders has the application send rate-limit headers of its own.
func (r *rig) testResponseHeaders(t *testing.T) {
	c := r.newClient(t, r.addr)
	limited := c.expect(http.StatusOK, "GET /api/own", origin)
	if r.relaysOnAllow {
		wantHeaders(t, limited, "api", 20, 19)
	}
	wantValues(t, limited.header, "Cache-Control")
	wantValues(t, limited.header, allowOrigin)

	unlimited := c.expect(http.StatusOK, "GET /own")
	for _, name := range rateHeaders {
		wantValues(t, unlimited.header, name, "own")
	}
}

// testRequestHeaders shows that what is kept from Weir still reaches the application.
func (r *rig) testRequestHeaders(t *testing.T) {
	r.newClient(t, r.addr).expect(http.StatusOK, "GET /api/a", "X-Other: a", "X-Other: hide:b", "X-API-Key: show:c", "Cookie: d=e", origin)
	got := *r.app.header.Load()
	wantValues(t, got, "X-Other", "a", "hide:b")
	wantValues(t, got, "X-API-Key", "show:c")
	wantValues(t, got, "Cookie", "d=e")
	wantValues(t, got, "Origin", "https://page.example")
}

// testClaimedIdentity has a client send the headers that only a proxy may.
func (r *rig) testClaimedIdentity(t *testing.T) {
	for _, names := range [][2]string{{"X-User", "X-Tier"}, {"Remote-User", "plan"}, {"X-Forwarded-User", "X-Forwarded-Groups"}, {"From", "User-Agent"}} {
		fields := "clients:\n  id_header: " + names[0] + "\n  tier_header: " + names[1] + "\n"
		r.editRules(t, "clients:\n", fields)
		for _, to := range []string{r.addr, r.balancer} {
			for _, mark := range []string{"", "show:"} {
				must(r.admin().Reset(t.Context(), "api", "client=acme"))(t)
				before := r.charged(t)
				r.newClient(t, to).expect(http.StatusOK, "GET /api/a", names[0]+": "+mark+"acme", names[1]+": "+mark+"paid")
				if r.charged(t) != before+1 || must(r.admin().Inspect(t.Context(), "api", "client=acme"))(t)[0].Used != 0 {
					t.Errorf("a client that sent %q was not anonymous", names)
				}
			}
		}
		r.editRules(t, fields, "clients:\n")
	}
}

const (
	origin        = "Origin: https://page.example"
	requestMethod = "Access-Control-Request-Method: GET"
	allowOrigin   = "Access-Control-Allow-Origin"
	exposeHeaders = "Access-Control-Expose-Headers"
)

func TestIntegrationProxiesCORS(t *testing.T) {
	for _, p := range proxies {
		t.Run(p.name, func(t *testing.T) {
			r := startRig(t, p, unedited)
			c := r.newClient(t, r.addr)
			for range 30 {
				c.expect(http.StatusOK, "OPTIONS /api/a", origin, requestMethod)
				c.expect(http.StatusOK, "GET /api/a", origin, paidKey)
			}
			c.expect(http.StatusOK, "OPTIONS /api/a", origin, requestMethod, "Content-Length: 0")
			if got := r.charged(t) - 30; got != 0 {
				t.Errorf("%d preflights were charged as anonymous calls", got)
			}

			// These only look like preflights.
			charged := func(what string, u upload) {
				before := r.charged(t)
				c.send("OPTIONS /api/a", u.body(), append(u.headers, origin, requestMethod)...)
				if r.charged(t) != before+1 {
					t.Errorf("a request with %s passed for a preflight", what)
				}
			}
			for _, header := range []string{"Cookie: 0", "Authorization: Basic eA==", "X-API-Key: invented"} {
				charged(header, upload{uploads(0)[0].body, []string{header}})
			}
			for _, u := range uploads(10)[:p.seesUploads] {
				charged("a body", u)
			}

			_, denial := c.exhaust("GET /api/a", origin)
			wantDenial(t, denial, "api", 20)
			wantValues(t, denial.header, allowOrigin, "*")
			if got := denial.header.Values(exposeHeaders); len(got) != 1 || !strings.Contains(got[0], "Retry-After") {
				t.Errorf("%s is %q", exposeHeaders, got)
			}
			_, denial = c.exhaust("GET /api/a")
			wantValues(t, denial.header, allowOrigin)
		})
	}
}

func TestIntegrationProxiesKeepTheSitesCORS(t *testing.T) {
	for i, edit := range []*strings.Replacer{
		strings.NewReplacer("    auth_request /_weir;", "add_header "+allowOrigin+" https://own.example always; add_header "+exposeHeaders+" Own always; auth_request /_weir;"),
		strings.NewReplacer("\troute {\n\t\tvars", "header "+allowOrigin+" https://own.example\nheader "+exposeHeaders+" Own\nroute {\nvars"),
	} {
		t.Run(proxies[i].name, func(t *testing.T) {
			r := startRig(t, proxies[i], edit.Replace)
			_, denial := r.newClient(t, r.addr).exhaust("GET /api/a", origin)
			wantDenial(t, denial, "api", 20)
			wantValues(t, denial.header, allowOrigin, "https://own.example")
			wantValues(t, denial.header, exposeHeaders, "Own")
		})
	}
}

func TestIntegrationAWebSocketUpgradeReachesTheApplication(t *testing.T) {
	for _, p := range proxies[:2] {
		t.Run(p.name, func(t *testing.T) {
			r := startRig(t, p, unedited)
			r.newClient(t, r.addr).expect(http.StatusOK, "GET /api/socket", "Connection: Upgrade", "Upgrade: websocket")
			if got := r.app.header.Load(); got.Get("Upgrade") != "websocket" || !strings.EqualFold(got.Get("Connection"), "upgrade") {
				t.Errorf("the application got %v", got)
			}
		})
	}
}
