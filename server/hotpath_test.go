//go:build !race

// The race detector makes sync.Pool drop items, so allocations are counted without it.

package server

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/server/internal/listen"
)

const hotRules = `
limits: {default: {rate: 1000000000/s}, spent: {rate: 1/day}}
clients: {header: X-API-Key, keys: {k-paid-1: paid}}
rules:
  - {path: /api/*, tier: paid, limit: default, key: client}
  - {path: /api/*, limit: default, key: ip}
  - {path: /spent, limit: spent, key: ip}
`

type hotPath struct {
	name, request string
	status        int
}

func hotPaths() []hotPath {
	const head = " HTTP/1.1\r\nHost: 127.0.0.1:8080\r\n"
	auth := func(uri string) string {
		return "GET /v1/auth/nginx" + head + "X-Forwarded-Method: GET\r\nX-Forwarded-Uri: " + uri +
			"\r\nX-Forwarded-Host: site.example\r\nX-Forwarded-For: 203.0.113.7\r\nX-API-Key: k-paid-1\r\n\r\n"
	}
	batch := func(all bool, n int) string {
		entries := make([]string, n)
		for i := range entries {
			entries[i] = fmt.Sprintf(`{"limit":"default","key":"user:%d","cost":1}`, i)
		}
		body := fmt.Sprintf(`{"all":%t,"requests":[%s]}`, all, strings.Join(entries, ","))
		return fmt.Sprintf("POST /v1/batch%sContent-Length: %d\r\n\r\n%s", head, len(body), body)
	}
	return []hotPath{
		{"take", "GET /v1/take?limit=default&key=alice" + head + "\r\n", 200},
		{"take-denied", "GET /v1/take?limit=spent&key=alice" + head + "\r\n", 429},
		{"auth", auth("/api/items?page=2"), 200},
		{"auth-denied", auth("/spent"), 403},
		{"batch-100", batch(false, 100), 200},
		{"batch-1000", batch(false, 1000), 200},
		{"batch-all-3", batch(true, 3), 200},
	}
}

// replay returns a function that runs the path's request through the handler.
func (p hotPath) replay(t testing.TB) func() {
	cfg := configFor(t, hotRules)
	cfg.Clock = clock.NewCoarse()
	d := start(t, cfg)
	raw := must(net.Dial("tcp", d.Addr()))
	t.Cleanup(func() { raw.Close() })
	ctx := new(fasthttp.RequestCtx)
	ctx.Init2(&listen.Conn{Conn: raw, Ends: listen.EndsOf(raw)}, nil, false)
	if err := ctx.Request.Read(bufio.NewReader(strings.NewReader(p.request))); err != nil {
		t.Fatal(err)
	}
	handle := d.handle()
	run := func() {
		ctx.Response.Reset()
		handle(ctx)
	}
	run()
	if run(); ctx.Response.StatusCode() != p.status {
		t.Fatalf("%s: %s", p.name, &ctx.Response)
	}
	return run
}

func TestHotPathsAllocateNothing(t *testing.T) {
	for _, p := range hotPaths() {
		t.Run(p.name, func(t *testing.T) {
			if n := testing.AllocsPerRun(1000, p.replay(t)); n != 0 {
				t.Errorf("%v allocations", n)
			}
		})
	}
}

func TestHotPathsAllocateNothingOnAConnection(t *testing.T) {
	cfg := configFor(t, hotRules)
	cfg.Clock = clock.NewCoarse()
	c := must(net.Dial("tcp", start(t, cfg).Addr()))
	defer c.Close()
	in := bufio.NewReader(c)
	for _, p := range hotPaths() {
		var resp fasthttp.Response
		request := []byte(p.request)
		n := testing.AllocsPerRun(300, func() {
			if must(c.Write(request)); resp.Read(in) != nil {
				t.Fatal("no answer")
			}
		})
		if n != 0 || resp.StatusCode() != p.status {
			t.Errorf("%s: status %d, %v allocations", p.name, resp.StatusCode(), n)
		}
	}
}

func BenchmarkHandler(b *testing.B) {
	for _, p := range hotPaths() {
		b.Run(p.name, func(b *testing.B) {
			run := p.replay(b)
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
		})
	}
}

// BenchmarkPipelined also has what a connection does around the handler, and next to no system calls.
// Its requests come from 10,000 senders, as in a flood.
func BenchmarkPipelined(b *testing.B) {
	const senders, depth = 10_000, 50
	for _, p := range hotPaths()[:4] {
		b.Run(p.name, func(b *testing.B) {
			cfg := configFor(b, hotRules)
			cfg.Clock = clock.NewCoarse()
			c := must(net.Dial("tcp", start(b, cfg).Addr()))
			defer c.Close()
			var bursts [senders / depth][]byte
			for i := range senders {
				addr := fmt.Sprintf("11.0.%d.%d", i/256, i%256)
				request := strings.NewReplacer("alice", addr, "203.0.113.7", addr, "X-API-Key: k-paid-1\r\n", "").Replace(p.request)
				bursts[i/depth] = append(bursts[i/depth], request...)
			}
			in := make([]byte, 64<<10)
			send := func(i int) {
				must(c.Write(bursts[i%len(bursts)]))
				for n := 0; bytes.Count(in[:n], []byte("no-store")) < depth; {
					n += must(c.Read(in[n:]))
				}
			}
			for i := range 2 * len(bursts) {
				send(i)
			}
			b.ResetTimer()
			for i := range b.N/depth + 1 {
				send(i)
			}
		})
	}
}
