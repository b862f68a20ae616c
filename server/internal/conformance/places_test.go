package conformance

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/server/fastlimit"
	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/rules"
)

const placeRules = `
limits:
  streams: {concurrent: 2}
  tokens: 100/min
  pace: {rate: 1/h, burst: 5, algorithm: leaky-bucket}
rules:
  - {path: /*, limit: streams}
  - {path: /tokens/*, limit: tokens, cost: 50}
  - {path: /paced, limit: pace}
`

// streamer serves requests in the caller's goroutine, under either middleware. A last
// segment that is a number is the request's cost in tokens.
type streamer struct {
	*rules.Set
	t     *testing.T
	costs atomic.Int32 // how often one was worked out
	serve func(path string, handler func(keep func() *rules.Kept)) answer
}

func (s *streamer) cost(path string) int64 {
	s.costs.Add(1)
	n, _ := strconv.ParseInt(path[strings.LastIndexByte(path, '/')+1:], 10, 64)
	return n
}

func (s *streamer) used(limit string) int64 {
	l, key, err := s.Budget(limit, rules.Sender{Identity: rules.Identity{Client: "alice"}})
	return must(l, err)(s.t).Usage(key).Used
}

func (s *streamer) netHTTP() func(http.Handler) http.Handler {
	return httplimit.New(s.Set, httplimit.WithSettle("tokens"),
		httplimit.WithIdentity(func(*http.Request) rules.Identity { return rules.Identity{Client: "alice"} }),
		httplimit.WithCost("tokens", func(r *http.Request) int64 { return s.cost(r.URL.Path) }))
}

func newStreamer(t *testing.T) *streamer {
	return &streamer{Set: newSet(t, must(rules.Parse("rules.yaml", []byte(placeRules)))(t), clock.NewManual(time.Unix(1893456000, 0))), t: t}
}

// eachStreamer runs a test under each middleware, alone and with another inside it.
func eachStreamer(t *testing.T, test func(*testing.T, *streamer)) {
	type handler = func(keep func() *rules.Kept)
	type handlerKey struct{}
	for _, nested := range []bool{false, true} {
		t.Run("net/http nested="+strconv.FormatBool(nested), func(t *testing.T) {
			s := newStreamer(t)
			limit := s.netHTTP()
			var site http.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				r.Context().Value(handlerKey{}).(handler)(func() *rules.Kept { return httplimit.Keep(r) })
			})
			if nested {
				site = httplimit.New(s.Set)(site)
			}
			site = limit(site)
			s.serve = func(path string, h handler) answer {
				w := httptest.NewRecorder()
				site.ServeHTTP(w, httptest.NewRequestWithContext(context.WithValue(t.Context(), handlerKey{}, h), http.MethodGet, path, nil))
				return answerOf(w.Code, w.Header().Get, w.Body.String())
			}
			test(t, s)
		})
		t.Run("fasthttp nested="+strconv.FormatBool(nested), func(t *testing.T) {
			s := newStreamer(t)
			limit := fastlimit.New(s.Set, fastlimit.WithSettle("tokens"),
				fastlimit.WithIdentity(func(*fasthttp.RequestCtx) rules.Identity { return rules.Identity{Client: "alice"} }),
				fastlimit.WithCost("tokens", func(ctx *fasthttp.RequestCtx) int64 { return s.cost(string(ctx.Path())) }))
			site := func(ctx *fasthttp.RequestCtx) {
				ctx.UserValue(handlerKey{}).(handler)(func() *rules.Kept { return fastlimit.Keep(ctx) })
			}
			if nested {
				site = fastlimit.New(s.Set)(site)
			}
			site = limit(site)
			s.serve = func(path string, h handler) answer {
				var ctx fasthttp.RequestCtx
				ctx.Request.SetRequestURI(path)
				ctx.SetUserValue(handlerKey{}, h)
				site(&ctx)
				return answerOf(ctx.Response.StatusCode(), func(name string) string { return string(ctx.Response.Header.Peek(name)) }, string(ctx.Response.Body()))
			}
			test(t, s)
		})
	}
}

func idle(func() *rules.Kept) {}

func TestAPlaceIsFreedHoweverItsRequestEnds(t *testing.T) {
	eachStreamer(t, func(t *testing.T, s *streamer) {
		for name, handler := range map[string]func(keep func() *rules.Kept){
			"a return":           idle,
			"a panic":            func(func() *rules.Kept) { panic("lost") },
			"a panic after Keep": func(keep func() *rules.Kept) { keep(); panic("lost") },
			"Goexit":             func(func() *rules.Kept) { runtime.Goexit() },
			"a reload": func(func() *rules.Kept) {
				want(t, "reloading", s.Reload(must(rules.Parse("rules.yaml", []byte(placeRules+"  - {path: /new, limit: pace}")))(t)), nil)
			},
		} {
			var wg sync.WaitGroup
			wg.Go(func() {
				defer func() { _ = recover() }()
				s.serve("/", func(keep func() *rules.Kept) {
					want(t, "places in the handler", s.used("streams"), 1)
					handler(keep)
				})
			})
			wg.Wait()
			want(t, "places after "+name, s.used("streams"), 0)
		}
		want(t, "the whole budget", s.serve("/tokens/100", idle).status, 200)
		want(t, "a denial by another limit", s.serve("/tokens/1", idle).status, 429)
		want(t, "places after that", s.used("streams"), 0)
	})
}

func TestAKeptPlaceLastsUntilItIsReleasedOrForgotten(t *testing.T) {
	eachStreamer(t, func(t *testing.T, s *streamer) {
		var kept *rules.Kept
		s.serve("/tokens/60", func(keep func() *rules.Kept) { kept = keep() })
		s.serve("/", func(keep func() *rules.Kept) {
			keep()
			want(t, "a third call", s.serve("/tokens/1", idle).status, 429)
		})
		want(t, "settling afterwards", kept.Settle("tokens", 7), nil)
		want(t, "tokens", s.used("tokens"), 7)
		for deadline := time.Now().Add(20 * time.Second); s.used("streams") == 2 && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
			runtime.GC()
		}
		want(t, "places once one is forgotten", s.used("streams"), 1)
		s.serve("/", func(func() *rules.Kept) {
			kept.Release()
			kept.Release()
			want(t, "places after releasing one twice", s.used("streams"), 1)
		})
	})
}

func TestRacingRequestsNeverHoldMorePlacesThanThereAre(t *testing.T) {
	eachStreamer(t, func(t *testing.T, s *streamer) {
		var inside, refused atomic.Int32
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				for range 100 {
					if s.serve("/", func(func() *rules.Kept) {
						if n := inside.Add(1); n > 2 {
							t.Errorf("%d calls are in flight", n)
						}
						runtime.Gosched()
						inside.Add(-1)
					}).status == 429 {
						refused.Add(1)
					}
				}
			})
		}
		wg.Wait()
		want(t, "some were refused", refused.Load() > 0, true)
		want(t, "places at the end", s.used("streams"), 0)
	})
}

func TestACostIsWorkedOutOnceAndMayNeverFit(t *testing.T) {
	eachStreamer(t, func(t *testing.T, s *streamer) {
		s.serve("/other", idle)
		s.serve("/tokens/7", idle)
		want(t, "costs worked out", s.costs.Load(), 1)
		for _, path := range []string{"/tokens/101", "/tokens/-1"} {
			got := s.serve(path, func(func() *rules.Kept) { t.Error("the handler ran") })
			var body struct {
				Message      string
				RetryAfterMs *int64
			}
			want(t, "the JSON", json.Unmarshal([]byte(got.body), &body), nil)
			want(t, path, got.status, http.StatusUnprocessableEntity)
			want(t, got.body, strings.Contains(body.Message, "never fit") && body.RetryAfterMs == nil, true)
		}
		want(t, "tokens", s.used("tokens"), 7)
	})
}

func TestAPlaceIsFreedByACancelledWaitAndByAHijack(t *testing.T) {
	s := newStreamer(t)
	conns, ended := make(chan net.Conn, 1), make(chan struct{}, 2)
	site := s.netHTTP()(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/socket" {
			conn, _, _ := http.NewResponseController(w).Hijack()
			conns <- conn
		}
	}))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, status := range []int{200, 503} {
		w := httptest.NewRecorder()
		site.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/paced", nil))
		want(t, "the status", w.Code, status)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		site.ServeHTTP(w, r)
		ended <- struct{}{}
	}))
	defer server.Close()
	client := must(net.Dial("tcp", server.Listener.Addr().String()))(t)
	defer client.Close()
	must(client.Write([]byte("GET /socket HTTP/1.1\r\nHost: x\r\n\r\n")))(t)
	defer (<-conns).Close()
	<-ended
	want(t, "places", s.used("streams"), 0)
}

func TestAHijackerThatIsSkippedLosesItsPlace(t *testing.T) {
	s, ln := newStreamer(t), must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer ln.Close()
	var kept []*rules.Kept // so that none is collected
	var mu sync.Mutex
	during := make(chan int64, 1)
	go func() {
		_ = fasthttp.Serve(ln, fastlimit.New(s.Set, fastlimit.WithIdentity(func(*fasthttp.RequestCtx) rules.Identity {
			return rules.Identity{Client: "alice"}
		}))(func(ctx *fasthttp.RequestCtx) {
			mu.Lock()
			defer mu.Unlock()
			kept = append(kept, fastlimit.Keep(ctx))
			ctx.Hijack(func(net.Conn) { during <- s.used("streams") })
		}))
	}()
	for _, connection := range []string{"close", "close", "close", "keep-alive"} {
		conn := must(net.Dial("tcp", ln.Addr().String()))(t)
		must(conn.Write([]byte("GET / HTTP/1.1\r\nHost: x\r\nConnection: " + connection + "\r\n\r\n")))(t)
		want(t, "admitted", strings.HasPrefix(string(must(io.ReadAll(conn))(t)), "HTTP/1.1 200"), true)
		conn.Close()
		for deadline := time.Now().Add(10 * time.Second); s.used("streams") > 0 && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
		want(t, "places afterwards", s.used("streams"), 0)
	}
	want(t, "places while hijacked", <-during, 1)
}

func TestAnEstimateCannotGetRoundABudget(t *testing.T) {
	s := newStreamer(t)
	inner := httplimit.New(s.Set, httplimit.WithSettle("tokens"), httplimit.WithCost("tokens", func(r *http.Request) int64 { return s.cost(r.URL.Path) }))
	outer := httplimit.New(s.Set, httplimit.WithIdentity(func(r *http.Request) rules.Identity { return rules.Identity{Client: r.Header.Get("X-User")} }))
	cors := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Access-Control-Allow-Origin", "*") })
	send := func(site http.Handler, method, path string, headers ...string) int {
		w, r := httptest.NewRecorder(), httptest.NewRequest(method, path, nil)
		for _, name := range headers {
			r.Header.Set(name, "alice")
		}
		site.ServeHTTP(w, r)
		return w.Code
	}
	nested := outer(inner(cors))
	for range 5 {
		want(t, "a preflight", send(nested, http.MethodOptions, "/tokens/60", "Origin", "Access-Control-Request-Method"), 200)
	}
	want(t, "an inner refusal", send(nested, http.MethodGet, "/tokens/101", "X-User")/100, 4)
	want(t, "tokens after it", s.used("tokens"), 0)
	want(t, "the whole budget", send(nested, http.MethodGet, "/tokens/100", "X-User"), 200)
	want(t, "an estimate of nothing", send(s.netHTTP()(cors), http.MethodGet, "/tokens/0"), 429)
}
