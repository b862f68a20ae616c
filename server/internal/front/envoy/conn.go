package envoy

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials"

	"github.com/weir/weir/server/internal/listen"
)

// acceptor yields each connection as a *conn.
type acceptor struct {
	*listen.Bounded
	room *room
}

func (a acceptor) Accept() (net.Conn, error) {
	accepted, err := a.Bounded.Accept()
	if err != nil {
		return nil, err
	}
	seat := accepted.(*listen.Conn)
	c := &conn{Conn: seat.Conn, seat: seat, room: a.room}
	a.room.enter(c)
	return c, nil
}

// conn is a connection that gRPC reads and writes from two goroutines. A listen.Conn belongs
// to one, so here it is only the seat that counts against the cap, and the bytes bypass it.
type conn struct {
	net.Conn
	room *room

	greeting, admitted atomic.Bool
	held               atomic.Int64 // of the room

	mu     sync.Mutex // guards seat and closed
	seat   *listen.Conn
	closed bool
}

// AuthType makes a conn the AuthInfo of its calls, which is how they find it.
func (*conn) AuthType() string { return "weir" }

// admit notes that the client has shown its right to be served.
func (c *conn) admit() {
	if c.admitted.Load() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.admitted.Store(true); !c.closed {
		c.seat.Admit()
	}
}

// SetDeadline is called by gRPC before the greeting, and with no time after it.
func (c *conn) SetDeadline(t time.Time) error {
	c.greeting.Store(!t.IsZero())
	err := c.Conn.SetDeadline(t)
	if t.IsZero() {
		err = c.SetWriteDeadline(time.Now().Add(ioTimeout))
	}
	return errors.Join(err, c.heedRefusal())
}

// heedRefusal follows a change of the deadline, which may have undone the one by which the listener wakes a reader.
func (c *conn) heedRefusal() error {
	if c.seat.Refused() {
		return c.SetReadDeadline(time.Now())
	}
	return nil
}

// Read outlasts the deadline that the listener sets as it closes, since gRPC
// would drop the calls in flight along with the reader.
func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	for n == 0 && errors.Is(err, os.ErrDeadlineExceeded) && !c.greeting.Load() && !c.seat.Refused() {
		if err = errors.Join(c.SetReadDeadline(time.Time{}), c.heedRefusal()); err == nil {
			n, err = c.Conn.Read(p)
		}
	}
	return n, err
}

// Write gives up on a client that does not read, after between one and two ioTimeouts. It sets
// a new deadline only when the last has passed, which is cheaper than one for each write.
func (c *conn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil && errors.Is(err, os.ErrDeadlineExceeded) && c.SetWriteDeadline(time.Now().Add(ioTimeout)) == nil {
		var more int
		more, err = c.Conn.Write(p[n:])
		n += more
	}
	return n, err
}

// Close may be called from any goroutine, and again.
func (c *conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return net.ErrClosed
	}
	c.closed = true
	c.room.leave(c)
	err := c.Conn.Close() // first, so that the seat has no refusal to wait for
	_ = c.seat.Close()
	return err
}

// handshaker secures a conn or not, as its credentials do, and then meters it.
type handshaker struct {
	credentials.TransportCredentials
	certifies bool // only a client with a certificate gets through
	failures  *complaint
}

func (h handshaker) ServerHandshake(accepted net.Conn) (net.Conn, credentials.AuthInfo, error) {
	c := accepted.(*conn)
	plain, _, err := h.TransportCredentials.ServerHandshake(c)
	if err != nil {
		if !errors.Is(err, io.EOF) { // a probe that only connects
			h.failures.log(c.RemoteAddr(), err)
		}
		return nil, nil, err
	}
	if h.certifies {
		c.admit()
	}
	return newMeter(plain, c), c, nil
}
