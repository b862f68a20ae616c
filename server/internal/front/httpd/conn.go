package httpd

import (
	"bytes"
	"errors"
	"os"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/internal/listen"
	"github.com/weir/weir/server/internal/traffic"
)

// conn answers the requests of one connection, in order.
type conn struct {
	*listen.Conn
	server  *Server
	in, out buffer

	// These describe the current request.
	keepsBody bool  // its caller is admitted to a route that reads bodies
	taken     int64 // from the room
	last      bool  // the connection ends with its answer
}

func (c *conn) serve() {
	var err error
	for err == nil && !c.last {
		err = c.answerNext()
	}
	if err != nil {
		c.refuseUnreadable(err)
	}
	if _ = c.flush(); c.last {
		c.Ended()
	}
	closing := c.server.listener.Closing()
	if len(c.in.data) > 0 && c.last {
		c.Linger()
	}
	c.in.release()
	c.giveBack()
	// A shutdown waits while the last answers are read, but not for earlier lingering.
	if closing {
		defer c.server.serving.Add(-1)
	} else {
		c.server.serving.Add(-1)
	}
	_ = c.Close()
}

func (c *conn) answerNext() error {
	head, err := c.readHead()
	if err != nil {
		return err
	}
	x := newExchange(c.Conn)
	if err := x.parse(c.in.data[:head]); err != nil {
		return err
	}
	b := body{c, head, head}
	if length := x.ctx.Request.Header.ContentLength(); length > 0 || length == chunked {
		if x, err = c.readBody(x, &b, length); err != nil {
			return err
		}
	}
	c.answer(x, c.in.data[head:b.end])
	x.release()

	c.in.data = c.in.data[b.next:]
	if c.skipLineEnds(); c.in.size() > smallBuffer {
		c.in.resize(smallBuffer)
	}
	// Answers to pipelined requests share a write, while the next is sure to fit.
	idle := len(c.in.data) == 0
	if idle || len(c.out.data) > smallBuffer-1<<10 {
		err = c.flush()
	}
	if c.giveBack(); idle && err == nil {
		c.Idle()
	}
	return err
}

// chunked is fasthttp's length for a chunked body.
const chunked = -1

// readBody returns the exchange to go on with, as it gives up x if it must wait.
func (c *conn) readBody(x *exchange, b *body, length int) (*exchange, error) {
	head := b.end
	arrived := length != chunked && length <= len(c.in.data)-head
	if c.keepsBody = arrived && length <= smallBody || c.server.readsBody(&x.ctx); arrived {
		return x, b.read(length)
	}
	if x.ctx.Request.MayContinue() {
		c.send([]byte("HTTP/1.1 100 Continue\r\n\r\n"), nil, "", nil)
	}
	x.release()
	var err error
	if length == chunked {
		err = b.readChunks()
	} else {
		err = b.read(length)
	}
	if err != nil {
		return nil, err
	}
	x = newExchange(c.Conn)
	return x, x.parse(c.in.data[:head])
}

// answer runs the handler if there is room for its work, and queues its answer.
func (c *conn) answer(x *exchange, body []byte) {
	ctx, room := &x.ctx, &c.server.room
	if len(body) > 0 {
		ctx.Request.SetBodyRaw(body)
	}
	route := c.server.route(ctx)
	figures := c.server.trafficOf(route)
	timing := figures.Begin()
	switch work := int64(min(workPerByte*len(body), maxWork)); {
	case len(body) <= smallBody:
		c.server.handle(ctx, route)
		// Only a report is this long. Making it changed nothing, so it can still be refused.
		if size := len(ctx.Response.Body()); size > smallBuffer && !ctx.IsPost() && !room.take(0, true) {
			x.oversized = true
			refuse(ctx, fasthttp.StatusTooManyRequests, errNoRoom)
		}
	case room.take(work, len(body) > smallBuffer):
		c.server.handle(ctx, route)
		defer room.used.Add(-work)
	default:
		refuse(ctx, fasthttp.StatusTooManyRequests, errNoRoom)
	}
	figures.End(timing, ctx.Response.StatusCode())
	request := &ctx.Request.Header
	if c.last = request.ConnectionClose() || c.server.listener.Closing(); !c.last && !request.IsHTTP11() {
		ctx.Response.Header.Set("Connection", "keep-alive")
	}
	c.respond(&ctx.Response, x.lines, request.IsHead())
}

// refuseUnreadable says why the connection ends, if its client is waiting to hear.
func (c *conn) refuseUnreadable(err error) {
	status := fasthttp.StatusBadRequest
	switch {
	case c.Refused() || len(c.in.data) == 0:
		return
	case errors.Is(err, errLongHead):
		status = fasthttp.StatusRequestHeaderFieldsTooLarge
	case errors.Is(err, errLongBody):
		status = fasthttp.StatusRequestEntityTooLarge
	case errors.Is(err, errNoRoom):
		status = fasthttp.StatusTooManyRequests
	case errors.Is(err, os.ErrDeadlineExceeded):
		status, err = fasthttp.StatusRequestTimeout, errSlow
	default:
		err = errMalformed
	}
	var resp fasthttp.Response
	problem{Message: err.Error()}.write(&resp, status)
	c.server.unrouted.End(traffic.Timing{}, status)
	c.last = true
	c.respond(&resp, nil, bytes.HasPrefix(c.in.data, []byte("HEAD ")))
}

// respond queues an answer, with some further header lines. None may be cached: each is true only for its moment.
func (c *conn) respond(resp *fasthttp.Response, lines []byte, headOnly bool) {
	body := resp.Body()
	if resp.Header.SetContentLength(len(body)); headOnly {
		body = nil
	}
	if c.last {
		resp.SetConnectionClose()
	}
	head := resp.Header.Header()
	c.send(head[:len(head)-len("\r\n")], lines, "Cache-Control: no-store\r\n\r\n", body)
}

func (c *conn) send(head, lines []byte, more string, body []byte) {
	if size := len(c.out.data) + len(head) + len(lines) + len(more) + len(body); size > c.out.size() {
		if c.out.resize(size); size > smallBuffer {
			c.taken += int64(c.out.size())
			c.server.room.used.Add(int64(c.out.size()))
		}
	}
	c.out.data = append(append(append(append(c.out.data, head...), lines...), more...), body...)
}

// flush writes the queued answers. After a failure nothing more is read or answered.
func (c *conn) flush() error {
	if len(c.out.data) == 0 {
		return nil
	}
	_, err := c.Write(c.out.data)
	if c.out.release(); err != nil {
		c.in.data = nil
	}
	return err
}

func (c *conn) take(n int) bool {
	ok := c.server.room.take(int64(n), true)
	if ok {
		c.taken += int64(n)
	}
	return ok
}

// giveBack ends the current request's claims on memory.
func (c *conn) giveBack() {
	if c.taken > 0 {
		c.server.room.used.Add(-c.taken)
	}
	c.taken, c.keepsBody = 0, false
	c.SetBulky(false)
}
