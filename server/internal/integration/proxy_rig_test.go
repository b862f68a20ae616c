//go:build unix && integration

package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/testproc"
	"github.com/weir/weir/server/admin"
)

const balancerIP = "127.0.0.2"

// A rig is an application behind a proxy that asks Weir, and a load balancer in front.
type rig struct {
	proxy
	dir      string
	addr     string // the proxy's
	balancer string
	rules    string // the file's path
	weir     *testproc.Daemon
	app      *app
	edit     func(config string) string // a change that the docs offer
	clients  int
}

// startRig gives the daemon any further flags.
func startRig(t *testing.T, p proxy, edit func(string) string, flags ...string) *rig {
	r := &rig{proxy: p, dir: t.TempDir(), app: startApp(t), edit: edit}
	r.rules = rulesFile(t, shipped(t, "weir.yaml", shippedBalancers, balancerIP))
	r.weir = testproc.Serve(t, append(flags, "--config", r.rules, "--state", filepath.Join(r.dir, "state"))...)
	r.addr = testproc.FreeAddr(t)
	probe := r.newClient(t, r.addr)
	testproc.Start(t, p.command(t, r)).Await("the proxy to serve", func() bool {
		resp, err := roundTrip(probe.transport, probe.request("GET /healthz", nil))
		return err == nil && resp.status == http.StatusOK
	})

	// Like most balancers, it appends to X-Forwarded-For and relays every other header.
	balancer := httptest.NewServer(&httputil.ReverseProxy{
		Transport: transportFrom(t, balancerIP),
		Rewrite: func(pr *httputil.ProxyRequest) {
			pr.Out.URL.Scheme, pr.Out.URL.Host = "http", r.addr
			pr.Out.Header = pr.In.Header.Clone()
			peer, _, _ := net.SplitHostPort(pr.In.RemoteAddr)
			pr.Out.Header.Add("X-Forwarded-For", peer)
		},
	})
	t.Cleanup(balancer.Close)
	r.balancer = balancer.Listener.Addr().String()
	return r
}

func (r *rig) admin() admin.Client { return admin.Client{Addr: r.weir.Admin} }

// editRules reloads the daemon on its rules with one replacement made.
func (r *rig) editRules(t *testing.T, from, to string) {
	t.Helper()
	text := string(must(os.ReadFile(r.rules))(t))
	if !strings.Contains(text, from) {
		t.Fatalf("the rules have no %q", from)
	}
	writeFile(t, r.rules, strings.Replace(text, from, to, 1))
	must(r.admin().Reload(t.Context()))(t)
}

// charged returns how many requests the limit api has allowed.
func (r *rig) charged(t *testing.T) int64 {
	t.Helper()
	return must(r.admin().Limits(t.Context(), "api"))(t)[0].Allowed
}

// app answers with what it received, unless the path asks for something else.
type app struct {
	addr   string
	hits   atomic.Int64
	header atomic.Pointer[http.Header] // of the latest request
}

func startApp(t *testing.T) *app {
	a := new(app)
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		a.hits.Add(1)
		a.header.Store(&req.Header)
		switch req.URL.Path {
		case "/api/redirect":
			w.Header().Set("X-Accel-Redirect", "/api/target")
		case "/api/forbidden":
			w.WriteHeader(http.StatusForbidden)
		case "/api/own", "/own":
			for _, name := range rateHeaders {
				w.Header().Set(name, "own")
			}
		case "/api/crash":
			panic(http.ErrAbortHandler)
		}
		n, _ := io.Copy(io.Discard, req.Body)
		fmt.Fprint(w, echo(req.Method+" "+req.RequestURI, int(n), len(req.Header.Get("Cookie"))))
	}))
	t.Cleanup(srv.Close)
	a.addr = srv.Listener.Addr().String()
	return a
}

func echo(line string, body, cookie int) string {
	return fmt.Sprintf("%s, body %d, cookie %d", line, body, cookie)
}

func transportFrom(t *testing.T, ip string) *http.Transport {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(ip)}}
	transport := &http.Transport{
		DialContext:           dialer.DialContext,
		ResponseHeaderTimeout: testproc.Patience, ExpectContinueTimeout: time.Second,
	}
	t.Cleanup(transport.CloseIdleConnections)
	return transport
}

// A client has a loopback address of its own.
type client struct {
	t         *testing.T
	ip, to    string
	transport *http.Transport
}

func (r *rig) newClient(t *testing.T, to string) client {
	r.clients++
	ip := "127.0.1." + strconv.Itoa(r.clients)
	return client{t, ip, to, transportFrom(t, ip)}
}

// request takes a line such as "GET /a", whose target is sent as written, and
// headers such as "Name: value".
func (c client) request(line string, body io.Reader, headers ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	req := must(http.NewRequest(method, "http://"+c.to+target, body))(c.t)
	if strings.Contains(target, `\`) { // which net/url would escape, and the rest again with it
		req.URL.Opaque = target
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if req.Header.Add(name, value); name == "Host" {
			req.Host = value
		}
	}
	return req
}

func (c client) send(line string, body io.Reader, headers ...string) response {
	c.t.Helper()
	return must(roundTrip(c.transport, c.request(line, body, headers...)))(c.t)
}

func (c client) expect(status int, line string, headers ...string) response {
	c.t.Helper()
	resp := c.send(line, nil, headers...)
	if resp.status != status {
		c.t.Fatalf("%s %.80q: got %d %.200s, want %d", line, headers, resp.status, resp.body, status)
	}
	return resp
}

// exhaust repeats a request until it is denied. It returns how many were
// allowed, and the denial.
func (c client) exhaust(line string, headers ...string) (int, response) {
	c.t.Helper()
	for allowed := range 5000 {
		if resp := c.send(line, nil, headers...); resp.status != http.StatusOK {
			return allowed, resp
		}
	}
	c.t.Fatalf("%s %q was never denied", line, headers)
	return 0, response{}
}

var rateHeaders = []string{"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "RateLimit", "RateLimit-Policy"}

// wantHeaders checks that each rate-limit header is there once, for a limit of that name and rate.
func wantHeaders(t *testing.T, resp response, limit string, rate, remaining int) {
	t.Helper()
	for i, prefix := range []string{
		strconv.Itoa(rate), strconv.Itoa(remaining), "",
		fmt.Sprintf("%q;r=%d;t=", limit, remaining), fmt.Sprintf("%q;q=%d;w=", limit, rate),
	} {
		lines := resp.header.Values(rateHeaders[i])
		if len(lines) != 1 || !strings.HasPrefix(lines[0], prefix) || i < 2 && lines[0] != prefix {
			t.Errorf("%s is %q, want one line with %s", rateHeaders[i], lines, prefix)
		}
	}
	if reset, _ := strconv.ParseInt(resp.header.Get("X-RateLimit-Reset"), 10, 64); time.Since(time.Unix(reset, 0)).Abs() > 2*time.Hour {
		t.Errorf("X-RateLimit-Reset is %q", resp.header.Get("X-RateLimit-Reset"))
	}
}

func wantNoHeaders(t *testing.T, resp response) {
	t.Helper()
	for _, name := range append(rateHeaders, "Retry-After") {
		if lines := resp.header.Values(name); lines != nil {
			t.Errorf("%s is %q, want none", name, lines)
		}
	}
}

// wantDenial checks the whole of a 429.
func wantDenial(t *testing.T, resp response, limit string, rate int) {
	t.Helper()
	var a answer
	if err := json.Unmarshal(resp.body, &a); err != nil || resp.status != http.StatusTooManyRequests {
		t.Fatalf("got %d %q (%v), want a 429 with JSON", resp.status, resp.body, err)
	}
	if a.Error != "Too Many Requests" || a.Message == "" || a.Limit != limit || a.RetryAfter < 1 {
		t.Errorf("the denial is %s, want one by %s", resp.body, limit)
	}
	for name, want := range map[string]string{
		"Retry-After": strconv.Itoa(a.RetryAfter), "Content-Type": "application/json", "X-RateLimit-Body": "", "Cache-Control": "no-store",
	} {
		if got := strings.Join(resp.header.Values(name), ", "); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	wantHeaders(t, resp, limit, rate, 0)
}

func wantEcho(t *testing.T, resp response, want string) {
	t.Helper()
	if resp.status != http.StatusOK || string(resp.body) != want {
		t.Errorf("got %d %.200q, want 200 %q", resp.status, resp.body, want)
	}
}
