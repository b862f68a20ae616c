//go:build !race

package resp

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/weir/weir/server/internal/listen"
)

// pipelines returns a function that answers the next 100 calls of a command, whose %d is the key's number.
func pipelines(t testing.TB, command string, keys int) func() {
	r := newRig(t, setup{realTime: true, moreLimits: "  wide: {rate: 1000000000/day, burst: 1000000000}"})
	go func(c *client) { _, _ = io.Copy(io.Discard, c) }(r.dial())
	c := &conn{Conn: must(r.listener.Accept()).(*listen.Conn), server: r.Server, scratch: new(scratch), authenticated: true}
	t.Cleanup(func() { _ = c.Close() })
	inputs, next := make([][]byte, keys/100), 0
	for key := range keys {
		inputs[key/100] = append(inputs[key/100], encode(strings.Fields(fmt.Sprintf(command, key))...)...)
	}
	return func() {
		if rest := c.answer(inputs[next%len(inputs)]); len(rest) > 0 || c.out[0] != '*' {
			t.Fatalf("got %.100q", c.out)
		}
		c.out, next = c.out[:0], next+1
	}
}

var hotCommands = map[string]string{
	"throttle": "CL.THROTTLE key:%012d 99999 100000 86400",
	"denied":   "CL.THROTTLE key:%012d 0 1 86400",
	"rates":    "CL.THROTTLE key:%012d 99999 1%[1]d 86400",
	"take":     "WEIR.TAKE wide key:%012d COST 2",
	"usage":    "WEIR.USAGE wide key:%012d",
}

func TestACommandAllocatesNothing(t *testing.T) {
	for name, command := range hotCommands {
		answer := pipelines(t, command, 100)
		for range 50 {
			answer()
		}
		if n := testing.AllocsPerRun(100, answer); n != 0 {
			t.Errorf("%s: %v allocations in 100 commands", name, n)
		}
	}
}

func BenchmarkPipelineOf100(b *testing.B) {
	for name, command := range hotCommands {
		b.Run(name, func(b *testing.B) {
			answer := pipelines(b, command, 10_000)
			b.ReportAllocs()
			for b.Loop() {
				answer()
			}
		})
	}
}
