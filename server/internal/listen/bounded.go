package listen

import (
	"errors"
	"io"
	"net"
	"net/netip"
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
	Max     int
	Refusal []byte      // sent to a connection beyond Max
	OnError func(error) // told of a failed accept, which is then retried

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
			return &Conn{Conn: raw, Ends: EndsOf(raw), owner: b}, nil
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
		_ = c.SetWriteDeadline(time.Now().Add(lingerTime))
		if _, err := c.Write(b.Refusal); err == nil {
			drain(c)
		}
	}()
}

// Ends are a connection's addresses; both are invalid on a Unix socket.
type Ends struct {
	Peer  netip.Addr
	Local netip.AddrPort
}

// EndsOf returns the addresses of c.
func EndsOf(c net.Conn) Ends {
	if own, ok := c.(*Conn); ok {
		return own.Ends
	}
	peer, _ := c.RemoteAddr().(*net.TCPAddr)
	local, _ := c.LocalAddr().(*net.TCPAddr)
	at := local.AddrPort()
	return Ends{peer.AddrPort().Addr().Unmap(), netip.AddrPortFrom(at.Addr().Unmap(), at.Port())}
}

// Conn is a connection that counts against a Bounded until it is closed.
type Conn struct {
	net.Conn
	Ends
	owner          *Bounded
	linger, closed atomic.Bool
}

// Linger makes Close discard the rest of the request first. Closing with input
// unread resets the connection, and the client would lose the answer.
func (c *Conn) Linger() { c.linger.Store(true) }

// Close frees the connection's place.
func (c *Conn) Close() error {
	if !c.closed.Swap(true) {
		defer c.owner.open.Add(-1)
		if c.linger.Load() {
			drain(c.Conn)
		}
	}
	return c.Conn.Close()
}

func drain(c net.Conn) {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	_ = c.SetReadDeadline(time.Now().Add(lingerTime))
	_, _ = io.Copy(io.Discard, c)
}
