package conformance

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/server/rules"
)

// step is a request and its answer. The request is "METHOD TARGET", then after
// bars its headers, "from PEER" and "after WAIT". The answer is the status, then
// the binding limit, what remains of it, and for a 429 Retry-After.
type step struct{ request, want string }

const (
	onePerAddress = "limits: {a: 1/min}\nrules: [{limit: a, key: ip}]"
	behindProxy   = "trusted_proxies: [192.0.2.0/24]\n" + onePerAddress
	viaProxy      = "GET / | from 192.0.2.1:9 | X-Forwarded-For: "
	asks          = "Origin: https://app.example | Access-Control-Request-Method: GET"
	first, again  = "200 a 0", "429 a 0 60"

	api = `
limits:
  anonymous: 2/min
  free: 3/min
  paid: {rate: 60/min, burst: 100}
  login: {rate: 2/15min, algorithm: sliding-log, ban: 1h}
  daily: 10/day
  whole-api: 5000/s
clients: {header: X-API-Key, keys: {k-free-1: free, k-paid-1: paid acme, k-paid-2: paid acme}}
rules:
  - {path: /healthz, exempt: true}
  - {ip: 198.18.0.0/15, exempt: true}
  - {path: /login, method: POST, limit: login, key: ip}
  - {path: /api/*, tier: anonymous, limit: anonymous, key: ip}
  - {path: /api/*, tier: free, limit: free, key: client}
  - {path: /api/*, tier: paid, limit: paid, key: client}
  - {path: /api/bulk, tier: paid, limit: paid, key: client, cost: 50}
  - {path: /api/export, tier: paid, limit: daily, key: client, cost: 10, shadow: true}
  - {path: /api/*, limit: whole-api, key: global}`
)

// spent uses up an anonymous client's budget, and then requires every request to be denied.
func spent(requests ...string) []step {
	steps := []step{{"GET /api/x", "200 anonymous 1"}, {"GET /api/x", "200 anonymous 0"}}
	for _, r := range requests {
		steps = append(steps, step{r, "429 anonymous 0 30"})
	}
	return steps
}

var table = []struct {
	name, rules string
	steps       []step
}{
	{"ports in addresses", behindProxy, []step{
		{viaProxy + "203.0.113.7:50001", first}, {viaProxy + "203.0.113.7:50002", again},
		{viaProxy + "[2001:db8::1]:443", first}, {viaProxy + "2001:db8::1", again},
	}},
	{"several header lines", behindProxy, []step{
		{viaProxy + "198.51.100.9 | X-Forwarded-For: 203.0.113.7", first}, {"GET / | from 203.0.113.7:1", again}, {viaProxy + "198.51.100.9", first},
	}},
	{"IPv4-mapped addresses", behindProxy, []step{
		{viaProxy + "::ffff:203.0.113.7", first}, {viaProxy + "203.0.113.7", again}, {viaProxy + "::ffff:203.0.113.8", first},
		{"GET / | from [::ffff:203.0.113.8]:1", again},
	}},
	{"zones, and rotating within a /64", onePerAddress, []step{
		{"GET / | from [fe80::1%eth0]:5000", first}, {"GET / | from [fe80::1%eth1]:5000", again},
		{"GET / | from [2001:db8:0:1::1]:1", first}, {"GET / | from [2001:db8:0:1::2]:1", again},
		{"GET / | from [2001:db8:0:1:ffff:ffff:ffff:ffff]:1", again}, {"GET / | from [2001:db8:0:2::1]:1", first},
	}},
	{"path spellings", "limits: {a: 1/min}\nrules: [{path: /api/login, limit: a, key: ip}]", []step{
		{"GET /api/login", first}, {"GET /api//login", again}, {"GET /api/login/", again}, {"GET /API/login", again},
		{"GET /api/%6Cogin", again}, {"GET /api/login?x=1", again}, {"GET /api/x/../login", again}, {"GET /api/%2e/login", again},
		{"GET /api%2flogin", again}, {"GET /api/login;x", again}, {"GET //api/login", again}, {"GET http://example.com/api/login", again},
		{"GET /api/logins", "200"},
	}},
	{"key parts", "limits: {a: 1/min}\nrules: [{limit: a, key: ['header:A', 'header:B']}]", []step{
		{"GET / | A: ab | B: c", first}, {"GET / | A: a | B: bc", first}, {"GET / | A: a:b | B: c", first}, {"GET / | A: a | B: b:c", first},
		{"GET / | b: c | a: ab", again}, {"GET /", first}, {"GET /", again},
	}},
	{"one rule denies, and another is not charged", "limits: {all: 10/min, route: 2/min}\nrules: [{limit: all}, {path: /route, limit: route}]", func() []step {
		steps := []step{{"GET /route", "200 route 1"}, {"GET /route", "200 route 0"}}
		for range 6 {
			steps = append(steps, step{"GET /route", "429 route 0 30"})
		}
		for left := 7; left >= 0; left-- {
			steps = append(steps, step{"GET /", fmt.Sprint("200 all ", left)})
		}
		return append(steps, step{"GET /", "429 all 0 6"}, step{"GET /", "429 all 0 6"})
	}()},
	{"Retry-After rounds up", "limits: {a: 1/2s}\nrules: [{limit: a}]", []step{
		{"GET /", first}, {"GET /", "429 a 0 2"}, {"GET / | after 500ms", "429 a 0 2"}, {"GET / | after 1300ms", "429 a 0 1"},
		{"GET / | after 199999us", "429 a 0 1"}, {"GET / | after 1us", first},
	}},
	{"methods and hosts", "limits: {a: 1/min}\nrules: [{method: GET, host: api.example.com, limit: a}]", []step{
		{"GET / | Host: api.example.com", first}, {"HEAD / | Host: API.example.com.:443", again},
		{"POST / | Host: api.example.com", "200"}, {"GET / | Host: www.example.com", "200"},
		{"GET http://api.example.com/ | Host: api.example.com | X-Forwarded-Host: www.example.com", again},
	}},
	{"tiers, costs and shadows", api, []step{
		{"GET /api/x | X-API-Key: k-free-1", "200 free 2"}, {"GET /api/x | x-api-key: k-free-1 | from 203.0.113.8:1", "200 free 1"},
		{"GET /api/x | X-API-Key: k-paid-1", "200 paid 60"}, {"GET /api/bulk | X-API-Key: k-paid-2", "200 paid 49"},
		{"GET /api/bulk | X-API-Key: k-paid-1", "429 paid 49 1"},
		{"GET /api/export | X-API-Key: k-paid-1", "200 paid 48"}, {"GET /api/export | X-API-Key: k-paid-1", "200 paid 47"},
		{"GET /api/x", "200 anonymous 1"}, {"GET /elsewhere", "200"},
	}},
	{"every algorithm, and a calendar", `
limits:
  log: {rate: 3/min, algorithm: sliding-log}
  counter: {rate: 3/min, algorithm: sliding-counter}
  month: {rate: 1/month, zone: Europe/Berlin, anchor: 31}
rules: [{path: /log, limit: log}, {path: /counter, limit: counter, cost: 2}, {path: /month, limit: month}]`, []step{
		{"GET /log", "200 log 2"}, {"GET /log | after 10s", "200 log 1"}, {"GET /log | after 10s", "200 log 0"}, {"GET /log", "429 log 0 40"},
		{"GET /counter", "200 counter 1"}, {"GET /counter", "429 counter 1 70"}, {"GET /counter | after 70s", "200 counter 0"},
		{"GET /month | after 30s", "200 month 0"}, {"GET /month | after 718h", "429 month 0 3480"}, {"GET /month | after 58m", "200 month 0"},
	}},
	{"a rate for each tier and client", `
limits: {a: {rate: 1/min, tiers: {paid: 3/min}, clients: {acme: 2/min, monitor: unlimited}}}
clients: {header: X-API-Key, keys: {k-1: paid acme, k-2: paid hooli, k-3: paid monitor}}
rules: [{limit: a, key: client}]`, []step{
		{"GET / | X-API-Key: k-1", "200 a 1"}, {"GET / | X-API-Key: k-1", "200 a 0"}, {"GET / | X-API-Key: k-1", "429 a 0 30"},
		{"GET / | X-API-Key: k-2", "200 a 2"}, {"GET / | X-API-Key: k-3", "200"}, {"GET /", first},
	}},
	{"bans", api, []step{
		{"POST /login", "200 login 1"}, {"POST /login", "200 login 0"}, {"POST /login", "429 login 0 3600"},
		{"POST /login | after 30m", "429 login 0 1800"}, {"GET /api/x", "200 anonymous 1"}, {"POST /login | after 30m", "200 login 1"},
	}},
	{"exemptions", api, append(spent("GET /healthz/../api/x", "GET /api/../healthz", "GET /healthz%2f..%2fapi/x", "GET /api/x?/healthz"),
		step{"GET /healthz", "200"}, step{"GET /healthz?full=1", "200"}, step{"GET /api/x | from 198.18.0.1:1", "200"})},
	{"what is not quite a preflight", api, spent(
		"OPTIONS /api/x | Origin: o", "OPTIONS /api/x | Access-Control-Request-Method: GET", "GET /api/x | "+asks,
		"OPTIONS /api/x | "+asks+" | Cookie: a=b", "OPTIONS /api/x | "+asks+" | Authorization: x", "OPTIONS /api/x | "+asks+" | X-API-Key: invented",
	)},
	{"preflights", `
limits: {preflight: 2/min, anonymous: {rate: 1/min, ban: 1h}, options: 1/min}
rules:
  - {path: /api/*, tier: anonymous, limit: anonymous, key: ip}
  - {path: /named, method: OPTIONS, tier: anonymous, limit: options}
  - {path: /all, limit: options, key: global}`, []step{
		{"OPTIONS /named | " + asks, "200 options 0"}, {"OPTIONS /all | " + asks, "200 options 0"}, {"OPTIONS /none | " + asks, "200"},
		{"GET /api/x | from 203.0.113.8:1", "200 anonymous 0"}, {"GET /api/x | from 203.0.113.8:1", "429 anonymous 0 3600"},
		{"OPTIONS /api/x | from 203.0.113.8:1 | " + asks, "429 anonymous 0 3600"},
		{"OPTIONS /api/x | " + asks, "200 preflight 1"}, {"OPTIONS /api/x | after 1m | " + asks, "200 preflight 1"},
	}},
	{"forged proxy headers", api, spent(
		"GET /api/x | X-Forwarded-For: 198.51.100.9", "GET /api/x | X-Forwarded-For: 198.18.0.1", "GET /api/x | X-Forwarded-For: 198.51.100.9, 127.0.0.1",
		"GET /api/x | X-Real-IP: 198.51.100.9 | Forwarded: for=198.51.100.9 | True-Client-IP: 198.51.100.9 | CF-Connecting-IP: 198.51.100.9",
		"GET /api/x | X-Forwarded-Uri: /healthz | X-Original-URI: /healthz | X-Original-URL: /healthz | X-Forwarded-Prefix: /healthz",
		"GET /api/x | X-Forwarded-Method: OPTIONS | X-Original-Method: OPTIONS | X-HTTP-Method-Override: OPTIONS",
	)},
	{"forgery by a local client", onePerAddress, []step{
		{"GET / | from 127.0.0.1:1 | X-Forwarded-For: 198.51.100.1", first}, {"GET / | from 127.0.0.1:1 | X-Forwarded-For: 198.51.100.2", again},
	}},
	{"forgery through a trusted proxy", behindProxy, []step{
		{viaProxy + "203.0.113.7", first}, {viaProxy + "198.51.100.9, 203.0.113.7", again},
		{viaProxy + "192.0.2.5, 203.0.113.7, 192.0.2.2", again}, {viaProxy + "nonsense,, 203.0.113.7", again},
	}},
	{"invented API keys", api, spent(
		"GET /api/x | X-API-Key: invented-1", "GET /api/x | X-API-Key: invented-2", "GET /api/x | X-API-Key: acme", "GET /api/x | X-API-Key: paid",
		"GET /api/x | X-API-Key: K-PAID-1", "GET /api/x | X-API-Key: ", "GET /api/x | Authorization: Bearer k-paid-1",
	)},
	{"claimed tiers", api, spent("GET /api/x | X-Tier: paid | X-Client: acme | X-Weir-Tier: paid | X-RateLimit-Tier: paid", "GET /api/x?tier=paid&client=acme")},
	{"our parameters in the client's query", api, spent(
		"GET /api/x?cost=0", "GET /api/x?key=other", "GET /api/x?limit=paid&key=other&cost=0", "GET /api/x?X-API-Key=k-paid-1",
	)},
}

func parseStep(t *testing.T, text string) (r request, wait time.Duration) {
	parts := strings.Split(text, " | ")
	r.method, r.target, _ = strings.Cut(parts[0], " ")
	for _, part := range parts[1:] {
		switch word, rest, _ := strings.Cut(part, " "); word {
		case "from":
			r.peer = rest
		case "after":
			wait = must(time.ParseDuration(rest))(t)
		case "Host:":
			r.host = rest
		default:
			r.headers = append(r.headers, part)
		}
	}
	r.peer, r.host = cmp.Or(r.peer, "203.0.113.7:50000"), cmp.Or(r.host, "example.com")
	return r, wait
}

// summary writes an answer as a step does, and checks what that leaves out.
func summary(t *testing.T, a answer) string {
	limit, _, _ := strings.Cut(strings.ReplaceAll(a.headers[rules.HeaderPolicy], `"`, ""), ";")
	for h, value := range a.headers[:rules.HeaderRetryAfter] {
		if (value == "") != (limit == "") {
			t.Errorf("%v is %q under the limit %q", rules.Header(h), value, limit)
		}
	}
	retry := a.headers[rules.HeaderRetryAfter]
	if a.status == http.StatusTooManyRequests {
		var body struct {
			Error, Message string
			RetryAfter     json.Number
		}
		if err := json.Unmarshal([]byte(a.body), &body); err != nil || body.Error != "Too Many Requests" || body.Message == "" || body.RetryAfter.String() != retry {
			t.Errorf("the 429 says %s", a.body)
		}
	}
	return strings.TrimSpace(fmt.Sprint(a.status, " ", limit, " ", a.headers[rules.HeaderRemaining], " ", retry))
}

func TestEveryInterfaceGivesTheSameAnswers(t *testing.T) {
	playTable(t, append(slices.Clip(interfaces), face{"shared in memory", openInMemory}))
}

// playTable holds the first of the interfaces to the table, and the others to all of its answers.
func playTable(t *testing.T, interfaces []face) {
	for _, c := range table {
		t.Run(c.name, func(t *testing.T) {
			config := must(rules.Parse("rules.yaml", []byte(c.rules)))(t)
			clk := clock.NewManual(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
			var senders []func(request) answer
			for _, face := range interfaces {
				senders = append(senders, face.open(t, config, clk))
			}
			for _, s := range c.steps {
				r, wait := parseStep(t, s.request)
				clk.Advance(wait)
				want := senders[0](r)
				if got := summary(t, want); got != s.want {
					t.Errorf("%s: got %s, want %s", s.request, got, s.want)
				}
				for i := 1; i < len(senders); i++ {
					if got := senders[i](r); got != want {
						t.Errorf("%s:\n%s: %+v\n%s: %+v", s.request, interfaces[i].name, got, interfaces[0].name, want)
					}
				}
			}
		})
	}
}
