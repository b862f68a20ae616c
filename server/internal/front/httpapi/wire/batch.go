package wire

import (
	"errors"
	"fmt"

	"github.com/weir/weir/server/internal/service"
)

// Batch is the body of a batch request. Reusing one reuses its memory.
type Batch struct {
	Requests []service.Call
	All      bool
}

// Parse reads a JSON body, overwriting it. The grammar is fixed, so the parser
// does not recurse and refuses deeper nesting at its first byte. A null stands
// for an absent optional value, as many encoders write one.
func (b *Batch) Parse(body []byte) error {
	b.Requests, b.All = b.Requests[:0], false
	s := newScanner(body)
	var haveRequests, haveAll bool
	for more := s.open('{', '}'); more; more = s.next('}') {
		switch name := s.name(); {
		case name == "requests" && !haveRequests:
			haveRequests = true
			b.parseRequests(&s)
		case name == "all" && !haveAll:
			haveAll = true
			b.All = !s.literal("null") && s.boolean()
		default:
			s.fail(fmt.Errorf("unknown or repeated field %.40q: a batch takes requests, all", name))
		}
	}
	s.end()
	if !haveRequests {
		s.fail(errors.New("missing requests"))
	}
	return s.err
}

func (b *Batch) parseRequests(s *scanner) {
	for more := s.open('[', ']'); more; more = s.next(']') {
		i := len(b.Requests)
		if i == service.MaxBatch {
			s.fail(service.ErrBatchTooLong)
			return
		}
		var p Params
		if p.parseEntry(s); s.err != nil {
			s.err = fmt.Errorf("requests[%d]: %w", i, s.err)
		}
		b.Requests = append(b.Requests, p.Call)
	}
}

func (p *Params) parseEntry(s *scanner) {
	p.Reset()
	p.parseObject(s, BudgetFields|CostField|TTLField|reserveField)
	s.fail(p.Require(KeyField))
	if p.given&TTLField != 0 && !p.Reserve {
		s.fail(errors.New(`ttl needs "reserve": true`))
	}
}

// IsObject reports whether body begins as a JSON object does.
func IsObject(body []byte) bool {
	s := newScanner(body)
	return s.peek() == '{'
}

// ParseJSON is [Params.ParseQuery] for a JSON object, or null. It overwrites body.
func (p *Params) ParseJSON(body []byte, allowed Field) error {
	s := newScanner(body)
	if !s.literal("null") {
		p.parseObject(&s, allowed)
	}
	s.end()
	return s.err
}

func (p *Params) parseObject(s *scanner, allowed Field) {
	var null Field
	for more := s.open('{', '}'); more; more = s.next('}') {
		f, err := p.mark(s.name(), allowed)
		switch {
		case err != nil:
		case s.literal("null"):
			null |= f
		case f == reserveField:
			p.Reserve = s.boolean()
		case f&numberFields != 0:
			err = p.set(f, s.cost())
		case s.peek() == '"':
			err = p.set(f, s.text())
		case f&(KeyField|LimitField|clientField|tierField) != 0 && (s.peek()-'0' <= 9 || s.peek() == '-'):
			err = p.set(f, s.integer())
		default:
			s.expected("a string for " + f.String())
		}
		s.fail(err)
	}
	p.given &^= null
}
