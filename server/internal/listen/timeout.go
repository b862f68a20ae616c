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

type phase uint8

const (
	receiving phase = iota // also before the first byte of a new connection
	answering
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
}

// extend reports whether err is a deadline that passed with time still to
// spare, and if so sets the next.
func (c *Conn) extend(err error) bool {
	if !errors.Is(err, os.ErrDeadlineExceeded) {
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

// Read fails with os.ErrDeadlineExceeded once the client has had its time.
func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	for n == 0 && c.extend(err) {
		n, err = c.Conn.Read(p)
	}
	if n > 0 && c.phase == idle {
		c.enter(receiving)
	}
	return n, err
}

// Write fails with os.ErrDeadlineExceeded once the client has had its time.
func (c *Conn) Write(p []byte) (int, error) {
	c.enter(answering)
	n, err := c.Conn.Write(p)
	for err != nil && c.extend(err) {
		var more int
		more, err = c.Conn.Write(p[n:])
		n += more
	}
	c.enter(idle)
	return n, err
}
