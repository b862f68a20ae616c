package route

import (
	"slices"
	"strings"
)

// Has reports whether the pattern has a segment {name}.
func (p *Pattern) Has(name string) bool { return slices.Contains(p.names, name) }

// Params calls yield with the segment {name} in each spelling of path that meets one of
// the patterns, decoded and in lower case; and if Suffixed, with a last one less its suffix
// too. It is valid only during that call.
func (p *Path) Params(patterns []Pattern, name string, yield func(value string)) {
	each := func(s *segments) {
		for i := range patterns {
			value, last := patterns[i].param(s, name)
			if value != "" {
				yield(value)
			}
			if stem, _, dotted := strings.Cut(value, "."); dotted && last && p.Suffixed && stem != "" {
				yield(stem)
			}
		}
	}
	if p.only != "" {
		each(p.cutOnly())
		return
	}
	for form := range p.spellings {
		each(p.cut(form))
	}
}

// param returns the segment {name} if the spelling meets the pattern, and else ""; and whether it is the last.
func (p *Pattern) param(s *segments, name string) (value string, last bool) {
	names := p.names
	for i, want := range p.segments {
		got := s.at(i)
		switch suffix, prefixed := strings.CutPrefix(got, want); {
		case got == "":
			return "", false
		case want == wildcard && len(names) > 0:
			if names[0] == name {
				value, last = got, s.at(i+1) == ""
			}
			names = names[1:]
		case want == wildcard, got == want:
		case !s.suffixed || !prefixed || suffix[0] != '.' || s.at(i+1) != "":
			return "", false
		}
	}
	if !p.below && s.at(len(p.segments)) != "" {
		return "", false
	}
	return value, last
}
