//go:build unix && integration

package integration

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testproc"
	"github.com/weir/weir/server"
)

var fullBounds = flag.Bool("full-bounds", false, "fill the daemon to its default bounds, which takes minutes and gigabytes")

// bounds are those of a daemon with one limit.
type bounds struct{ conns, keys, reservations, bans int }

var defaultBounds = bounds{server.DefaultMaxConns, 4_000_000, server.DefaultMaxReservations, 110_000}

// memory is the formula of docs/operations.md.
func (b bounds) memory() int64 {
	return 256<<20 + int64(b.conns)*96<<10 + int64(b.keys)*100 + int64(b.reservations)<<10 + int64(b.bans)*8<<10
}

func TestIntegrationThePageStatesTheBound(t *testing.T) {
	page := string(must(os.ReadFile(filepath.Join("..", "..", "..", "docs", "operations.md")))(t))
	if figure := fmt.Sprintf("**%.1f GiB**", float64(defaultBounds.memory())/(1<<30)+0.05); !strings.Contains(page, figure) {
		t.Errorf("docs/operations.md does not state %s", figure)
	}
}

const bearer = "Authorization: Bearer t\r\n"

// guarded is a daemon that has a token.
type guarded struct {
	*testproc.Daemon
	t     *testing.T
	conns []net.Conn
}

func serveGuarded(t *testing.T, args ...string) *guarded {
	cmd := testproc.ServeCommand(t, args...)
	cmd.Env = append(cmd.Env, "WEIR_TOKEN=t")
	g := &guarded{Daemon: testproc.StartDaemon(t, cmd), t: t}
	t.Cleanup(g.hangUp)
	return g
}

// hold sends text on a new connection, and leaves it open. The daemon may refuse it.
func (g *guarded) hold(addr, text string) net.Conn {
	c := must(net.Dial("tcp", addr))(g.t)
	g.conns = append(g.conns, c)
	check(g.t, c.SetDeadline(time.Now().Add(testproc.Patience)))
	_, _ = io.WriteString(c, text)
	return c
}

func (g *guarded) hangUp() {
	for _, c := range g.conns {
		c.Close()
	}
	g.conns = nil
}

// ask sends a request on an open connection, and returns the answer's status and body.
func (g *guarded) ask(c net.Conn, request string) (int, string) {
	g.t.Helper()
	check(g.t, c.SetDeadline(time.Now().Add(testproc.Patience)))
	_, _ = io.WriteString(c, request)
	resp, err := http.ReadResponse(bufio.NewReader(c), nil)
	check(g.t, err)
	defer resp.Body.Close()
	return resp.StatusCode, string(must(io.ReadAll(resp.Body))(g.t))
}

func (g *guarded) wantOK(c net.Conn, request string) string {
	g.t.Helper()
	got, body := g.ask(c, request)
	if got != http.StatusOK {
		g.t.Fatalf("%.80q: got %d %.200s", request, got, body)
	}
	return body
}

func rawPost(target, headers, body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: h\r\n%sContent-Length: %d\r\n\r\n%s", target, headers, len(body), body)
}

func rawGet(target string) string {
	return "GET " + target + " HTTP/1.1\r\nHost: h\r\n" + bearer + "\r\n"
}

// rawBatch has n entries, each the format with its number.
func rawBatch(format string, first, n int) string {
	entries := make([]string, n)
	for i := range entries {
		entries[i] = fmt.Sprintf(format, first+i)
	}
	return rawPost("/v1/batch", bearer, `{"requests":[`+strings.Join(entries, ",")+`]}`)
}

func TestIntegrationMemoryFollowsTheBytesReceived(t *testing.T) {
	large := strings.Repeat(" ", 1<<20)
	for _, c := range []struct {
		name, sent string
		conns      int
		kept       int64 // for each, with the buffers that it outgrew
	}{
		{"bodies without the token", rawPost("/v1/batch", "", large), 2000, 0},
		{"only a length", strings.TrimSuffix(rawPost("/v1/batch", bearer, large), large), 3000, 0},
		{"unfinished bodies", strings.TrimSuffix(rawPost("/v1/batch", bearer, large), " "), 50, 4 << 20},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := serveGuarded(t)
			before, _ := g.Memory()
			g.CapMemory(before + 32<<20 + int64(c.conns)*(32<<10+c.kept))
			for range c.conns {
				g.hold(g.Addr, c.sent)
			}
			g.wantOK(g.hold(g.Addr, ""), rawBatch(`{"key":"k%d"}`, 0, 1000))
			_, peak := g.Memory()
			t.Logf("%d MiB at first, %d MiB at most", before>>20, peak>>20)
			g.hangUp()
			g.awaitResident(before + 24<<20)
		})
	}
}

func (g *guarded) awaitResident(most int64) {
	g.Await("the memory to return", func() bool {
		resident, _ := g.Memory()
		return resident <= most
	})
}

func TestIntegrationEveryBoundAtOnce(t *testing.T) {
	b := bounds{conns: 1000, keys: 200_000, reservations: 50_000, bans: 11_000}
	if *fullBounds {
		b = defaultBounds
	}
	g := serveGuarded(t, "--config", rulesFile(t, "limits: {default: {rate: 2/day, ban: 1day}}\nrules: [{path: /*, limit: default, key: ip}]"),
		"--snapshot-interval", "1s", "--max-conns", strconv.Itoa(b.conns), "--max-keys", strconv.Itoa(b.keys), "--max-reservations", strconv.Itoa(b.reservations))
	g.CapMemory(b.memory())
	own, admin := g.hold(g.Addr, ""), g.hold(g.Admin, "")
	stage := func(name string) {
		resident, peak := g.Memory()
		t.Logf("%s: %d MiB resident, %d MiB at most, of %d MiB", name, resident>>20, peak>>20, b.memory()>>20)
	}
	g.wantOK(admin, rawGet("/v1/limits"))

	for i := 0; i < b.keys*5/4; i += 1000 {
		g.wantOK(own, rawBatch(`{"key":"k%d"}`, i, 1000))
	}
	stage("keys")
	for i := 0; i < b.reservations; i += 1000 {
		g.wantOK(own, rawBatch(`{"key":"r%d","reserve":true,"ttl":"24h"}`, i, 1000))
	}
	stage("reservations")
	for i := 0; i < b.bans*10/11; i += 500 {
		for range 2 { // the second is denied
			g.wantOK(own, rawBatch(`{"key":"%01024d","cost":2}`, i, 500))
		}
	}
	for i := range b.bans / 11 {
		g.wantOK(admin, rawPost(fmt.Sprintf("/v1/ban?key=key%%3Db%01023d", i), bearer, ""))
	}
	stage("bans")

	// Each of these is refused from what it sends. One that waited for more would get a 408.
	large := strings.Repeat(" ", 1<<20)
	refusals := func() {
		for request, status := range map[string]int{
			rawGet("/v1/take?key=" + strings.Repeat("k", 1025)):             400,
			"GET /" + strings.Repeat("x", 64<<10):                           431,
			rawPost("/v1/take", strings.Repeat("a: b\r\n", 1000), ""):       431,
			strings.TrimRight(rawPost("/v1/batch", bearer, large+" "), " "): 413,
			rawPost("/v1/batch", bearer, `{"requests":[[[[[[`):              400,
			rawPost("/v1/reserve?key=k&ttl=25h", bearer, ""):                400,
			rawPost("/v1/reserve?key=k", bearer, ""):                        429,
			rawBatch(`{"key":"%d"}`, 0, 1001):                               413,
		} {
			c := g.hold(g.Addr, "")
			// A large request may find the room full before it is found too large.
			if got, body := g.ask(c, request); got != status && (status != 413 || !strings.Contains(body, "limit of memory")) {
				t.Errorf("%.60q: got %d %.200s, want %d", request, got, body, status)
			}
			c.Close()
		}
	}
	refusals()

	// Callers with the token fill nine tenths of the connections and all of the room, and others the rest.
	for range 8 {
		g.hold(g.Admin, strings.Repeat(rawGet("/v1/bans?n=1000000"), 2))
	}
	unread, body := strings.Repeat(rawBatch(`{"key":"%d","cost":0}`, 0, 1000), 2), rawPost("/v1/batch", bearer, large)
	for i := range b.conns * 9 / 10 {
		switch {
		case i%10 == 0:
			g.hold(g.Addr, unread)
		case i%30 == 1:
			g.hold(g.Addr, body[:len(body)-1])
		default:
			g.hold(g.Addr, rawGet("/v1/peek?key=k")+"GET /"+strings.Repeat("x", 7000))
		}
	}
	for i := range b.conns/4 + min(b.conns, 1000) {
		addr := g.Addr
		if i >= b.conns/4 {
			addr = g.Admin
		}
		g.hold(addr, "GET /"+strings.Repeat("x", []int{7000, 60_000}[i%2]))
	}
	refusals()
	for _, c := range []net.Conn{own, g.hold(g.Addr, "")} {
		g.wantOK(c, rawGet("/v1/take?key=ordinary"))
		g.wantOK(c, rawBatch(`{"key":"ordinary%d"}`, 0, 100))
		g.wantOK(c, rawPost("/v1/auth/nginx", "X-Forwarded-Method: GET\r\nX-Forwarded-Uri: /\r\n", ""))
	}
	g.wantOK(admin, rawPost("/v1/reload", bearer, ""))
	stage("connections")

	g.hangUp()
	limits := g.wantOK(g.hold(g.Admin, ""), rawGet("/v1/limits"))
	if !strings.Contains(limits, fmt.Sprintf(`"banned":%d`, b.bans)) {
		t.Errorf("want %d bans: %s", b.bans, limits)
	}
	if status := g.Stop(); status != 0 {
		t.Errorf("the daemon's exit status is %d", status)
	}
}
