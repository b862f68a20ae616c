package route

import "strings"

// Key returns the text that identifies path among those that met the patterns.
// That is its canonical form, less a suffix that a pattern was met without.
// But where routers would resolve it to different places, a client could spell
// one place in endless such ways, so they all count as the first pattern.
func (p *Path) Key(patterns []Pattern) string {
	form := p.Canonical()
	if p.open == 0 && !p.unknown && !p.Suffixed {
		return form
	}
	if p.unknown || (p.open&resolveDots != 0 && p.open&^(resolveDots|resolveEncoded) != 0) {
		return patterns[0].text
	}
	key := patterns[0].text
	for i := range patterns {
		switch met := patterns[i].met(form); {
		case len(met) == len(form):
			return form
		case met != "" && p.Suffixed:
			key = met
		}
	}
	return key
}

// met returns a canonical form if it meets the pattern; or, if it does only once
// a suffix is cut from its last segment, the form without that; or else "".
func (p *Pattern) met(form string) string {
	rest := form[1:]
	for i, want := range p.segments {
		start := len(form) - len(rest)
		got, after, more := strings.Cut(rest, "/")
		if got == "" || (got != want && want != wildcard) {
			if suffix, ok := strings.CutPrefix(got, want); ok && !more && i == len(p.segments)-1 && strings.HasPrefix(suffix, ".") {
				return form[:start+len(want)]
			}
			return ""
		}
		rest = after
	}
	if p.below || rest == "" {
		return form
	}
	return ""
}
