package report

import (
	"fmt"
	"strings"
)

const (
	headlineStart = "<!-- bench:start -->"
	headlineEnd   = "<!-- bench:end -->"
)

// withHeadline returns the README with a new headline between its two markers.
func withHeadline(readme string, headline []byte) ([]byte, error) {
	before, rest, _ := strings.Cut(readme, headlineStart)
	_, after, found := strings.Cut(rest, headlineEnd)
	if !found {
		return nil, fmt.Errorf("README.md needs the lines %s and %s", headlineStart, headlineEnd)
	}
	return fmt.Appendf(nil, "%s%s\n%s%s%s", before, headlineStart, headline, headlineEnd, after), nil
}
