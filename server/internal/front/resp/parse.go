package resp

import "errors"

// Bounds on a command. A command past bufferSize or maxArgs is passed over, and gets an error.
// A command past maxSkipped ends the connection.
const (
	bufferSize = 16 << 10
	maxArgs    = 32
	maxSkipped = 1 << 20
)

var (
	errIncomplete = errors.New("the rest of the command has yet to come")
	errManyArgs   = errors.New("the command has too many arguments")
)

// protocolError is input after which the start of the next command is unknown.
type protocolError string

func (e protocolError) Error() string { return "Protocol error: " + string(e) }

const (
	errLength    protocolError = "a length must be a whole number from 0 up, followed by CR LF"
	errNotBulk   protocolError = "a command must be an array of bulk strings"
	errBulkEnd   protocolError = "a bulk string is longer than its length says"
	errOversized protocolError = "a command is longer than 1 MiB"
)

// parse reads the command at the start of in, and returns its length. It appends the
// arguments, which point into in, to args. A blank line or an empty array has none.
func parse(in []byte, args [][]byte) (_ [][]byte, n int, _ error) {
	if len(in) == 0 {
		return args, 0, errIncomplete
	}
	if in[0] != '*' {
		return parseInline(in, args)
	}
	count, n, err := parseLength(in, 0, '*')
	if err != nil {
		return args, 0, err
	}
	if count > maxArgs {
		return args, 0, errManyArgs
	}
	for range count {
		size, width := shortLength(in[n:], '$')
		if n += width; width == 0 {
			if size, n, err = parseLength(in, n, '$'); err != nil {
				return args, 0, err
			}
		}
		end := n + size
		if end+2 > len(in) {
			return args, 0, errIncomplete
		}
		if in[end] != '\r' || in[end+1] != '\n' {
			return args, 0, errBulkEnd
		}
		args, n = append(args, in[n:end]), end+2
	}
	return args, n, nil
}

// shortLength is parseLength for one or two digits, and small enough to be inlined. For anything else the width is 0.
func shortLength(in []byte, kind byte) (length, width int) {
	if len(in) < 5 || in[0] != kind || in[1]-'0' > 9 {
		return 0, 0
	}
	if string(in[2:4]) == "\r\n" {
		return int(in[1] - '0'), 4
	}
	if in[2]-'0' <= 9 && string(in[3:5]) == "\r\n" {
		return int(10*(in[1]-'0') + in[2] - '0'), 5
	}
	return 0, 0
}

// maxDigits is enough for maxSkipped, and bounds leading zeros.
const maxDigits = 8

// parseLength reads a line such as "$11" that starts at in[at], and returns where the next starts.
func parseLength(in []byte, at int, kind byte) (length, next int, _ error) {
	if at < len(in) && in[at] != kind {
		return 0, 0, errNotBulk
	}
	i := at + 1
	for ; i < len(in) && in[i]-'0' <= 9; i++ {
		if length = 10*length + int(in[i]-'0'); length > maxSkipped || i-at > maxDigits {
			return 0, 0, errOversized
		}
	}
	switch {
	case i >= len(in):
		return 0, 0, errIncomplete
	case i == at+1 || in[i] != '\r':
		return 0, 0, errLength
	case i+1 == len(in):
		return 0, 0, errIncomplete
	case in[i+1] != '\n':
		return 0, 0, errLength
	}
	return length, i + 2, nil
}

// skipper passes over an array that is too large to keep, as its pieces arrive.
type skipper struct {
	args  int // bulk strings yet to start
	bytes int // left of the current one, with its line end
	total int
}

func (s *skipper) active() bool { return s.args+s.bytes > 0 }

// skip returns how much of in belongs to the array. If s is not active, the array starts there.
func (s *skipper) skip(in []byte) (n int, err error) {
	if !s.active() {
		s.total = 0
		s.args, n, err = parseLength(in, 0, '*')
	}
	for err == nil && s.active() {
		if s.bytes == 0 {
			size, next, err := parseLength(in, n, '$')
			if err != nil {
				return n, err
			}
			if s.total += next - n + size + 2; s.total > maxSkipped {
				return n, errOversized
			}
			s.args, s.bytes, n = s.args-1, size+2, next
		}
		part := min(s.bytes, len(in)-n)
		if s.bytes, n = s.bytes-part, n+part; s.bytes > 0 {
			return n, errIncomplete
		}
	}
	return n, err
}
