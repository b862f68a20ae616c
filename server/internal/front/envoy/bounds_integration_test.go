//go:build integration && unix

package envoy_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// frame is one of HTTP/2's.
func frame(kind, flags byte, stream int, payload []byte) []byte {
	header := append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))<<8|uint32(kind)), flags)
	return append(binary.BigEndian.AppendUint32(header, uint32(stream)), payload...)
}

// callFrames opens a stream and sends message, which is whole or else claims to be a megabyte.
func callFrames(stream int, message []byte, whole bool) []byte {
	var headers []byte
	for pair := range slices.Chunk([]string{":method", "POST", ":scheme", "http", ":path", method, ":authority", "weir", "content-type", "application/grpc"}, 2) {
		headers = fmt.Appendf(headers, "\x00%c%s%c%s", len(pair[0]), pair[0], len(pair[1]), pair[1])
	}
	const data, head, endStream, endHeaders = 0, 1, 1, 4
	out, length := frame(head, endHeaders, stream, headers), 1<<20
	if whole {
		length = len(message)
	}
	for part := range slices.Chunk(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(length)), message...), 16<<10) {
		out = append(out, frame(data, 0, stream, part)...)
	}
	if whole {
		out = append(out, frame(data, endStream, stream, nil)...)
	}
	return out
}

func TestIntegrationClientsThatNeverReadOrFinish(t *testing.T) {
	for name, call := range map[string]func(stream int) []byte{
		"calls with no message": func(stream int) []byte { return callFrames(stream, nil, false) },
		"half-sent messages":    func(stream int) []byte { return callFrames(stream, bytes.Repeat([]byte{1}, 60<<10), false) },
		"unread answers":        func(stream int) []byte { return callFrames(stream, encode(strings.Repeat("plan=vip;", 100)), true) },
	} {
		t.Run(name, func(t *testing.T) {
			d, addr := serve(t, shopRules(t, ""), "--max-conns", "500", "--state", "off")
			d.CapMemory(300 << 20)
			c := dial(t, addr)
			c.want("tokens=a 1000000/day", "OK")
			const settings = 4
			noWindow := []byte{0, 4, 0, 0, 0, 0} // so that no answer can be sent
			calls := append([]byte("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), frame(settings, 0, 0, noWindow)...)
			for i := range 250 {
				calls = append(calls, call(2*i+1)...)
			}
			// Unbounded, 15,000 open calls or 750 MB of messages would be held.
			for range min(60, 750<<20/len(calls)) {
				conn := must(net.Dial("tcp", addr))
				defer conn.Close()
				check(t, conn.SetWriteDeadline(time.Now().Add(time.Second)))
				_, _ = conn.Write(calls) // the daemon may hang up
				c.want("tokens=a 1000000/day", "OK")
			}
			dial(t, addr).want("tokens=a 1000000/day", "OK")
			d.Await("the daemon to hang up on most", func() bool { return d.Metric("weir_connections", `listener="envoy"`) < 20 })
			_, peak := d.Memory()
			t.Logf("at most %d MiB were resident", peak>>20)
		})
	}
}

func TestIntegrationANewOverrideWithEveryCall(t *testing.T) {
	d, addr := serve(t, shopRules(t, ""), "--state", "off")
	d.CapMemory(200 << 20)
	const workers, calls, descriptors = 4, 150, 500
	var load sync.WaitGroup
	for w := range workers {
		c := dial(t, addr)
		load.Go(func() {
			for call := range calls {
				var request strings.Builder
				for i := range descriptors {
					fmt.Fprintf(&request, "k=%d %d/hour/%d;", i, 1_000_000+(w*calls+call)*descriptors+i, 1+i%2)
				}
				if got := c.ask(request.String()); !strings.HasPrefix(got, "OK") {
					t.Errorf("%.100s", got)
					return
				}
			}
		})
	}
	load.Wait()
	dial(t, addr).want("remote_address=192.0.2.1", "OK: ok 2 of 3/year")
	_, peak := d.Memory()
	t.Logf("at most %d MiB were resident", peak>>20)
}
