package route

import (
	"slices"
	"strings"
)

// Has reports whether the pattern has a segment {name}.
func (p *Pattern) Has(name string) bool { return slices.Contains(p.names, name) }

// Params calls yield with the segment {name} in each spelling of path that meets one of
// the patterns, decoded and in lower case. It is valid only during that call.
func (p *Path) Params(patterns []Pattern, name string, yield func(value string)) {
	each := func(form string) {
		for i := range patterns {
			if value := patterns[i].param(p.cut(form), name); value != "" {
				yield(value)
			}
		}
	}
	if p.simple {
		each(p.raw)
		return
	}
	for form := range p.spellings {
		each(form)
	}
}

// param returns the segment {name} if the spelling meets the pattern, and else "".
func (p *Pattern) param(s *segments, name string) (value string) {
	names := p.names
	for i, want := range p.segments {
		got := s.at(i)
		switch suffix, prefixed := strings.CutPrefix(got, want); {
		case got == "":
			return ""
		case want == wildcard && len(names) > 0:
			if names[0] == name {
				value = got
			}
			names = names[1:]
		case want == wildcard, got == want:
		case !s.suffixed || !prefixed || suffix[0] != '.' || s.at(i+1) != "":
			return ""
		}
	}
	if !p.below && s.at(len(p.segments)) != "" {
		return ""
	}
	return value
}
