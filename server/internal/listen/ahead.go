package listen

import (
	"io"
	"time"
)

// Some clients send a whole pipeline before they read any answer. Once the sockets' buffers
// are full, each side would wait for the other. So a write that is held up takes in what the
// client is sending, as far as Bounded.ReadAhead allows, and Read hands that on later.

const (
	aheadChunk = 64 << 10
	aheadPause = 20 * time.Millisecond // after which the client is taken to have sent all
)

// Ahead returns how many bytes have been set aside for input that was read ahead.
func (b *Bounded) Ahead() int64 { return b.ahead.Load() }

// readAhead overwrites the read deadline. One connection may use half of the listener's allowance.
func (c *Conn) readAhead() {
	b := c.owner
	for full := true; full && c.admitted && int64(len(c.ahead))*aheadChunk < b.ReadAhead/2; {
		if b.ahead.Add(aheadChunk) > b.ReadAhead {
			b.ahead.Add(-aheadChunk)
			return
		}
		chunk := make([]byte, aheadChunk)
		_ = c.SetReadDeadline(time.Now().Add(aheadPause))
		n, _ := io.ReadFull(c.Conn, chunk) // Read will meet any lasting error again
		if full = n == len(chunk); n > 0 {
			c.ahead = append(c.ahead, chunk[:n])
		} else {
			b.ahead.Add(-aheadChunk)
		}
	}
}

// takeAhead moves the oldest input that was read ahead to p.
func (c *Conn) takeAhead(p []byte) int {
	n := copy(p, c.ahead[0])
	if c.ahead[0] = c.ahead[0][n:]; len(c.ahead[0]) == 0 {
		c.ahead[0], c.ahead = nil, c.ahead[1:]
		c.owner.ahead.Add(-aheadChunk)
	}
	return n
}

func (c *Conn) dropAhead() {
	c.owner.ahead.Add(-int64(len(c.ahead)) * aheadChunk)
	c.ahead = nil
}
