package conformance

import (
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/internal/logtest"
	"github.com/weir/weir/server/fastlimit"
	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/rules"
)

// A site is a program with middlewares, described once for both servers.
type site struct {
	// layers are the middlewares from the outside in, each with the limits that it settles.
	layers [][]string
	// handle returns the status, and may set headers and settle.
	handle func(method, target string, setHeader func(name, value string), settle func(limit string, cost int64) error) int
}

// client makes a request such as "POST /login", with headers as "Name: value".
type client func(request string, headers ...string) (status int, header http.Header)

// eachMiddleware runs a test against the site under net/http, and then under fasthttp.
func eachMiddleware(t *testing.T, text string, s site, test func(*testing.T, client)) {
	for name, serve := range map[string]func(*testing.T, *rules.Set, site, net.Listener){"net/http": serveNetHTTP, "fasthttp": serveFastHTTP} {
		t.Run(name, func(t *testing.T) {
			ln := must(net.Listen("tcp", "127.0.0.1:0"))(t)
			serve(t, newSet(t, must(rules.Parse("rules.yaml", []byte(text)))(t), clock.NewManual(time.Unix(1893456000, 0))), s, ln)
			test(t, func(request string, headers ...string) (int, http.Header) {
				words := append(strings.Fields(request), "")
				req := must(http.NewRequest(words[0], "http://"+ln.Addr().String()+words[1], strings.NewReader(words[2])))(t)
				for _, h := range headers {
					name, value, _ := strings.Cut(h, ": ")
					req.Header.Add(name, value)
				}
				resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
				if err != nil {
					return 0, nil
				}
				defer resp.Body.Close()
				return resp.StatusCode, resp.Header
			})
		})
	}
}

func serveNetHTTP(t *testing.T, set *rules.Set, s site, ln net.Listener) {
	var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(s.handle(r.Method, r.RequestURI, w.Header().Set, func(limit string, cost int64) error { return httplimit.Settle(r, limit, cost) }))
	})
	for _, settles := range slices.Backward(s.layers) {
		var opts []httplimit.Option
		if settles != nil {
			opts = append(opts, httplimit.WithSettle(settles...))
		}
		handler = httplimit.New(set, opts...)(handler)
	}
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(ln) }()
	t.Cleanup(func() { server.Close() })
}

func serveFastHTTP(t *testing.T, set *rules.Set, s site, ln net.Listener) {
	handler := func(ctx *fasthttp.RequestCtx) {
		settle := func(limit string, cost int64) error { return fastlimit.Settle(ctx, limit, cost) }
		ctx.SetStatusCode(s.handle(string(ctx.Method()), string(ctx.RequestURI()), ctx.Response.Header.Set, settle))
	}
	for _, settles := range slices.Backward(s.layers) {
		var opts []fastlimit.Option
		if settles != nil {
			opts = append(opts, fastlimit.WithSettle(settles...))
		}
		handler = fastlimit.New(set, opts...)(handler)
	}
	go func() {
		_ = fasthttp.Serve(ln, func(ctx *fasthttp.RequestCtx) {
			defer func() { _ = recover() }()
			handler(ctx)
		})
	}()
	t.Cleanup(func() { ln.Close() })
}

// admitted sends a request n times, and counts those that are not refused.
func (c client) admitted(n int, request string, headers ...string) (count int) {
	for range n {
		if status, _ := c(request, headers...); status != http.StatusTooManyRequests {
			count++
		}
	}
	return count
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// settling settles the limit "a" at the cost in the query, if there is one.
func settling(_, target string, _ func(string, string), settle func(string, int64) error) int {
	_, query, _ := strings.Cut(target, "?")
	if cost, err := strconv.ParseInt(query, 10, 64); err == nil && settle("a", cost) != nil {
		return http.StatusConflict
	}
	return http.StatusOK
}

func TestNestedMiddlewaresChargeABudgetOnce(t *testing.T) {
	const text = "limits: {a: 10/min, b: 100/min}\nrules: [{limit: a}, {limit: b}, {limit: b, shadow: true}]"
	for _, layers := range [][][]string{{nil, {"a"}}, {{"a"}, nil}, {{"a"}, nil, {}}} {
		eachMiddleware(t, text, site{layers, settling}, func(t *testing.T, c client) {
			status, header := c("GET /?3")
			want(t, "settled", status, http.StatusOK)
			want(t, "remaining", header.Get("X-RateLimit-Remaining"), "9")
			want(t, "refunded", c.admitted(20, "GET /?0"), 20)
			want(t, "the rest", c.admitted(20, "GET /"), 7)
		})
	}
	eachMiddleware(t, text, site{[][]string{nil, nil}, settling}, func(t *testing.T, c client) {
		status, _ := c("GET /?0")
		want(t, "settled without WithSettle", status, http.StatusConflict)
		want(t, "the rest", c.admitted(20, "GET /"), 9)
	})
}

func TestAnInnerMiddlewareInheritsTheIdentity(t *testing.T) {
	const text = `
limits: {anonymous: 1/min, paid: 4/min}
clients: {tiers: [paid]}
rules: [{tier: anonymous, limit: anonymous}, {tier: paid, limit: paid, key: "value:account"}]`
	config, who := must(rules.Parse("rules.yaml", []byte(text)))(t), rules.Identity{Client: "ann", Tier: "paid", Values: map[string]string{"account": "7"}}
	var log logtest.Buffer
	set := must(rules.New(config, rules.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))))(t)
	defer set.Close()
	slow := httplimit.New(set, httplimit.WithIdentity(func(*http.Request) rules.Identity { return who }))(
		httplimit.New(set, httplimit.WithSettle("paid"))(http.NotFoundHandler()))
	fast := fastlimit.New(set, fastlimit.WithIdentity(func(*fasthttp.RequestCtx) rules.Identity { return who }))(
		fastlimit.New(set, fastlimit.WithSettle("paid"))(func(ctx *fasthttp.RequestCtx) { ctx.NotFound() }))
	var statuses []int
	for range 3 {
		w, ctx := httptest.NewRecorder(), new(fasthttp.RequestCtx)
		slow.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fast(ctx)
		statuses = append(statuses, w.Code, ctx.Response.StatusCode())
	}
	want(t, "statuses", fmt.Sprint(statuses), "[404 404 404 404 429 429]")

	renamed := strings.NewReplacer("paid: 4", "pro: 4", "limit: paid", "limit: pro").Replace(text)
	want(t, "reload", set.Reload(must(rules.Parse("rules.yaml", []byte(renamed)))(t)), nil)
	want(t, "a warning of the renamed limit", strings.Contains(log.String(), "WithSettle names a limit that is gone"), true)
}

func TestARequestThatAHandlerMakesPaysForItself(t *testing.T) {
	limit := httplimit.PerIP(3, time.Hour)
	inner, statuses := limit(http.NotFoundHandler()), []int{}
	limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		for range 3 {
			sub, w := must(http.NewRequestWithContext(r.Context(), http.MethodGet, "/item", nil))(t), httptest.NewRecorder()
			sub.RemoteAddr = r.RemoteAddr
			inner.ServeHTTP(w, sub)
			statuses = append(statuses, w.Code)
		}
	})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/batch", nil))
	want(t, "statuses", fmt.Sprint(statuses), "[404 404 429]")
}

func TestCorrectLoginsAtOnceEarnNoBan(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	login := func(method, target string, setHeader func(string, string), settle func(string, int64) error) int {
		if target == "/panic" {
			panic("a failed login")
		} else if strings.HasPrefix(target, "/slow") {
			entered <- struct{}{}
			<-release
		}
		return settling(method, target, setHeader, settle)
	}
	const text = "limits: {a: {rate: 5/15min, algorithm: sliding-log, ban: 1h}}\nrules: [{limit: a, key: ip}]"
	eachMiddleware(t, text, site{[][]string{{"a"}}, login}, func(t *testing.T, c client) {
		retryAfter := func() string {
			_, header := c("POST /?0")
			return header.Get("Retry-After")
		}
		during := func(n int, request string) {
			var running sync.WaitGroup
			for range n {
				running.Go(func() { c(request) })
				<-entered
			}
			want(t, "the wait while "+request+" runs", retryAfter(), "900")
			for range n {
				release <- struct{}{}
			}
			running.Wait()
		}
		during(5, "POST /slow?0")
		want(t, "correct logins afterwards", c.admitted(10, "POST /?0"), 10)

		c("POST /panic")
		during(4, "POST /slow")
		want(t, "the wait after five failures", retryAfter(), "3600")
	})
}

var preflight = []string{"Origin: https://app.example", "Access-Control-Request-Method: GET"}

// granting grants preflights, except under /api/refused and /api/plain.
func granting(method, target string, setHeader func(string, string), _ func(string, int64) error) int {
	if target != "/api/plain" {
		setHeader("Access-Control-Allow-Origin", "https://app.example")
	}
	if method == http.MethodOptions && target == "/api/refused" {
		return http.StatusForbidden
	}
	return http.StatusNoContent
}

func TestPreflightsDoNotSpendTheAnonymousLimit(t *testing.T) {
	for _, layers := range [][][]string{{nil}, {nil, nil}} {
		s := site{layers, granting}
		eachMiddleware(t, api, s, func(t *testing.T, c client) {
			passed := 0
			for range 30 {
				passed += c.admitted(1, "OPTIONS /api/x", preflight...) * c.admitted(1, "GET /api/x", "X-API-Key: k-paid-1", preflight[0])
			}
			want(t, "a paid client's calls", passed, 30)
			want(t, "anonymous calls", c.admitted(5, "GET /api/x"), 2)
			want(t, "preflights once those are spent", c.admitted(5, "OPTIONS /api/x", preflight...), 5)
		})
		for _, target := range []string{"/api/refused", "/api/plain"} {
			eachMiddleware(t, api, s, func(t *testing.T, c client) {
				c("OPTIONS "+target, preflight...)
				want(t, "anonymous calls after a preflight that was not granted", c.admitted(5, "GET /api/x"), 1)
				want(t, "such preflights once those are spent", c.admitted(9, "OPTIONS "+target, preflight...), 1)
			})
		}
	}
	eachMiddleware(t, api, site{[][]string{nil}, granting}, func(t *testing.T, c client) {
		want(t, "with a body", c.admitted(5, "OPTIONS /api/x body", preflight...), 2)
	})
}

func TestAPageCanReadADenial(t *testing.T) {
	eachMiddleware(t, onePerAddress, site{[][]string{nil}, settling}, func(t *testing.T, c client) {
		_, header := c("GET /", preflight[0])
		want(t, "allowed", header.Get("Access-Control-Allow-Origin"), "")
		_, header = c("GET /")
		want(t, "denied, with no Origin", header.Get("Access-Control-Allow-Origin"), "")
		_, header = c("GET /", preflight[0])
		want(t, "denied", header.Get("Access-Control-Allow-Origin"), "*")
		want(t, "exposed", header.Get("Access-Control-Expose-Headers"),
			"X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, RateLimit, RateLimit-Policy, Retry-After")
	})
	limited, r := httplimit.PerIP(1, time.Hour)(http.NotFoundHandler()), httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Origin", "https://app.example")
	limited.ServeHTTP(httptest.NewRecorder(), r)
	w := httptest.NewRecorder()
	w.Header().Set("Access-Control-Allow-Origin", "https://app.example")
	limited.ServeHTTP(w, r)
	want(t, "behind a CORS handler", fmt.Sprint(w.Code, w.Header()["Access-Control-Allow-Origin"]), "429 [https://app.example]")
}

func TestOptionsThatWouldBeIgnoredStopTheProgram(t *testing.T) {
	parse := func(key string) *rules.Config {
		return must(rules.Parse("rules.yaml", []byte("limits: {login: 1/s}\nrules: [{limit: login, key: '"+key+"'}]")))(t)
	}
	set := func(key string) *rules.Set { return newSet(t, parse(key), clock.NewCoarse()) }
	netIdentity := httplimit.WithIdentity(func(*http.Request) rules.Identity { return rules.Identity{} })
	fastIdentity := fastlimit.WithIdentity(func(*fasthttp.RequestCtx) rules.Identity { return rules.Identity{} })
	for cause, starts := range map[string][]func(){
		`"logn"`: {func() { httplimit.New(set("ip"), httplimit.WithSettle("logn")) }, func() { fastlimit.New(set("ip"), fastlimit.WithSettle("logn")) }},
		"rules.yaml:2: rules[0].key: a value: key needs a callback": {func() { httplimit.New(set("value:a")) }, func() { fastlimit.New(set("value:a")) }},
		"would ignore WithIdentity":                                 {func() { httplimit.PerIP(1, time.Second, netIdentity) }, func() { fastlimit.PerIP(1, time.Second, fastIdentity) }},
	} {
		for _, start := range starts {
			func() {
				defer func() { want(t, cause, strings.Contains(fmt.Sprint(recover()), cause), true) }()
				start()
			}()
		}
	}
	with, without := set("ip"), set("ip")
	httplimit.New(with, netIdentity)
	httplimit.New(without)
	want(t, "a reload with a callback", with.Reload(parse("value:a")), nil)
	want(t, "a reload without one is refused", without.Reload(parse("value:a")) != nil, true)
}
