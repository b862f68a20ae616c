package rulefile

import (
	"fmt"
	"strings"
)

// The bounds that docs/rules.md states. Each is checked before the work that it bounds.
const (
	maxRulesSize      = 8 << 20 // also with aliases and references written out
	maxMarks          = 400_000
	maxValues         = 1_000_000
	maxValueSize      = 8 << 10
	maxLimits         = 20_000
	maxCombinations   = 1_000_000
	maxHeaderPatterns = 2000

	maxClientsSize  = 256 << 20
	maxClientsLines = 2_000_000

	maxMistakes    = 100
	maxChoices     = 200        // that are searched for a misspelt word
	maxComparisons = 10_000_000 // between rules, for warnings
)

const smallerFix = "move API keys to a clients file, and use fewer rules"

var valueTooLong = &Error{Cause: fmt.Sprintf("a value is longer than %d KiB", maxValueSize>>10), Fix: "shorten it"}

// checkBeforeParsing bounds the YAML library's work, which cannot be stopped
// halfway. Each node that it makes needs a mark of punctuation, so counting
// those bounds the tree.
func checkBeforeParsing(text string) *Error {
	marks, line := 0, 1
	for i := range len(text) {
		switch text[i] {
		case '\n':
			line++
		case ',', '[', '{':
			marks++
		case ':', '-', '?':
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~' {
				marks++
			}
		case '%': // a directive's prefix is copied into every node that uses it
			if strings.HasPrefix(text[i:], "%TAG ") || strings.HasPrefix(text[i:], "%TAG\t") {
				return &Error{Line: line, Cause: "a rules file has no use for %TAG", Fix: "remove it"}
			}
		}
		if marks > maxMarks {
			return &Error{Line: line, Cause: fmt.Sprintf("the file has more than %d commas, colons, dashes and opening brackets", maxMarks), Fix: smallerFix}
		}
	}
	return nil
}

// extent is the size of part of a file, with its aliases and references written out.
type extent struct{ values, bytes int }

// extentOf counts each segment of a path as a value, since it takes as much memory.
func extentOf(text string) extent { return extent{1 + strings.Count(text, "/"), len(text)} }

func (e *extent) add(more extent) *Error {
	if e.values, e.bytes = e.values+more.values, e.bytes+more.bytes; e.values <= maxValues && e.bytes <= maxRulesSize {
		return nil
	}
	return &Error{
		Cause: fmt.Sprintf("with aliases and variables written out, there are more than %d values and path segments, or %d MiB", maxValues, maxRulesSize>>20),
		Fix:   "use fewer or smaller ones",
	}
}

// checkCounts bounds what a plan costs in force. The matcher files a rule under
// each of its paths, and there under each value of another matcher.
func checkCounts(c *Config) *Error {
	if len(c.Limits) > maxLimits {
		return c.source.errorAt("limits", fmt.Sprintf("there are more than %d limits", maxLimits), "let rules share limits")
	}
	var combinations int64
	for i, r := range c.Rules {
		combinations += int64(max(len(r.Path), 1)) * int64(max(len(r.Method)+len(r.Host)+len(r.Tier)+len(r.IP)+len(r.Client), 1))
		for _, except := range r.Except {
			combinations += int64(except.size())
		}
		if combinations > maxCombinations {
			return c.source.errorAt(item("rules", i), fmt.Sprintf("the rules have more than %d pairs of a path and a method, host, tier, client or range", maxCombinations),
				"replace lists of paths by patterns such as /api/*")
		}
	}
	return nil
}

func checkClientsText(text string) *Error {
	n := 0
	for line := range strings.Lines(text) {
		switch n++; {
		case n > maxClientsLines:
			return &Error{Line: n, Cause: fmt.Sprintf("the file has more than %d lines", maxClientsLines), Fix: "verify so many clients in a proxy or a callback"}
		case len(line) > maxValueSize:
			return &Error{Line: n, Cause: fmt.Sprintf("the line is longer than %d KiB", maxValueSize>>10), Fix: "write one client on each line, and a long key as its sha256: digest"}
		}
	}
	return nil
}
