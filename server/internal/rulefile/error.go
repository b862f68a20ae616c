package rulefile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Error is a mistake in a configuration. It never holds a whole API key, nor a
// value from the environment.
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

// ErrorList is the mistakes in a configuration, in order of file and line.
// errors.As finds the first as an [*Error].
type ErrorList []*Error

// Error returns a line for each mistake.
func (l ErrorList) Error() string { return errors.Join(l.Unwrap()...).Error() }

// Unwrap returns the mistakes.
func (l ErrorList) Unwrap() (errs []error) {
	for _, e := range l {
		errs = append(errs, e)
	}
	return errs
}

// mistakes collects what is wrong with one configuration.
type mistakes struct {
	list   ErrorList
	failed map[string]bool // by field
}

func (m *mistakes) add(e *Error) {
	if !m.full() {
		m.list = append(m.list, e)
		m.markFailed(e.Field)
	}
}

func (m *mistakes) markFailed(field string) {
	if m.failed == nil {
		m.failed = map[string]bool{}
	}
	m.failed[field] = true
}

// full reports that no more mistakes are kept, so the search for them should end.
func (m *mistakes) full() bool { return len(m.list) >= maxMistakes }

// errorFor returns the mistakes as an ErrorList, or nil if there are none.
func (m *mistakes) errorFor(c *Config) error {
	if len(m.list) == 0 {
		return nil
	}
	slices.SortStableFunc(m.list, c.source.compare)
	files := c.Files()
	for _, e := range m.list {
		e.Reads = files
	}
	return m.list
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
	for _, choice := range choices[:min(len(choices), maxChoices)] {
		if len(word) > len(choice)+2 || len(choice) > len(word)+2 {
			continue
		}
		if d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(choice)); d < least && d <= len(choice)/2 {
			best, least = choice, d
		}
	}
	return best
}
