package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir/weir/server/rules"
)

const everyKind = `
limits: {a: 1/min}
clients: {keys: {sk_live_0123456789: paid acme}}
rules:
  - {path: /ip, limit: a, key: ip}
  - {path: /client, tier: [paid, anonymous], limit: a, key: client}
  - {path: /header, limit: a, key: "header:x-org"}
  - {path: /other, limit: a, key: "header:X-Team"}
  - {path: /value, limit: a, key: "value:account"}
  - {path: /global, limit: a, key: global}
  - {path: /path/*, limit: a, key: [ip, path]}
  - {path: /swapped/*, limit: a, key: [path, ip, path]}`

func TestNoKindOfKeySpellsAnother(t *testing.T) {
	f := start(t, everyKind)
	ipKey := f.key("a", "ip=203.0.113.7")
	for _, text := range []string{"203.0.113.7", "ip=203.0.113.7", "acme", string(ipKey), string(ipKey[1:]), strings.Repeat("x", 300), strings.Repeat("x", 301)} {
		f.expect("AD", "/header", "X-Org: "+text)
		f.expect("AD", "/other", "X-Team: "+text)
		for _, path := range []string{"/value", "/client"} {
			req, v := request(path), new(rules.Verdict)
			req.Identity = rules.Identity{Client: text, Values: map[string]string{"account": text}}
			f.Decide(req, v)
			equal(t, path+" "+text, v.Allowed, true)
		}
		equal(t, "plain "+text, f.Limiter("a").Take(rules.PlainKey([]byte(text)), 1).Allowed, true)
	}
	f.expect("A", "/ip")
	for _, lacking := range []string{"/client", "/header", "/value"} {
		f.expect("D", lacking)
	}
}

// State files hold these bytes and their hashes.
func TestKeysNeverChange(t *testing.T) {
	f := start(t, everyKind)
	for text, want := range map[string]string{
		"global":                   "\xff\x01\x00",
		"client=acme":              "\xff\x02\x04acme",
		"ip=203.0.113.7 path=/A/":  "\xff\x03\x02/a\x06\x04\xcb\x00\x71\x07",
		"value:a=b header:x-org=7": "\xff\x04\x05X-Org\x017\x05\x01a\x01b",
		"ip=2001:db8::1":           "\xff\x06\x11\x40\x20\x01\x0d\xb8" + strings.Repeat("\x00", 12),
		"key=a b":                  "a b",
	} {
		equal(t, text, string(f.key("a", text)), want)
	}
}

func TestOperatorsReachTheKeysOfRules(t *testing.T) {
	for _, c := range []struct{ text, request, header string }{
		{"203.0.113.7", "/ip", ""},
		{"::ffff:203.0.113.7", "/header", ""},
		{"2001:db8::9", "/ip 2001:db8::1", ""},
		{"2001:db8::/64", "/ip 2001:db8::1", ""},
		{"ip=unix", "/ip unix", ""},
		{"acme", "/client", "X-API-Key: sk_live_0123456789"},
		{"sk_live_0123456789", "/client", "X-API-Key: sk_live_0123456789"},
		{"initech", "/header", "X-Org: initech"},
		{`header:X-Org="a \"b\""`, "/header", `X-Org: a "b"`},
		{"global", "/global", ""},
		{"ip=203.0.113.7 path=/path/x", "/PATH//%78/?q", ""},
		{"path=/swapped/x ip=203.0.113.7", "/swapped/x", ""},
	} {
		f := start(t, everyKind)
		f.expect("AD", c.request, c.header)
		found, err := f.Resolve(f.Limiter("a"), c.text)
		if err != nil {
			t.Fatal(err)
		}
		for _, key := range found {
			if err := f.Limiter("a").Reset(key); err != nil {
				t.Fatal(err)
			}
		}
		equal(t, c.text, f.decide(c.request, c.header).Allowed, true)
	}
	for _, text := range []string{"ip=10.0.0.0/8", "ip=nonsense", "path=x", rules.PlainKey([]byte("user:42")).String()} {
		f := start(t, everyKind)
		if found, err := f.Resolve(f.Limiter("a"), text); err == nil {
			t.Errorf("%s: got %v, want an error", text, found)
		}
	}
}

func TestDisplayHidesSecretsAndEscapesText(t *testing.T) {
	f := start(t, everyKind)
	for _, text := range []string{"global", "ip=203.0.113.7", "ip=2001:db8::/64", "client=acme path=/a", `client="a\n\x1b[2J"`, "key=203.0.113.7"} {
		equal(t, "display", f.key("a", text).String(), text)
	}
	if found, _ := f.Resolve(f.Limiter("a"), "sk_not_listed"); strings.Contains(fmt.Sprint(found), "sk_not_listed") {
		t.Errorf("bare text is shown whole: %v", found)
	}
	for _, secret := range []string{"zq", "k-free-1", "sk_live_0123456789", "\x1b[2J\r\nforged line", strings.Repeat("token", 100)} {
		for _, kind := range []string{"key", "header:X-Org", "value:account"} {
			shown := f.key("a", fmt.Sprintf("%s=%q", kind, secret)).String()
			if strings.Contains(shown, secret[:len(secret)/2+1]) || strings.ContainsFunc(shown, func(r rune) bool { return r < ' ' || r > '~' }) {
				t.Errorf("%q is shown as %q", secret, shown)
			}
		}
	}
}

func TestRespellingEarnsNoNewPathKey(t *testing.T) {
	f := start(t, "limits: {a: 1/min}\nrules: [{path: /api/login, limit: a, key: path}, {path: /repos/*, limit: a, key: path}]")
	f.expect("A", "/api/login")
	for _, target := range []string{"//api/login", "/API/x/../login/", "/api/login;1", "//h1/api/login", "/api/1%2F2/../login", "/1#/../api/login", "x:/api/login"} {
		f.expect("D", "GET "+target)
	}
	f.expect("AD", "/repos/a%2Fb")
	f.expect("AD", "/repos/a%2Fc")
	f.expect("A", "/repos/1%2F2/../a")
	f.expect("D", "/repos/3%2F4/../a")
}

func TestAListedClientSpendsTheBudgetOfItsID(t *testing.T) {
	for _, size := range []int{1, 127, 128, 254, 255, 256, 300} {
		id := strings.Repeat("c", size)
		f := start(t, "limits: {a: 2/min}\nclients: {keys: {k1: paid "+id+"}}\nrules: [{tier: paid, limit: a}]")
		f.expect("A", "/", "X-API-Key: k1")
		l, key, err := f.Budget("a", rules.Sender{Identity: rules.Identity{Client: id}})
		if err != nil || l.Usage(key).Used != 1 {
			t.Errorf("an id of %d bytes has not been charged: %v", size, err)
		}
	}
}

func TestARuleCountsADenialOnAnyOfARepeatedParametersValues(t *testing.T) {
	f := start(t, `
limits: {a: {rate: 1/min, ban: 1h}, b: 9/min}
rules: [{limit: b, key: ip}, {limit: a, key: "query:user"}]`)
	f.expect("A", "/?user=spent")
	f.expect("D", "/?user=new&user=spent")
	f.expect("A", "/?user=x&user=y")
	counts := f.RuleCounts()
	equal(t, "the rule before", counts[0].Counts, rules.Counts{Allowed: 2})
	equal(t, "the rule", counts[1].Counts, rules.Counts{Allowed: 2, Denied: 1, Bans: 1})

	f = start(t, `{limits: {a: 1/min}, rules: [{limit: a, key: "query:user", shadow: true}]}`)
	f.expect("A", "/?user=spent")
	f.expect("A", "/?user=new&user=spent")
	equal(t, "a shadow rule", f.RuleCounts()[0].Counts, rules.Counts{Allowed: 1, Shadowed: 1})
}
