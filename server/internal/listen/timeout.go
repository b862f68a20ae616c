package listen

import (
	"errors"
	"os"
	"time"
)

// Timeouts bound how long a client may take, to within a tenth of IO.
//
// fasthttp's own timeouts set deadlines around each request, which costs 5% of
// the daemon's throughput. So a Conn leaves one deadline standing, and only when
// that passes does it look at the clock and at whether it has moved on since.
type Timeouts struct {
	IO   time.Duration // to send a request, or to accept one write of an answer
	Idle time.Duration // between an answer and the next request
}

func (t Timeouts) tick() time.Duration { return t.IO / 10 }

// closingTick is how long a closed listener's connections have to begin a request.
const closingTick = 50 * time.Millisecond

type phase uint8

const (
	fresh phase = iota // before the first byte, which counts as receiving
	receiving
	answering // and after a failed write
	idle
)

func (c *Conn) enter(p phase) {
	c.phase, c.since = p, time.Time{}
	if c.farDeadline {
		c.arm(c.owner.Timeouts.tick())
	}
}

func (c *Conn) arm(d time.Duration) {
	c.farDeadline = d > c.owner.Timeouts.tick()
	_ = c.SetDeadline(time.Now().Add(d)) // fails once closed, as the next call will
	// That may have overwritten the deadline by which the listener wakes a reader.
	if c.Refused() {
		_ = c.SetReadDeadline(time.Now())
	} else if c.owner.Closing() {
		_ = c.SetReadDeadline(time.Now().Add(closingTick))
	}
}

// Idle says that every request so far is answered, and no part of another has
// come. Only the protocol can know: an interim answer, or one to a pipelined
// request, leaves the client still sending.
func (c *Conn) Idle() { c.enter(idle) }

// extend reports whether err is a deadline that passed with time still to
// spare, and if so sets the next.
func (c *Conn) extend(err error) bool {
	if !errors.Is(err, os.ErrDeadlineExceeded) || c.Refused() || c.owner.Closing() && (c.phase == idle || c.phase == fresh) {
		return false
	}
	now, allowed := time.Now(), c.owner.Timeouts.IO
	if c.phase == idle {
		allowed = c.owner.Timeouts.Idle
	}
	if c.since.IsZero() {
		c.since = now
	}
	left := allowed - now.Sub(c.since)
	if left > 0 {
		c.arm(left)
	}
	return left > 0
}

// Read fails with os.ErrDeadlineExceeded once the client has had its time, or lost its place.
func (c *Conn) Read(p []byte) (n int, err error) {
	if len(c.ahead) > 0 {
		n = c.takeAhead(p)
	} else {
		n, err = c.Conn.Read(p)
	}
	for n == 0 && c.extend(err) {
		n, err = c.Conn.Read(p)
	}
	if n > 0 && c.phase == idle {
		c.enter(receiving)
	} else if n > 0 {
		c.phase = receiving
	}
	return n, err
}

// Write fails with os.ErrDeadlineExceeded once the client has had its time.
func (c *Conn) Write(p []byte) (int, error) {
	c.enter(answering)
	n, err := c.Conn.Write(p)
	for err != nil && c.extend(err) {
		if c.owner.ReadAhead > 0 {
			c.readAhead()
			c.arm(c.owner.Timeouts.tick())
		}
		var more int
		more, err = c.Conn.Write(p[n:])
		n += more
	}
	if err == nil {
		c.enter(receiving)
	}
	return n, err
}
