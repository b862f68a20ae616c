package conformance

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/server"
	"github.com/weir/weir/server/fastlimit"
	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/rules"
	"github.com/weir/weir/server/sharedlimit"
)

// request is what a client sends, and from where.
type request struct {
	method, target, host string
	peer                 string
	headers              []string
}

func (r request) wire() *bufio.Reader {
	lines := append([]string{r.method + " " + r.target + " HTTP/1.1", "Host: " + r.host}, r.headers...)
	return bufio.NewReader(strings.NewReader(strings.Join(lines, "\r\n") + "\r\nContent-Length: 0\r\n\r\n"))
}

// answer is what the client gets back.
type answer struct {
	status      int
	headers     [rules.HeaderRetryAfter + 1]string
	body        string
	allowOrigin string
}

func answerOf(status int, header func(string) string, body string) answer {
	a := answer{status: status, body: strings.TrimSpace(body), allowOrigin: header("Access-Control-Allow-Origin")}
	for h := range a.headers {
		a.headers[h] = header(rules.Header(h).String())
	}
	return a
}

// opener puts one interface in front of the rules.
type opener func(*testing.T, *rules.Config, clock.Clock) func(request) answer

type face struct {
	name string
	open opener
}

var interfaces = []face{
	{"net/http", openNetHTTP},
	{"fasthttp", openFastHTTP},
	{"nginx", openDaemon("nginx")},
	{"caddy", openDaemon("caddy")},
	{"traefik", openDaemon("traefik")},
}

var silent = slog.New(slog.DiscardHandler)

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func newSet(t *testing.T, config *rules.Config, clk clock.Clock, opts ...rules.Option) *rules.Set {
	if manual, ok := clk.(*clock.Manual); ok && config.Redis != "" {
		opts = append(opts, sharedlimit.Dial(fleet.WithLogger(silent), fleet.WithTestClock(manual)))
	}
	set := must(rules.New(config, append(opts, rules.WithClock(clk), rules.WithLogger(silent))...))(t)
	t.Cleanup(func() { set.Close() })
	return set
}

func openNetHTTP(t *testing.T, config *rules.Config, clk clock.Clock) func(request) answer {
	return throughNetHTTP(t, newSet(t, config, clk))
}

// allShared returns the configuration with shared: true on every limit.
func allShared(config *rules.Config) *rules.Config {
	shared := *config
	shared.Nodes, shared.Limits = 3, map[string]rules.Limit{}
	for name, l := range config.Limits {
		l.Shared = true
		shared.Limits[name] = l
	}
	return &shared
}

func openInMemory(t *testing.T, config *rules.Config, clk clock.Clock) func(request) answer {
	return throughNetHTTP(t, newSet(t, allShared(config), clk, sharedlimit.InMemory(clk)))
}

func throughNetHTTP(t *testing.T, set *rules.Set) func(request) answer {
	handler := httplimit.New(set)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	return func(r request) answer {
		req, w := must(http.ReadRequest(r.wire()))(t), httptest.NewRecorder()
		req.RemoteAddr = r.peer
		handler.ServeHTTP(w, req)
		return answerOf(w.Code, w.Header().Get, w.Body.String())
	}
}

func openFastHTTP(t *testing.T, config *rules.Config, clk clock.Clock) func(request) answer {
	handler := fastlimit.New(newSet(t, config, clk))(func(*fasthttp.RequestCtx) {})
	return func(r request) answer {
		var ctx fasthttp.RequestCtx
		ctx.Init(new(fasthttp.Request), net.TCPAddrFromAddrPort(netip.MustParseAddrPort(r.peer)), nil)
		if err := ctx.Request.Read(r.wire()); err != nil {
			t.Fatal(err)
		}
		handler(&ctx)
		header := func(name string) string { return string(ctx.Response.Header.Peek(name)) }
		return answerOf(ctx.Response.StatusCode(), header, string(ctx.Response.Body()))
	}
}

// openDaemon stands in for a proxy at its most lenient: it overwrites the three
// headers that describe the request and appends its peer to X-Forwarded-For, but
// passes on the client's other headers and, as Caddy can, its query.
func openDaemon(proxy string) opener {
	return func(t *testing.T, config *rules.Config, clk clock.Clock) func(request) answer {
		daemon := must(server.New(server.Config{Rules: config, Clock: clk, Listen: "127.0.0.1:0", Admin: "off", Logger: silent}))(t)
		ctx, stop := context.WithCancel(context.Background())
		done := make(chan error)
		go func() { done <- daemon.Run(ctx) }()
		t.Cleanup(func() {
			stop()
			if err := <-done; err != nil {
				t.Error(err)
			}
		})
		return func(r request) answer {
			_, query, _ := strings.Cut(r.target, "?")
			req := must(http.NewRequest(http.MethodGet, fmt.Sprintf("http://%s/v1/auth/%s?%s", daemon.Addr(), proxy, query), nil))(t)
			req.Header, req.Close = must(http.ReadRequest(r.wire()))(t).Header, true
			req.Header.Set("X-Forwarded-Method", r.method)
			req.Header.Set("X-Forwarded-Uri", r.target)
			req.Header.Set("X-Forwarded-Host", r.host)
			req.Header.Add("X-Forwarded-For", netip.MustParseAddrPort(r.peer).Addr().String())
			resp, err := http.DefaultClient.Do(req)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			status, body := resp.StatusCode, string(must(io.ReadAll(resp.Body))(t))
			if proxy == "nginx" && status != http.StatusOK {
				if status != http.StatusForbidden || body != "" {
					t.Errorf("nginx needs an empty 403, and got %d %q", status, body)
				}
				status, body = http.StatusTooManyRequests, resp.Header.Get("X-RateLimit-Body")
			}
			return answerOf(status, resp.Header.Get, body)
		}
	}
}
