package resp

import (
	"errors"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/weir/weir/server/internal/front/httpapi/wire"
	"github.com/weir/weir/server/internal/listen"
	"github.com/weir/weir/server/internal/service"
	"github.com/weir/weir/server/internal/traffic"
)

// closingTime is how long a pipeline that is under way at a shutdown may go on.
const closingTime = time.Second

// conn answers the commands of one connection, in order.
type conn struct {
	*listen.Conn
	server   *Server
	*scratch // nil while it waits for its client

	skipper     skipper
	transaction transaction
	last        bool      // nothing more is answered
	closingAt   time.Time // set once it has seen that the listener is closed

	id                   int64
	name                 string
	database             int
	authenticated, resp3 bool
}

// scratch is the memory that answering takes.
type scratch struct {
	out      []byte
	args     [maxArgs][]byte
	params   wire.Params
	pipeline service.Pipeline
	runs     []run // of the pipeline's calls
}

var (
	buffers   = sync.Pool{New: func() any { return new([bufferSize]byte) }}
	scratches = sync.Pool{New: func() any { return new(scratch) }}

	errTooLarge = service.Errorf(service.TooLarge, "the command has more than %d KiB or %d words", bufferSize>>10, maxArgs)
	errPanic    = service.Errorf(service.Internal, "the daemon failed on this command; its log has the cause")
	errSlow     = &refusal{"ERR", "the rest of the command did not come in time", 408}
)

func (c *conn) serve() {
	buffer := buffers.Get().(*[bufferSize]byte)
	unanswered := c.answerAll(buffer[:])
	buffers.Put(buffer)
	c.endTransaction()
	if c.last {
		c.Ended()
	}
	if unanswered {
		c.Linger()
	}
	// A shutdown waits while the last answers are read, but not for earlier lingering.
	if c.server.listener.Closing() {
		defer c.server.serving.Add(-1)
	} else {
		c.server.serving.Add(-1)
	}
	_ = c.Close()
}

// answerAll returns when the connection is to end, and reports whether its client was still sending.
func (c *conn) answerAll(buffer []byte) (unanswered bool) {
	held := 0       // bytes at the start of buffer, which are part of a command
	filled := false // by the last read, so that more is likely to be waiting
	for {
		if c.outOfTime() {
			c.last = true
			return true
		} else if c.last {
			return filled || c.midway(held)
		}
		if !c.midway(held) {
			c.Idle()
		}
		n, err := c.Read(buffer[held:])
		if err != nil {
			if errors.Is(err, os.ErrDeadlineExceeded) && !c.Refused() && c.midway(held) {
				_, _ = c.Write(c.server.appendRefusal(nil, nil, errSlow))
			}
			return filled && c.server.listener.Closing()
		}
		filled = held+n == len(buffer)
		c.scratch = scratches.Get().(*scratch)
		held = copy(buffer, c.answer(buffer[:held+n]))
		c.send()
		scratches.Put(c.scratch)
		c.scratch = nil
	}
}

// midway reports whether the client owes the rest of something that ties up the connection.
func (c *conn) midway(held int) bool { return held > 0 || c.skipper.active() || c.transaction.bulky() }

// outOfTime reports whether a shutdown ends the connection here.
func (c *conn) outOfTime() bool {
	if !c.server.listener.Closing() {
		return false
	}
	if c.closingAt.IsZero() {
		c.closingAt = time.Now().Add(closingTime)
	}
	return time.Now().After(c.closingAt)
}

// answer answers the whole commands in in, and returns the rest.
func (c *conn) answer(in []byte) (rest []byte) {
	rest = in
	defer c.survivePanic()
	for len(in) > 0 && !c.last {
		n, err := c.answerNext(in)
		if in = in[n:]; errors.Is(err, errIncomplete) {
			break
		} else if err != nil {
			c.refuse(nil, err)
			c.last = true
		}
		c.sendIfFull()
	}
	c.flush()
	return in
}

// answerNext returns how much of in it has dealt with. An error is errIncomplete or a protocolError.
func (c *conn) answerNext(in []byte) (n int, err error) {
	if !c.skipper.active() {
		args, n, err := parse(in, c.args[:0])
		if err == nil && len(args) > 0 {
			c.dispatch(args)
		}
		if err == nil || !errors.Is(err, errManyArgs) && (!errors.Is(err, errIncomplete) || len(in) < bufferSize) {
			return n, err
		}
	}
	if n, err = c.skipper.skip(in); err == nil {
		c.reject(nil, errTooLarge)
	}
	return n, err
}

// survivePanic ends the connection, since it is unknown which of its commands were carried out.
func (c *conn) survivePanic() {
	if cause := recover(); cause != nil {
		c.server.options.Panics.Add(1)
		c.server.options.Log.Error("a command panicked", "panic", cause, "stack", string(debug.Stack()))
		c.scratch, c.last = &scratch{out: c.server.appendRefusal(c.out, nil, errPanic)}, true
	}
}

// refuse answers a command, which is nil if it is unknown, with an error.
func (c *conn) refuse(cmd *command, err error) {
	c.flush()
	c.out = c.server.appendRefusal(c.out, cmd, err)
}

func (s *Server) appendRefusal(dst []byte, cmd *command, err error) []byte {
	r, route := refusalOf(err), s.other
	if cmd != nil {
		route = cmd.route
	}
	route.End(traffic.Timing{}, r.status)
	return appendError(dst, r)
}

// sendIfFull bounds the answers that are kept, as a short command can have a long one.
func (c *conn) sendIfFull() {
	if len(c.out) >= bufferSize {
		c.send()
	}
}

// send writes the answers so far. No more is carried out until the client has made room for them.
func (c *conn) send() {
	if len(c.out) == 0 {
		return
	}
	if _, err := c.Write(c.out); err != nil {
		c.last = true
	}
	c.out = c.out[:0]
}
