package accesslog

import (
	"encoding/binary"
	"encoding/json"
	"math/bits"

	"github.com/weir/weir/internal/view"
)

// scanner walks a line of JSON. It is several times as fast as encoding/json,
// because it copies nothing, and checks only the nesting of what it skips.
// After a mistake it is broken, and finds nothing more.
type scanner struct {
	rest   string
	broken bool
}

func (s *scanner) fail() { s.rest, s.broken = "", true }

// peek returns the next byte that is not white space, or 0.
func (s *scanner) peek() byte {
	for ; s.rest != ""; s.rest = s.rest[1:] {
		if c := s.rest[0]; c != ' ' && c != '\t' {
			return c
		}
	}
	return 0
}

// accept passes over c if it is next.
func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

// items calls item once for each item between open and end. It skips any other kind of value.
func (s *scanner) items(open, end byte, item func()) {
	if !s.accept(open) {
		s.skip()
		return
	}
	if s.accept(end) {
		return
	}
	for item(); s.accept(','); {
		item()
	}
	if !s.accept(end) {
		s.fail()
	}
}

// object calls member, which must read or skip the value, with each name.
func (s *scanner) object(member func(name string)) {
	s.items('{', '}', func() {
		if name := s.quoted(); s.accept(':') {
			member(name)
		} else {
			s.fail()
		}
	})
}

// quoted reads a string.
func (s *scanner) quoted() string {
	if s.peek() == '"' {
		if end := 1 + plainRun(s.rest[1:]); end < len(s.rest) && s.rest[end] == '"' {
			text := s.rest[1:end]
			s.rest = s.rest[end+1:]
			return text
		}
	}
	return s.escaped()
}

func (s *scanner) escaped() (text string) {
	if json.Unmarshal([]byte(s.literal()), &text) != nil {
		s.fail()
	}
	return text
}

// plainRun returns the number of bytes before the first quote or backslash. It looks at eight at a time.
func plainRun(text string) (n int) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for b := view.Bytes(text); n+8 <= len(b); n += 8 {
		word := binary.LittleEndian.Uint64(b[n:])
		quotes, slashes := word^(ones*'"'), word^(ones*'\\') // a byte that matches becomes 0
		if found := ((quotes-ones)&^quotes | (slashes-ones)&^slashes) & highs; found != 0 {
			return n + bits.TrailingZeros64(found)/8
		}
	}
	for n < len(text) && text[n] != '"' && text[n] != '\\' {
		n++
	}
	return n
}

// literal returns a string as it is written, with its quotes.
func (s *scanner) literal() (literal string) {
	if s.peek() == '"' {
		if end := closingQuote(s.rest[1:]); end >= 0 {
			literal, s.rest = s.rest[:end+2], s.rest[end+2:]
			return literal
		}
	}
	s.fail()
	return ""
}

// text reads a string or a number. It skips any other kind of value, and returns "".
func (s *scanner) text() string {
	switch c := s.peek(); {
	case c == '"':
		return s.quoted()
	case c == '-' || c-'0' <= 9:
		return s.word()
	}
	s.skip()
	return ""
}

// word reads a number, true, false or null.
func (s *scanner) word() (word string) {
	end := 0
	for ; end < len(s.rest); end++ {
		if c := s.rest[end]; c-'0' > 9 && c|0x20-'a' > 'z'-'a' && c != '.' && c != '-' && c != '+' {
			break
		}
	}
	if word, s.rest = s.rest[:end], s.rest[end:]; end == 0 {
		s.fail()
	}
	return word
}

// skip passes over one value, however deep, without recursion.
func (s *scanner) skip() {
	for depth := 0; !s.broken; {
		switch c := s.peek(); {
		case c == '"':
			s.literal()
		case c == '{' || c == '[':
			s.rest, depth = s.rest[1:], depth+1
		case depth > 0 && (c == '}' || c == ']'):
			s.rest, depth = s.rest[1:], depth-1
		case depth > 0 && (c == ',' || c == ':'):
			s.rest = s.rest[1:]
		default:
			s.word()
		}
		if depth == 0 {
			return
		}
	}
}
