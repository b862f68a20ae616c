package listen

import (
	"net"
	"net/netip"
	"sync/atomic"
	"time"
)

const (
	requestWait = 500 * time.Millisecond // for a refused connection's first byte
	lingerTime  = 5 * time.Second        // above the shipped proxy files' timeouts
)

// Ends are a connection's addresses; both are invalid on a Unix socket.
type Ends struct {
	Peer  netip.Addr
	Local netip.AddrPort
}

// EndsOf returns the addresses of c.
func EndsOf(c net.Conn) Ends {
	if own, ok := c.(interface{ ends() Ends }); ok {
		return own.ends()
	}
	peer, _ := c.RemoteAddr().(*net.TCPAddr)
	local, _ := c.LocalAddr().(*net.TCPAddr)
	at := local.AddrPort()
	return Ends{peer.AddrPort().Addr().Unmap(), netip.AddrPortFrom(at.Addr().Unmap(), at.Port())}
}

// Conn is a connection that counts against a Bounded until it is closed, and
// keeps its Timeouts. It belongs to one goroutine.
type Conn struct {
	net.Conn
	Ends
	owner *Bounded

	place, bulk      place       // guarded by owner.mu
	refused, hurried atomic.Bool // set under owner.mu, before the deadline that wakes the goroutine

	admitted, bulky, ended, linger, closed bool

	ahead [][]byte // input for Read; see ahead.go

	phase       phase
	since       time.Time // when a deadline first passed in this phase, or zero
	farDeadline bool      // the deadline is further off than a tick
}

func (c *Conn) ends() Ends { return c.Ends }

// Admit notes that the client has shown its right to be served, so that no
// newcomer takes its place.
func (c *Conn) Admit() {
	if c.admitted {
		return
	}
	c.admitted = true
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	if !c.refused.Load() {
		c.place.move(c, &c.owner.admitted)
	}
}

// SetBulky says whether the connection holds a large buffer on its client's mere
// word. Only so many may, and one more costs the oldest its place.
func (c *Conn) SetBulky(bulky bool) {
	if c.bulky == bulky {
		return
	}
	c.bulky = bulky
	b := c.owner
	b.mu.Lock()
	defer b.mu.Unlock()
	if !bulky || c.refused.Load() {
		c.bulk.move(c, nil)
		return
	}
	if c.bulk.move(c, &b.bulky); b.bulky.Len() > b.maxBulky() {
		b.refuse(oldest(&b.bulky))
	}
}

// Refused reports whether the connection has lost its place. Close tells the client.
func (c *Conn) Refused() bool { return c.refused.Load() }

// Ended notes that the client has had its last answer, so no refusal must follow.
func (c *Conn) Ended() { c.ended = true }

// Linger makes Close discard the rest of the request first. Closing with input
// unread resets the connection, and the client would lose the answer.
func (c *Conn) Linger() { c.linger = true }

// Close gives up the connection's place, and sends the refusal if it had lost it.
func (c *Conn) Close() error {
	if c.closed {
		return net.ErrClosed
	}
	c.closed = true
	c.dropAhead()
	b := c.owner
	b.mu.Lock()
	refused := c.refused.Load()
	if !refused {
		b.dismiss(c)
	}
	b.mu.Unlock()

	if refused && !c.ended && c.phase != answering {
		c.sendRefusal()
	}
	if refused || c.linger {
		c.drain()
	}
	b.mu.Lock()
	c.place.move(c, nil)
	b.mu.Unlock()
	return c.Conn.Close()
}

func (c *Conn) sendRefusal() {
	// Clients discard an answer that comes before their request.
	if c.phase != receiving && c.wait(requestWait) {
		_, _ = c.Conn.Read(make([]byte, 1))
	}
	_ = c.SetWriteDeadline(time.Now().Add(requestWait))
	_, _ = c.Conn.Write(c.owner.Refusal)
}

func (c *Conn) drain() {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	if !c.wait(lingerTime) {
		return
	}
	for discard := make([]byte, 2<<10); ; {
		if _, err := c.Conn.Read(discard); err != nil {
			return
		}
	}
}

// wait sets the read deadline of a leaving connection, and reports whether it may use it.
func (c *Conn) wait(d time.Duration) bool {
	_ = c.SetReadDeadline(time.Now().Add(d))
	return !c.hurried.Load() && (c.linger || !c.owner.Closing())
}

// hurry ends a leaving connection's waits. It still sends its refusal.
func (c *Conn) hurry() {
	c.place.move(c, nil)
	c.hurried.Store(true)
	_ = c.SetReadDeadline(time.Now())
}
