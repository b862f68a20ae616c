package rulefile

import (
	"bufio"
	"regexp"
	"slices"
	"strings"
)

// separators may part a line's columns. A space does so as in CSV where an id in quotes has spaces.
const separators = ",;|\t "

var (
	keyHeading    = regexp.MustCompile(`(?i)^(api[ _-]?)?(keys?|token)$`)
	openQuote     = regexp.MustCompile(`(^|[,;|\t])"([^"]|"")*$`)
	numberHeading = regexp.MustCompile(`^"?#\w*"?([,;|\t])`)
	idHeading     = regexp.MustCompile(`(?i)^\[?((client|customer|account)([ _-]?id)?)]?$`)
)

func isTierHeading(name string) bool {
	return strings.EqualFold(name, "tier") || strings.EqualFold(name, "plan")
}

// splitter cuts the lines of a clients file into columns. A key or an id may
// itself hold a comma, so unless a heading row has settled the separator, it
// takes the reading of each line that puts a tier of the rules second.
type splitter struct {
	tiers  map[string]bool // in lower case
	buffer *bufio.Reader   // spares each csv.Reader its own
	cells  []string        // the memory for every reading of the line in hand

	// From the heading row, if there was one:
	separator  rune  // 0 for spaces
	width      int   // its number of columns
	skippedRow bool  // the last line was taken for a comment, though it fits the heading
	order      []int // those of the key, the tier and perhaps the id
}

// columns returns a line's key, tier and id, as far as it has them, or nil if it lists
// no client. The slice is valid until the next call.
func (s *splitter) columns(line string) ([]string, *Error) {
	s.skippedRow, s.cells = false, s.cells[:0]
	forExcel := len(line) <= len("sep=;") && strings.HasPrefix(line, "sep=")
	if forExcel || !strings.ContainsFunc(line, func(r rune) bool { return !strings.ContainsRune(separators+`"`, r) }) {
		return nil, nil
	}
	if line[0] == '#' || strings.HasPrefix(line, `"#`) {
		return nil, s.readComment(line)
	}
	if s.order != nil && strings.Count(line, `"`)%2 == 1 && openQuote.MatchString(line) {
		return nil, &Error{Cause: "a cell in quotes does not end on this line", Fix: "remove its line break, or close the quotes"}
	}
	var columns []string
	separator := s.separator
	if separator == 0 {
		columns, separator = s.split(line)
	} else {
		columns = s.splitCSV(line, separator)
	}
	if !s.hasTier(columns) && slices.ContainsFunc(columns, isTierHeading) && slices.ContainsFunc(columns, keyHeading.MatchString) {
		return nil, s.readHeading(columns, separator)
	}
	if s.order == nil {
		return columns, nil
	}
	if len(columns) > s.width {
		return nil, &Error{Cause: "the line has more columns than the heading row", Fix: "name every column, and put a value that holds the separator in double quotes"}
	}
	start := len(s.cells)
	for _, column := range s.order {
		if s.cells = append(s.cells, ""); column < len(columns) {
			s.cells[len(s.cells)-1] = columns[column]
		}
	}
	return s.cells[start:], nil
}

// readComment looks at a line that starts with #. In a spreadsheet that can also
// head a column of row numbers, which must not be taken for keys, or start a row.
func (s *splitter) readComment(line string) *Error {
	if s.order != nil && s.separator != 0 {
		cells := s.splitCSV("x"+strings.TrimLeft(line, `"#`), s.separator)
		s.skippedRow = s.order[0] > 0 && len(cells) > s.order[1] && s.hasTier([]string{"", cells[s.order[1]]})
	} else if m := numberHeading.FindStringSubmatch(line); m != nil {
		separator := rune(m[1][0])
		names := s.splitCSV("number"+m[1]+line[len(m[0]):], separator)
		// "#", "KEY" and "TIER" between tabs is a comment on the usual columns.
		if tier := slices.IndexFunc(names, isTierHeading); tier > 0 && slices.ContainsFunc(names, keyHeading.MatchString) && (separator != '\t' || tier == 1) {
			names[0] = ""
			return s.readHeading(names, separator)
		}
	}
	return nil
}

func (s *splitter) readHeading(names []string, separator rune) *Error {
	s.separator, s.width, s.order = separator, len(names), nil
	for _, heading := range []func(string) bool{keyHeading.MatchString, isTierHeading, idHeading.MatchString} {
		if i := slices.IndexFunc(names, heading); i >= 0 {
			if s.order = append(s.order, i); slices.ContainsFunc(names[i+1:], heading) {
				return &Error{Cause: "two columns may hold the key, the tier or the client id", Fix: "head those three key, tier and client, and the others otherwise"}
			}
		}
	}
	if len(s.order) == 2 && len(slices.DeleteFunc(names, func(name string) bool { return name == "" })) > 2 {
		return &Error{Cause: "it is unclear which of the columns, if any, holds the client id", Fix: "head that column client, or add an empty one"}
	}
	return nil
}

func (s *splitter) hasTier(columns []string) bool {
	if len(columns) < 2 {
		return false
	}
	tier := strings.ToLower(columns[1])
	return s.tiers[tier] || tier == Anonymous || (strings.HasPrefix(tier, "${") && strings.HasSuffix(tier, "}"))
}

// split returns a line's columns and their separator, which is 0 for spaces. If
// no reading has a tier, the one with the most columns gives the clearest message.
func (s *splitter) split(line string) (best []string, by rune) {
	best = s.splitWords(line)
	// Words come last: in "k9,paid,Acme Pro", Pro is no tier even if the rules have one.
	asWords, most := len(best) <= 3 && s.hasTier(best) && !strings.HasPrefix(best[0], `"`), 1
	for _, separator := range separators {
		if !strings.ContainsRune(line, separator) || (separator <= ' ' && asWords) || (separator == ' ' && !strings.Contains(line, `"`)) {
			continue
		}
		columns := s.splitCSV(line, separator)
		if len(columns) == 1 && line[0] == '"' { // a spreadsheet has the whole line in one cell
			columns = s.splitWords(columns[0])
		}
		if s.hasTier(columns) && (!asWords || !strings.ContainsAny(columns[0], " \t")) {
			return columns, separator
		} else if len(columns) > most && !asWords {
			best, by, most = columns, separator, len(columns)
		}
	}
	return best, by
}

// splitWords reads "KEY TIER ID # comment", also with the colon, commas and
// quotes that it has when it is copied from YAML or JSON.
func (s *splitter) splitWords(line string) []string {
	start := len(s.cells)
	s.cells = appendFields(s.cells, line)
	words := s.cells[start:]
	if comment := slices.IndexFunc(words, func(w string) bool { return w[0] == '#' }); comment >= 0 {
		words = words[:comment]
	}
	for i, word := range words {
		if word = strings.TrimRight(trim(word), ",;"); i == 0 && !strings.EqualFold(word, "sha256:") {
			word = trim(strings.TrimSuffix(word, ":"))
		}
		words[i] = unquote(word)
	}
	return slices.DeleteFunc(words, func(w string) bool { return w == "" || w == ":" || w == "=" || w == "|" })
}

func (s *splitter) splitCSV(line string, separator rune) []string {
	columns := s.record(line, separator)
	if len(columns) > 0 && line[0] != '"' {
		columns[0] = strings.TrimSuffix(columns[0], ":")
	}
	for i, column := range columns {
		if columns[i] = unquote(trim(column)); strings.HasPrefix(columns[i], "#") && (s.order == nil || i >= s.width || strings.HasPrefix(columns[i], "# ")) {
			columns = columns[:i]
			break
		}
	}
	for len(columns) > 0 && columns[len(columns)-1] == "" {
		columns = columns[:len(columns)-1]
	}
	return columns
}
