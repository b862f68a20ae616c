package rulefile

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/agnivade/levenshtein"
)

// Error is a mistake in a configuration. It never holds a whole API key.
type Error struct {
	File  string   // empty for a configuration built in Go
	Line  int      // 0 if the mistake has no one line
	Field string   // where in the configuration, such as "limits.login.rate"; may be empty
	Cause string   // what is wrong
	Fix   string   // what to write instead
	Reads []string // the files that were tried, any of which may be the one to change
}

// Error returns "FILE:LINE: FIELD: CAUSE; FIX", without the parts that are unknown.
func (e *Error) Error() string {
	where := e.File
	if e.Line > 0 {
		where = fmt.Sprintf("%s:%d", e.File, e.Line)
	}
	parts := slices.DeleteFunc([]string{where, e.Field, e.Cause}, func(s string) bool { return s == "" })
	return strings.Join(parts, ": ") + "; " + e.Fix
}

// source remembers where a file gave each field. It is zero for a Config built in Go.
type source struct {
	file  string
	lines map[string]int // by field, such as "rules[2].path[0]"
	keys  map[string]int // by API key
	// loaded is the clients file as Parse read it, until the first Compile takes
	// it. A later one reads the file again, and so sees edits.
	loaded *atomic.Pointer[clientsFile]
}

// errorAt places a mistake on the field's line, or on that of the nearest field around it.
func (s *source) errorAt(field, cause, fix string) *Error {
	at := field
	for at != "" && s.lines[at] == 0 {
		at = at[:max(strings.LastIndexAny(at, ".["), 0)]
	}
	return &Error{File: s.file, Line: s.lines[at], Field: field, Cause: cause, Fix: fix}
}

func item(field string, i int) string { return fmt.Sprintf("%s[%d]", field, i) }

// suggest proposes the choice that word misspells, or else lists the choices.
func suggest(word string, choices []string) string {
	const listed = 12
	if best := nearest(word, choices); best != "" {
		return "write " + best
	}
	if len(choices) > listed {
		choices = append(choices[:listed:listed], "...")
	}
	return "write one of " + strings.Join(choices, ", ")
}

// nearest returns the choice that a slip or two would turn into word, or "".
func nearest(word string, choices []string) (best string) {
	least := 3
	for _, choice := range choices {
		if len(word) > len(choice)+2 {
			continue
		}
		if d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(choice)); d < least && d <= len(choice)/2 {
			best, least = choice, d
		}
	}
	return best
}
