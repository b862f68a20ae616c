package report

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/weir/weir/benchmarks/internal/result"
)

func heading(t *result.Table) string { return t.ID + ": " + t.Title }

var notInAnchors = regexp.MustCompile(`[^\pL\pN _-]`)

// link refers to a table's heading on a page, by the anchor that GitHub gives it.
func link(page string, t *result.Table) string {
	anchor := strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(heading(t)), ""), " ", "-")
	return fmt.Sprintf("[%s](%s#%s)", t.Title, page, anchor)
}

// losses has a line for each table in which a peer beats one of Weir's columns,
// with the widest such lead, and then the same for the baselines. The tables are on page.
func losses(tables []*result.Table, page string) grid {
	g := grid{{"Table", "Shapes lost", "By up to", "To", "Where"}}
	for _, role := range []result.Role{result.Peer, result.Baseline} {
		for _, t := range tables {
			if line := lossTo(role, t); line != nil {
				g = append(g, append([]string{link(page, t)}, line...))
			}
		}
	}
	return g
}

func lossTo(role result.Role, t *result.Table) []string {
	var (
		ran, lost     int
		widest        float64
		winner, where string
	)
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
			widest, winner, where = lead, rival, weir+"; "+row.Shape
		}
	}
	if lost == 0 {
		return nil
	}
	if role == result.Baseline {
		winner += " (a baseline)"
	}
	return []string{fmt.Sprintf("%d of %d", lost, ran), number(widest) + "x", winner, where}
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
				g = append(g, []string{link("", t), name, fmt.Sprintf("%d of %d", short, held), number(worst.Value) + worst.Unit, targetText(worst), where})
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
