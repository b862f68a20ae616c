package replay_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/replay"
	"github.com/weir/weir/server/rules"
)

// plainRules go by nothing that nginx's log lacks.
const plainRules = `
trusted_proxies: [192.0.2.1]
limits:
  login:  {rate: 2/5min, algorithm: sliding-log, ban: 2min}
  month:  {rate: 60/month, zone: Europe/Berlin}
  agents: {rate: 14/min, algorithm: sliding-counter}
  paths:  {rate: 1/2min}
  all:    {rate: 1/s, burst: 4}
rules:
  - {path: /healthz, exempt: true}
  - {path: /.env, except: {ip: 198.18.0.0/30}, block: true}
  - {path: /, header: {User-Agent: "*bot*"}, block: true, shadow: true}
  - {path: /login, method: POST, limit: login, key: ip}
  - {path: /api/*, limit: month, key: ip}
  - {path: /api/export, limit: month, key: ip, cost: 5}
  - {path: /api/*, limit: agents, key: 'header:User-Agent'}
  - {path: /api/*, limit: all, key: global}
  - {path: /api/items/*, limit: paths, key: [ip, path], shadow: true}
  - {path: /api/chat, limit: paths, key: [ip, path]}
`

var allRules = strings.Replace(plainRules, "rules:\n", `  api: {rate: 6/min, tiers: {free: 8/min, paid: {rate: 9/min, burst: 2}}, clients: {acme: 2/min, monitor: unlimited}}
  streams: {concurrent: 1}
  items: {rate: 6/min, algorithm: fixed-window}
clients:
  keys: {key-of-the-free: free, key-of-the-paid: paid, key-of-acme: paid acme, key-of-the-monitor: free monitor}
rules:
  - {host: a.example, limit: api}
  - {path: /api/chat, limit: streams, key: host}
  - {path: "/api/items/{id}", limit: items, key: [param:id, network]}
  - {path: /api/items, limit: items, key: query:q}
`, 1)

// serve sends the calls through the middleware on a manual clock, and counts the statuses.
func serve(t *testing.T, rulesText string, calls []call) (*rules.Set, map[int]int64) {
	clk := clock.NewManual(start)
	set, err := rules.New(parse(t, rulesText), rules.WithClock(clk), rules.WithCounting(), rules.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { set.Close() })
	var took time.Duration
	handler := httplimit.New(set)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		clk.At(clk.NowNano()+int64(took), httplimit.Keep(r).Release)
	}))
	statuses := map[int]int64{}
	for _, c := range calls {
		clk.Advance(time.Duration(c.at.UnixNano() - clk.NowNano()))
		w, r := httptest.NewRecorder(), httptest.NewRequest(c.method, c.target, nil)
		r.RemoteAddr, r.Host, r.Header, took = bracketed(c.peer)+":4000", c.host, c.header, c.took
		handler.ServeHTTP(w, r)
		statuses[w.Code]++
	}
	return set, statuses
}

func TestCountsAreTheMiddlewares(t *testing.T) {
	for seed := range uint64(2) {
		calls := traffic(seed, 3000, 40, time.Microsecond)
		set, statuses := serve(t, allRules, calls)
		// As a server writes them: when they end.
		slices.SortStableFunc(calls, func(a, b call) int { return a.at.Add(a.took).Compare(b.at.Add(b.took)) })
		got := run(t, allRules, written(calls, caddy))
		if got.Allowed != statuses[200] || got.Denied != statuses[429] || got.Blocked != statuses[403] || got.Requests != int64(len(calls)) {
			t.Errorf("seed %d: replay has %+v, and the middleware %v", seed, got.Totals, statuses)
		}
		if got.Blocked == 0 || got.Shadowed == 0 || got.Exempt == 0 {
			t.Errorf("seed %d: some outcome is not tried: %+v", seed, got.Totals)
		}
		for _, l := range set.Limiters() {
			sum, want := rules.Counts{}, l.Counts()
			for _, row := range got.Limits {
				if row.Limit == l.Name() && row.Shadow {
					sum.Shadowed += row.Denied
				} else if row.Limit == l.Name() {
					sum.Denied, sum.Bans = sum.Denied+row.Denied, sum.Bans+row.Bans
				}
			}
			if want.Allowed = 0; sum != want || want.Denied == 0 && l.Name() != "preflight" {
				t.Errorf("seed %d, limit %s: replay has %+v, and the middleware %+v, which must have denials", seed, l.Name(), sum, want)
			}
		}
		for i, want := range set.RuleCounts() {
			if row := got.Rules[i]; row.Denied != want.Denied+want.Shadowed || row.Effect == "exempt" && row.Requests != want.Allowed {
				t.Errorf("seed %d: replay has %+v, and the middleware %+v", seed, row, want)
			}
		}
	}
}

func TestEachRateOfALimitStandsApart(t *testing.T) {
	var got []string
	for _, l := range run(t, allRules, written(traffic(1, 2000, 40, time.Second), caddy)).Limits {
		if l.Limit == "api" {
			got = append(got, l.Tier+l.Client+" "+l.Rate)
		}
	}
	if slices.Sort(got); !slices.Equal(got, []string{" 6/min", "acme 2/min", "free 8/min", "monitor unlimited", "paid 9/min"}) {
		t.Errorf("the rates are %q", got)
	}
}

func TestFormatsAgree(t *testing.T) {
	calls := traffic(4, 2000, 40, time.Second)
	want := run(t, plainRules, written(calls, nginx))
	if want.Denied == 0 || want.Unreadable > 0 {
		t.Fatalf("%+v, and %d unreadable", want.Totals, want.Unreadable)
	}
	for name, format := range map[string]func(call) string{"caddy": caddy, "traefik": traefik} {
		if got := run(t, plainRules, written(calls, format)); marshal(got) != marshal(want) {
			t.Errorf("%s differs from nginx:\n%s\n%s", name, marshal(got), marshal(want))
		}
	}

	calls = traffic(5, 2000, 40, time.Microsecond)
	want = run(t, allRules, written(calls, caddy))
	var halves [2][]call
	for i, c := range calls {
		halves[i%3/2] = append(halves[i%3/2], c)
	}
	got := run(t, allRules, written(halves[0], traefik), written(halves[1], caddy))
	if got.Logs = want.Logs; marshal(got) != marshal(want) {
		t.Errorf("two logs differ from one:\n%s\n%s", marshal(got), marshal(want))
	}
}

func TestTheWorstKeyAndWhen(t *testing.T) {
	var calls []call
	for _, second := range []time.Duration{0, 70, 71, 72, 73, 75, 3600} {
		calls = append(calls, call{at: start.Add(second * time.Second), peer: "203.0.113.7", method: "GET", target: "/"})
	}
	l := run(t, "limits: {a: {rate: 2/min, algorithm: fixed-window}}\nrules: [{limit: a}]", written(calls, nginx)).Limits[0]
	want := replay.Key{
		Key: "ip=203.0.113.7", Requests: 7, Denied: 3, Peak: 5,
		FirstDenied: calls[3].at, LastDenied: calls[5].at, PeakAt: calls[5].at,
	}
	if len(l.Worst) != 1 || l.Worst[0] != want {
		t.Errorf("got %+v, want %+v", l.Worst, want)
	}
	if line := l.Timeline; line.StepSeconds != 30 || len(line.Requests) != 121 || line.Requests[2] != 5 || line.Denied[2] != 3 || line.Requests[120] != 1 {
		t.Errorf("the timeline is %+v", line)
	}
}

func TestARequestWithTwoKeysCountsOnce(t *testing.T) {
	c := call{at: start, peer: "203.0.113.7", method: "GET", target: "/"}
	l := run(t, "limits: {a: 2/min}\nrules: [{limit: a, key: ip}, {limit: a, key: path}]", written([]call{c, c, c}, nginx)).Limits[0]
	if l.Requests != 3 || l.Denied != 1 || l.KeysDenied != 2 {
		t.Errorf("%+v", l)
	}
}

func TestSaysWhatTheLogCannotShow(t *testing.T) {
	calls := traffic(1, 300, 8, time.Second)
	for _, c := range []struct{ top, limit, rule, lacks, note string }{
		{"", "1/min", "key: 'header:X-Org'", "X-Org", "no line of log0 has the header X-Org"},
		{"", "1/min", "key: 'header:User-Agent'", "", ""},
		{"", "1/min", "header: {Referer: '*x*'}", "Referer", "has the header Referer"},
		{"", "1/min", "key: cookie:id", "Cookie", "has the header Cookie"},
		{"", "1/min", "except: {host: a.example}", "the host", "replayed without one"},
		{"address_header: CF-Connecting-IP\ntrusted_proxies: [192.0.2.1]", "1/min", "key: ip", "", "the log needs Cf-Connecting-Ip"},
		{"", "1/min", "host: a.example", "the host", "replayed without one"},
		{"", "1/min", "key: 'value:account'", "what the program's callback supplies", "by address"},
		{"clients: {keys: {k: paid}}", "1/min", "tier: paid", "X-Api-Key", "counted as anonymous"},
		{"", "{concurrent: 2}", "key: ip", "the requests' durations", "no two calls were in flight"},
		{"", "5/s", "key: ip", "", "whole seconds"},
		{"trusted_proxies: [198.18.0.0]", "1/min", "key: ip", "", "a proxy's own, such as those from 198.18.0.0"},
		{"redis: unix:///absent/redis.sock", "{rate: 1/min, shared: true, on_outage: deny}", "key: ip", "", "Shared limits (a) were replayed as one exact count"},
	} {
		got := run(t, c.top+"\nlimits: {a: "+c.limit+"}\nrules: [{limit: a, "+c.rule+"}]", written(calls, nginx))
		if lacks := strings.Join(got.Rules[0].Lacks, ","); lacks != c.lacks || len(got.Notes) != min(len(c.note), 1) || !strings.Contains(strings.Join(got.Notes, ""), c.note) {
			t.Errorf("%+v: the log lacks %q, with the notes %q", c, lacks, got.Notes)
		}
	}
	if notes := run(t, allRules, written(traffic(1, 300, 8, time.Microsecond), caddy)).Notes; len(notes) > 0 {
		t.Errorf("Caddy's log shows everything, but has the notes %q", notes)
	}
}

func TestARateFromTheEnvironmentIsNotShown(t *testing.T) {
	t.Setenv("RATE", "7654321")
	got := marshal(run(t, "limits: {a: '${RATE}/min'}\nrules: [{limit: a}]", written(traffic(1, 50, 8, time.Second), nginx)))
	if !strings.Contains(got, "${RATE}") || strings.Contains(got, "7654321") {
		t.Error(got)
	}
}
