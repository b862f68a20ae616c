package server

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/server/admin"
)

const recordRules = `
limits:
  api:   {rate: 1/h, algorithm: token-bucket, tiers: {paid: 2/h}}
  login: {rate: 1/15min, algorithm: sliding-log, ban: 1h}
  org:   {rate: 1/h, algorithm: token-bucket}
  wide:  {rate: 1000/h, algorithm: token-bucket}
  calls: {concurrent: 1}
  queue: {rate: 1/s, algorithm: leaky-bucket, burst: 5}
clients: {keys: {k-paid-secret: paid acme}}
rules:
  - {name: api, path: /api/*, limit: api, key: client}
  - {name: wide, path: [/api/*, /org], limit: wide, key: client, cost: 5}
  - {name: login, path: /login, limit: login, key: ip}
  - {name: org, path: /org, limit: org, key: "header:X-Org"}
  - {name: trial, path: /trial, limit: org, key: ip, shadow: true}
`

const acme = "X-API-Key: k-paid-secret"

// tail returns the entries that a query finds, each on a line and in order of that.
func (d *daemon) tail(q admin.TailQuery) string {
	var lines []string
	for _, e := range must(d.admin.Tail(d.t.Context(), q, 100)) {
		line := fmt.Sprintln(e.Outcome, e.Count, e.Rule, e.Limit, e.Terms, strings.Split(e.Key, "~")[0], e.Client, e.Address, e.Method, e.Path)
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func (d *daemon) wantTail(q admin.TailQuery, lines ...string) {
	d.t.Helper()
	if got, want := d.tail(q), strings.Join(lines, "\n"); got != want {
		d.t.Errorf("the record for %+v has\n%s\nwant\n%s", q, got, want)
	}
}

func TestTheRecordSaysWhoWasDeniedAndWhy(t *testing.T) {
	d := start(t, configFor(t, recordRules))
	for range 4 {
		d.auth("caddy", "/api/items?token=hunter2", "203.0.113.7", acme)
		d.auth("nginx", "/login", "198.51.100.1")
		d.auth("nginx", "/trial", "198.51.100.2")
	}
	d.clock.Advance(10 * time.Minute)
	for range 3 {
		d.auth("nginx", "/org", "203.0.113.8", acme, "X-Org: a-secret-of-some-length")
		d.do("POST /v1/take?limit=org&key=sk-live-0123456789abcdef")
		d.do("GET /v1/peek?limit=org&key=sk-live-0123456789abcdef")
		d.do("POST /v1/reserve?limit=calls&client=acme")
		d.do(`POST /v1/batch {"all":true,"requests":[{"limit":"wide","key":"192.0.2.1"},{"limit":"org","key":"192.0.2.1"}]}`)
	}
	must(d.admin.Ban(t.Context(), "wide", "client=mallory", time.Hour))
	const (
		banned   = "banned 2 login login 1/15min ip=198.51.100.1 198.51.100.1 GET /login"
		ofAPI    = "denied 2 api api 2/h client=acme acme 203.0.113.7 GET /api/items"
		ofPlaces = "denied 2 calls 1 at once client=acme acme"
		ofBatch  = "denied 2 org 1/h key=192.0.2.1"
		ofTake   = "denied 2 org 1/h key=sk-liv...cdef"
		ofHeader = "denied 2 org org 1/h header:X-Org=a-sec...ngth acme 203.0.113.8 GET /org"
		earned   = "new-ban 1 login login 1/15min ip=198.51.100.1 198.51.100.1 GET /login"
		imposed  = "new-ban 1 wide client=mallory"
		shadowed = "shadowed 3 trial org 1/h ip=198.51.100.2 198.51.100.2 GET /trial"
	)
	d.wantTail(admin.TailQuery{}, banned, ofAPI, ofPlaces, ofBatch, ofTake, ofHeader, earned, imposed, shadowed)
	for _, key := range []string{"acme", "client=acme", "k-paid-secret"} {
		d.wantTail(admin.TailQuery{Key: key}, ofAPI, ofPlaces, ofHeader)
	}
	d.wantTail(admin.TailQuery{Key: "ip=203.0.113.7"}, ofAPI)
	d.wantTail(admin.TailQuery{Key: "198.51.100.0/24"}, banned, earned, shadowed)
	d.wantTail(admin.TailQuery{Key: "192.0.2.1"}, ofBatch)
	d.wantTail(admin.TailQuery{Key: "a-secret-of-some-length"}, ofHeader)
	d.wantTail(admin.TailQuery{Key: "nobody"})
	d.wantTail(admin.TailQuery{Key: "acme", Limit: "org"}, ofHeader)
	d.wantTail(admin.TailQuery{Key: "acme", Until: epoch.Add(time.Minute)}, ofAPI)
	d.wantTail(admin.TailQuery{Key: "acme", Since: epoch.Add(time.Minute)}, ofPlaces, ofHeader)

	row := must(d.admin.Tail(t.Context(), admin.TailQuery{Key: "sk-live-0123456789abcdef"}, 1))[0]
	if !row.Time.Equal(epoch.Add(10*time.Minute)) || row.RetryAfterMs != time.Hour.Milliseconds() {
		t.Errorf("the entry is %+v", row)
	}
	d.wantTail(admin.TailQuery{Key: row.Key}, ofTake)
	d.svc.AgeTop()
	d.svc.AgeTop()
	if status := must(d.admin.Inspect(t.Context(), "org", row.Key)); len(status) != 1 || status[0].Used != 1 {
		t.Errorf("a masked key from the record stands at %+v", status)
	}
	body := d.doAdmin("GET /v1/tail").want(200).body
	for _, secret := range []string{"hunter2", "k-paid", "0123456789", "secret-of"} {
		if strings.Contains(body, secret) {
			t.Errorf("the record shows %s: %s", secret, body)
		}
	}

	var after int64
	for _, e := range must(d.admin.Tail(t.Context(), admin.TailQuery{}, 100)) {
		after = max(after, e.Updated)
	}
	d.wantTail(admin.TailQuery{After: after})
	d.do("POST /v1/take?limit=org&key=192.0.2.1")
	d.wantTail(admin.TailQuery{After: after}, "denied 3 org 1/h key=192.0.2.1")

	for query, message := range map[string]string{"since=14:05": "since must", "after=x": "after must", "n=10001": "at most 10000", "key=ip%3Dx": "not one address"} {
		d.doAdmin("GET /v1/tail?"+query).want(400, message)
	}
	d.doAdmin("GET /v1/tail?limit=typo").want(404, "unknown limit")
}

func TestBlocksAreRecordedAndInShadowModeLetThrough(t *testing.T) {
	const rules = `
limits: {api: {rate: 10/day}}
rules:
  - {name: office, ip: 192.0.2.0/24, block: true}
  - {name: trial, path: /old, block: true, shadow: true}
  - {name: api, limit: api, key: ip}`
	const trial = "shadowed 1 trial 203.0.113.7 GET /old"
	for d, outcome := range map[*daemon]string{start(t, configFor(t, rules)): "blocked", startInShadow(t, rules): "shadowed"} {
		for range 2 {
			d.auth("caddy", "/a?b", "192.0.2.1").want(map[string]int{"blocked": 403, "shadowed": 200}[outcome])
		}
		d.auth("caddy", "/old", "203.0.113.7").want(200)
		d.wantTail(admin.TailQuery{Key: "192.0.2.1"}, outcome+" 2 office 192.0.2.1 GET /a")
		d.wantTail(admin.TailQuery{Key: "203.0.113.7"}, trial)
		if n := d.metric(`weir_rule_decisions_total{limit="",outcome="` + strings.Replace(outcome, "blocked", "denied", 1) + `",rule="office"}`); n != 2 {
			t.Errorf("the rule counts %d as %s", n, outcome)
		}
	}
}

func TestTextFromARequestStaysTextInTheRecord(t *testing.T) {
	d := start(t, configFor(t, "limits: {api: {rate: 1/day}}\nclients: {id_header: X-Client}\nrules: [{limit: api, key: client}]"))
	for range 2 {
		d.auth("nginx", "/a b\t\u202e\x9b", "203.0.113.7", "X-Client: x\u009b2J")
		d.do("POST /v1/take?limit=api&client=%1b[2J%0a")
	}
	d.wantTail(admin.TailQuery{},
		`denied 1 api 1/day client="\x1b[2J\n" %1B[2J%0A`,
		`denied 1 limit=api key=client api 1/day client="x\u009b2J" x%C2%9B2J 203.0.113.7 GET /a%20b%09%E2%80%AE%9B`)
}

func TestTopByUsageFindsAClientThatIsNeverDenied(t *testing.T) {
	d := start(t, configFor(t, recordRules))
	d.auth("nginx", "/api/items", "203.0.113.7", acme)
	for range 3 {
		d.auth("nginx", "/api/items", "203.0.113.7") // the last two are denied, and spend nothing
		d.do("POST /v1/take?limit=wide&client=heavy&cost=100")
		d.do("GET /v1/peek?limit=wide&client=idle&cost=500")
		d.do(`POST /v1/batch {"requests":[{"limit":"wide","client":"acme","cost":2}]}`)
	}
	want := "[{wide client=heavy 300 } {wide client=acme 11 } {wide ip=203.0.113.7 5 }]"
	if got := fmt.Sprint(must(d.admin.TopByUsage(t.Context(), "wide", 10))); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	d.svc.AgeTop()
	d.svc.AgeTop()
	d.doAdmin("GET /v1/top?by=usage").want(200, `"results":[]`)
	d.doAdmin("GET /v1/top?by=size").want(400, "denials or usage")
}

func TestTheDecisionLogSurvivesRotationAndIsWrittenOutAtAStop(t *testing.T) {
	cfg := configFor(t, recordRules)
	dir := filepath.Join(t.TempDir(), "logs")
	cfg.DecisionLog = filepath.Join(dir, "denials")
	check := func(err error) { must(0, err) }
	check(os.Mkdir(dir, 0o700))
	d := start(t, cfg)
	denials := func(file string) (n int64) {
		data, _ := os.ReadFile(file)
		for line := range strings.Lines(string(data)) {
			var e admin.RecordEntry
			if err := json.Unmarshal([]byte(line), &e); err != nil || e.Path != "/api/items" || e.Address != "203.0.113.7" || strings.Contains(line, "hunter2") {
				t.Fatalf("%v in the line %s", err, line)
			}
			n += e.Count
		}
		return n
	}
	send := func(n int) {
		for range n {
			d.auth("nginx", "/api/items?token=hunter2", "203.0.113.7")
		}
	}
	await := func(n int64) {
		d.svc.Record.Collect()
		eventually(t, fmt.Sprint(n, " denials in the log"), func() bool { return denials(cfg.DecisionLog) == n })
	}
	send(4)
	await(3)
	check(os.Rename(cfg.DecisionLog, cfg.DecisionLog+".1"))
	send(2)
	await(2)
	check(os.Truncate(cfg.DecisionLog, 0))
	send(1)
	await(1)

	check(os.Rename(dir, dir+".away"))
	send(5)
	d.svc.Record.Collect()
	eventually(t, "the drops", func() bool {
		return d.metric("weir_decision_log_dropped_total") == 5 && d.metric("weir_decision_log_failing") == 1
	})
	check(os.Rename(dir+".away", dir))
	send(6)
	check(d.stop())
	if before, after := denials(cfg.DecisionLog+".1"), denials(cfg.DecisionLog); before != 3 || after != 7 {
		t.Errorf("the rotated file has %d denials and the new one %d, want 3 and 7", before, after)
	}
	wantText(t, d.logs.String(), "decision log is not being written", "being written again")
}

func TestTheDecisionLogCannotBeAnotherOfTheDaemonsFiles(t *testing.T) {
	cfg := configFor(t, recordRules)
	cfg.Listen, cfg.Admin = "127.0.0.1:0", Off
	for file, want := range map[string]string{cfg.RulesFile: "cannot also be", cfg.StateFile: "cannot also be", t.TempDir(): "opening the decision log"} {
		cfg.DecisionLog = file
		_, err := New(cfg)
		wantText(t, fmt.Sprint(err), want)
	}
}
