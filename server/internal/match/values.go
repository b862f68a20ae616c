package match

import (
	"slices"
	"strings"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/rulefile"
)

// A request may give a query parameter or a cookie twice, and routers may differ on
// a segment of its path. Nothing says which value the application will take, so the
// request is charged under each.

// maxKeys bounds the keys that one rule makes of a request. Past it the request is refused.
const maxKeys = 8

// values has a request's query parameters and cookies, read in one pass however many keys name them.
type values struct {
	read  bool
	found map[keys.Part][]string // up to maxKeys+1 distinct ones
	spare [][]string
	text  []byte // what they are views of
	param []string
}

func (v *values) reset() {
	if v.text = v.text[:0]; !v.read {
		return
	}
	for _, list := range v.found {
		v.spare = append(v.spare, list[:0])
	}
	clear(v.found)
	v.read = false
}

// add appends the canonical form of a value, unless list has it or is too long already.
func (v *values) add(list []string, value string, kind keys.Kind) []string {
	start := len(v.text)
	if len(list) <= maxKeys {
		// If text grows, the earlier values stay valid in its old array.
		if v.text = keys.AppendCanonical(v.text, value, kind); len(v.text) > start && !slices.Contains(list, view.String(v.text[start:])) {
			return append(list, view.String(v.text[start:]))
		}
	}
	v.text = v.text[:start]
	return list
}

// readPairs files the values of the pairs that some key names.
func (v *values) readPairs(p *Matcher, kind keys.Kind, pairs, separator string) {
	for pair := range strings.SplitSeq(pairs, separator) {
		name, value, _ := strings.Cut(pair, "=")
		start := len(v.text)
		v.text = keys.AppendCanonical(v.text, name, kind)
		part, named := p.named[keys.Part{Kind: kind, Name: view.String(v.text[start:])}]
		if v.text = v.text[:start]; !named {
			continue
		}
		list, seen := v.found[part]
		if n := len(v.spare); !seen && n > 0 {
			list, v.spare = v.spare[n-1], v.spare[:n-1]
		}
		v.found[part] = v.add(list, value, kind)
	}
}

// valuesOf returns the request's values for a part that may have several.
func (m *Match) valuesOf(p *Matcher, r *rulefile.PlanRule, part keys.Part, req *Request) []string {
	v := &m.values
	if part.Kind == keys.Param {
		start := len(v.param)
		m.path.Params(r.Paths, part.Name, func(value string) { v.param = append(v.param[:start], v.add(v.param[start:], value, keys.Param)...) })
		return v.param[start:]
	}
	if !v.read {
		if v.read = true; v.found == nil {
			v.found = map[keys.Part][]string{}
		}
		_, query, _ := strings.Cut(req.target(), "?")
		query, _, _ = strings.Cut(query, "#")
		v.readPairs(p, keys.Query, query, "&")
		for _, line := range m.lines(req, "Cookie") {
			v.readPairs(p, keys.Cookie, line, ";")
		}
	}
	return v.found[part]
}

// countKeys loads the values of r's parts into m.several, and returns how many keys they make.
// If the request may mean any value at all, that is more than maxKeys.
func (m *Match) countKeys(p *Matcher, r *rulefile.PlanRule, req *Request) (n int) {
	m.several, m.values.param, n = m.several[:0], m.values.param[:0], 1
	for _, part := range r.Parts {
		if part.Kind == keys.Param && m.path.Unknown() {
			m.several, n = append(m.several, nil), maxKeys+1
		} else if part.Kind.Repeats() {
			list := m.valuesOf(p, r, part, req)
			m.several, n = append(m.several, list), min(n*max(len(list), 1), maxKeys+1)
		}
	}
	return n
}
