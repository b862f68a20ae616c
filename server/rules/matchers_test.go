package rules_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/server/rules"
)

// outcome returns the rules that a request meets, each with its key if it has one.
func outcome(t *testing.T, config *rules.Config, req *rules.Request) string {
	t.Helper()
	e := explain(t, config, req)
	if e.Unreadable {
		return "refused"
	}
	var words []string
	for _, r := range e.Rules {
		if words = append(words, r.Rule); r.Key != nil {
			words = append(words, r.Key.String())
		}
	}
	return strings.Join(words, " ")
}

func TestExemptBeatsBlockWhichBeatsTheLimits(t *testing.T) {
	f := start(t, `
limits: {a: 1/h}
rules:
  - {limit: a, key: ip}
  - {name: range, ip: 198.51.100.0/24, block: true}
  - {name: admin, path: /admin, except: {ip: 10.0.0.0/8}, block: true}
  - {name: trial, header: {User-Agent: "curl/*"}, block: true, shadow: true}
  - {path: /healthz, exempt: true}`)
	f.expect("AA", "/healthz 198.51.100.9")
	f.expect("D", "/healthz/../x 198.51.100.9")
	for _, target := range []string{"/admin", "/ADMIN/", "/admin.json", "/x/../%61dmin"} {
		v := f.decide(target)
		equal(t, target, fmt.Sprint(v.Blocked, v.Headers(), v.Rule, string(v.AppendJSON(nil))),
			fmt.Sprint(true, rules.Header(0), "admin", `{"allowed":false,"error":"Forbidden","message":"This request is blocked."}`))
	}
	f.expect("AD", "/admin 10.0.0.1")
	equal(t, "a shadow block", f.decide("/", "User-Agent: curl/8").ShadowBlock, "trial") // and the blocked requests cost nothing
	counts := f.RuleCounts()
	equal(t, "blocked", counts[2].Counts, rules.Counts{Denied: 4})
	equal(t, "shadowed", counts[3].Counts, rules.Counts{Shadowed: 1})
}

func TestDoubtAboutAnExceptionErrsTowardsLimiting(t *testing.T) {
	config := parse(t, `
limits: {a: 1/h}
clients: {keys: {k1: paid acme, k2: paid hooli}}
rules:
  - {name: a, limit: a, key: global, except: [{path: /hooks/*, method: POST}, {client: acme}, {header: {X-Probe: "ok*"}}]}
  - {name: office, ip: 10.0.0.0/8, except: {path: /admin/keys}, exempt: true}`)
	for line, want := range map[string]string{
		"POST /hooks/x": "", "POST /hooks/x?y": "", "/hooks/x": "a", "POST /HOOKS/x": "a", "POST /hooks/../x": "a", "POST /x/../hooks/x": "a",
		"/public//x 10.0.0.1": "office", "/admin/keys 10.0.0.1": "a", "/Admin//keys/ 10.0.0.1": "a",
		"/x/../admin/keys;v 10.0.0.1": "a", "/admin/keys.json 10.0.0.1": "a", "gopher://x 10.0.0.1": "a",
	} {
		equal(t, line, met(t, config, request(line)), want)
	}
	for headers, want := range map[string]string{
		"X-API-Key: k1": "", "X-API-Key: k2": "a", "X-Probe: OK then": "", "X-Probe: ok|X-Probe: no": "a", "X-Probe: no|X-Probe: ok": "a", "X-Probe: ": "a",
	} {
		equal(t, headers, met(t, config, request("/", strings.Split(headers, "|")...)), want)
	}
}

func TestHeadersAndClientsAreMatched(t *testing.T) {
	text := `
limits: {a: 1/h}
rules:
  - {name: bots, limit: a, header: {user-agent: ["*Bot*", "a*b*a"]}}
  - {name: both, limit: a, header: {X-A: "1", X-B: "*"}}
  - {name: nameless, limit: a, path: /n, except: {header: {User-Agent: "*"}}}`
	for i := range 20 {
		text += fmt.Sprintf("\n  - {name: c%d, limit: a, client: [id%[1]d, other%[1]d]}", i)
	}
	config := parse(t, text)
	for headers, want := range map[string]string{
		"User-Agent: GoogleBOT/2": "bots", "User-Agent: bo t": "", "User-Agent: aba": "bots", "User-Agent: ab": "", "User-Agent: x|User-Agent: bot": "bots",
		"X-A: 1": "", "X-A: 1|X-B: z": "both", "X-A: 11|X-B: z": "",
	} {
		equal(t, headers, met(t, config, request("/", strings.Split(headers, "|")...)), want)
	}
	equal(t, "no agent", met(t, config, request("/n")), "nameless")
	equal(t, "an agent", met(t, config, request("/n", "User-Agent: x")), "")
	for id, want := range map[string]string{"id7": "c7", "other19": "c19", "ID7": "", "": ""} {
		req := request("/")
		req.Identity.Client = id
		equal(t, id, met(t, config, req), want)
	}
}

func TestEverySpellingOfAValueIsOneKey(t *testing.T) {
	config := parse(t, `
limits: {a: 1/h}
rules:
  - {name: org, path: ["/orgs/{org}/*", "/v2/*/{Org}"], limit: a, key: "param:org"}
  - {name: host, path: /host, limit: a, key: host}
  - {name: net, path: /net, limit: a, key: network}`)
	for line, want := range map[string]string{
		"/orgs/acme": "org param:org=acme", "/ORGS//%41cme/x?y": "org param:org=acme", "/v2/x/acme/": "org param:org=acme", "/v2/x/acme/y": "", "/orgs": "",
		"/orgs/a/../b/x":       "org param:org=b org param:org=a",
		"/orgs/acme;1/x":       "org param:org=acme org param:org=acme;1",
		"POST /v2/x/acme.json": "org param:org=acme.json org param:org=acme", "POST /orgs/a.b/x": "org param:org=a.b", "/v2/x/a.b": "org param:org=a.b",
		"gopher://x/orgs/a":  "refused",
		"/net 203.0.113.200": "net network=203.0.113.0/24", "/net 2001:db8:1:2::1": "net network=2001:db8:1::/48", "/net 64:ff9b::cb00:7101": "net network=203.0.113.0/24",
	} {
		equal(t, line, outcome(t, config, request(line)), want)
	}
	equal(t, "a host", outcome(t, config, request("/host", "Host: API.example.com.:443")), "host host=api.example.com")
	equal(t, "no host", outcome(t, config, request("/host")), "host ip=203.0.113.7")
}

func TestARepeatedValueIsChargedUnderEach(t *testing.T) {
	const text = `
limits: {a: 1/h}
rules:
  - {path: /q, limit: a, key: "query:user"}
  - {path: /c, limit: a, key: "cookie:sid"}
  - {path: /both, limit: a, key: ["query:a", "query:b", ip]}`
	f := start(t, text)
	f.expect("A", "/q?user=al+ice")
	for _, query := range []string{"user=AL%20ICE", "%75ser=al+ice", "x=1&User=%22al+ice%22", "user=new&user=al+ice", "user=al+ice&user=new", "user=&user=al+ice#1"} {
		f.expect("D", "/q?"+query)
	}
	f.expect("A", "/q?user=new&user=new&user=other")
	f.expect("D", "/q?user=other")
	f.expect("AD", "/q?users=x") // by address
	f.expect("A", "/c", "Cookie: theme=dark; sid=s1")
	f.expect("D", "/c", `Cookie: sid=s2`, `Cookie: sid="S%31"`)
	f.expect("A", "/c", "Cookie: sid=s2")
	f.expect("A", "/both?a=1&a=2&b=1&b=2")
	f.expect("D", "/both?b=1&a=2")
	equal(t, "an operator's key", f.Limiter("a").Usage(f.key("a", "ip=203.0.113.7 query:b=2 query:a=1")).Used, 1)
	equal(t, "a program's", f.usage("a", rules.Sender{Path: "/q?user=Other"}).Used, 1)
	equal(t, "past the bound", f.decide("/both?a=3&a=4&a=5&b=3&b=4&b=5").Unreadable, true)
	f.expect("A", "/both?a=3&b=3")
	if shown := outcome(t, parse(t, text), request("/c", "Cookie: sid=a-very-secret-session")); strings.Contains(shown, "secret") {
		t.Errorf("a cookie is shown as %s", shown)
	}
	req, v := request("/both?a=7&a=8&b=%39"), new(rules.Verdict)
	equal(t, "allocations", allocations(func() { f.Decide(req, v) }), 0)
}

func TestAnAddressHeaderIsBelievedOnlyFromAListedHop(t *testing.T) {
	config := func(header string) *rules.Config {
		return parse(t, "trusted_proxies: [192.0.2.0/24]\naddress_header: "+header+"\nlimits: {a: 1/h}")
	}
	for _, c := range []struct {
		header, peer, headers, want string
		daemon                      bool
	}{
		{"CF-Connecting-IP", "192.0.2.1", "CF-Connecting-IP: 198.51.100.1|X-Forwarded-For: 9.9.9.9", "198.51.100.1", false},
		{"CF-Connecting-IP", "192.0.2.1", "X-Forwarded-For: 9.9.9.9", "192.0.2.1", false},
		{"CF-Connecting-IP", "192.0.2.1", "CF-Connecting-IP: nonsense", "192.0.2.1", false},
		{"CF-Connecting-IP", "203.0.113.7", "CF-Connecting-IP: 198.51.100.1", "203.0.113.7", false},
		{"x-real-ip", "127.0.0.1", "X-Real-IP: 198.51.100.1|X-Forwarded-For: 9.9.9.9, 192.0.2.1", "198.51.100.1", true},
		{"x-real-ip", "127.0.0.1", "X-Real-IP: 198.51.100.1|X-Forwarded-For: 192.0.2.1, 203.0.113.7", "203.0.113.7", true},
		{"x-real-ip", "127.0.0.1", "X-Real-IP: 198.51.100.1", "127.0.0.1", true},
		{"Forwarded", "192.0.2.1", `Forwarded: for=9.9.9.9, For="[2001:db8::1]:_p";by="a,b;for=8.8.8.8", for=192.0.2.9;proto=https`, "2001:db8::1", false},
		{"Forwarded", "192.0.2.1", `Forwarded: for=9.9.9.9;x=", for="198.51.100.1:80"`, "198.51.100.1", false},
		{"Forwarded", "192.0.2.1", `Forwarded: for=9.9.9.9, for=unknown`, "192.0.2.1", false},
	} {
		var opts []rules.Option
		if c.daemon {
			opts = append(opts, rules.BehindProxy())
		}
		equal(t, c.headers, explain(t, config(c.header), request("/ "+c.peer, strings.Split(c.headers, "|")...), opts...).Address.String(), c.want)
	}
}

func TestMistakesInMatchersNameTheirCause(t *testing.T) {
	for rule, cause := range map[string]string{
		"{block: true}": "block every request", "{path: /a, block: true, limit: a}": "charges nothing", "{path: /a, block: true, exempt: true}": "both",
		"{limit: a, except: {}}": "except every request", "{limit: a, except: /hooks}": "names with values", "{limit: a, except: {limit: a}}": "unknown field",
		"{limit: a, header: User-Agent}": "names with values", "{limit: a, header: {Host: x}}": "host", `{limit: a, header: {"a b": x}}`: "cannot name a header",
		`{limit: a, path: "/{a}/{a}"}`: "name of its own", `{limit: a, path: "/{rest...}"}`: "final /*", `{limit: a, path: "/x{a}"}`: "whole segment",
		`{limit: a, path: ["/{org}", /b], key: "param:org"}`: "segment {org}", "{limit: a, key: query}": "not a key",
		"{limit: a}\naddress_header: X-Real-IP": "never be believed",
	} {
		if _, err := rules.Parse("rules.yaml", []byte("limits: {a: 1/h}\nrules:\n  - "+rule)); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "rules.yaml:") {
			t.Errorf("%s: got %v, want %q", rule, err, cause)
		}
	}
	for rule, warned := range map[string]bool{
		`{header: {X-A: b}, exempt: true}`: true, `{limit: a, except: {header: {X-A: b}}}`: true, `{limit: a, key: "cookie:sid"}`: true,
		`{header: {X-A: b}, block: true}`: false, `{path: /a, exempt: true, except: {header: {X-A: b}}}`: false,
	} {
		report, err := parse(t, "limits: {a: 1/h}\nrules:\n  - "+rule).Check()
		equal(t, rule, err == nil && len(report.Warnings) == 1 && strings.Contains(report.Warnings[0].Cause, "own headers"), warned)
	}
}

func TestRulesThatMissWhatWasMeantDrawAWarning(t *testing.T) {
	for rule, cause := range map[string]string{
		`{header: {User-Agent: ".*bot.*"}, block: true}`: "regular expression", `{header: {User-Agent: "bot|crawler"}, block: true}`: "regular expression",
		"{client: Acme, block: true}": "no listed key", "{path: /*, block: true}": "every request", `{header: {User-Agent: "curl/7.*"}, client: acme, block: true}`: "",
	} {
		report, err := parse(t, "limits: {a: 1/h}\nclients: {keys: {k: paid acme}}\nrules:\n  - {tier: [paid, anonymous], limit: a}\n  - "+rule).Check(rules.BehindProxy())
		if got := fmt.Sprint(report.Warnings); err != nil || !strings.Contains(got, cause) || cause == "" && got != "[]" {
			t.Errorf("%s: got %s, %v; want %q", rule, got, err, cause)
		}
	}
	f := start(t, "trusted_proxies: [192.0.2.0/24]\naddress_header: X-Client-IP\nlimits: {a: 1/h}")
	f.expect("AA", "/ 192.0.2.1")
	equal(t, "lines about the missing header", strings.Count(f.log.String(), "no address_header"), 1)
}

// randomRanges returns ranges of many lengths, in a few clusters, and addresses in and around them.
func randomRanges(n int) (ranges []string, addrs []netip.Addr) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range n {
		b := [16]byte{0x20, 0x01, 0x0d, 0xb8, byte(random.Uint32()), byte(random.Uint32()), byte(random.Uint32()), byte(random.Uint32())}
		addr, bits := netip.AddrFrom16(b), 56+random.IntN(9)
		if i%4 > 0 {
			b[4] = 11 + b[4]%100
			addr, bits = netip.AddrFrom4([4]byte(b[4:])), 24+random.IntN(9)
		}
		prefix := netip.PrefixFrom(addr, bits).Masked()
		ranges, addrs = append(ranges, prefix.String()), append(addrs, addr, prefix.Addr().Prev())
	}
	return ranges, addrs
}

func blocking(t testing.TB, ranges []string) *rules.Set {
	set, err := rules.New(&rules.Config{
		Limits: map[string]rules.Limit{"a": {Rate: "1000000000/s"}},
		Rules:  []rules.Rule{{IP: ranges, Block: true}, {Limit: "a", Key: []string{"global"}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { set.Close() })
	return set
}

func TestManyRangesAreMatchedAsFewAre(t *testing.T) {
	for _, n := range []int{9, 500} {
		ranges, addrs := randomRanges(n)
		ranges = append(ranges, "50.0.0.0/7")
		set, v := blocking(t, ranges), new(rules.Verdict)
		var prefixes []netip.Prefix
		for _, text := range ranges {
			prefixes = append(prefixes, netip.MustParsePrefix(text))
		}
		for _, addr := range append(addrs, netip.MustParseAddr("1.1.1.1"), netip.MustParseAddr("51.255.0.1"), netip.MustParseAddr("255.1.1.1"), netip.IPv6Loopback(), netip.Addr{}) {
			set.Decide(&rules.Request{Target: "/", Peer: addr}, v)
			equal(t, addr.String(), v.Blocked, slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(addr) }))
		}
	}
}
