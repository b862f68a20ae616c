package link

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxDirectWrite fits in any socket's empty buffer, so writing it cannot block.
	maxDirectWrite = 4 << 10
	// maxBacklog bounds the bytes that wait for a server which has stopped reading.
	maxBacklog = 32 << 20
	// keptBuffer is the largest buffer that is used again.
	keptBuffer = 1 << 20
)

// A conn is one connection, with any number of requests in flight. Redis answers in order, so the
// next reply is always for the oldest of them.
type conn struct {
	socket net.Conn
	made   time.Time
	wake   chan struct{} // tells writeLoop that there is a backlog
	dead   chan struct{} // closed once the socket has failed or been closed

	mu      sync.Mutex
	backlog []byte    // commands that are yet to be written
	spare   []byte    // the backlog before it
	writing bool      // one goroutine is writing, and will see to the backlog
	waiting []*answer // for each command without a reply, oldest first; nil if nobody wants it
	replies int64     // so far
	// loaded are the digests of the scripts whose source has been sent. Commands run in order, so a later request
	// can name one at once.
	loaded map[string]bool
	closed bool
}

// A flight is the requests of one caller. It has its own room for their answers, since those may
// come after the caller has gone.
type flight struct {
	answers   []answer
	left      atomic.Int64
	landed    chan struct{} // closed when none is left
	abandoned atomic.Bool   // the caller's time has run out
}

type answer struct {
	flight *flight
	asking bool // to an ASKING, which goes before a request
	text   string
	err    error
	ready  atomic.Bool // publishes text and err
}

func (a *answer) set(text string, err error) {
	if a == nil {
		return
	}
	a.text, a.err = text, err
	a.ready.Store(true)
	if a.flight.left.Add(-1) == 0 {
		close(a.flight.landed)
	}
}

func newConn(socket net.Conn, running *sync.WaitGroup) *conn {
	c := &conn{socket: socket, made: time.Now(), wake: make(chan struct{}, 1), dead: make(chan struct{}), loaded: map[string]bool{}}
	running.Go(c.readLoop)
	running.Go(c.writeLoop)
	return c
}

var errClosed = errors.New("the connection is closed")

// send returns without waiting for Redis. After an error nothing has been sent.
func (c *conn) send(requests []*Request, asking bool) (*flight, error) {
	f := &flight{answers: make([]answer, len(requests)), landed: make(chan struct{})}
	f.left.Store(int64(len(requests)))
	c.mu.Lock()
	if closed := c.closed; closed || len(c.backlog) > maxBacklog {
		c.mu.Unlock()
		if closed {
			return nil, errClosed
		}
		return nil, ErrUnsent
	}
	idle := len(c.waiting) == 0
	for i, r := range requests {
		if asking {
			c.backlog, c.waiting = append(c.backlog, askingCommand...), append(c.waiting, &answer{flight: f, asking: true})
			f.left.Add(1)
		}
		loaded := c.loaded[r.Script.Digest]
		if !loaded {
			c.loaded[r.Script.Digest] = true
		}
		f.answers[i].flight = f
		c.backlog, c.waiting = appendRequest(c.backlog, r, !loaded), append(c.waiting, &f.answers[i])
	}
	c.flush(idle)
	return f, nil
}

// heartbeat keeps an idle connection open, and shows whether anything still answers on it.
func (c *conn) heartbeat() {
	c.mu.Lock()
	if !c.closed {
		c.backlog, c.waiting = append(c.backlog, heartbeatCommand...), append(c.waiting, nil)
	}
	c.flush(false)
}

// flush has the backlog written, and releases c.mu. A caller on an idle connection writes it, which
// saves waking a goroutine. Any other leaves it to writeLoop, so that no caller blocks on a full
// socket, and those who come meanwhile share one write.
func (c *conn) flush(idle bool) {
	if !c.writing {
		c.writing = true
		if idle && len(c.backlog) <= maxDirectWrite {
			c.write()
		}
		if c.writing = len(c.backlog) > 0; c.writing {
			c.wake <- struct{}{}
		}
	}
	c.mu.Unlock()
}

func (c *conn) writeLoop() {
	for {
		select {
		case <-c.dead:
			return
		case <-c.wake:
		}
		c.mu.Lock()
		for len(c.backlog) > 0 {
			c.write()
		}
		c.writing = false
		c.mu.Unlock()
	}
}

// write sends the backlog. c.mu is held, and released meanwhile.
func (c *conn) write() {
	out := c.backlog
	c.backlog, c.spare = c.spare[:0], nil
	c.mu.Unlock()
	if _, err := c.socket.Write(out); err != nil {
		c.close(err)
	}
	c.mu.Lock()
	if cap(out) <= keptBuffer {
		c.spare = out
	}
}

func (c *conn) readLoop() {
	r := bufio.NewReaderSize(c.socket, 32<<10)
	var askingRefused error // ASKING's error, which explains that of the request after it
	for {
		text, refused, err := readReply(r)
		c.mu.Lock()
		if err != nil || len(c.waiting) == 0 {
			c.mu.Unlock()
			c.close(cmp.Or(err, errors.New("a reply to no command")))
			return
		}
		a := c.waiting[0]
		c.waiting[0], c.waiting = nil, c.waiting[1:]
		c.replies++
		if refused {
			if err = Refusal(text); Refusal(text).code() == "NOSCRIPT" {
				clear(c.loaded)
			}
			text, err = "", cmp.Or(askingRefused, err)
		}
		c.mu.Unlock()
		if askingRefused = nil; a != nil && a.asking {
			askingRefused = err
		}
		a.set(text, err)
	}
}

// progress returns the replies so far, and whether more are due.
func (c *conn) progress() (replies int64, due bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.replies, len(c.waiting) > 0
}

// close fails the requests in flight.
func (c *conn) close(cause error) {
	c.mu.Lock()
	waiting, closed := c.waiting, c.closed
	c.waiting, c.backlog, c.closed = nil, nil, true
	c.mu.Unlock()
	if closed {
		return
	}
	close(c.dead)
	err := fmt.Errorf("%w: %w", ErrUnanswered, cause)
	for _, a := range waiting {
		a.set("", err)
	}
	_ = c.socket.SetDeadline(time.Now()) // or closing TLS waits for a server that is not reading
	_ = c.socket.Close()
}

// drain closes the connection once its requests have been answered, or their callers have gone.
func (c *conn) drain(timeout time.Duration) {
	for end := time.Now().Add(timeout); c.awaited() && time.Now().Before(end); {
		time.Sleep(time.Millisecond)
	}
	c.close(errClosed)
}

func (c *conn) awaited() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.waiting, func(a *answer) bool { return a != nil && !a.flight.abandoned.Load() })
}

func (c *conn) alive() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.closed
}
