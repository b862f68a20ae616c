package link

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strconv"

	"github.com/weir/weir/internal/view"
)

// The little of Redis's protocol, RESP2, that scripts which return one string need.

const (
	askingCommand = "*1\r\n$6\r\nASKING\r\n"
	// heartbeatCommand is not PING, which the ACL does not grant.
	heartbeatCommand = "*3\r\n$4\r\nEVAL\r\n$9\r\nreturn ''\r\n$1\r\n0\r\n"
	// maxReply is far above any script's reply. It bounds what another kind of server can make us allocate.
	maxReply = 64 << 20
)

func appendRequest(dst []byte, r *Request, withSource bool) []byte {
	verb, script := r.Script.command(withSource)
	dst = appendHeader(dst, '*', 3+len(r.Keys)+len(r.Args))
	dst = appendWord(appendWord(appendWord(dst, verb), script), strconv.Itoa(len(r.Keys)))
	for _, key := range r.Keys {
		dst = appendWord(dst, key)
	}
	for _, arg := range r.Args {
		dst = appendWord(dst, arg)
	}
	return dst
}

func appendHeader(dst []byte, kind byte, n int) []byte {
	return append(strconv.AppendInt(append(dst, kind), int64(n), 10), "\r\n"...)
}

func appendWord[Text string | []byte](dst []byte, word Text) []byte {
	return append(append(appendHeader(dst, '$', len(word)), word...), "\r\n"...)
}

// readReply returns the next reply's text, and whether it is an error of Redis's. After err the
// connection is of no use.
func readReply(r *bufio.Reader) (text string, refused bool, err error) {
	line, err := r.ReadSlice('\n')
	if err != nil {
		return "", false, err
	}
	kind, rest := line[0], bytes.TrimSpace(line[1:])
	switch kind {
	case '+', '-', ':':
		return string(rest), kind == '-', nil
	case '$':
		if n, err := strconv.Atoi(string(rest)); err == nil && n == -1 {
			return "", false, nil
		} else if err == nil && n >= 0 && n <= maxReply {
			body := make([]byte, n+len("\r\n"))
			_, err := io.ReadFull(r, body)
			return view.String(body[:n]), false, err
		}
	}
	return "", false, fmt.Errorf("unexpected reply %.20q", line)
}
