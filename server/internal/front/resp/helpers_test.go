package resp

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/internal/logtest"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/service"
	"github.com/weir/weir/server/rules"
)

const testRules = `
limits:
  api:
    rate: 3/min
    tiers: {paid: 30/min, staff: unlimited}
    clients: {acme: 300/min}
  tokens:  {rate: 100/h, algorithm: token-bucket}
  queue:   {rate: 10/s, algorithm: leaky-bucket}
  streams: {concurrent: 1}
`

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// setup is what a test changes of the usual server.
type setup struct {
	moreLimits, token          string
	shadow, realTime, showKeys bool
	conns                      int
	ioTimeout                  time.Duration
}

// rig is a Server on loopback.
type rig struct {
	*Server
	t     testing.TB
	clock *clock.Manual
	log   logtest.Buffer
}

// newService returns a rig with no listener.
func newService(t testing.TB, s setup) *rig {
	r := &rig{t: t, clock: clock.NewManual(time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC))}
	log := slog.New(slog.NewTextHandler(&r.log, nil))
	cfg := service.Config{Clock: r.clock, Log: log, MaxReservations: 3, Shadow: s.shadow, ShowKeys: s.showKeys, Throttle: true}
	if s.realTime {
		cfg.Clock = clock.NewCoarse()
	}
	svc := must(service.New(cfg, must(rules.Parse("weir.yaml", []byte(testRules+s.moreLimits)))))
	r.Server = New(svc, Options{Token: s.token, Version: "1.2.3", Log: log, Panics: new(atomic.Int64)})
	t.Cleanup(func() { _ = svc.Set.Close() })
	return r
}

// newRig returns a rig that listens, and accepts nothing yet.
func newRig(t testing.TB, s setup) *rig {
	r := newService(t, s)
	if r.Bound(must(net.Listen("tcp", "127.0.0.1:0")), cmp.Or(s.conns, 100)); s.ioTimeout > 0 {
		r.listener.Timeouts.IO = s.ioTimeout
	}
	t.Cleanup(func() {
		_ = r.listener.Close()
		r.drain()
	})
	return r
}

func serve(t testing.TB, s setup) *rig {
	r := newRig(t, s)
	go r.Serve()
	return r
}

const patience = 20 * time.Second

func (r *rig) drain() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if r.Drain(ctx) != nil {
		r.t.Error("a connection outlasted the listener")
	}
}

func (r *rig) spent() int64 { return r.svc.Set.Limiter(limits.ThrottleLimit).Counts().Allowed }

// client reads replies without the package's own code.
type client struct {
	net.Conn
	t  testing.TB
	in *bufio.Reader
}

func (r *rig) dial() *client {
	c := must(net.Dial("tcp", r.listener.Addr().String()))
	_ = c.SetDeadline(time.Now().Add(patience))
	r.t.Cleanup(func() { c.Close() })
	return &client{c, r.t, bufio.NewReader(c)}
}

func encode(words ...string) string {
	text := fmt.Sprintf("*%d\r\n", len(words))
	for _, word := range words {
		text += fmt.Sprintf("$%d\r\n%s\r\n", len(word), word)
	}
	return text
}

func (c *client) send(raw string) {
	c.t.Helper()
	if _, err := io.WriteString(c, raw); err != nil {
		c.t.Fatal(err)
	}
}

// read returns a reply on one line. Arrays are in brackets and maps in braces, and an error keeps its dash.
func (c *client) read() string {
	c.t.Helper()
	line, err := c.in.ReadString('\n')
	if err != nil || !strings.HasSuffix(line, "\r\n") {
		c.t.Fatalf("read %q: %v", line, err)
	}
	line = strings.TrimSuffix(line, "\r\n")
	n, _ := strconv.Atoi(line[1:])
	items := func(n int) string {
		all := make([]string, n)
		for i := range all {
			all[i] = c.read()
		}
		return strings.Join(all, " ")
	}
	switch kind := line[0]; {
	case kind == '*':
		return "[" + items(n) + "]"
	case kind == '%':
		return "{" + items(2*n) + "}"
	case kind == '$' && n >= 0:
		text := make([]byte, n+2)
		must(io.ReadFull(c.in, text))
		return string(text[:n])
	case kind == ':', kind == '+':
		return line[1:]
	}
	return line
}

func (c *client) do(command string) string {
	c.t.Helper()
	c.send(encode(strings.Fields(command)...))
	return c.read()
}

// expect reads a reply. If want ends in "...", the reply need only start with the rest.
func (c *client) expect(asked, want string) {
	c.t.Helper()
	got := c.read()
	if start, open := strings.CutSuffix(want, "..."); got != want && (!open || !strings.HasPrefix(got, start)) {
		c.t.Errorf("%.80q: got %.200q, want %q", asked, got, want)
	}
}

// script sends every "command => reply" of a table in one write, and then checks the replies.
func (c *client) script(table string) {
	c.t.Helper()
	var raw string
	var steps [][2]string
	for line := range strings.Lines(strings.TrimSpace(table)) {
		command, want, _ := strings.Cut(line, "=>")
		raw += encode(strings.Fields(command)...)
		steps = append(steps, [2]string{strings.TrimSpace(command), strings.TrimSpace(want)})
	}
	c.send(raw)
	for _, step := range steps {
		c.expect(step[0], step[1])
	}
}

func (c *client) expectEnd() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.in); len(rest) > 0 || err != nil {
		c.t.Errorf("got %.100q and %v, want the connection's end", rest, err)
	}
}
