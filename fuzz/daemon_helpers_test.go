package fuzz_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/server"
	"github.com/weir/weir/server/rules"
)

// daemonRules has the limits that the state file's fixture was saved under.
const daemonRules = `
limits:
  default:         {rate: 1000000/min}
  login:           {rate: 1/min, ban: 1h}
  token-bucket:    {rate: 10/h, algorithm: token-bucket}
  leaky-bucket:    {rate: 10/h, algorithm: leaky-bucket}
  fixed-window:    {rate: 10/h, algorithm: fixed-window}
  sliding-log:     {rate: 10/h, algorithm: sliding-log}
  sliding-counter: {rate: 10/h, algorithm: sliding-counter}
rules:
  - {path: /login, limit: login, key: ip}
`

// daemonConfig is a daemon on loopback whose clock stands just after the fixture's.
func daemonConfig(tb testing.TB) server.Config {
	parsed, err := rules.Parse("fuzz.yaml", []byte(daemonRules))
	if err != nil {
		tb.Fatal(err)
	}
	return server.Config{
		Rules: parsed, Listen: "127.0.0.1:0", Admin: "127.0.0.1:0", MaxKeys: 10_000, MaxReservations: 10_000,
		Clock:  clock.NewManual(time.Date(2027, 1, 1, 12, 2, 0, 0, time.UTC)),
		Logger: slog.New(slog.DiscardHandler),
	}
}

// startDaemon runs a daemon until the test ends, and returns a client for each listener.
func startDaemon(tb testing.TB) (decisions, admin *fasthttp.HostClient) {
	srv, err := server.New(daemonConfig(tb))
	if err != nil {
		tb.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- srv.Run(ctx) }()
	tb.Cleanup(func() {
		cancel()
		if err := <-done; err != nil {
			tb.Error(err)
		}
	})
	return &fasthttp.HostClient{Addr: srv.Addr()}, &fasthttp.HostClient{Addr: srv.AdminAddr()}
}

type daemonAnswer struct {
	status  int
	Allowed bool
	Message string
	Results []struct{ Key string }
}

// askDaemon requires of any answer that it is JSON, is no 5xx, and explains a refusal.
func askDaemon(t *testing.T, c *fasthttp.HostClient, path, query string, body []byte) daemonAnswer {
	var req fasthttp.Request
	var resp fasthttp.Response
	req.Header.SetMethod(fasthttp.MethodPost)
	req.SetRequestURI("http://localhost" + path)
	req.URI().SetQueryString(query)
	req.Header.SetContentType("application/x-www-form-urlencoded")
	req.SetBody(body)
	if err := c.Do(&req, &resp); err != nil {
		t.Fatal(err)
	}
	a := daemonAnswer{status: resp.StatusCode()}
	if err := json.Unmarshal(resp.Body(), &a); err != nil || a.status >= 500 || a.status != 200 && a.Message == "" {
		t.Fatalf("%s: %v\n%s", path, err, &resp)
	}
	return a
}
