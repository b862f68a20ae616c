package rulefile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/weir/weir/server/internal/keys"
)

// source remembers where and how a file gave each field. It is zero for a Config built in Go.
type source struct {
	file       string
	lines      map[string]int       // by field, such as "rules[2].path[0]"
	references map[string]reference // by field
	keys       map[string]keyOrigin // by API key
	// loaded is the clients file as Parse read it, until the first Compile takes
	// it. A later one reads the file again, and so sees edits.
	loaded *atomic.Pointer[clientsFile]
}

// reference is a value that came from the environment. Only written may be shown.
type reference struct{ written, value string }

// keyOrigin is an entry under clients.keys as it was written. client is empty
// unless it has a reference.
type keyOrigin struct {
	line        int
	key, client string
}

// nearest returns the field if the file has it, or else the nearest one around it.
func (s *source) nearest(field string) string {
	for field != "" && s.lines[field] == 0 {
		field = field[:max(strings.LastIndexAny(field, ".["), 0)]
	}
	return field
}

func (s *source) errorAt(field, cause, fix string) *Error {
	return &Error{File: s.file, Line: s.lines[s.nearest(field)], Field: field, Cause: cause, Fix: fix}
}

// compare orders messages by line, with those of the rules file first.
func (s *source) compare(a, b *Error) int {
	switch a.File {
	case b.File:
		return a.Line - b.Line
	case s.file:
		return -1
	}
	return 1
}

// show returns a field's value as a message or a name may have it.
func (s *source) show(field, value string) string {
	if ref, ok := s.references[field]; ok && ref.value == value {
		return ref.written
	}
	return value
}

// showKey returns an API key, as it was written, for a message.
func showKey(written string) string {
	if name, ok := strings.CutPrefix(written, "${"); ok && variableName.MatchString(strings.TrimSuffix(name, "}")) {
		return written
	}
	return keys.Mask(written)
}

// written lists the references among the fields.
func (s *source) written(fields []string) string {
	var all []string
	for _, field := range fields {
		if ref, ok := s.references[field]; ok && !slices.Contains(all, ref.written) {
			all = append(all, ref.written)
		}
	}
	return strings.Join(all, " and ")
}

// withhold replaces e's message if its field, or one of the others, came from
// the environment. Cutting the value out would not do: a message may have part
// of it, or a figure worked out from it.
func (s *source) withhold(e *Error, others ...string) *Error {
	if written := s.written(append([]string{e.Field}, others...)); written != "" {
		name, _, _ := strings.Cut(e.Field[strings.LastIndexByte(e.Field, '.')+1:], "[")
		e.Cause = fmt.Sprintf("this is not valid with the value of %.80s, which is not shown", written)
		e.Fix = "it takes " + cmp.Or(expected[name], "a value as the manual describes it")
	}
	return e
}

// expected says what each field takes, for a message that cannot quote its value.
var expected = map[string]string{
	"rate":            "a count and a period, such as 100/min, that the algorithm and burst allow",
	"algorithm":       "token-bucket, leaky-bucket, fixed-window, sliding-log or sliding-counter",
	"burst":           "a whole number, on a bucket",
	"concurrent":      "a whole number, on a limit with no rate",
	"zone":            "an IANA name such as Europe/Berlin, on a rate by the day, week, month or year",
	"anchor":          "a day from 1 to 31, on a rate by the month",
	"redis_timeout":   "a time such as 150ms",
	"ban":             "a time such as 1h",
	"shared":          "true or false, and only a limit within the bounds of shared limits can be shared",
	"max_keys":        "a whole number",
	"nodes":           "a whole number",
	"ipv6_prefix":     "a number from 1 to 128",
	"trusted_proxies": "one address or range for each item",
	"ip":              "one address or range for each item",
	"path":            "one pattern, such as /api/*, for each item",
	"method":          "one method for each item",
	"host":            "one host, with no scheme or port, for each item",
	"tier":            "one tier's name for each item",
	"limit":           "a name under limits",
	"key":             "a kind of key, such as ip, client or header:NAME, and with a ban neither global nor path alone",
	"cost":            "a whole number, at most the limit's capacity",
	"exempt":          "true or false, and true only with a matcher and no limit",
	"shadow":          "true or false",
	"header":          "a header's name",
	"address_header":  "a header's name, beside trusted_proxies",
	"block":           "true or false, and true only with a matcher and no limit",
	"id_header":       "a header's name",
	"tier_header":     "a header's name, beside id_header",
}
