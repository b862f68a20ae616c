package report

import (
	"fmt"
	"strings"

	"github.com/weir/weir/benchmarks/internal/result"
)

// link refers to a table's heading, by the anchor that GitHub gives it.
func link(t *result.Table) string {
	anchor := strings.NewReplacer(" ", "-", ",", "", "'", "", "/", "").Replace(strings.ToLower(t.Title))
	return fmt.Sprintf("[%s](#%s)", t.Title, anchor)
}

// losses has a line for each table in which a contestant of the role beats one
// of Weir's columns, with the widest such lead.
func losses(tables []*result.Table, role result.Role) grid {
	g := grid{{"Table", "In shapes", "By up to", "Where"}}
	for _, t := range tables {
		ran, lost, widest, where := 0, 0, 0.0, ""
		for _, row := range t.Rows {
			rival, weir := t.Best(row, role), t.Worst(row, result.Weir)
			if rival == "" || weir == "" {
				continue
			}
			ran++
			theirs, ours := row.Cells[rival].Median(), row.Cells[weir].Median()
			if !t.Beats(theirs, ours) {
				continue
			}
			lost++
			if lead := max(theirs/ours, ours/theirs); lead > widest {
				widest, where = lead, fmt.Sprintf("%s over %s; %s", rival, weir, row.Shape)
			}
		}
		if lost > 0 {
			g = append(g, []string{link(t), fmt.Sprintf("%d of %d", lost, ran), number(widest) + "x", where})
		}
	}
	return g
}

// shortfalls has a line for each kind of check that misses its target in a
// table, with its worst miss there. It also counts all targets, and those missed.
func shortfalls(tables []*result.Table) (g grid, targets, missed int) {
	g = grid{{"Table", "Figure", "Short in shapes", "Furthest", "Target", "Where"}}
	for _, t := range tables {
		for _, name := range t.CheckNames() {
			var (
				held, short int
				worst       result.Check
				where       string
			)
			for _, row := range t.Rows {
				c, _ := row.Check(name)
				if c.Target != (result.Target{}) {
					held++
				}
				if !c.Short() {
					continue
				}
				if short++; short == 1 || miss(c) > miss(worst) {
					worst, where = c, row.Shape
				}
			}
			if targets, missed = targets+held, missed+short; short > 0 {
				g = append(g, []string{link(t), name, fmt.Sprintf("%d of %d", short, held), number(worst.Value) + worst.Unit, targetText(worst), where})
			}
		}
	}
	return g, targets, missed
}

// miss is the factor by which a check falls short.
func miss(c result.Check) float64 {
	if c.Value < c.AtLeast {
		return c.AtLeast / c.Value
	}
	return c.Value / c.AtMost
}
