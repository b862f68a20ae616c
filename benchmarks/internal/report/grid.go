// Package report writes results for people: as text, as the page of full
// results, as the performance page with its chart, and as the README's headline.
package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/benchmarks/internal/result"
)

// grid is a table as text. Its first line is the heading.
type grid [][]string

// widest is the most columns that read well in one grid.
const widest = 9

// grids lays out a table's figures and its checks, side by side if they fit.
func grids(t *result.Table) []grid {
	names := t.CheckNames()
	figures, checks := grid{{"Shape"}}, grid{append([]string{"Shape"}, names...)}
	for _, c := range t.Columns {
		figures[0] = append(figures[0], c.Name)
	}
	for _, row := range t.Rows {
		left, right := []string{row.Shape}, []string{row.Shape}
		for _, c := range t.Columns {
			left = append(left, cellText(row.Cells[c.Name]))
		}
		for _, name := range names {
			text := ""
			if c, ok := row.Check(name); ok {
				text = checkText(c)
			}
			right = append(right, text)
		}
		figures, checks = append(figures, left), append(checks, right)
	}
	blank := func(line []string) bool { return strings.Join(line[1:], "") == "" }
	if len(names) > 0 && len(t.Columns)+len(names) > widest {
		return []grid{slices.DeleteFunc(figures, blank), slices.DeleteFunc(checks, blank)}
	}
	for i := range figures {
		figures[i] = append(figures[i], checks[i][1:]...)
	}
	return []grid{figures}
}

// number writes three significant digits; two below 1, and a whole number from 100 up.
func number(x float64) string {
	switch size := math.Abs(x); {
	case size == 0 || size >= 99.95:
		return humanize.Comma(int64(math.Round(x)))
	case size < 1:
		return strconv.FormatFloat(x, 'f', 1-int(math.Floor(math.Log10(size))), 64)
	default:
		return strconv.FormatFloat(x, 'f', 2-int(math.Floor(math.Log10(size))), 64)
	}
}

func cellText(c result.Cell) string {
	switch len(c) {
	case 0:
		return ""
	case 1:
		return number(c[0])
	}
	return fmt.Sprintf("%s ±%.0f%%", number(c.Median()), 100*math.Abs(c.Spread()))
}

func targetText(c result.Check) string {
	bound := func(x float64) string { return humanize.Commaf(math.Round(100*x) / 100) }
	switch {
	case c.AtLeast != 0 && c.AtMost != 0:
		return bound(c.AtLeast) + " to " + bound(c.AtMost)
	case c.AtLeast != 0:
		return "≥ " + bound(c.AtLeast)
	case c.AtMost != 0:
		return "≤ " + bound(c.AtMost)
	}
	return ""
}

func checkText(c result.Check) string {
	text := number(c.Value) + c.Unit
	if target := targetText(c); target != "" {
		text += " (" + target + ")"
	}
	if c.Short() {
		text += " SHORT"
	}
	return text
}

// markdown aligns all columns but the first as align says, such as "--:". A
// grid with only its heading is left out.
func (g grid) markdown(align string) string {
	if len(g) == 1 {
		return ""
	}
	var b strings.Builder
	for i, line := range g {
		fmt.Fprintf(&b, "| %s |\n", strings.Join(line, " | "))
		if i == 0 {
			fmt.Fprintf(&b, "|---|%s\n", strings.Repeat(align+"|", len(line)-1))
		}
	}
	return b.String()
}

// Print writes a suite's tables as aligned text.
func Print(w io.Writer, s result.Suite) error {
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, t := range s.Tables {
		fmt.Fprintf(out, "%s: %s (%s)\n", t.ID, t.Title, t.Unit)
		// The lines after a note's first are remarks on this run.
		if _, remarks, ok := strings.Cut(t.Note, "\n"); ok {
			fmt.Fprintln(out, remarks)
		}
		for _, g := range grids(t) {
			for _, line := range g {
				fmt.Fprintln(out, "  "+strings.Join(line, "\t"))
			}
			fmt.Fprintln(out)
		}
	}
	return out.Flush()
}
