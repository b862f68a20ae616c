//go:build integration && unix

package conformance

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/server"
	"github.com/weir/weir/server/fastlimit"
	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/rules"
	"github.com/weir/weir/server/sharedlimit"
)

// A sharingStep is an action on one client's budget, and its answer under a local limit. shared is
// the answer under a shared limit, and is set only where the two are known to differ.
//
// The limit under test is "a". The limit "b" is a copy with a capacity of 1, and "c" is a copy of b
// that is always local. The actions are:
//
//	spend N [with L]    spend N of a, in the front end's own way; with L, also 1 of L, all or none
//	spend N settle M    the same in a middleware, whose handler settles at M
//	elsewhere ACTION    a middleware's action on a second node; a local limit has only one
//	peek N, charge N, reserve N
//	settle N            settle the latest reservation
//	each ENTRY...       a batch; an entry is a cost, or "r" and a cost to reserve
//	all ENTRY...        the same, all or none
//	inspect, reset, ban, unban
//	outage              Redis refuses writes from here on
//
// A decision is written as its status, the units remaining and, on a denial, the wait: "short" is
// up to the minute that bans last here, and "long" is for the limit itself.
type sharingStep struct{ action, local, shared string }

type sharingCase struct {
	name       string
	capacity   int      // of a; 0 means 4
	ban        bool     // a bans for a minute
	fronts     []string // the front ends that the case runs through
	algorithms []engine.Algorithm
	steps      []sharingStep
}

var (
	middlewareFronts = []string{"net/http", "fasthttp"}
	authFronts       = []string{"nginx", "caddy", "traefik"}
	ruleFronts       = slices.Concat(middlewareFronts, authFronts)
	apiFronts        = []string{"take", "batch each", "batch all"}
	daemonFronts     = slices.Concat(authFronts, apiFronts)
	allFronts        = slices.Concat(ruleFronts, apiFronts)
	takeFront        = []string{"take"}

	// unshareable is written out, so that the test notices when an algorithm becomes shareable.
	unshareable = []engine.Algorithm{engine.LeakyBucket, engine.SlidingCounter}
)

var sharingCases = []sharingCase{
	{name: "spending", fronts: allFronts, steps: []sharingStep{
		{"spend 1", "200 3", ""}, {"spend 2", "200 1", ""}, {"spend 2", "429 1 long", ""},
		{"spend 1", "200 0", ""}, {"spend 1", "429 0 long", ""},
	}},
	{name: "spending from a lease", capacity: 100, fronts: allFronts, steps: []sharingStep{
		{"spend 40", "200 60", ""}, {"spend 1", "200 59", ""}, {"spend 1", "200 58", ""},
		{"spend 59", "429 58 long", ""}, {"spend 58", "200 0", ""},
	}},
	{name: "another limit denies", fronts: slices.Concat(ruleFronts, []string{"batch all"}), steps: []sharingStep{
		{"spend 1 with b", "200 0", ""}, {"spend 1 with b", "429 0 long", ""},
		{"spend 1 with c", "200 0", ""}, {"spend 1 with c", "429 0 long", ""}, {"spend 1", "200 1", ""},
	}},
	{name: "costs of nothing and of too much", fronts: apiFronts, steps: []sharingStep{
		{"spend 0", "200 4", ""}, {"spend 5", "422", ""}, {"spend 4", "200 0", ""}, {"spend 0", "200 0", ""},
	}},
	{name: "peek", fronts: takeFront, steps: []sharingStep{
		{"peek 4", "200 4", ""}, {"spend 3", "200 1", ""}, {"peek 2", "429 1 long", ""},
		{"peek 1", "200 1", ""}, {"peek 5", "422", ""}, {"spend 1", "200 0", ""},
	}},
	{name: "charge", fronts: takeFront, steps: []sharingStep{
		{"charge 3", "200 1", "422"}, {"charge 3", "200 0", "422"}, {"spend 1", "429 0 long", "200 3"},
	}},
	{name: "reserve and settle", fronts: takeFront, steps: []sharingStep{
		{"reserve 3", "200 1", "422"}, {"settle 1", "200 true", "no reservation"}, {"settle 0", "200 false", "no reservation"},
		{"reserve 1", "200 2", "422"}, {"settle 2", "200 true", "no reservation"},
		{"reserve 2", "429 1 long", "422"}, {"peek 1", "200 1", "200 4"},
	}},
	{name: "settling below the estimate", fronts: middlewareFronts, steps: []sharingStep{
		{"spend 3 settle 1", "200 1 settled", "200 1 ErrShared"}, {"spend 1", "200 2", "200 0"},
	}},
	{name: "settling above the estimate", fronts: middlewareFronts, steps: []sharingStep{
		{"spend 1 settle 4", "200 3 settled", "200 3 ErrShared"}, {"spend 1", "429 0 long", "200 2"},
	}},
	{name: "a batch decided in order", fronts: takeFront, steps: []sharingStep{
		{"each 2 3 1", "200 [allowed 2, denied 2, allowed 1]", ""}, {"each 1 5", "422", ""}, {"peek 1", "200 1", ""},
	}},
	{name: "a batch with several claims on one key", fronts: takeFront, steps: []sharingStep{
		{"all 1 2", "200 [allowed 1, allowed 1]", "200 [allowed 3, allowed 1]"},
		{"all 1 1", "429 [denied 1, denied 1]", "429 [allowed 1, denied 0]"}, {"peek 1", "200 1", ""},
	}},
	{name: "claims that together exceed the capacity", ban: true, fronts: takeFront, steps: []sharingStep{
		{"all 3 3", "422", "429 [denied 0, denied 0]"}, {"inspect", "200 4", "200 0 banned"},
	}},
	{name: "reservations in a batch", fronts: takeFront, steps: []sharingStep{
		{"each 1 r2", "200 [allowed 3, allowed 1]", "422"}, {"settle 0", "200 true", "no reservation"},
		{"all r3", "200 [allowed 0]", "422"}, {"settle 1", "200 true", "no reservation"}, {"peek 1", "200 2", "200 4"},
	}},
	{name: "reset", fronts: daemonFronts, steps: []sharingStep{
		{"spend 4", "200 0", ""}, {"spend 1", "429 0 long", ""}, {"inspect", "200 0", ""}, {"reset", "200 4", ""}, {"spend 1", "200 3", ""},
	}},
	{name: "an operator's ban", fronts: daemonFronts, steps: []sharingStep{
		{"spend 1", "200 3", ""}, {"ban", "200 0 banned", ""}, {"spend 1", "429 0 short", ""},
		{"unban", "200 3", ""}, {"spend 1", "200 2", ""},
	}},
	{name: "lifting an earned ban", ban: true, fronts: daemonFronts, steps: []sharingStep{
		{"spend 4", "200 0", ""}, {"spend 1", "429 0 long", ""}, {"inspect", "200 0 banned", ""},
		{"reset", "200 0 banned", ""}, {"spend 1", "429 0 short", ""}, {"unban", "200 4", ""},
		{"spend 4", "200 0", ""}, {"spend 1", "429 0 long", ""}, {"unban", "200 4", ""}, {"spend 1", "200 3", ""},
	}},
	{name: "a denial caused by an open reservation", ban: true, fronts: takeFront, steps: []sharingStep{
		{"reserve 4", "200 0", "422"}, {"spend 1", "429 0 long", "200 3"},
		{"settle 0", "200 true", "no reservation"}, {"inspect", "200 4", "200 3"},
	}},
	// The nodes' clocks stand still here. A second after a denial, a shared limit gives only the ban's wait.
	{name: "a ban that ends before the limit's own wait", ban: true, fronts: allFronts, steps: []sharingStep{
		{"spend 4", "200 0", ""}, {"spend 1", "429 0 long", ""}, {"spend 1", "429 0 long", ""},
	}},
	{name: "a ban and another node", ban: true, fronts: middlewareFronts, steps: []sharingStep{
		{"spend 3", "200 1", ""}, {"spend 2", "429 0 long", ""}, {"elsewhere spend 1", "429 0 short", "200 0"},
	}},
	{
		name: "units leased to another node", capacity: 100, ban: true, fronts: middlewareFronts,
		algorithms: []engine.Algorithm{engine.TokenBucket, engine.FixedWindow},
		steps: []sharingStep{
			{"spend 40", "200 60", ""}, {"spend 1", "200 59", ""},
			{"elsewhere spend 58", "200 1", "429 0 long"}, {"elsewhere spend 1", "200 0", "429 0 short"},
		},
	},
	{name: "a ban at the node's share in an outage", ban: true, fronts: allFronts, steps: []sharingStep{
		{action: "outage"}, {"spend 1", "200 3", "200 0"}, {"spend 1", "200 2", "429 0 long"}, {"spend 1", "200 1", "429 0 short"},
	}},
	{name: "a cost above the node's share in an outage", ban: true, fronts: daemonFronts, steps: []sharingStep{
		{action: "outage"}, {"spend 2", "200 2", "200 0"}, {"inspect", "200 2", "200 0"}, {"reset", "200 4", "409"},
	}},
}

func TestIntegrationLocalAndSharedLimits(t *testing.T) {
	redis := redistest.Start(t)
	for _, c := range sharingCases {
		if c.algorithms == nil {
			c.algorithms = engine.Algorithms()
		}
		for _, algorithm := range c.algorithms {
			for _, front := range c.fronts {
				for _, kind := range []string{"local", "shared"} {
					t.Run(fmt.Sprintf("%s/%v/%s/%s", c.name, algorithm, front, kind), func(t *testing.T) {
						r := sharingRun{T: t, sharingCase: c, algorithm: algorithm, front: front, shared: kind == "shared", redis: redis}
						r.play()
					})
				}
			}
		}
	}
}

// A sharingRun is one case under one algorithm and kind of limit, through one front end.
type sharingRun struct {
	*testing.T
	sharingCase
	algorithm engine.Algorithm
	front     string
	shared    bool
	redis     *redistest.Server

	set, otherSet *rules.Set     // for a middleware
	daemon        *server.Server // for any other front end
	reservation   string
}

const sharingClient = "203.0.113.7"

func (r *sharingRun) play() {
	var refusal string
	switch {
	case r.shared && slices.Contains(unshareable, r.algorithm):
		refusal = "cannot be shared"
	case r.algorithm.Delays() && slices.Contains(authFronts, r.front):
		refusal = "delays requests"
	}
	if err := r.start(); err != nil || refusal != "" {
		if err == nil || refusal == "" || !strings.Contains(err.Error(), refusal) {
			r.Fatalf("starting gave the error %v, want %q", err, refusal)
		}
		return
	}
	for i, s := range r.steps {
		want := s.local
		if r.shared {
			want = cmp.Or(s.shared, s.local)
		}
		if got := r.do(strings.Fields(s.action)); got != want {
			r.Errorf("step %d, %s: got %q, want %q", i+1, s.action, got, want)
		}
	}
}

// rulesFile has periods so long that nothing refills, and a window is all but certain not to end.
// With four nodes, the share of a capacity of 4 is 1.
func (r *sharingRun) rulesFile() []byte {
	var ban string
	if r.ban {
		ban = ", ban: 1min"
	}
	capacity := cmp.Or(r.capacity, 4)
	file := fmt.Appendf(nil, `
redis: redis://%[1]s
nodes: 4
limits:
  a: {rate: %[4]d/365d, algorithm: %[2]v, shared: %[3]t%[5]s}
  b: {rate: 1/365d, algorithm: %[2]v, shared: %[3]t}
  c: {rate: 1/365d, algorithm: %[2]v}
`, r.redis.Addr, r.algorithm, r.shared, capacity, ban)
	if slices.Contains(ruleFronts, r.front) {
		file = append(file, "rules:\n"...)
		for cost := 1; cost <= capacity; cost++ {
			file = fmt.Appendf(file, "  - {path: /%[1]d/*, limit: a, key: ip, cost: %[1]d}\n", cost)
		}
		file = append(file, "  - {path: /1/b, limit: b, key: ip}\n  - {path: /1/c, limit: c, key: ip}\n"...)
	}
	return file
}

func (r *sharingRun) start() error {
	config, err := rules.Parse("rules.yaml", r.rulesFile())
	if err != nil {
		return err
	}
	r.Cleanup(func() { // after the nodes have closed
		r.redis.Await("OK", "config", "set", "maxmemory", "0")
		r.redis.Await("OK", "flushall")
	})
	if slices.Contains(middlewareFronts, r.front) {
		r.set = r.newSet(config)
		if r.otherSet = r.set; r.shared {
			r.otherSet = r.newSet(config)
		}
		return nil
	}
	r.daemon, err = server.New(server.Config{Rules: config, Listen: "127.0.0.1:0", Admin: "127.0.0.1:0", Logger: silent})
	if err != nil {
		return err
	}
	done := make(chan error)
	go func() { done <- r.daemon.Run(r.Context()) }()
	r.Cleanup(func() {
		if err := <-done; err != nil {
			r.Error(err)
		}
	})
	return nil
}

// noDelayClock ends every wait at once, so that a leaky bucket does not hold a request for months.
type noDelayClock struct{ clock.Clock }

func (noDelayClock) At(_ int64, f func()) (stop func()) {
	f()
	return func() {}
}

// newSet stops the node's clock, so that no lease lapses between two steps.
func (r *sharingRun) newSet(config *rules.Config) *rules.Set {
	set := must(rules.New(config, rules.WithLogger(silent), rules.WithClock(noDelayClock{clock.NewCoarse()}),
		sharedlimit.Dial(fleet.WithLogger(silent), fleet.WithTimeout(30*time.Second), fleet.WithClock(clock.NewManual(time.Now())))))(r.T)
	r.Cleanup(func() { _ = set.Close() })
	return set
}

func (r *sharingRun) do(action []string) string {
	switch verb, args := action[0], action[1:]; verb {
	case "spend":
		return r.spend(r.set, args)
	case "elsewhere":
		return r.spend(r.otherSet, args[1:])
	case "peek", "charge", "reserve":
		return r.decide(verb, args[0]).decision()
	case "settle":
		if r.reservation == "" {
			return "no reservation"
		}
		reply := r.post(r.daemon.Addr(), "/v1/settle?id="+r.reservation+"&cost="+args[0], "")
		return fmt.Sprint(reply.status, " ", reply.Settled)
	case "each", "all":
		var entries []string
		for _, arg := range args {
			cost, reserve := strings.CutPrefix(arg, "r")
			entries = append(entries, sharingEntry("a", cost, reserve))
		}
		return r.batch(verb == "all", entries).entries()
	case "inspect", "reset", "ban", "unban":
		return r.admin(verb)
	case "outage":
		if r.shared {
			r.redis.Await("OK", "config", "set", "maxmemory", "1")
		}
		return ""
	}
	r.Fatalf("unknown action %q", action)
	return ""
}

func (r *sharingRun) spend(set *rules.Set, args []string) string {
	cost, options := args[0], map[string]string{}
	if len(args) == 3 {
		options[args[1]] = args[2]
	}
	path := "/" + cost + "/" + cmp.Or(options["with"], "a")
	entries := []string{sharingEntry("a", cost, false)}
	switch r.front {
	case "net/http":
		return r.throughNetHTTP(set, path, options["settle"])
	case "fasthttp":
		return r.throughFastHTTP(set, path, options["settle"])
	case "take":
		return r.decide("take", cost).decision()
	case "batch each":
		reply := r.batch(false, entries)
		if reply.status == http.StatusOK && !reply.Results[0].Allowed { // only the entry tells of a denial
			reply.status = http.StatusTooManyRequests
			reply.header.Set("Retry-After", strconv.FormatInt(reply.Results[0].RetryAfter, 10))
		}
		return reply.decision()
	case "batch all":
		if other := options["with"]; other != "" {
			entries = append(entries, sharingEntry(other, "1", false))
		}
		return r.batch(true, entries).decision()
	}
	return r.throughForwardAuth(path)
}

// settleNote calls settle if the step gives a true cost, and returns the end of the step's answer.
func (r *sharingRun) settleNote(cost string, settle func(int64) error) string {
	if cost == "" {
		return ""
	}
	switch err := settle(must(strconv.ParseInt(cost, 10, 64))(r.T)); {
	case err == nil:
		return " settled"
	case errors.Is(err, rules.ErrShared):
		return " ErrShared"
	default:
		return " " + err.Error()
	}
}

func (r *sharingRun) throughNetHTTP(set *rules.Set, path, settleAt string) string {
	var opts []httplimit.Option
	if settleAt != "" {
		opts = append(opts, httplimit.WithSettle("a"))
	}
	var note string
	handler := httplimit.New(set, opts...)(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		note = r.settleNote(settleAt, func(cost int64) error { return httplimit.Settle(req, "a", cost) })
	}))
	req, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	req.RemoteAddr = sharingClient + ":1"
	handler.ServeHTTP(w, req)
	return sharingReply{status: w.Code, header: w.Header()}.decision() + note
}

func (r *sharingRun) throughFastHTTP(set *rules.Set, path, settleAt string) string {
	var opts []fastlimit.Option
	if settleAt != "" {
		opts = append(opts, fastlimit.WithSettle("a"))
	}
	var note string
	handler := fastlimit.New(set, opts...)(func(ctx *fasthttp.RequestCtx) {
		note = r.settleNote(settleAt, func(cost int64) error { return fastlimit.Settle(ctx, "a", cost) })
	})
	var ctx fasthttp.RequestCtx
	ctx.Init(new(fasthttp.Request), net.TCPAddrFromAddrPort(netip.MustParseAddrPort(sharingClient+":1")), nil)
	ctx.Request.SetRequestURI(path)
	handler(&ctx)
	header := http.Header{}
	for name, value := range ctx.Response.Header.All() {
		header.Set(string(name), string(value))
	}
	return sharingReply{status: ctx.Response.StatusCode(), header: header}.decision() + note
}

func (r *sharingRun) throughForwardAuth(path string) string {
	reply := r.send(http.MethodGet, r.daemon.Addr(), "/v1/auth/"+r.front, "", http.Header{
		"X-Forwarded-Method": {http.MethodGet}, "X-Forwarded-Uri": {path}, "X-Forwarded-For": {sharingClient},
	})
	if r.front == "nginx" && reply.status == http.StatusForbidden { // which nginx turns into the 429
		reply.status = http.StatusTooManyRequests
	}
	return reply.decision()
}

func (r *sharingRun) decide(verb, cost string) sharingReply {
	return r.post(r.daemon.Addr(), "/v1/"+verb+"?limit=a&key="+sharingClient+"&cost="+cost, "")
}

func sharingEntry(limit, cost string, reserve bool) string {
	return fmt.Sprintf(`{"limit": %q, "key": %q, "cost": %s, "reserve": %t}`, limit, sharingClient, cost, reserve)
}

func (r *sharingRun) batch(all bool, entries []string) sharingReply {
	return r.post(r.daemon.Addr(), "/v1/batch", fmt.Sprintf(`{"all": %t, "requests": [%s]}`, all, strings.Join(entries, ",")))
}

// admin acts on the key that the front end spends from, and describes it afterwards.
func (r *sharingRun) admin(verb string) string {
	method, key := http.MethodPost, "key%3D"+sharingClient
	if slices.Contains(authFronts, r.front) {
		key = "ip%3D" + sharingClient
	}
	target := "/v1/" + verb + "?limit=a&key=" + key
	switch verb {
	case "inspect":
		method = http.MethodGet
	case "ban":
		target += "&for=1min"
	}
	reply := r.send(method, r.daemon.AdminAddr(), target, "", http.Header{})
	text := strconv.Itoa(reply.status)
	for _, row := range reply.Results {
		if text += fmt.Sprint(" ", row.Remaining); row.BannedForMs > 0 {
			text += " banned"
		}
	}
	return text
}

// A sharingReply is what the cases read of any route's response.
type sharingReply struct {
	status int
	header http.Header

	ID      string
	Settled bool
	Results []struct {
		ID                                 string
		Allowed                            bool
		Remaining, RetryAfter, BannedForMs int64
	}
}

func (r *sharingRun) post(addr, target, body string) sharingReply {
	return r.send(http.MethodPost, addr, target, body, http.Header{"Content-Type": {"application/json"}})
}

// send also notes the id of any reservation in the response.
func (r *sharingRun) send(method, addr, target, body string, header http.Header) sharingReply {
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	req := must(http.NewRequestWithContext(ctx, method, "http://"+addr+target, strings.NewReader(body)))(r.T)
	req.Header, req.Close = header, true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		r.Fatal(err)
	}
	defer resp.Body.Close()
	reply := sharingReply{status: resp.StatusCode, header: resp.Header}
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil && !errors.Is(err, io.EOF) {
		r.Fatalf("%s: %v", target, err)
	}
	r.reservation = cmp.Or(reply.ID, r.reservation)
	for _, result := range reply.Results {
		r.reservation = cmp.Or(result.ID, r.reservation)
	}
	return reply
}

func (p sharingReply) decision() string {
	text := strings.TrimSpace(fmt.Sprint(p.status, " ", p.header.Get("X-RateLimit-Remaining")))
	switch seconds, err := strconv.Atoi(p.header.Get("Retry-After")); {
	case err != nil:
		return text
	case seconds <= 60:
		return text + " short"
	}
	return text + " long"
}

// entries describes a batch by its status and each entry's result.
func (p sharingReply) entries() string {
	if len(p.Results) == 0 {
		return strconv.Itoa(p.status)
	}
	var parts []string
	for _, result := range p.Results {
		outcome := "denied"
		if result.Allowed {
			outcome = "allowed"
		}
		parts = append(parts, fmt.Sprint(outcome, " ", result.Remaining))
	}
	return fmt.Sprintf("%d [%s]", p.status, strings.Join(parts, ", "))
}
