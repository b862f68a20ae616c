package route

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
	"unicode"
)

const wildcard = "*"

// Pattern is a path in which a segment "*" stands for any one segment, or, at
// the end, for the path so far and everything below it. A segment "{name}" is any one, also at the end.
type Pattern struct {
	segments []string // canonical, without a final wildcard
	plain    []string // as written, without a final wildcard
	escaped  []string // plain, as a client would send it
	names    []string // of the wildcards, in lower case; "" for a "*"
	below    bool
	text     string // canonical and whole
}

// Everything holds the one pattern that every path meets.
var Everything = []Pattern{{below: true, text: "/*"}}

var paramSegment = regexp.MustCompile(`^\{([A-Za-z_][\w-]{0,63})\}$`)

// ParsePattern reads a pattern. The error says what to write instead.
func ParsePattern(text string) (Pattern, error) {
	switch {
	case isRegexp(text):
		return Pattern{}, errors.New("regular expressions are not read: write * for a segment, as in /api/*/users, " +
			"or list the paths, as in [/api/v1/users, /api/v2/users]; percent-encode a character that is meant literally")
	case !strings.HasPrefix(text, "/"):
		return Pattern{}, errors.New("start it with a slash, as in /login, or /* for every path")
	case strings.ContainsFunc(text, unicode.IsSpace) || strings.Contains(text, ",/"):
		return Pattern{}, errors.New("write several paths as a list, [/a, /b], and a space within one as %20")
	case strings.ContainsFunc(text, isInvisible):
		return Pattern{}, errors.New("remove the invisible character, or percent-encode it")
	case strings.ContainsAny(text, "?#"):
		return Pattern{}, errors.New("leave out the query and fragment: a path matches whatever they are")
	}
	var p Pattern
	if text, p.below = strings.CutSuffix(text, "/*"); !p.below {
		text, p.below = strings.CutSuffix(text, "/*/")
	}
	p.plain = strings.Split(text, "/")[1:]
	for i, segment := range p.plain {
		name := ""
		if m := paramSegment.FindStringSubmatch(segment); m != nil {
			name, segment, p.plain[i] = strings.ToLower(m[1]), wildcard, wildcard
		}
		switch {
		case name != "" && p.Has(name):
			return Pattern{}, errors.New("give each segment in braces a name of its own")
		case segment == wildcard:
			p.names = append(p.names, name)
		case strings.Contains(segment, wildcard):
			return Pattern{}, errors.New("make * a whole segment, as in /api/* or /users/*/posts")
		case strings.HasPrefix(segment, ":") || strings.ContainsAny(segment, "{}<>"):
			return Pattern{}, errors.New("write * or {name} for a whole segment that varies, as in /users/*/posts, and a final /* for all below")
		case segment == "." || segment == "..":
			return Pattern{}, errors.New("write it without . and .. segments")
		}
		p.escaped = append(p.escaped, url.PathEscape(segment))
	}
	var path Path
	path.Set("/" + strings.Join(p.plain, "/"))
	p.segments = strings.FieldsFunc(strings.Clone(path.Canonical()), func(r rune) bool { return r == '/' })
	if p.text = "/" + strings.Join(p.segments, "/"); p.below {
		p.text = strings.TrimSuffix(p.text, "/") + "/*"
	}
	return p, nil
}

// isRegexp looks for the marks of a regular expression that plain paths lack.
// /odata/$metadata, /Products(1) and /c++ are plain.
func isRegexp(text string) bool {
	for _, mark := range []string{".*", ".+", ".?", ")+", ")?", "(?", "(/", "(.", "/+/"} {
		if strings.Contains(text, mark) {
			return true
		}
	}
	return strings.ContainsAny(text, `[]|^\`) || strings.HasPrefix(text, "~") || strings.HasSuffix(text, "$")
}

// isInvisible spares the joiners, with which Persian and Indic words are spelt.
func isInvisible(r rune) bool { return !unicode.IsPrint(r) && !unicode.Is(unicode.Join_Control, r) }

// Segments returns the canonical segments, without a final wildcard, and whether
// there was one. The caller must not change the slice.
func (p *Pattern) Segments() (segments []string, below bool) { return p.segments, p.below }

// MatchesPlainly reports whether path is spelt just as the pattern is, with
// nothing in it that routers disagree on.
func (p *Pattern) MatchesPlainly(path *Path) bool {
	if path.suspect {
		return false
	}
	rest, more := path.raw[1:], true
	for i, want := range p.plain {
		if !more {
			return false
		}
		var got string
		got, rest, more = strings.Cut(rest, "/")
		if got != want && got != p.escaped[i] && (want != wildcard || got == "") {
			return false
		}
	}
	return p.below || !more
}

// Covers reports whether every path that meets other meets p.
func (p *Pattern) Covers(other *Pattern) bool {
	if len(p.segments) > len(other.segments) || (!p.below && (other.below || len(p.segments) < len(other.segments))) {
		return false
	}
	for i, segment := range p.segments {
		if segment != wildcard && segment != other.segments[i] {
			return false
		}
	}
	return true
}
