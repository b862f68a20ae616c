package listen

import (
	"errors"
	"net"
	"sync/atomic"
	"time"
)

const (
	lingerTime  = 500 * time.Millisecond
	maxRefusing = 256 // refused connections that may linger at once
)

// Bounded is a listener that holds at most Max connections. It yields *Conn.
type Bounded struct {
	net.Listener
	Max      int
	Timeouts Timeouts
	Refusal  []byte      // sent to a connection beyond Max
	OnError  func(error) // told of a failed accept, which is then retried

	open, refusing, refused atomic.Int64
}

// Open returns the number of connections being served.
func (b *Bounded) Open() int64 { return b.open.Load() }

// Refused returns the number of connections turned away so far.
func (b *Bounded) Refused() int64 { return b.refused.Load() }

// Accept fails only once the listener is closed: running out of descriptors
// passes, and must not end the daemon.
func (b *Bounded) Accept() (net.Conn, error) {
	for {
		raw, err := b.Listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil, err
		case err != nil:
			b.OnError(err)
			time.Sleep(100 * time.Millisecond)
		case b.open.Load() >= int64(b.Max):
			b.refuse(raw)
		default:
			b.open.Add(1)
			c := &Conn{Conn: raw, Ends: EndsOf(raw), owner: b}
			c.arm(b.Timeouts.tick())
			return c, nil
		}
	}
}

func (b *Bounded) refuse(c net.Conn) {
	b.refused.Add(1)
	if b.refusing.Load() >= maxRefusing {
		c.Close()
		return
	}
	b.refusing.Add(1)
	go func() {
		defer b.refusing.Add(-1)
		defer c.Close()
		// Clients discard an answer that comes before their request.
		_ = c.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = c.Read(make([]byte, 1))
		_ = c.SetWriteDeadline(time.Now().Add(lingerTime))
		if _, err := c.Write(b.Refusal); err == nil {
			drain(c)
		}
	}()
}
