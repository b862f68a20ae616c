package route

// segments cuts one spelling of a path as far as a walk needs it. Each segment
// is scanned once, however many wildcards lead to it.
type segments struct {
	form     string
	bounds   []span // of each segment so far
	suffixed bool
}

type span struct{ start, end int }

// cutAhead is how many segments are cut before any is asked for, which few patterns go beyond.
const cutAhead = 8

func (p *Path) cut(form string) *segments {
	s := &p.segments
	s.form, s.bounds, s.suffixed = form, s.bounds[:0], p.Suffixed
	return s
}

// cutOnly is cut for a path's only rendering, on which Set has made a start.
func (p *Path) cutOnly() *segments {
	p.segments.suffixed = p.Suffixed
	return &p.segments
}

// at returns a segment, not counting empty ones, or "" past the last. Those before it must have been asked for.
func (s *segments) at(i int) string {
	if i == len(s.bounds) {
		s.cutNext()
	}
	return s.form[s.bounds[i].start:s.bounds[i].end]
}

func (s *segments) cutNext() {
	form, start := s.form, 0
	if n := len(s.bounds); n > 0 {
		start = s.bounds[n-1].end
	}
	for start < len(form) && form[start] == '/' {
		start++
	}
	end := start
	for end < len(form) && form[end] != '/' {
		end++
	}
	s.bounds = append(s.bounds, span{start, end})
}
