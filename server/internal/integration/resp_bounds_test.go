//go:build unix && integration

package integration

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/testproc"
)

func (d *respDaemon) dial() net.Conn {
	c := must(net.Dial("tcp", d.addr))(d.t)
	check(d.t, c.SetDeadline(time.Now().Add(testproc.Patience)))
	d.t.Cleanup(func() { c.Close() })
	return c
}

func sendUntilRefused(c net.Conn, text string, times int) (err error) {
	for i := 0; i < times && err == nil; i++ {
		_, err = io.WriteString(c, text)
	}
	return err
}

// countLines reads until the connection ends.
func countLines(c net.Conn) (lines int) {
	for buffer := make([]byte, 64<<10); ; {
		n, err := c.Read(buffer)
		if lines += bytes.Count(buffer[:n], []byte{'\n'}); err != nil {
			return lines
		}
	}
}

// abused starts a daemon with a cap on its memory, and a client that must be served until the test ends.
func abused(t *testing.T, mebibytes int64) *respDaemon {
	d := serveRESP(t, "")
	d.CapMemory(mebibytes << 20)
	c := d.client()
	bystander := startLoad(t, 1, func(int) error {
		time.Sleep(5 * time.Millisecond)
		return c.Do(t.Context(), "CL.THROTTLE", "bystander", 1000, 1000, 1).Err()
	})
	d.Await("the bystander to be served", func() bool { return bystander.steps.Load() > 0 })
	t.Cleanup(func() {
		_, peak := d.Memory()
		t.Logf("the peak was %d MiB, and the bystander was served %d times", peak>>20, bystander.steps.Load())
		if err := bystander.stop(); err != nil && !errors.Is(err, t.Context().Err()) {
			t.Errorf("the bystander got %v", err)
		}
	})
	return d
}

func TestIntegrationMalformedCommandsAreRefusedAtOnce(t *testing.T) {
	d := abused(t, 100)
	for _, text := range []string{
		"*1\r\n$2147483648\r\n", "*1\r\n$536870912\r\n", "*9223372036854775807\r\n", "*2\r\n$4\r\nECHO\r\n$-5\r\n",
		strings.Repeat("*1\r\n", 250_000), strings.Repeat("x", 1<<20), "*999999\r\n" + strings.Repeat("$0\r\n\r\n", 200_000),
	} {
		for range 20 {
			c := d.dial()
			check(t, sendUntilRefused(c, text, 1))
			if reply := string(must(io.ReadAll(c))(t)); !strings.HasPrefix(reply, "-ERR Protocol error: ") {
				t.Fatalf("%.30q: got %q", text, reply)
			}
			c.Close()
		}
	}
}

func TestIntegrationAWebPageSpendsNothingOverRESP(t *testing.T) {
	d := serveRESP(t, "")
	for _, method := range []string{"POST", "GET", "OPTIONS", "PUT", "PING"} {
		req := must(http.NewRequest(method, "http://"+d.addr+"/", strings.NewReader("\r\nCL.THROTTLE k 9 1 3600\r\n")))(t)
		req.Header.Set("Origin", "https://example.com")
		if resp, err := roundTrip(new(http.Transport), req); err == nil {
			t.Errorf("%s: got %+v", method, resp)
		}
	}
	wantReply(t, d.client(), "CL.THROTTLE k 9 1 3600 0", "0,10,10")
}

// flood sends batches of commands while it reads their answers, and returns how many lines those had.
func (d *respDaemon) flood(batches int, batch func(i int) string) (lines int) {
	c := d.dial()
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for i := range batches {
			if err := sendUntilRefused(c, batch(i), 1); err != nil {
				d.t.Error(err)
				return
			}
		}
		_ = c.(*net.TCPConn).CloseWrite()
	})
	return countLines(c)
}

func TestIntegrationAnEndlessPipelineTakesNoMemory(t *testing.T) {
	d, batch := abused(t, 80), strings.Repeat("CL.THROTTLE k 9 1 1\r\n", 1000)
	if lines := d.flood(5000, func(int) string { return batch }); lines != 5000*1000*6 {
		t.Errorf("got %d lines for five million calls", lines)
	}
	if lines := d.flood(5000, func(i int) string { return []string{"MULTI\r\n", batch}[min(i, 1)] }); lines != 1+4999*1000 {
		t.Errorf("got %d lines for a transaction that never ends", lines)
	}
}

func TestIntegrationANewRateWithEveryCall(t *testing.T) {
	const batches, size = 300, 1000
	lines := abused(t, 200).flood(batches, func(i int) string {
		var text []byte
		for n := i * size; n < (i+1)*size; n++ {
			text = fmt.Appendf(text, "CL.THROTTLE k%d %d %d 60\r\nWEIR.TAKE default k%[1]d RATE %[3]d/min\r\n", n%100, n, n+1)
		}
		return string(text)
	})
	if lines != batches*size*(6+7) {
		t.Errorf("got %d lines", lines)
	}
}

func TestIntegrationClientsThatNeverReadAreDropped(t *testing.T) {
	d := abused(t, 150)
	var clients sync.WaitGroup
	for range 20 {
		c := d.dial()
		clients.Go(func() {
			if err := sendUntilRefused(c, strings.Repeat("COMMAND\r\n", 10_000), 1<<20); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("the client was not dropped: %v", err)
			}
		})
	}
	clients.Wait()
	d.Await("only the bystander to be left", func() bool { return d.Metric("weir_connections", `listener="resp"`) == 1 })
}

// go-redis, like redis-py, reads no answer until it has sent the last command.
func TestIntegrationAHugePipeline(t *testing.T) {
	const calls = 100_000
	socket := filepath.Join(t.TempDir(), "s") // its buffers are smaller than TCP's
	testproc.Serve(t, "--resp", "unix:"+socket)
	c := redis.NewClient(&redis.Options{Network: "unix", Addr: socket, MaxRetries: -1, ReadTimeout: testproc.Patience})
	defer c.Close()
	p := c.Pipeline()
	var last *redis.Cmd
	for range calls {
		last = p.Do(t.Context(), "CL.THROTTLE", "k", 999_999_999, 1, 1)
	}
	must(p.Exec(t.Context()))(t)
	left := must(last.Int64Slice())(t)[2]
	if used := 1e9 - left; used > calls || used < calls-60 {
		t.Errorf("%d units are used after %d calls", used, calls)
	}
}
