package listen

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func TestTimeouts(t *testing.T) {
	timeouts := Timeouts{IO: 10 * time.Second, Idle: 5 * time.Minute}
	// exchange sends a one-byte request after a pause, and reads the answer.
	exchange := func(c net.Conn, pause time.Duration) {
		time.Sleep(pause)
		_, _ = c.Write([]byte("\n"))
		_, _ = io.ReadFull(c, make([]byte, 2))
	}
	trickle := func(c net.Conn) {
		for _, err := c.Write([]byte("x")); err == nil; _, err = c.Write([]byte("x")) {
			time.Sleep(300 * time.Millisecond)
		}
	}
	for name, c := range map[string]struct {
		client func(net.Conn)
		want   time.Duration
	}{
		"silent":    {func(net.Conn) {}, 10 * time.Second},
		"trickling": {trickle, 10 * time.Second},
		"idle":      {func(c net.Conn) { exchange(c, 0) }, 5 * time.Minute},
		"not reading": {func(c net.Conn) {
			_, _ = c.Write([]byte("\n"))
			_, _ = c.Read(make([]byte, 1))
		}, 10 * time.Second},
		"trickling after a rest": {func(c net.Conn) { exchange(c, 0); time.Sleep(time.Minute); trickle(c) }, 70 * time.Second},
		"busy, then resting, then idle": {func(c net.Conn) {
			for range 600 {
				exchange(c, 100*time.Millisecond)
			}
			exchange(c, 4*time.Minute)
		}, 10 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			conn := &Conn{Conn: near, owner: &Bounded{Timeouts: timeouts}}
			conn.arm(timeouts.tick())
			go c.client(far)
			began, request := time.Now(), make([]byte, 1)
			var err error
			for err == nil {
				if _, err = conn.Read(request); err == nil && request[0] == '\n' {
					_, err = conn.Write([]byte("ok"))
					conn.Idle()
				}
			}
			if took := time.Since(began); !errors.Is(err, os.ErrDeadlineExceeded) || took < c.want || took > c.want+timeouts.tick() {
				t.Errorf("%s: %v after %v, want a timeout after %v", name, err, took, c.want)
			}
			conn.Close()
			time.Sleep(time.Second) // lets the client see the close
		})
	}
}
