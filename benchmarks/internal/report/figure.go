package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/benchmarks/internal/result"
)

// pick names one of Weir's cells: in a table, the first shape that begins as
// given. An empty column means Weir's first in that row.
type pick struct{ label, table, shape, column string }

// figure is a pick that was found.
type figure struct {
	pick
	in  *result.Table
	row *result.Row
}

// picker finds picks in a run. It remembers those that are missing, so that one
// error can name them all; a missing figure reads as zero.
type picker struct {
	run     *result.Run
	missing []string
}

func (p *picker) find(want pick) figure {
	for _, t := range p.run.Tables() {
		for _, row := range t.Rows {
			if t.ID != want.table || !strings.HasPrefix(row.Shape, want.shape) {
				continue
			}
			for _, c := range t.Columns {
				if c.Role == result.Weir && row.Cells[c.Name] != nil && c.Name == cmp.Or(want.column, c.Name) {
					want.column = c.Name
					return figure{want, t, row}
				}
			}
		}
	}
	p.missing = append(p.missing, strings.TrimSpace(fmt.Sprintf("%s: %s %s", want.table, want.shape, want.column)))
	return figure{want, new(result.Table), &result.Row{Cells: map[string]result.Cell{want.column: {0}}}}
}

func (p *picker) err() error {
	if p.missing == nil {
		return nil
	}
	slices.Sort(p.missing)
	return fmt.Errorf("the results have no figure of Weir's for:\n%s", strings.Join(slices.Compact(p.missing), "\n"))
}

// nanos returns a contestant's time for a decision, if the table's unit is a
// time or a speed.
func (f figure) nanos(name string) (nanos float64, ok bool) {
	x := f.row.Cells[name].Median()
	switch unit, _, _ := strings.Cut(f.in.Unit, " "); unit {
	case "nanoseconds":
		return x, true
	case "microseconds":
		return x * 1e3, true
	case "millions":
		return 1e3 / x, true
	case "thousands":
		return 1e6 / x, true
	}
	return 0, false
}

// cost writes what a contestant takes: a time for a decision, or else the table's own unit.
func (f figure) cost(name string) string {
	switch nanos, timed := f.nanos(name); {
	case !timed:
		unit, _, _ := strings.Cut(f.in.Unit, " ")
		return number(f.row.Cells[name].Median()) + " " + unit
	case nanos < 999.5:
		return number(nanos) + " ns"
	default:
		return number(nanos/1e3) + " µs"
	}
}

// lead returns the best peer and Weir's lead over it, which is below 1 for a
// loss. The peer is "" if none ran.
func (f figure) lead() (peer string, lead float64) {
	if peer = f.in.Best(f.row, result.Peer); peer == "" {
		return "", 0
	}
	lead = f.row.Cells[f.column].Median() / f.row.Cells[peer].Median()
	if f.in.Better == result.Lower {
		lead = 1 / lead
	}
	return peer, lead
}

// comparisons has a line for each pick, beside the best peer if there is one.
func (p *picker) comparisons(picks []pick) grid {
	g := grid{{"", "Weir", "Best peer", "Weir's lead"}}
	for _, want := range picks {
		f := p.find(want)
		line := []string{f.label, f.cost(f.column), "", ""}
		if peer, lead := f.lead(); peer != "" {
			line[2], line[3] = peer+", "+f.cost(peer), number(lead)+"x"
		}
		g = append(g, line)
	}
	return g
}

// regimes has a line for each set of keys, with its time and lead at each pace.
func (p *picker) regimes() grid {
	g := grid{append([]string{"Keys"}, paces...)}
	for _, keys := range regimes {
		line := []string{keys[0].label}
		for _, want := range keys {
			f := p.find(want)
			_, lead := f.lead()
			line = append(line, fmt.Sprintf("%s, %sx", f.cost(f.column), number(lead)))
		}
		g = append(g, line)
	}
	return g
}
