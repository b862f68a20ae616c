package rulefile

import (
	"encoding/csv"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// strings.Fields and package csv allocate for each line, which in a long clients file is
// most of the time and the memory. So the usual lines are cut here, to the same result.

// appendFields appends what strings.Fields returns.
func appendFields(fields []string, line string) []string {
	for i := 0; i < len(line); i++ {
		start := i
		for i < len(line) && line[i] > ' ' && line[i] < utf8.RuneSelf {
			i++
		}
		if i < len(line) && line[i] != ' ' && line[i] != '\t' {
			return slices.AppendSeq(fields, strings.FieldsSeq(line[start:]))
		}
		if i > start {
			fields = append(fields, line[start:i])
		}
	}
	return fields
}

// record returns the cells of a line of CSV, which is not empty.
func (s *splitter) record(line string, separator rune) []string {
	if cells, ok := appendCells(s.cells, line, byte(separator)); ok {
		start := len(s.cells)
		s.cells = cells
		return cells[start:]
	}
	return s.parseRecord(line, separator)
}

func (s *splitter) parseRecord(line string, separator rune) []string {
	s.buffer.Reset(strings.NewReader(line))
	r := csv.NewReader(s.buffer)
	r.Comma, r.TrimLeadingSpace, r.LazyQuotes = separator, separator != '\t', true
	cells, _ := r.Read() // with lazy quotes, every line is a record
	return cells
}

// appendCells appends what parseRecord returns, unless a cell in quotes has a quote inside, or lacks its last.
func appendCells(cells []string, line string, separator byte) (_ []string, ok bool) {
	for {
		if separator != '\t' {
			line = strings.TrimLeftFunc(line, unicode.IsSpace)
		}
		var cell string
		if inside, quoted := strings.CutPrefix(line, `"`); quoted {
			if cell, line, ok = strings.Cut(inside, `"`); !ok || line != "" && line[0] != separator {
				return nil, false
			}
		} else if end := strings.IndexByte(line, separator); end >= 0 {
			cell, line = line[:end], line[end:]
		} else {
			cell, line = line, ""
		}
		if cells = append(cells, cell); line == "" {
			return cells, true
		}
		line = line[1:]
	}
}
