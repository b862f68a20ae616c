package server

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/internal/front/httpd"
)

const firefox = "User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"

func TestAWebPageCanNeitherSpendNorResetNorRead(t *testing.T) {
	d := start(t, configFor(t, testRules))
	_, port, _ := net.SplitHostPort(d.Addr())
	d.do("GET /v1/take?key=k").want(200)
	for _, header := range []string{
		"Origin: https://site.example", "Origin: null", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", firefox,
		"Host: rebound.example:" + port, "Host: localhost.example", "Host: 127.0.0.1.example",
		"Host: 0.0.0.0:" + port, "Host: [::ffff:7f00:1]:" + port,
	} {
		for _, request := range []string{
			"GET /v1/take?key=k", "GET /v1/peek?key=k", "POST /v1/charge?key=k", `POST /v1/batch {"requests":[{"key":"k"}]}`,
		} {
			d.do(request, header).want(403).wantHeaders("Access-Control-Allow-Origin: ")
		}
		for _, request := range []string{"POST /v1/reset?key=k", "POST /v1/ban?key=k", "GET /metrics", "GET /v1/top"} {
			d.doAdmin(request, header).want(403)
		}
	}
	d.do("GET /v1/take?key=k", "Sec-Fetch-Site: none", firefox).want(403)
	d.doAdmin("GET /metrics", "Sec-Fetch-Site: none", firefox).want(200)
	for _, header := range []string{
		"Host: 127.0.0.1:" + port, "Host: [::1]:" + port, "Host: LOCALHOST", "Host: 127.0.0.53", "Sec-Fetch-Mode: cors",
		"User-Agent: Mozilla/5.0 (Windows NT 10.0; en-US) PowerShell/7.4",
	} {
		d.do("GET /v1/peek?key=k", header).want(200, `"remaining":2`)
	}
}

func TestForwardAuthServesProxiesButNotPages(t *testing.T) {
	d := start(t, configFor(t, testRules))
	_, port, _ := net.SplitHostPort(d.Addr())
	d.do("GET /v1/auth/caddy", "Origin: https://site.example").want(400)
	d.do("OPTIONS /v1/auth/caddy", "Origin: https://site.example", "Access-Control-Request-Headers: x-forwarded-uri").want(400)
	d.auth("caddy", "/api/x", "203.0.113.0", "Host: rebound.example:"+port).want(403, "rebinding")
	for i, host := range []string{"site.example", "site.example:1", "weir", d.Addr()} {
		d.auth("caddy", "/api/x", fmt.Sprint("203.0.113.", i), "Host: "+host, "Origin: https://site.example", "Sec-Fetch-Site: cross-site", firefox).
			want(200).wantHeaders("X-RateLimit-Remaining: 1")
	}
}

func TestForwardAuthAnswersTrustedPeersOnly(t *testing.T) {
	d := start(t, configFor(t, "trusted_proxies: [192.0.2.0/24]\n"+testRules))
	for peer, want := range map[string]int{"192.0.2.9": 200, "198.51.100.9": 403} {
		var req fasthttp.Request
		req.SetRequestURI("/v1/auth/traefik")
		req.Header.Set("X-Forwarded-Method", "GET")
		req.Header.Set("X-Forwarded-Uri", "/api/x")
		var ctx fasthttp.RequestCtx
		ctx.Init(&req, &net.TCPAddr{IP: net.ParseIP(peer)}, nil)
		if d.handle()(&ctx); ctx.Response.StatusCode() != want {
			t.Errorf("peer %s: status %d, want %d", peer, ctx.Response.StatusCode(), want)
		}
	}
}

func TestToken(t *testing.T) {
	cfg := configFor(t, testRules)
	cfg.Token = "s3cret-token"
	d := start(t, cfg)
	for _, given := range []string{"", "Bearer", "Bearer s3cret", "Bearer s3cret-tokenx", "Basic s3cret-token", "s3cret-token"} {
		d.do("GET /v1/take?key=k", "Authorization: "+given).want(401).wantHeaders("WWW-Authenticate: Bearer")
		d.doAdmin("GET /metrics", "Authorization: "+given).want(401)
	}
	d.do("GET /v1/take?key=k", "Authorization: bearer s3cret-token", "Host: weir.internal").want(200, `"remaining":2`)
	must(d.admin.Limits(t.Context(), ""))
	d.do("GET /healthz").want(200)
	d.auth("nginx", "/api/x", "203.0.113.7").want(200)
	if strings.Contains(d.logs.String(), "s3cret") {
		t.Error("the token is in the log")
	}
}

func TestBadConfigurationsAreRefused(t *testing.T) {
	taken := start(t, Config{})
	file := configFor(t, testRules).RulesFile
	for want, cfgs := range map[string][]Config{
		"needs a token":    {{Listen: "0.0.0.0:0"}, {Listen: ":0"}, {Listen: "127.0.0.1:0", Admin: "[::]:0"}},
		"admin listener":   {{Listen: "127.0.0.1:0", Admin: taken.Addr()}},
		"one word":         {{Token: "two words"}},
		"no rules file":    {{Watch: true}},
		"negative":         {{MaxKeys: -1}},
		"holds the rules":  {{Listen: "127.0.0.1:0", Admin: Off, RulesFile: file, StateFile: file}},
		"not a regular":    {{Listen: "127.0.0.1:0", Admin: Off, StateFile: t.TempDir()}},
		"weir.yaml.absent": {{RulesFile: file + ".absent", StateFile: Off}},
	} {
		for _, cfg := range cfgs {
			if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%+v: %v, want %q", cfg, err, want)
			}
		}
	}
}

func TestUnixSockets(t *testing.T) {
	t.Chdir(t.TempDir())
	d := start(t, Config{Listen: "unix:w.sock", Admin: "unix:a.sock"})
	d.do("GET /v1/take?key=k", "Host: anything").want(200)
	d.auth("nginx", "/", "203.0.113.7").want(200).wantHeaders("X-RateLimit-Remaining: 99")
	if rows := must(d.admin.Limits(t.Context(), "")); rows[0].Allowed != 2 {
		t.Errorf("%+v", rows)
	}
}

func TestAPanicCostsOneRequest(t *testing.T) {
	d := start(t, Config{})
	var ctx fasthttp.RequestCtx
	ctx.Init(new(fasthttp.Request), nil, nil)
	ctx.Request.SetRequestURI("/boom")
	boom := httpd.NewRoute("/boom", httpd.Get, httpd.Anyone, func(*fasthttp.RequestCtx) error { panic("boom") })
	httpd.New(httpd.Options{Log: d.log, Panics: &d.metrics.Panics}, []httpd.Route{boom}).Handler(&ctx)
	if ctx.Response.StatusCode() != 500 {
		t.Errorf("status %d", ctx.Response.StatusCode())
	}
	d.doAdmin("GET /metrics").want(200, "weir_panics_total 1")
	wantText(t, d.logs.String(), "panic=boom")
}

// begin opens a connection, proves that it is being served, and sends text.
func begin(t *testing.T, addr, text string) (net.Conn, func() int) {
	c := must(net.Dial("tcp", addr))
	t.Cleanup(func() { c.Close() })
	in := bufio.NewReader(c)
	status := func() int {
		resp, err := http.ReadResponse(in, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		must(io.ReadAll(resp.Body))
		return resp.StatusCode
	}
	must(io.WriteString(c, "GET /v1/peek?key=probe HTTP/1.1\r\nHost: localhost\r\n\r\n"))
	status()
	must(io.WriteString(c, text))
	return c, status
}

func TestTheConnectionCap(t *testing.T) {
	d := start(t, Config{MaxConns: 1})
	c, _ := begin(t, d.Addr(), "")
	d.do("GET /v1/take?key=k").want(429, "1 connections")
	d.doAdmin("GET /metrics").want(200, `weir_connections_refused_total{listener="decision"} 1`)
	c.Close()
	eventually(t, "a free place", func() bool { return d.do("GET /healthz").status == 200 })
}

func TestShutdownAnswersARequestInFlightAndSavesIt(t *testing.T) {
	cfg := configFor(t, testRules)
	d := start(t, cfg)
	const body = `{"requests":[{"key":"k","cost":3}]}`
	c, status := begin(t, d.Addr(), fmt.Sprintf("POST /v1/batch HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(body)))
	if status() != 100 {
		t.Fatal("the request is not in flight")
	}
	go func() { _ = d.stop() }()
	eventually(t, "the listener to close", func() bool {
		probe, err := net.Dial("tcp", d.Addr())
		if err == nil {
			probe.Close()
		}
		return err != nil
	})
	must(io.WriteString(c, body))
	if status() != 200 || d.stop() != nil {
		t.Fatal("the request was not answered", d.stop())
	}
	start(t, cfg).do("GET /v1/take?key=k").want(429)
}

func TestAnHTTP10ClientNeedsNoHost(t *testing.T) {
	d := start(t, Config{})
	for request, want := range map[string]int{"": 200, firefox + "\r\n": 403} {
		if _, status := begin(t, d.Addr(), "GET /v1/take?key=k HTTP/1.0\r\n"+request+"\r\n"); status() != want {
			t.Errorf("with %q: not %d", request, want)
		}
	}
}
