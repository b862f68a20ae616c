//go:build unix && soak

package integration

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/weir/weir/internal/testproc"
)

const (
	wholeRequest = "GET /v1/peek?limit=churn&key=k HTTP/1.1\r\nHost: localhost\r\n\r\n"
	halfRequest  = "POST /v1/batch HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000\r\n\r\n{"
)

// badClients each mistreat one connection, and report if the daemon answers
// with a 5xx or fails to hang up on them.
var badClients = []func(addr string) error{
	connect(awaitHangUp), // says nothing
	connect(func(c *net.TCPConn) error { // stalls in its body
		_, _ = io.WriteString(c, halfRequest)
		return awaitHangUp(c)
	}),
	connect(func(c *net.TCPConn) error { // never finishes its headers
		_, _ = io.WriteString(c, "GET /healthz HTTP/1.1\r\nX-Slow: ")
		return writeUntilHangUp(c, "x", 200*time.Millisecond)
	}),
	connect(func(c *net.TCPConn) error { // never reads
		return writeUntilHangUp(c, strings.Repeat(wholeRequest, 100), 5*time.Millisecond)
	}),
	connect(func(c *net.TCPConn) error { // closes its sending half in mid-request
		_, _ = io.WriteString(c, halfRequest)
		_ = c.CloseWrite()
		return awaitHangUp(c)
	}),
	connect(func(c *net.TCPConn) error { // resets before the answer
		_, _ = io.WriteString(c, wholeRequest)
		return c.SetLinger(0)
	}),
	connect(func(c *net.TCPConn) error { // does not speak HTTP
		_, _ = io.WriteString(c, "\x16\x03\x01 hello\r\n\r\n")
		return awaitHangUp(c)
	}),
}

func connect(mistreat func(*net.TCPConn) error) func(addr string) error {
	return func(addr string) error {
		time.Sleep(100 * time.Millisecond)
		c, err := net.Dial("tcp", addr)
		if err != nil {
			return err
		}
		defer c.Close()
		_ = c.SetDeadline(time.Now().Add(2 * testproc.Patience))
		return mistreat(c.(*net.TCPConn))
	}
}

func awaitHangUp(c *net.TCPConn) error {
	text, err := io.ReadAll(c)
	if bytes.Contains(text, []byte("HTTP/1.1 5")) {
		return fmt.Errorf("a bad client got %q", text)
	}
	return stillOpen(err)
}

func writeUntilHangUp(c *net.TCPConn, text string, pause time.Duration) error {
	for ; ; time.Sleep(pause) {
		if _, err := io.WriteString(c, text); err != nil {
			return stillOpen(err)
		}
	}
}

func stillOpen(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("the daemon never hung up on a bad client: %w", err)
	}
	return nil
}
