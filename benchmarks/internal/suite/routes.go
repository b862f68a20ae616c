package suite

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/benchmarks/internal/wire"
	"github.com/weir/weir/internal/keygen"
)

const routeRules = `limits:
  default: {rate: 100000/day, algorithm: token-bucket}
  plan: {rate: 1/day, algorithm: token-bucket, tiers: {paid: 100000/day}}
  month: {rate: 1000000/month, zone: Europe/Berlin}
  log: {rate: 100000/day, algorithm: sliding-log}
  streams: {concurrent: 4}
  login: {rate: 1/day, ban: 1h}
rules:
  - {path: /api/*, limit: default, key: ip}
`

// route is a kind of request to the HTTP API.
type route struct {
	name    string
	request func(key string) string
	status  int
	settle  string // if not empty, each answer's id is then settled by this request line
}

func post(target string) func(string) string {
	return func(key string) string { return rawRequest("POST "+target+"key="+key, "Content-Length: 0\r\n", "") }
}

// postJSON puts the key in place of each KEY in a body.
func postJSON(target, body string) func(string) string {
	return func(key string) string { return jsonRequest(target, strings.ReplaceAll(body, "KEY", key)) }
}

func everyRoute() []route {
	const ok = http.StatusOK
	auth := func(proxy string) func(string) string {
		return func(key string) string { return rawRequest("GET /v1/auth/"+proxy, forwarded(key), "") }
	}
	return []route{
		{"take", post("/v1/take?"), ok, ""},
		{"take, with a JSON body", postJSON("/v1/take", `{"key":"KEY","cost":1}`), ok, ""},
		{"take, at a tier's rate", post("/v1/take?limit=plan&tier=paid&"), ok, ""},
		{"take, at a rate in the call", post("/v1/take?limit=plan&rate=200000/day&"), ok, ""},
		{"take, on a calendar month", post("/v1/take?limit=month&"), ok, ""},
		{"take, on a sliding log", post("/v1/take?limit=log&"), ok, ""},
		{"take, by a banned key", post("/v1/take?limit=login&"), http.StatusTooManyRequests, ""},
		{"peek", post("/v1/peek?"), ok, ""},
		{"usage", post("/v1/usage?"), ok, ""},
		{"charge", post("/v1/charge?"), ok, ""},
		{"reserve and settle", post("/v1/reserve?cost=2&"), ok, "POST /v1/settle?cost=1&id="},
		{"take and free a place", post("/v1/reserve?limit=streams&"), ok, "POST /v1/settle?id="},
		{"batch of 3, all or none", postJSON("/v1/batch", `{"all":true,"requests":[{"key":"KEY"},{"key":"KEY","limit":"month"},{"key":"KEY","limit":"plan","tier":"paid"}]}`), ok, ""},
		{"forward auth for nginx", auth("nginx"), ok, ""},
		{"forward auth for Caddy", auth("caddy"), ok, ""},
	}
}

func routes(c Config) ([]*result.Table, error) {
	table := &result.Table{ID: "routes", Title: "Every route of the HTTP API", Unit: "microseconds a request", Better: result.Lower,
		Note: "One connection, pipelined 100 deep, to a daemon on one core. That leaves out most of the kernel's work, which would hide the differences, and includes the client's. " +
			"A reservation and its settling count as one. The empty handler is sent the requests that need no answer of Weir's."}
	lab, err := wire.NewLab(c.Root)
	if err != nil {
		return nil, err
	}
	defer lab.Close()
	type server struct {
		result.Column
		keys     []string
		pipeline *wire.Pipeline
	}
	var servers []server
	var names []result.Column
	for _, s := range []struct {
		name string
		role result.Role
		keys int
	}{{"few keys", result.Weir, 1000}, {"many keys", result.Weir, 100_000}, {emptyServer, result.Floor, 1000}} {
		if !c.runs(s.name) {
			continue
		}
		serve := lab.Empty
		if s.role == result.Weir {
			serve = func() (*wire.Server, error) { return lab.Weir(routeRules, false) }
		}
		started, err := serve()
		if err != nil {
			return nil, err
		}
		pipeline, err := lab.Pipeline(started)
		if err != nil {
			return nil, err
		}
		column := result.Column{Name: s.name, Role: s.role}
		names, servers = append(names, column), append(servers, server{column, keygen.Range(keygen.IPv4, 0, c.size(s.keys)), pipeline})
	}
	table.Note += fmt.Sprintf(" Few keys are %s, and many are %s.", counted(c.size(1000), "key"), counted(c.size(100_000), "key"))
	for _, r := range everyRoute() {
		if !c.wants(table, r.name) {
			continue
		}
		var entrants []measure.Entrant[measure.Tally]
		for _, s := range servers {
			if s.Role == result.Floor && (r.settle != "" || r.status != http.StatusOK) {
				continue
			}
			round, err := r.prepare(s.pipeline, s.keys, c.Slice)
			if err != nil {
				return nil, fmt.Errorf("%s: %s: %w", r.name, s.Name, err)
			}
			entrants = append(entrants, measure.Entrant[measure.Tally]{Name: s.Name, Round: round})
		}
		tallies, err := measure.Interleave(c.Rounds, entrants)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.name, err)
		}
		if len(tallies) > 0 {
			table.Add(r.name, names, cells(tallies, func(t measure.Tally) float64 { return t.Nanos() / 1e3 }))
		}
	}
	return []*result.Table{table}, nil
}

// prepare brings every key to the state that the route is timed in, and returns a turn of length d.
func (r route) prepare(p *wire.Pipeline, keys []string, d time.Duration) (func() (measure.Tally, error), error) {
	var requests []string
	for _, key := range keys {
		requests = append(requests, r.request(key))
	}
	groups := slices.Collect(slices.Chunk(requests, batchSize))
	for _, group := range groups {
		if r.status != http.StatusOK { // the first call is admitted, and the second earns the ban
			if err := p.Exchange(group, wire.AnyStatus, nil); err != nil {
				return nil, err
			}
		}
		if err := r.send(p, group); err != nil {
			return nil, err
		}
	}
	sent := 0
	return func() (t measure.Tally, err error) {
		for start := time.Now(); t.Elapsed < d && err == nil; t.Elapsed = time.Since(start) {
			group := groups[sent%len(groups)]
			sent, t.Calls, err = sent+1, t.Calls+len(group), r.send(p, group)
		}
		return t, err
	}, nil
}

func (r route) send(p *wire.Pipeline, requests []string) error {
	if r.settle == "" {
		return p.Exchange(requests, r.status, nil)
	}
	settles := make([]string, 0, len(requests))
	if err := p.Exchange(requests, r.status, func(body []byte) {
		_, id, _ := bytes.Cut(body, []byte(`"id":"`))
		id, _, _ = bytes.Cut(id, []byte(`"`))
		settles = append(settles, rawRequest(r.settle+string(id), "Content-Length: 0\r\n", ""))
	}); err != nil {
		return err
	}
	return p.Exchange(settles, http.StatusOK, nil)
}
