// Package result holds what a benchmark run measured, in the form that is
// printed, saved and rendered.
package result

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Role says what a column is there for.
type Role string

// The roles of a column.
const (
	Weir     Role = "weir"
	Peer     Role = "peer"     // another limiter, as its users would run it
	Baseline Role = "baseline" // a limiter written here for comparison
	Floor    Role = "floor"    // the least work possible, which limits nothing
)

// Better is the direction in which a table's figures improve.
type Better string

// The directions. A table without one is not a contest.
const (
	Higher Better = "higher"
	Lower  Better = "lower"
)

// Run is the latest result of every suite measured on one machine.
type Run struct {
	Machine Machine
	Suites  []Suite
}

// Suite is one suite's tables and the settings that they were measured with.
type Suite struct {
	Name, Title string
	Date        time.Time
	Rounds      int
	Slice       time.Duration
	Tables      []*Table
}

// Table is a set of shapes measured in one unit.
type Table struct {
	ID, Title, Note, Unit string
	Better                Better
	Columns               []Column
	Rows                  []*Row
}

// Column is a contestant.
type Column struct {
	Name string
	Role Role
}

// Row is one shape: a cell for each contestant that ran it, and the figures
// derived from them.
type Row struct {
	Shape  string
	Cells  map[string]Cell
	Checks []Check
}

// Cell is one contestant's figure in each round.
type Cell []float64

// Median returns the middle figure of a cell, which must not be empty.
func (c Cell) Median() float64 {
	s := slices.Sorted(slices.Values(c))
	return (s[(len(s)-1)/2] + s[len(s)/2]) / 2
}

// Spread returns half the range of the rounds as a share of their median.
func (c Cell) Spread() float64 {
	if c.Median() == 0 {
		return 0
	}
	return (slices.Max(c) - slices.Min(c)) / 2 / c.Median()
}

// Check is a derived figure and its target, if it has one.
type Check struct {
	Name  string
	Value float64
	Unit  string
	Target
}

// Target bounds a figure. Zero leaves that side open.
type Target struct {
	AtLeast, AtMost float64 `json:",omitzero"`
}

// Short reports whether the figure misses its target.
func (c Check) Short() bool {
	return c.AtLeast != 0 && c.Value < c.AtLeast || c.AtMost != 0 && c.Value > c.AtMost
}

// Add appends a row, and any of its columns that the table lacks.
func (t *Table) Add(shape string, columns []Column, cells map[string]Cell) *Row {
	for _, c := range columns {
		if _, ran := cells[c.Name]; ran && !slices.Contains(t.Columns, c) {
			t.Columns = append(t.Columns, c)
		}
	}
	row := &Row{Shape: shape, Cells: cells}
	t.Rows = append(t.Rows, row)
	return row
}

// Beats reports whether a is a better figure than b in this table.
func (t *Table) Beats(a, b float64) bool {
	return t.Better == Higher && a > b || t.Better == Lower && a < b
}

// Best names the row's best contestant of a role, or returns "" if none ran.
func (t *Table) Best(r *Row, role Role) string { return t.first(r, role, t.Beats) }

// Worst names the row's worst contestant of a role, or returns "" if none ran.
func (t *Table) Worst(r *Row, role Role) string {
	return t.first(r, role, func(a, b float64) bool { return t.Beats(b, a) })
}

func (t *Table) first(r *Row, role Role, before func(a, b float64) bool) (name string) {
	for _, c := range t.Columns {
		cell, ran := r.Cells[c.Name]
		if ran && c.Role == role && (name == "" || before(cell.Median(), r.Cells[name].Median())) {
			name = c.Name
		}
	}
	return name
}

// CheckNames returns the name of every check in the table, once.
func (t *Table) CheckNames() (names []string) {
	for _, row := range t.Rows {
		for _, c := range row.Checks {
			if !slices.Contains(names, c.Name) {
				names = append(names, c.Name)
			}
		}
	}
	return names
}

// Ratio records the median of cell a over that of cell b, if both ran.
func (r *Row) Ratio(name, a, b string, target Target) {
	if x, y := r.Cells[a], r.Cells[b]; x != nil && y != nil && y.Median() != 0 {
		r.Checks = append(r.Checks, Check{name, x.Median() / y.Median(), "x", target})
	}
}

// Bound holds the median of a cell to a target, if it ran.
func (r *Row) Bound(name, cell string, target Target) {
	if c := r.Cells[cell]; c != nil {
		r.Checks = append(r.Checks, Check{Name: name, Value: c.Median(), Target: target})
	}
}

// Check returns the named check.
func (r *Row) Check(name string) (Check, bool) {
	i := slices.IndexFunc(r.Checks, func(c Check) bool { return c.Name == name })
	if i < 0 {
		return Check{}, false
	}
	return r.Checks[i], true
}

// Tables returns the tables of all suites.
func (r *Run) Tables() (tables []*Table) {
	for _, s := range r.Suites {
		tables = append(tables, s.Tables...)
	}
	return tables
}

// Arrange puts the suites in the order of names, and drops any other. It fails
// if one has not been measured.
func (r *Run) Arrange(names []string) error {
	var (
		suites  []Suite
		missing []string
	)
	for _, name := range names {
		if i := slices.IndexFunc(r.Suites, func(s Suite) bool { return s.Name == name }); i >= 0 {
			suites = append(suites, r.Suites[i])
		} else {
			missing = append(missing, name)
		}
	}
	if missing != nil {
		return fmt.Errorf("no results are kept for these suites, so run them first: %s", strings.Join(missing, " "))
	}
	r.Suites = suites
	return nil
}
