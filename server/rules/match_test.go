package rules_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/server/rules"
)

func TestPathSpellings(t *testing.T) {
	config := parse(t, `
limits: {a: 1/min}
rules:
  - {name: free, path: [/healthz, /static/*, /santé], exempt: true}
  - {name: api, path: /api/*, limit: a}
  - {name: login, path: /api/login, limit: a}
  - {name: posts, path: /users/*/posts, limit: a}
  - {name: café, path: /Café, limit: a}
  - {name: crowd, path: [/1, /2, /3, /4, /5, /6, /7], limit: a}
  - {name: root, path: /, limit: a}
`)
	for want, targets := range map[string][]string{
		"api login": {
			"/api/login", "/api//login", "/api/login/", "/API/login", "/api/%6Cogin", "/api/login?x=1", "/api%2Flogin", "//api/login",
			"/api/./login", "/api/x/../login", "/api/x/%2e%2E/login", "/../api/login", "/api/login/.", "/api/login;jsessionid=1",
			"/api;v=1/login", "/x/..;/api/login", `/api\login`, "/api/login#x", "/x#/../api/login", "/api//../login", "/api/a%2Fb/../login",
			"/healthz/../api/login", "/static/../api/login", "/static/..%2fapi/login", `/static/..\api/login`, "//host/api/login",
			"http://host/api/login", "HTTPS://host:1/api/login?x", "/api/log%C4%B1n", "/a%2Fb/../api%2Flogin",
		},
		"api":   {"/api", "/api/", "/api/a/b/c", "/api/../healthz", "/api/login/x", "/api/loginx", "/api/%", "/api/%zz", "/api/login%3Fx"},
		"free":  {"/healthz", "/healthz?probe=/../api", "/static", "/static/", "/static/App%20v2.js", "/static/.well-known/a..b", "/sant%C3%A9", "http://host/healthz"},
		"posts": {"/users/7/posts", "/users/a%2Fb/posts", "/USERS/7/posts/"},
		"café":  {"/caf%C3%A9", "/CAF%C3%89"},
		"root":  {"/", "/?x", "//", "http://host", "http://host?x=/api"},
		"": {
			"/apix", "/x/api", "/users/posts", "/users/7/8/posts",
			"/healthz/", "/Healthz", "/%68ealthz", "/./healthz", "/healthz;x", "/static//x", "/static/a/../b", "/static/%252e%252e/x",
		},
		// Where no reading can be ruled out, every limit applies.
		"api login posts café crowd root": {"http:/api/login", "api/login", `http://host\api/login`, "/static/" + strings.Repeat("a/../", 10_000)},
	} {
		for _, target := range targets {
			equal(t, fmt.Sprintf("%.50s", target), met(t, config, request("GET "+target)), want)
		}
	}
}

func TestMatchers(t *testing.T) {
	config := parse(t, `
limits: {a: 1/min}
rules:
  - {name: get, method: get, limit: a}
  - {name: write, method: [POST, PUT], limit: a}
  - {name: host, host: [API.example.com, "*.tenant.example", "[::1]"], limit: a}
  - {name: net, ip: [198.51.100.0/24, 198.51.100.128/25, "2001:db8::/32", "::ffff:192.0.2.1"], limit: a}
  - {name: office, ip: 10.0.0.0/8, exempt: true}
`)
	for _, c := range [][3]string{
		{"GET /", "", "get"}, {"HEAD /", "", "get"}, {"PUT /", "", "write"}, {"DELETE /", "", ""},
		{"DELETE /", "api.EXAMPLE.com.:8443", "host"}, {"DELETE /", "a.b.tenant.example", "host"}, {"DELETE /", "[::1]:80", "host"},
		{"DELETE /", "tenant.example", ""}, {"DELETE /", "xapi.example.com", ""},
		{"POST / 198.51.100.255", "", "write net"}, {"DELETE / 198.51.101.0", "", ""}, {"DELETE / 2001:db8:5::1", "", "net"},
		{"DELETE / 192.0.2.1", "", "net"}, {"DELETE / unix", "", ""}, {"POST /a/../b 10.1.2.3", "", "office"},
	} {
		equal(t, c[0]+" "+c[1], met(t, config, request(c[0], "Host: "+c[1])), c[2])
	}
}

// A rule alone in its file is tried directly; among many it is found through the index.
func TestIndexFindsWhatAScanWould(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	some := func(values ...string) (picked []string) {
		for range rng.IntN(3) {
			picked = append(picked, values[rng.IntN(len(values))])
		}
		return picked
	}
	one := func(values ...string) string { return values[rng.IntN(len(values))] }
	configOf := func(list ...rules.Rule) *rules.Config {
		anchor := rules.Rule{Name: "anchor", Method: []string{"TRACE"}, Tier: []string{"free", "paid"}, Limit: "a"}
		return &rules.Config{
			Limits: map[string]rules.Limit{"a": {Rate: "1/s"}}, Clients: rules.Clients{Tiers: []string{"free", "paid"}},
			Rules: append(slices.Clone(list), anchor),
		}
	}
	var list []rules.Rule
	for i := range 60 {
		list = append(list, rules.Rule{
			Name: fmt.Sprint(i), Limit: "a", Path: some("/a", "/a/*", "/*/b"), Method: some("GET", "POST"),
			Host: some("a.x", "b.x", "*.x", "*.a.x"), Tier: some("free", "paid", "anonymous"),
			IP: some("10.0.0.0/8", "10.1.0.0/16", "10.1.1.1", "2001:db8::/32", "0.0.0.0/0"),
		})
	}
	matches := 0
	for range 100 {
		req := request(one("GET ", "POST ")+one("/a ", "/a/b ", "/c ")+one("10.1.1.1", "10.2.0.1", "2001:db8::1", "unix"), "Host: "+one("a.x", "b.a.x", "y", ""))
		req.Identity = rules.Identity{Client: "c", Tier: one("free", "paid", "anonymous")}
		var want []string
		for _, r := range list {
			want = append(want, strings.Fields(met(t, configOf(r), req))...)
		}
		matches += len(want)
		equal(t, fmt.Sprint(req), met(t, configOf(list...), req), strings.Join(want, " "))
	}
	if matches < 200 {
		t.Errorf("only %d matches: the test shows little", matches)
	}
}

func TestClientAddress(t *testing.T) {
	config := parse(t, "trusted_proxies: [192.0.2.0/24, 'fe80::/10']\nlimits: {a: 1/s}")
	for _, c := range []struct {
		peer, lines, want string
		daemon            bool
	}{
		{peer: "203.0.113.7:1", lines: "198.51.100.9", want: "203.0.113.7"},
		{peer: "127.0.0.1:1", lines: "198.51.100.9", want: "127.0.0.1"},
		{peer: "unix", lines: "198.51.100.9", want: "invalid IP"},
		{peer: "192.0.2.1:1", want: "192.0.2.1"},
		{peer: "192.0.2.1:1", lines: "198.51.100.9, 203.0.113.7:50001 ,192.0.2.2,", want: "203.0.113.7"},
		{peer: "192.0.2.1:1", lines: "198.51.100.9|203.0.113.7|192.0.2.2", want: "203.0.113.7"},
		{peer: "192.0.2.1:1", lines: "192.0.2.3, 192.0.2.2", want: "192.0.2.3"},
		{peer: "192.0.2.1:1", lines: "198.51.100.9, unknown, 192.0.2.2", want: "192.0.2.2"},
		{peer: "[::ffff:192.0.2.1]:1", lines: "[2001:db8::1]:443", want: "2001:db8::1"},
		{peer: "[fe80::1%eth0]:5000", lines: "::ffff:203.0.113.7", want: "203.0.113.7"},
		{peer: "127.0.0.1:1", lines: "203.0.113.7, 192.0.2.2", want: "203.0.113.7", daemon: true},
		{peer: "unix", lines: "203.0.113.7", want: "203.0.113.7", daemon: true},
		{peer: "[::1]:1", lines: "198.51.100.9, 127.0.0.1", want: "127.0.0.1", daemon: true},
	} {
		req := request("/ " + c.peer)
		req.Header = rules.HeaderMap{"X-Forwarded-For": strings.Split(c.lines, "|")}
		var opts []rules.Option
		if c.daemon {
			opts = append(opts, rules.BehindProxy())
		}
		equal(t, fmt.Sprint(c), explain(t, config, req, opts...).Address.String(), c.want)
	}
}

func TestUnixPeersAndWiderIPv6Groups(t *testing.T) {
	f := start(t, "trusted_proxies: unix\nipv6_prefix: 48\nlimits: {a: 1/min}\nrules: [{limit: a, key: ip}]")
	f.expect("A", "/ unix", "X-Forwarded-For: 2001:db8:0:1::1")
	f.expect("D", "/ unix", "X-Forwarded-For: 2001:db8:0:2::1")
	f.expect("A", "/ unix", "X-Forwarded-For: 2001:db8:1::1")
}

func TestStrayProxyIsLoggedOnce(t *testing.T) {
	const text = "limits: {a: 100/min}\nrules: [{limit: a}]"
	f := start(t, text)
	f.expect("A", "/ 203.0.113.7", "X-Forwarded-For: 198.51.100.9")
	f.expect("A", "/ 10.0.0.1")
	equal(t, "log", f.log.String(), "")
	f.expect("AAA", "/ 10.0.0.1", "X-Forwarded-For: 198.51.100.9")
	equal(t, "warnings", strings.Count(f.log.String(), "peer=10.0.0.1"), 1)

	f = start(t, text, rules.BehindProxy())
	f.expect("A", "/ 127.0.0.1", "X-Forwarded-For: 10.0.0.1")
	equal(t, "log", f.log.String(), "")
	f.expect("AAA", "/ 127.0.0.1", "X-Forwarded-For: 198.51.100.9, 10.0.0.1")
	equal(t, "warnings", strings.Count(f.log.String(), "peer=10.0.0.1"), 1)
}

func TestIdentity(t *testing.T) {
	config := parse(t, `
trusted_proxies: 192.0.2.1
limits: {a: 1/s}
clients: {keys: {secret: free acme}, id_header: X-User, tier_header: X-Tier, tiers: paid}
rules: [{tier: [free, paid], limit: a}]`)
	for _, c := range []struct {
		peer     string
		headers  []string
		identity rules.Identity
		want     string
	}{
		{headers: []string{"X-API-Key: secret"}, want: "acme free"},
		{headers: []string{"X-API-Key: invented"}, want: " anonymous"},
		{headers: []string{"X-User: bob", "X-Tier: paid"}, want: " anonymous"},
		{peer: "192.0.2.1", headers: []string{"X-User: bob", "X-Tier: paid"}, want: "bob paid"},
		{peer: "192.0.2.1", headers: []string{"X-User: forged", "X-User: bob", "X-Tier: gold"}, want: "bob anonymous"},
		{peer: "192.0.2.1", headers: []string{"X-Tier: paid", "X-API-Key: secret"}, want: "acme free"},
		{headers: []string{"X-API-Key: secret"}, identity: rules.Identity{Client: "eve", Tier: "paid"}, want: "eve paid"},
		{identity: rules.Identity{Client: "eve", Tier: "gold"}, want: "eve anonymous"},
		{identity: rules.Identity{Tier: "paid"}, want: " anonymous"},
	} {
		req := request("/ "+c.peer, c.headers...)
		req.Identity = c.identity
		e := explain(t, config, req)
		equal(t, fmt.Sprint(c), e.Client+" "+e.Tier, c.want)
	}
}
