package resp

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/view"
)

// A web page can make a browser send text of its choice to a loopback port, but only after
// the opening of some other protocol: HTTP's request line, or the control bytes of TLS or
// TURN. Those read as an inline command, so this is where they are stopped.
const (
	errForeign  protocolError = "this port speaks the Redis protocol without TLS, and that was HTTP or binary data"
	errQuotes   protocolError = "unbalanced quotes in request"
	errLongLine protocolError = "an inline command has more than 16 KiB or 32 words"
)

// parseInline is parse for a line of words, as a person types it. It undoes quoting in place.
func parseInline(in []byte, args [][]byte) (_ [][]byte, n int, _ error) {
	line, _, complete := bytes.Cut(in, []byte{'\n'})
	n, line = len(line)+1, bytes.TrimSuffix(line, []byte{'\r'})
	switch {
	case slices.ContainsFunc(line, func(b byte) bool { return b < ' ' && b != '\t' }), complete && isHTTP(line):
		return args, 0, errForeign
	case n > bufferSize:
		return args, 0, errLongLine
	case !complete:
		return args, 0, errIncomplete
	}
	for {
		if line = bytes.TrimLeft(line, " \t"); len(line) == 0 {
			return args, n, nil
		}
		if len(args) == maxArgs {
			return args, 0, errLongLine
		}
		word, rest, ok := cutWord(line)
		if !ok {
			return args, 0, errQuotes
		}
		args, line = append(args, word), rest
	}
}

// isHTTP knows a request line of any method, and the header that every browser sends.
func isHTTP(line []byte) bool {
	last := line[bytes.LastIndexByte(line, ' ')+1:]
	return len(last) == len("HTTP/1.1") && bytes.HasPrefix(last, []byte("HTTP/")) || bytes.EqualFold(line[:min(len(line), len("host:"))], []byte("host:"))
}

// cutWord splits off the first word. As in Redis, a quote may open anywhere in it, and closes at its end.
func cutWord(line []byte) (word, rest []byte, ok bool) {
	open := bytes.IndexAny(line, " \t\"'")
	if open < 0 {
		return line, nil, true
	}
	word, quote := line[:open], line[open]
	if isBlank(quote) {
		return word, line[open:], true
	}
	for rest = line[open+1:]; len(rest) > 0; {
		if rest[0] == quote {
			return word, rest[1:], len(rest) == 1 || isBlank(rest[1])
		}
		b, n := unescape(rest, quote)
		word, rest = append(word, b), rest[n:]
	}
	return nil, nil, false
}

func isBlank(b byte) bool { return b == ' ' || b == '\t' }

// unescape returns the first byte that quoted text stands for, and how many it took to write.
func unescape(text []byte, quote byte) (b byte, n int) {
	if text[0] != '\\' || len(text) == 1 || quote == '\'' && text[1] != '\'' {
		return text[0], 1
	}
	if text[1] == 'x' && len(text) >= 4 {
		if code, err := strconv.ParseUint(view.String(text[2:4]), 16, 8); err == nil {
			return byte(code), 4
		}
	}
	if i := strings.IndexByte("nrtba", text[1]); i >= 0 {
		return "\n\r\t\b\a"[i], 2
	}
	return text[1], 2
}
