package httpd

import (
	"bufio"
	"bytes"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/internal/listen"
)

// exchange is a parsed request and its answer. A connection holds one only while
// it computes, and never while it waits for its client.
type exchange struct {
	*listen.Conn // makes the exchange what ctx.Conn returns
	ctx          fasthttp.RequestCtx
	lines        []byte // header lines of the answer that are written already; see Describe
	oversized    bool   // fasthttp keeps what it has grown, so this one is not reused
}

var exchanges = sync.Pool{New: func() any {
	x := new(exchange)
	x.ctx.Init2(x, nil, false)
	return x
}}

func newExchange(c *listen.Conn) *exchange {
	x := exchanges.Get().(*exchange)
	x.Conn = c
	x.ctx.Response.Header.SetNoDefaultContentType(true)
	return x
}

func (x *exchange) release() {
	if x.oversized || len(x.ctx.Response.Body()) > maxWork {
		return
	}
	x.Conn, x.lines = nil, x.lines[:0]
	x.ctx.Request.Reset()
	x.ctx.Response.Reset()
	exchanges.Put(x)
}

// headReader is the bufio.Reader that fasthttp parses from.
type headReader struct {
	bufio.Reader
	source bytes.Reader
}

var headReaders = sync.Pool{New: func() any { return &headReader{Reader: *bufio.NewReaderSize(nil, maxHeaderBytes)} }}

// parse reads a whole request line and its headers.
func (x *exchange) parse(head []byte) error {
	r, h := headReaders.Get().(*headReader), &x.ctx.Request.Header
	r.source.Reset(head)
	r.Reset(&r.source)
	// Bytes left over mean that the parser saw another end of the head than readHead.
	valid := h.Read(&r.Reader) == nil && r.Buffered() == 0
	r.source.Reset(nil)
	headReaders.Put(r)
	x.oversized = len(head) > 2*smallBuffer || len(head) > 1<<10 && bytes.Count(head, []byte{'\n'}) > 100
	switch {
	case !valid || len(x.ctx.URI().PathOriginal()) == 0:
		return errMalformed
	case h.ContentLength() > maxBodyBytes:
		return errLongBody
	}
	return nil
}
