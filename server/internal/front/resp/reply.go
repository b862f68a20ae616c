package resp

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/weir/weir/server/internal/service"
)

// The metrics count commands by the status that the HTTP API would give.
const (
	statusOK           = 200
	statusInvalid      = 400
	statusUnauthorized = 401
	statusDenied       = 429
)

// refusal is an error reply. Clients choose the class of their exception by its code.
type refusal struct {
	code, message string
	status        int
}

func (r *refusal) Error() string { return r.code + " " + r.message }

func invalid(format string, args ...any) error {
	return &refusal{"ERR", fmt.Sprintf(format, args...), statusInvalid}
}

var refusals = [...]refusal{
	service.Invalid:    {code: "ERR", status: statusInvalid},
	service.TooLarge:   {code: "ERR", status: 413},
	service.NotFound:   {code: "NOTFOUND", status: 404},
	service.Impossible: {code: "IMPOSSIBLE", status: 422},
	service.Conflict:   {code: "ERR", status: 409},
	service.Busy:       {code: "TRYAGAIN", status: statusDenied},
	service.Internal:   {code: "ERR", status: 500},
}

func refusalOf(err error) refusal {
	if own, ok := errors.AsType[*refusal](err); ok {
		return *own
	}
	r := refusals[service.KindOf(err)]
	r.message = err.Error()
	return r
}

// appendError keeps the message to one line, as it may quote the client's text.
func appendError(dst []byte, r refusal) []byte {
	dst = append(append(append(dst, '-'), r.code...), ' ')
	for _, b := range []byte(r.message) {
		dst = append(dst, max(b, ' '))
	}
	return append(dst, '\r', '\n')
}

func appendSimple(dst []byte, text string) []byte {
	return append(append(append(dst, '+'), text...), '\r', '\n')
}

// appendLine appends a number after the byte that says what it is: an integer, or some length.
func appendLine(dst []byte, kind byte, n int64) []byte {
	switch {
	case uint64(n) < 10:
		return append(dst, kind, '0'+byte(n), '\r', '\n')
	case n == -1:
		return append(dst, kind, '-', '1', '\r', '\n')
	case n < 0:
		return append(strconv.AppendInt(append(dst, kind), n, 10), '\r', '\n')
	}
	// strconv would write the digits elsewhere, and then copy them.
	digits := 2
	for bound := uint64(100); uint64(n) >= bound; bound *= 10 {
		digits++
	}
	dst = slices.Grow(dst, digits+3)
	line := dst[len(dst) : len(dst)+digits+3]
	line[0], line[digits+1], line[digits+2] = kind, '\r', '\n'
	for rest := uint64(n); digits > 0; digits, rest = digits-1, rest/10 {
		line[digits] = '0' + byte(rest%10)
	}
	return dst[:len(dst)+len(line)]
}

func appendInt(dst []byte, n int64) []byte { return appendLine(dst, ':', n) }
func appendArray(dst []byte, n int) []byte { return appendLine(dst, '*', int64(n)) }

func appendBulk[T string | []byte](dst []byte, texts ...T) []byte {
	for _, text := range texts {
		dst = append(append(appendLine(dst, '$', int64(len(text))), text...), '\r', '\n')
	}
	return dst
}

func appendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, ":1\r\n"...)
	}
	return append(dst, ":0\r\n"...)
}

// These are the only replies that differ between the protocol's versions.

func (c *conn) appendMap(dst []byte, pairs int) []byte {
	if c.resp3 {
		return appendLine(dst, '%', int64(pairs))
	}
	return appendArray(dst, 2*pairs)
}

func (c *conn) appendNull(dst []byte) []byte {
	if c.resp3 {
		return append(dst, "_\r\n"...)
	}
	return append(dst, "$-1\r\n"...)
}
