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

	goredis "github.com/redis/go-redis/v9"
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

func TestIntegrationLocalAndSharedLimits(t *testing.T) {
	redis := redistest.Start(t)
	client := redis.Client()
	for i, c := range slices.Concat(sharingCases, sharedOnlyCases) {
		kinds := []string{"local", "shared"}
		if i >= len(sharingCases) {
			kinds = kinds[1:]
		}
		if c.algorithms == nil {
			c.algorithms = engine.Algorithms()
		}
		for _, algorithm := range c.algorithms {
			for _, front := range c.fronts {
				for _, kind := range kinds {
					t.Run(fmt.Sprintf("%s/%v/%s/%s", c.name, algorithm, front, kind), func(t *testing.T) {
						r := sharingRun{T: t, sharingCase: c, algorithm: algorithm, front: front, shared: kind == "shared", redis: redis, client: client}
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
	client    *goredis.Client

	clock         *clock.Manual
	set, otherSet *rules.Set     // for a middleware
	daemon        *server.Server // for any other front end
	reservation   string
}

const sharingClient = "203.0.113.7"

func (r *sharingRun) play() {
	var refusal string
	if r.algorithm.Delays() && slices.Contains(authFronts, r.front) {
		refusal = "delays requests"
	}
	if err := r.start(); err != nil || refusal != "" {
		if err == nil || refusal == "" || !strings.Contains(err.Error(), refusal) {
			r.Fatalf("starting gave the error %v, want %q", err, refusal)
		}
		return
	}
	for i, s := range r.steps {
		if got := r.do(strings.Fields(s.action)); got != s.want {
			r.Errorf("step %d, %s: got %q, want %q", i+1, s.action, got, s.want)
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
	if r.onOutage != "" {
		ban += ", on_outage: " + r.onOutage
	}
	a, other := fmt.Sprintf("rate: %d/365d, algorithm: %v", cmp.Or(r.capacity, 4), r.algorithm), r.algorithm
	if r.algorithm == engine.Concurrent {
		a, other = "concurrent: 4", engine.TokenBucket
	}
	capacity := cmp.Or(r.capacity, 4)
	file := fmt.Appendf(nil, `
redis: redis://%[1]s
nodes: 4
redis_timeout: 10s
limits:
  a: {%[4]s, shared: %[3]t%[5]s}
  b: {rate: 1/365d, algorithm: %[2]v, shared: %[3]t}
  c: {rate: 1/365d, algorithm: %[2]v}
`, r.redis.Addr, other, r.shared, a, ban)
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
	r.clock = clock.NewManual(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	r.Cleanup(func() { // after the nodes have closed
		r.client.ConfigSet(context.Background(), "maxmemory", "0")
		r.client.FlushAll(context.Background())
	})
	if slices.Contains(middlewareFronts, r.front) {
		r.set = r.newSet(config)
		if r.otherSet = r.set; r.shared {
			r.otherSet = r.newSet(config)
		}
		return nil
	}
	r.daemon, err = server.New(server.Config{Rules: config, Clock: r.clock, Listen: "127.0.0.1:0", Admin: "127.0.0.1:0", Logger: silent})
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

func (r *sharingRun) newSet(config *rules.Config) *rules.Set {
	set := must(rules.New(config, rules.WithLogger(silent), rules.WithClock(noDelayClock{r.clock}),
		sharedlimit.Dial(fleet.WithLogger(silent), fleet.WithTestClock(r.clock))))(r.T)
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
		reply := r.post(r.daemon.Addr(), "/v1/settle?id="+r.reservation+"&cost="+args[0], "")
		return fmt.Sprint(reply.status, " ", reply.Settled)
	case "renew":
		return strconv.Itoa(r.post(r.daemon.Addr(), "/v1/renew?id="+r.reservation, "").status)
	case "usage":
		reply := r.post(r.daemon.Addr(), "/v1/usage?limit=a&key="+sharingClient, "")
		return fmt.Sprint(reply.Used, " of ", reply.Capacity)
	case "after":
		if wait, err := time.ParseDuration(args[0]); err == nil {
			r.clock.Advance(wait)
			return ""
		}
		for deadline := time.Now().Add(20 * time.Second); r.otherSet.Limiter("a").NumBans() == 0 && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond)
		}
		return ""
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
		r.redis.Await("OK", "config", "set", "maxmemory", "1")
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
	if cost == "" || cost == "never" {
		return ""
	}
	if err := settle(must(strconv.ParseInt(cost, 10, 64))(r.T)); err != nil {
		return " " + err.Error()
	}
	return " settled"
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

	ID             string
	Settled        bool
	Used, Capacity int64
	Results        []struct {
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
