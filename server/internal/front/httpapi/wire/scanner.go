package wire

import (
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/weir/weir/internal/view"
)

// scanner reads strict JSON tokens. The first error sticks and ends all loops.
type scanner struct {
	data []byte
	pos  int
	err  error
}

// newScanner passes over a byte order mark, which Windows puts before a file's text.
func newScanner(data []byte) scanner {
	const mark = "\uFEFF"
	if strings.HasPrefix(view.String(data), mark) {
		return scanner{data: data, pos: len(mark)}
	}
	return scanner{data: data}
}

func (s *scanner) fail(err error) {
	if s.err == nil && err != nil {
		s.err = err
	}
}

func (s *scanner) expected(what string) {
	s.fail(fmt.Errorf("expected %s at byte %d of the JSON body", what, s.pos))
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if c := s.data[s.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.pos++
	return true
}

// open enters an object or array and reports whether it has a first member.
func (s *scanner) open(first, last byte) bool {
	if !s.accept(first) {
		s.expected(string(first))
	}
	return s.err == nil && !s.accept(last)
}

// next reports whether another member follows, else leaves the object or array.
func (s *scanner) next(last byte) bool {
	if s.err != nil {
		return false
	}
	if s.accept(',') {
		return true
	}
	if !s.accept(last) {
		s.expected("a comma or " + string(last))
	}
	return false
}

func (s *scanner) end() {
	if s.peek(); s.pos < len(s.data) {
		s.expected("nothing more")
	}
}

func (s *scanner) name() string {
	name := s.text()
	if !s.accept(':') {
		s.expected("a colon")
	}
	return name
}

func (s *scanner) literal(word string) bool {
	if s.peek() != word[0] || !strings.HasPrefix(view.String(s.data[s.pos:]), word) {
		return false
	}
	s.pos += len(word)
	return true
}

func (s *scanner) boolean() bool {
	if s.literal("true") {
		return true
	}
	if !s.literal("false") {
		s.expected("true or false")
	}
	return false
}

// number returns the characters of a number, for the caller to judge.
func (s *scanner) number() string {
	s.peek()
	start := s.pos
	for ; s.pos < len(s.data); s.pos++ {
		if c := s.data[s.pos]; c-'0' > 9 && c != '.' && c != '-' && c != '+' && c|0x20 != 'e' {
			break
		}
	}
	n := s.data[start:s.pos]
	if len(n) == 0 || len(n) > 1 && n[0] == '0' && n[1]-'0' <= 9 {
		s.pos = start
		s.expected("a number")
	}
	return view.String(n)
}

// cost returns a number, which may be quoted as in a form.
func (s *scanner) cost() string {
	if s.peek() == '"' {
		return s.text()
	}
	return whole(s.number())
}

// integer returns a whole number as its digits, so that 42 and "42" name one
// thing. Other numbers are refused: they have many spellings, each a budget.
func (s *scanner) integer() string {
	start, n := s.pos, whole(s.number())
	digits := strings.TrimPrefix(n, "-")
	if digits == "" || digits[0] == '0' && n != "0" || strings.Trim(digits, "0123456789") != "" {
		s.pos = start
		s.expected("a string or a whole number")
	}
	return n
}

// whole drops a fraction of zeros, as in the 2.0 that Python writes for a float.
func whole(number string) string {
	for i := range len(number) {
		if number[i] == '.' && i+1 < len(number) && strings.Trim(number[i+1:], "0") == "" {
			return number[:i]
		}
	}
	return number
}

func (s *scanner) text() string {
	if !s.accept('"') {
		s.expected("a string")
		return ""
	}
	rest := s.data[s.pos:]
	for i, c := range rest {
		if c == '"' {
			s.pos += i + 1
			return view.String(rest[:i])
		}
		if c-' ' >= utf8.RuneSelf-' ' || c == '\\' {
			break
		}
	}
	return s.escapedText()
}

// escapedText decodes in place; no escape is shorter than what it stands for.
// Bad UTF-8 and lone surrogates are refused, since replacing them would give
// different keys one budget.
func (s *scanner) escapedText() string {
	out := s.data[s.pos:s.pos]
	for s.pos < len(s.data) {
		r, size := utf8.DecodeRune(s.data[s.pos:])
		switch r {
		case '"':
			s.pos++
			return view.String(out)
		case '\\':
			r, size = decodeEscape(s.data[s.pos:])
		default:
			if r < ' ' || r == utf8.RuneError && size == 1 {
				size = 0
			}
		}
		if size == 0 {
			s.expected("UTF-8 text or a valid escape")
			return ""
		}
		out = utf8.AppendRune(out, r)
		s.pos += size
	}
	s.expected("a closing quote")
	return ""
}

// decodeEscape reads the escape that b starts with; size is 0 if it is invalid.
func decodeEscape(b []byte) (r rune, size int) {
	if len(b) > 1 {
		if i := strings.IndexByte(`"\/bfnrt`, b[1]); i >= 0 {
			return rune("\"\\/\b\f\n\r\t"[i]), 2
		}
	}
	r, ok := decodeUnit(b)
	if !ok {
		return 0, 0
	}
	if !utf16.IsSurrogate(r) {
		return r, 6
	}
	low, _ := decodeUnit(b[6:])
	if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
		return 0, 0
	}
	return r, 12
}

func decodeUnit(b []byte) (rune, bool) {
	if !strings.HasPrefix(view.String(b), `\u`) {
		return 0, false
	}
	return parseHex(b[2:], 4)
}
