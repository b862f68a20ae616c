package rules_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/weir/weir/server/rules"
)

func TestASuffixMeetsThePathOnTheSameBudget(t *testing.T) {
	f := start(t, `
limits: {login: {rate: 1/min, ban: 1h}, a: 1/min}
rules:
  - {path: /login, limit: login, key: ip}
  - {path: [/other, /v1.0/a.b, /users/*/posts], limit: a, key: path}
  - {path: /api/*, limit: a, key: ip}
  - {path: /api/health, exempt: true}`)
	f.expect("AD", "POST /login")
	for _, target := range []string{"/login.json", "/login.JSON/", "/login%2ejson", "/login.a.b?x", "/x/../login.xml", "/login."} {
		f.expect("D", "POST "+target)
		f.expect("D", "DELETE "+target)
		f.expect("A", "GET "+target) // a page's scripts and styles are not the page
	}
	for _, target := range []string{"/loginx.json", "/login.json/x", "/.login", "/x.login"} {
		f.expect("A", "POST "+target)
	}
	for _, path := range []string{"/v1.0/a.b", "/users/1/posts", "/users/2/posts", "/other"} {
		f.expect("A", "POST "+path+".json")
		f.expect("D", "POST "+path+".xml")
		f.expect("D", "GET "+path)
	}
	f.expect("AD", "POST /api.json")
	f.expect("D", "POST /api/health.json")
}

func TestATunnelledVisitorCountsAsItsIPv4Address(t *testing.T) {
	f := start(t, `
limits: {a: 1/min}
rules: [{limit: a, key: ip}, {ip: [198.51.100.0/24, 10.0.0.0/8], exempt: true}]`)
	f.expect("AD", "/ 64:ff9b::203.0.113.1")
	f.expect("AD", "/ 64:ff9b::203.0.113.2")
	for _, same := range []string{"203.0.113.1", "2002:cb00:7101:1::1", "2002:cb00:7101:2::1", "64:ff9b:1::203.0.113.1", "2001:0:4136:e378:8000:63bf:34ff:8efe"} {
		f.expect("D", "/ "+same)
	}
	equal(t, "an operator's spelling", f.key("a", "ip=2002:cb00:7101::9").String(), "ip=203.0.113.1")
	f.expect("AA", "/ 64:ff9b::198.51.100.7")
	f.expect("AD", "/ 2002:a00:1::1") // anyone can claim a private address
}

func TestAProxyWhoseClientsShareABudgetIsLoggedOnce(t *testing.T) {
	for _, c := range []struct{ peer, header, want string }{
		{"10.0.0.1", "X-Forwarded-For: 203.0.113.7", "add it to trusted_proxies"},
		{"100.64.0.1", "X-Forwarded-For: 203.0.113.7", "add it to trusted_proxies"},
		{"169.254.1.1", "X-Forwarded-For: 203.0.113.7", "add it to trusted_proxies"},
		{"fe80::1", "X-Forwarded-For: 203.0.113.7", "add it to trusted_proxies"},
		{"192.0.2.1", "Forwarded: for=203.0.113.7", "Forwarded is not read"},
		{"192.0.2.1", "X-Real-IP: 203.0.113.7", "X-Real-IP is not read"},
		{"10.0.0.1", "X-Real-IP: 203.0.113.7", "X-Real-IP is not read"},
		{"192.0.2.1", "X-Forwarded-For: 203.0.113.7", ""},
		{"100.128.0.1", "X-Forwarded-For: 203.0.113.7", ""},
		{"203.0.113.9", "Forwarded: for=203.0.113.7", ""},
	} {
		f := start(t, "trusted_proxies: [192.0.2.0/24]\nlimits: {a: 9/min}\nrules: [{limit: a}]")
		f.expect("AA", "/ "+c.peer, c.header)
		if log := f.log.String(); strings.Count(log, "\n") != min(len(c.want), 1) || !strings.Contains(log, c.want) {
			t.Errorf("%+v logged %q", c, log)
		}
	}
}

func TestAnUnknownPeerIsNeverTrusted(t *testing.T) {
	f := start(t, "trusted_proxies: [unix]\nlimits: {a: 1/min}\nrules: [{limit: a}]", rules.BehindProxy())
	f.expect("A", "/ unknown", "X-Forwarded-For: 203.0.113.1")
	f.expect("D", "/ unknown", "X-Forwarded-For: 203.0.113.2")
	f.expect("A", "/ unix", "X-Forwarded-For: 203.0.113.2")
	equal(t, "Trusts", f.Trusts(netip.Addr{}), false)
}

func TestAPathThatWouldMeetHundredsOfRulesIsRefused(t *testing.T) {
	odd := `GET /x/..;/%2e%2e//a%2fb\c/` + strings.Repeat("a", 600)
	for n, want := range map[int]string{256: "AD", 257: "DD"} {
		text := "limits: {a: 1/min}\nrules:\n  - {ip: 198.51.100.7, exempt: true}\n"
		for i := range n {
			text += fmt.Sprintf("  - {path: /p%d/*, limit: a, key: path}\n", i)
		}
		f := start(t, text)
		f.expect(want, odd)
		f.expect("A", odd+" 198.51.100.7")
		body := f.decide(odd).AppendJSON(nil)
		equal(t, "the cause is given", json.Valid(body) && strings.Contains(string(body), "too many ways"), n > 256)
		equal(t, "explained", explain(t, parse(t, text), request(odd)).Unreadable, n > 256)
	}
}

func TestAnIdentityHeaderThatClientsSendDrawsAWarning(t *testing.T) {
	for header, want := range map[string]int{"x-api-key": 1, "X-User": 0} {
		equal(t, header, len(check(t, "limits: {a: 1/s}\nclients: {id_header: "+header+"}\nrules: [{limit: a}]").Warnings), want)
	}
}
