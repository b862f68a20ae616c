package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/benchmarks/internal/result"
)

const (
	headlineStart = "<!-- bench:start -->"
	headlineEnd   = "<!-- bench:end -->"
)

// headlines are the README's rows. Each sets Weir's first column in a table
// beside the best peer, in the first shape that begins as given.
var headlines = []struct{ label, table, shape, unit string }{
	{"`Allow`, 1 key", "admit", "1 key, 1 g", " M/s"},
	{"`Allow`, 10,000 keys", "admit", "10,000 keys, 1 g", " M/s"},
	{"`Allow`, 1,000,000 keys", "admit", "1,000,000 keys, 1 g", " M/s"},
	{"`Allow`, 1,000,000 keys, 2 goroutines", "admit", "1,000,000 keys, 2 g", " M/s"},
	{"Memory for a key", "memory", "1,000,000 keys", " B"},
	{"net/http middleware, writing the same headers", "net-http", "admitting, 10,000 keys", " ns"},
	{"Daemon on one core, `/v1/take`", "wire", "/v1/take", " k/s"},
	{"Daemon on one core, batches of 100", "wire", "/v1/batch", " k/s"},
	{"A limit shared through Redis, busy keys", "fleet", "100 busy keys, 64 g", " k/s"},
}

// withHeadline returns the README with the headline between its two markers.
func withHeadline(readme string, run *result.Run) ([]byte, error) {
	before, rest, _ := strings.Cut(readme, headlineStart)
	_, after, found := strings.Cut(rest, headlineEnd)
	if !found {
		return nil, fmt.Errorf("README.md needs the lines %s and %s", headlineStart, headlineEnd)
	}
	g := grid{{"", "Weir", "Best peer", "Weir's lead"}}
	for _, h := range headlines {
		t, row := find(run, h.table, h.shape)
		if row == nil || t.Best(row, result.Weir) == "" || t.Best(row, result.Peer) == "" {
			return nil, fmt.Errorf("the results lack Weir or a peer in %s: %s", h.table, h.shape)
		}
		peer := t.Best(row, result.Peer)
		weir := t.Columns[slices.IndexFunc(t.Columns, func(c result.Column) bool { return c.Role == result.Weir })]
		ours, theirs := row.Cells[weir.Name].Median(), row.Cells[peer].Median()
		lead := ours / theirs
		if t.Better == result.Lower {
			lead = 1 / lead
		}
		g = append(g, []string{h.label, number(ours) + h.unit, peer + ", " + number(theirs) + h.unit, number(lead) + "x"})
	}
	return fmt.Appendf(nil, "%s%s\n![Decisions a second, Weir beside its peers](docs/%s)\n\n%s\n"+
		"The token bucket, in millions (M/s) or thousands (k/s) of decisions a second, on %d cores of %s; scaling past them is unmeasured.\n"+
		"`Allow`'s keys are IPv4 addresses; the lead is smaller with long keys. The grey bars are baselines, not complete limiters.\n"+
		"[Performance](docs/performance.md) has the method, every table, and [where Weir loses](docs/performance.md#where-weir-loses).\n%s%s",
		before, headlineStart, chartPath("admit"), g.markdown("--:"), run.Machine.Cores, run.Machine.CPU, headlineEnd, after), nil
}

func find(run *result.Run, table, shape string) (*result.Table, *result.Row) {
	for _, t := range run.Tables() {
		if i := slices.IndexFunc(t.Rows, func(r *result.Row) bool { return strings.HasPrefix(r.Shape, shape) }); t.ID == table && i >= 0 {
			return t, t.Rows[i]
		}
	}
	return nil, nil
}
