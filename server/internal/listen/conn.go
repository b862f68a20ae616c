package listen

import (
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"time"
)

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

// Conn is a connection that counts against a Bounded until it is closed, and
// keeps its Timeouts. Only Close may be called from a second goroutine.
type Conn struct {
	net.Conn
	Ends
	owner          *Bounded
	linger, closed atomic.Bool

	phase       phase
	since       time.Time // when a deadline first passed in this phase, or zero
	farDeadline bool      // the deadline is further off than a tick
}

// Linger makes Close discard the rest of the request first. Closing with input
// unread resets the connection, and the client would lose the answer.
func (c *Conn) Linger() { c.linger.Store(true) }

// Close stops counting the connection.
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
