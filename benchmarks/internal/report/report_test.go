package report

import (
	"cmp"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/benchmarks/internal/result"
)

// madeUp has a row for each pick, and a table that nothing picks. In every row
// Weir takes 30 ns, which the paced table gives as a time and the others as a speed.
func madeUp(peerNanos float64) *result.Run {
	var tables []*result.Table
	for _, p := range slices.Concat(slices.Concat(regimes...), inProcess, overTheWire, sizes, []pick{{table: "unpicked", shape: "rare"}}) {
		t := &result.Table{ID: p.table, Title: "On " + p.table + "'s keys", Unit: "millions of decisions a second", Better: result.Higher}
		weir := cmp.Or(p.column, "Weir")
		cells := map[string]result.Cell{weir: {30, 1e3 / 30, 1e3/30 + 10.0/3}, "rival": {1e3 / peerNanos}, "floor": {1000}}
		if p.table == "paced" {
			t.Unit, t.Better, cells = "nanoseconds a decision", result.Lower, map[string]result.Cell{weir: {30}, "rival": {peerNanos}, "floor": {1}}
		}
		row := t.Add(p.shape, []result.Column{{Name: "floor", Role: result.Floor}, {Name: weir, Role: result.Weir}, {Name: "rival", Role: result.Peer}}, cells)
		if p.table == "unpicked" {
			row.Ratio("lead", weir, "rival", result.Target{AtLeast: 2})
		}
		tables = append(tables, t)
	}
	return &result.Run{Machine: result.Machine{Cores: 2}, Suites: []result.Suite{{Tables: tables}}}
}

func checkout(t *testing.T, readme string) string {
	root := t.TempDir()
	if err := os.WriteFile(filepath.Join(root, readmePath), []byte(readme), 0o644); err != nil {
		t.Fatal(err)
	}
	return root
}

func TestTheDocsFollowTheFigures(t *testing.T) {
	root := checkout(t, "above\n"+headlineStart+"\nold\n"+headlineEnd+"\nbelow\n")
	for _, c := range []struct {
		peerNanos float64
		wanted    map[string][]string
		absent    string
	}{
		{15, map[string][]string{
			performancePath: {"| 1,000 | 30.0 ns, 0.50x | 30.0 ns, 0.50x | 30.0 ns, 0.50x |", "RESULTS.md#unpicked-on-unpickeds-keys) | 1 of 1 | 2.00x | rival | Weir; rare |"},
			resultsPath:     {"### unpicked: On unpicked's keys", "1 of the 1 targets", "0.50x (≥ 2) SHORT"},
			readmePath:      {"| 30.0 ns | rival, 15.0 ns | 0.50x |"},
		}, "No other limiter"},
		{3000, map[string][]string{
			performancePath: {"No other limiter is ahead", "past 2 cores"},
			resultsPath:     {"All 1 targets", "| 33.3 ±10% |"},
			readmePath:      {"above\n", "| rival, 3.00 µs | 100x |", "\nbelow\n"},
		}, "0.50x"},
	} {
		if err := WriteDocs(root, madeUp(c.peerNanos)); err != nil {
			t.Fatal(err)
		}
		for name, wanted := range c.wanted {
			data, err := os.ReadFile(filepath.Join(root, name))
			if err != nil {
				t.Fatal(err)
			}
			text := string(data)
			for _, want := range wanted {
				if !strings.Contains(text, want) || strings.Contains(text, c.absent) {
					t.Errorf("peer at %v: want %q and no %q in %s:\n%s", c.peerNanos, want, c.absent, name, text)
				}
			}
			if name != resultsPath && (strings.Contains(text, "SHORT") || strings.Contains(text, "target")) {
				t.Errorf("%s is for users, but speaks of targets:\n%s", name, text)
			}
		}
	}
	chart, err := os.Open(filepath.Join(root, chartPath))
	if err != nil {
		t.Fatal(err)
	}
	defer chart.Close()
	if _, err := png.Decode(chart); err != nil {
		t.Error(err)
	}
}

func TestNothingIsWrittenWithAFigureOrAMarkerMissing(t *testing.T) {
	lacking := madeUp(60)
	lacking.Suites[0].Tables = slices.DeleteFunc(lacking.Suites[0].Tables, func(t *result.Table) bool { return t.ID == "wire" })
	for _, c := range []struct {
		readme string
		run    *result.Run
		want   string
	}{{headlineStart + headlineEnd, lacking, "wire: /v1/batch"}, {headlineStart, madeUp(60), headlineEnd}} {
		root := checkout(t, c.readme)
		err := WriteDocs(root, c.run)
		if written, _ := os.ReadDir(root); err == nil || !strings.Contains(err.Error(), c.want) || len(written) != 1 {
			t.Errorf("want an error with %q and only the README, got %v and %v", c.want, err, written)
		}
	}
}

func TestNumber(t *testing.T) {
	for x, want := range map[float64]string{0: "0", 0.00701: "0.0070", 0.456: "0.46", 3: "3.00", 57.34: "57.3", 99.96: "100", 17139.4: "17,139"} {
		if got := number(x); got != want {
			t.Errorf("%v: got %s, want %s", x, got, want)
		}
	}
}
