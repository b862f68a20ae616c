package httpd

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/weir/weir/internal/view"
)

// The reasons why a request cannot be read. Each ends its connection.
var (
	errMalformed = errors.New("the request is not valid HTTP/1.1")
	errLongHead  = fmt.Errorf("the request line and headers exceed %d bytes or %d lines", maxHeaderBytes, maxHeaderLines)
	errLongBody  = fmt.Errorf("the body exceeds %d bytes", maxBodyBytes)
	errSlow      = fmt.Errorf("the request did not arrive within %v", ioTimeout)
	errNoRoom    = errors.New("the daemon is at its limit of memory for large requests and answers")
)

const (
	minRead      = 512
	maxChunkLine = 4 << 10
)

// fill sends the answers that are waiting, and then reads some more input. The
// buffer grows only when what has arrived fills it. It reads less than a
// smallBuffer beyond the want bytes that the request is known to lack, so what is
// left after a request always fits in one.
func (c *conn) fill(want int) error {
	if err := c.flush(); err != nil {
		return err
	}
	in := &c.in
	if size := in.size(); size-len(in.data) < minRead {
		grown := smallBuffer << class(max(2*size, min(8*size, len(in.data)+want)))
		if c.keepsBody && !c.take(grown-size) {
			return errNoRoom
		} else if !c.keepsBody && size > 0 {
			c.SetBulky(true)
		}
		in.resize(grown)
	} else if cap(in.data) < size {
		in.data = append((*in.array)[:0], in.data...)
	}
	free := in.data[len(in.data):cap(in.data)]
	n, err := c.Read(free[:min(len(free), max(want, smallBuffer))])
	if in.data = in.data[:len(in.data)+n]; n > 0 {
		return nil
	}
	return err
}

// readHead returns the length of the request line and headers, which start c.in.
func (c *conn) readHead() (int, error) {
	const end = "\r\n\r\n"
	for searched, checked := 0, false; ; {
		c.skipLineEnds()
		data := c.in.data[:min(len(c.in.data), maxHeaderBytes)]
		if i := bytes.Index(data[searched:], []byte(end)); i >= 0 {
			n := searched + i + len(end)
			if n > maxHeaderLines && bytes.Count(data[:n], []byte{'\n'}) > maxHeaderLines {
				return 0, errLongHead
			}
			return n, nil
		}
		if len(data) == maxHeaderBytes {
			return 0, errLongHead
		}
		// Another protocol's client should not have to wait for the timeout.
		if i := bytes.IndexByte(data[searched:], '\n'); i >= 0 && !checked {
			if checked = true; !bytes.Contains(data[:searched+i], []byte(" HTTP/")) {
				return 0, errMalformed
			}
		}
		searched = max(0, len(data)-len(end))
		if err := c.fill(0); err != nil {
			return 0, err
		}
	}
}

// skipLineEnds passes the blank lines that some clients send between requests.
func (c *conn) skipLineEnds() {
	for len(c.in.data) > 0 && (c.in.data[0] == '\r' || c.in.data[0] == '\n') {
		c.in.data = c.in.data[1:]
	}
}

// body gathers a request's body in its connection's input, right after the head,
// or passes over it unless the connection keepsBody.
type body struct {
	c    *conn
	end  int // of what has been gathered
	next int // the first byte that has not been looked at
}

func (b *body) fill(want int) error {
	in := &b.c.in
	in.data, b.next = append(in.data[:b.end], in.data[b.next:]...), b.end
	return b.c.fill(want)
}

func (b *body) read(n int) error {
	for {
		data := b.c.in.data
		some := min(n, len(data)-b.next)
		if b.c.keepsBody {
			b.end += copy(data[b.end:], data[b.next:b.next+some])
		}
		if b.next, n = b.next+some, n-some; n == 0 {
			return nil
		}
		if err := b.fill(n); err != nil {
			return err
		}
	}
}

// readChunks reads a chunked body. Trailers are dropped.
func (b *body) readChunks() error {
	for left := uint64(maxBodyBytes); ; {
		line, err := b.readLine()
		if err != nil {
			return err
		}
		digits, _, _ := bytes.Cut(line, []byte{';'})
		size, err := strconv.ParseUint(view.String(bytes.TrimRight(digits, " \t")), 16, 64)
		switch {
		case err != nil:
			return errMalformed
		case size > left:
			return errLongBody
		case size == 0:
			return b.readBlankLine(maxHeaderLines)
		}
		left -= size
		if err := b.read(int(size)); err != nil {
			return err
		}
		if err := b.readBlankLine(1); err != nil {
			return err
		}
	}
}

// readBlankLine passes a blank line, which must be among the next so many. Those
// before it must be trailers, or the next request would be taken for some.
func (b *body) readBlankLine(within int) error {
	for range within {
		line, err := b.readLine()
		if len(line) == 0 {
			return err
		}
		if name, _, ok := bytes.Cut(line, []byte{':'}); !ok || len(name) == 0 || bytes.ContainsAny(name, " \t") {
			break
		}
	}
	return errMalformed
}

func (b *body) readLine() ([]byte, error) {
	for {
		rest := b.c.in.data[b.next:]
		rest = rest[:min(len(rest), maxChunkLine)]
		if i := bytes.IndexByte(rest, '\n'); i > 0 && bytes.IndexByte(rest[:i], '\r') == i-1 {
			b.next += i + 1
			return rest[:i-1], nil
		} else if i >= 0 || len(rest) == maxChunkLine {
			return nil, errMalformed
		}
		if err := b.fill(0); err != nil {
			return nil, err
		}
	}
}
