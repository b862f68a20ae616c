// Package route matches request paths against patterns in every way that a
// router might read them.
//
// Routers disagree on what "/a/../b", "/a%2Fb" or "/a;b" names. Each point of
// disagreement is a choice. A path is rendered once for every combination of the
// choices that it leaves open, and meets a pattern if any rendering does.
package route

import (
	"cmp"
	"math/bits"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir/weir/internal/view"
)

// choices is a set of things that a router may or may not do to a path.
type choices uint16

const (
	cutFragment    choices = 1 << iota // end at '#'
	cutParams                          // drop ";..." from each segment
	splitEncoded                       // take %2F for a slash
	splitBackslash                     // take '\' for a slash
	resolveDots                        // resolve "." and ".."
	resolveEncoded                     // resolve "%2e%2e" and the like
	mergeFirst                         // merge doubled slashes before resolving dots
	cutAuthority                       // take the start of "//host/path" for a host

	everyChoice = cutAuthority - 1 // that the canonical form makes
)

// maxWork bounds the bytes rendered for one ambiguous path. A path that would
// take more meets every pattern, which gains its sender nothing.
const maxWork = 32 << 10

// innerSlash stands for an encoded slash that does not end its segment.
const innerSlash = 0

// Path is the path of one request. The zero value is ready for Set, and
// reusing one avoids allocation.
type Path struct {
	raw     string
	open    choices
	only    string // the path's one rendering, if that is raw, in lower case; and else empty
	suspect bool   // raw is never a plain spelling
	unknown bool   // the target has no path that all routers would agree on
	// Suffixed makes a last segment such as "login.json" also meet "login", as
	// it does in routers that take the suffix for a format. Set leaves it alone.
	Suffixed bool

	canonical         string // once it has been asked for; a view of canonicalBuf, or of only
	buf, canonicalBuf []byte
	segments          segments
}

// Set reads a request target: a path or an absolute URL, with any query.
func (p *Path) Set(target string) {
	p.open, p.only, p.suspect, p.unknown, p.canonical = 0, "", false, false, ""
	if target == "" || target[0] != '/' {
		target = p.pathOfURL(target)
	}
	if !p.setSimple(target) {
		p.raw, _, _ = strings.Cut(target, "?")
		p.findChoices()
	}
}

// Unknown reports whether the path meets every pattern, as its readings cannot all be tried.
func (p *Path) Unknown() bool { return p.unknown }

// pathOfURL returns what follows the host in a target that is not a bare path.
func (p *Path) pathOfURL(target string) string {
	scheme, rest, found := strings.Cut(target, "://")
	if !found || (!strings.EqualFold(scheme, "http") && !strings.EqualFold(scheme, "https")) {
		p.suspect, p.unknown = true, target != "" && target != "*"
		return "/"
	}
	end := strings.IndexAny(rest, `/?#\`)
	if end < 0 || rest[end] == '?' {
		return "/"
	}
	p.unknown = end == 0 || rest[end] != '/'
	p.suspect = p.unknown
	return rest[end:]
}

// findChoices finds the choices that raw leaves open.
func (p *Path) findChoices() {
	var (
		dots    int     // how many dots make up the segment so far; -1 if it has anything else
		resolve choices // what it takes to resolve those dots
		empty   bool    // some segment may be empty
	)
	endSegment := func() {
		if dots == 1 || dots == 2 {
			p.open |= resolve
		}
	}
	for i := 1; i < len(p.raw); {
		c, width := decode(p.raw, i)
		i += width
		switch {
		case c == '.' && dots >= 0:
			dots++
			resolve |= resolveDots
			if width > 1 {
				resolve |= resolveEncoded
			}
		case c == '/' || c == '\\':
			endSegment()
			empty = empty || dots == 0
			dots, resolve = 0, 0
			if c == '\\' {
				p.open |= splitBackslash
			}
			if width > 1 {
				p.open |= splitEncoded
			}
		case c == ';' || (c == '#' && width == 1):
			endSegment()
			empty = empty || dots == 0
			dots = -1
			if c == ';' {
				p.open |= cutParams
			} else {
				p.open |= cutFragment
			}
		default:
			dots = -1
			// A '%' that is left after decoding may be decoded again further on.
			p.suspect = p.suspect || c == '%' || c < ' '
		}
	}
	endSegment()
	if empty && p.open&resolveDots != 0 {
		p.open |= mergeFirst
	}
	if len(p.raw) > 1 && (p.raw[1] == '/' || p.raw[1] == '\\') {
		p.open |= cutAuthority
	}
	p.suspect = p.suspect || empty || p.open != 0
	p.unknown = p.unknown || (p.open != 0 && len(p.raw) > maxWork>>bits.OnesCount16(uint16(p.open)))
}

// decode returns the byte that s spells at i, and how many bytes spell it.
func decode(s string, i int) (c byte, width int) {
	if s[i] == '%' && i+2 < len(s) {
		if high, low := unhex(s[i+1]), unhex(s[i+2]); high|low < 16 {
			return high<<4 | low, 3
		}
	}
	return s[i], 1
}

func unhex(c byte) byte {
	switch {
	case c-'0' <= 9:
		return c - '0'
	case c|0x20-'a' <= 5:
		return c | 0x20 - 'a' + 10
	}
	return 0xFF
}

// Canonical returns the one spelling that stands for all of the path's
// spellings. It is valid until the next Set.
func (p *Path) Canonical() string {
	if p.canonical == "" {
		form := p.only
		if form == "" {
			p.canonicalBuf = append(p.canonicalBuf[:0], p.render(everyChoice)...)
			form = view.String(p.canonicalBuf)
		}
		p.canonical = cmp.Or(strings.TrimSuffix(form, "/"), "/")
	}
	return p.canonical
}

// render returns the path, decoded and in lower case, as a router that makes
// the given choices reads it. The result is a view of p.buf.
func (p *Path) render(made choices) string {
	raw, out := p.raw, p.buf[:0]
	if made&cutFragment != 0 {
		raw, _, _ = strings.Cut(raw, "#")
	}
	if made&cutAuthority != 0 {
		raw = strings.TrimLeft(raw, `/\`)
		raw = raw[max(strings.IndexAny(raw, `/\`), 0):]
	}
	for i := 1; i < len(raw); {
		start := len(out)
		out = append(out, '/')
		encoded, inParams := false, false
		for i < len(raw) {
			c, width := decode(raw, i)
			i += width
			slash := c == '/' || (c == '\\' && made&splitBackslash != 0)
			if slash && (width == 1 || made&splitEncoded != 0) {
				break
			}
			if inParams = inParams || (c == ';' && made&cutParams != 0); inParams {
				continue
			}
			if slash {
				c = innerSlash
			}
			encoded = encoded || width > 1
			out = append(out, c)
		}
		resolve := made&resolveDots != 0 && (!encoded || made&resolveEncoded != 0)
		switch segment := view.String(out[start+1:]); {
		case segment == "" && made&mergeFirst != 0, segment == "." && resolve:
			out = out[:start]
		case segment == ".." && resolve:
			out = out[:max(strings.LastIndexByte(view.String(out[:start]), '/'), 0)]
		}
	}
	// The folded copy follows the decoded one, as folding can change the length.
	decoded := len(out)
	for i := 0; i < decoded; {
		r, width := utf8.DecodeRune(out[i:decoded])
		if r == utf8.RuneError {
			out = append(out, out[i:i+width]...)
		} else {
			out = utf8.AppendRune(out, unicode.ToLower(unicode.ToUpper(r)))
		}
		i += width
	}
	p.buf = out
	return view.String(out[decoded:])
}
