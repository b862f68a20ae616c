package server

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/valyala/fasthttp"
	"go.uber.org/goleak"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/internal/endpoint"
	"github.com/weir/weir/internal/logtest"
	"github.com/weir/weir/server/admin"
	"github.com/weir/weir/server/internal/front/httpd"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m,
		// fasthttp keeps these for the process, or until their next wake-up.
		goleak.IgnoreAnyFunction("github.com/valyala/fasthttp.updateServerDate.func1"),
		goleak.IgnoreAnyFunction("github.com/valyala/fasthttp.(*workerPool).Start.func2"))
}

var epoch = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

const testRules = `
limits:
  default: {rate: 3/min}
  tokens:  {rate: 100/h, algorithm: token-bucket}
  login:   {rate: 1/15min, algorithm: sliding-log, ban: 1h}
  web:     {rate: 2/min}
clients:
  header: X-API-Key
  keys: {k-paid-1: paid}
rules:
  - {path: /healthz, exempt: true}
  - {path: /api/*, tier: anonymous, limit: web, key: ip}
  - {path: /api/*, tier: paid, limit: web, key: client}
  - {path: /trial, limit: default, key: ip, cost: 3, shadow: true}
`

// daemon is a running Server and a client for it.
type daemon struct {
	*Server
	t     testing.TB
	clock *clock.Manual
	logs  *logtest.Buffer
	admin admin.Client
	stop  func() error
}

func writeFile(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// configFor returns a Config with its rules and state in a new folder.
func configFor(t testing.TB, rules string) Config {
	dir := t.TempDir()
	return Config{RulesFile: writeFile(t, filepath.Join(dir, "weir.yaml"), rules), StateFile: filepath.Join(dir, "state")}
}

func start(t testing.TB, cfg Config) *daemon { return startAt(t, cfg, epoch) }

func startAt(t testing.TB, cfg Config, now time.Time) *daemon {
	t.Helper()
	d := &daemon{t: t, clock: clock.NewManual(now), logs: new(logtest.Buffer)}
	if cfg.Listen == "" {
		cfg.Listen, cfg.Admin = "127.0.0.1:0", "127.0.0.1:0"
	}
	if cfg.Clock == nil {
		cfg.Clock = d.clock
	}
	cfg.Logger = slog.New(slog.NewTextHandler(d.logs, nil))
	d.Server = must(New(cfg))
	d.admin = admin.Client{Addr: d.AdminAddr(), Token: cfg.Token}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- d.Run(ctx) }()
	d.stop = sync.OnceValue(func() error { cancel(); return <-done })
	t.Cleanup(func() { _ = d.stop() })
	return d
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type reply struct {
	t      testing.TB
	asked  string
	status int
	header http.Header
	body   string
}

// send makes a request such as "POST /path body", with headers as "Name: value".
func send(t testing.TB, addr, request string, headers ...string) reply {
	t.Helper()
	parts := append(strings.SplitN(request, " ", 3), "")
	req := must(http.NewRequest(parts[0], "http://localhost"+parts[1], strings.NewReader(parts[2])))
	for _, h := range headers {
		if name, value, _ := strings.Cut(h, ": "); name == "Host" {
			req.Host = value
		} else {
			req.Header.Add(name, value)
		}
	}
	transport := http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return must(endpoint.Parse(addr)).Dial(context.Background())
	}}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		t.Errorf("%.80s: %v", request, err)
		return reply{t: t, asked: request}
	}
	defer resp.Body.Close()
	return reply{t, request, resp.StatusCode, resp.Header, string(must(io.ReadAll(resp.Body)))}
}

func (d *daemon) do(request string, headers ...string) reply {
	d.t.Helper()
	return send(d.t, d.Addr(), request, headers...)
}

func (d *daemon) doAdmin(request string, headers ...string) reply {
	d.t.Helper()
	return send(d.t, d.AdminAddr(), request, headers...)
}

func (d *daemon) auth(proxy, uri, client string, headers ...string) reply {
	d.t.Helper()
	return d.do("GET /v1/auth/"+proxy, append(headers, "X-Forwarded-Method: GET", "X-Forwarded-Uri: "+uri, "X-Forwarded-For: "+client)...)
}

// want checks the status, and that the body holds each of the fragments.
func (r reply) want(status int, fragments ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Errorf("%.80s: status %d, want %d: %.300s", r.asked, r.status, status, r.body)
	}
	wantText(r.t, r.body, fragments...)
	if r.header.Get("Content-Type") == httpd.JSON && r.body != "" && !json.Valid([]byte(r.body)) {
		r.t.Errorf("%.80s: invalid JSON: %s", r.asked, r.body)
	}
	return r
}

// wantHeaders checks "Name: value" pairs; an empty value means absent.
func (r reply) wantHeaders(pairs ...string) reply {
	r.t.Helper()
	for _, pair := range pairs {
		if name, want, _ := strings.Cut(pair, ": "); r.header.Get(name) != want {
			r.t.Errorf("%.80s: %s is %q, want %q", r.asked, name, r.header.Get(name), want)
		}
	}
	return r
}

func wantText(t testing.TB, text string, fragments ...string) {
	t.Helper()
	for _, fragment := range fragments {
		if !strings.Contains(text, fragment) {
			t.Errorf("no %q in: %.1500s", fragment, text)
		}
	}
}

type decision struct {
	Allowed   bool
	Remaining int64
	ID        string
	Results   []decision
}

func (r reply) decision() (d decision) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.body), &d); err != nil {
		r.t.Errorf("%.80s: %v", r.asked, err)
	}
	return d
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// handle runs a request through the decision listener's routes, with no network.
func (d *daemon) handle() fasthttp.RequestHandler {
	return d.listeners[decisionListener].front.(*httpd.Server).Handler
}

// metric returns the value of one series.
func (d *daemon) metric(series string) int {
	_, rest, _ := strings.Cut(d.doAdmin("GET /metrics").body, "\n"+series+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return must(strconv.Atoi(value))
}
