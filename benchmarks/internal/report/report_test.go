package report

import (
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/benchmarks/internal/result"
)

// madeUp has a row for each headline, in which Weir's median is 30.
func madeUp(peer float64) *result.Run {
	var suite result.Suite
	columns := []result.Column{{Name: "floor", Role: result.Floor}, {Name: "Weir", Role: result.Weir}, {Name: "rival", Role: result.Peer}}
	for _, h := range headlines {
		if len(suite.Tables) == 0 || suite.Tables[len(suite.Tables)-1].ID != h.table {
			suite.Tables = append(suite.Tables, &result.Table{ID: h.table, Title: "On " + h.table, Better: result.Higher})
		}
		shape := strings.NewReplacer("1 g", "1 goroutine", "2 g", "2 goroutines").Replace(h.shape) + " of 8 B"
		row := suite.Tables[len(suite.Tables)-1].Add(shape, columns, map[string]result.Cell{"Weir": {27, 30, 33}, "rival": {peer}, "floor": {100}})
		row.Ratio("lead", "Weir", "rival", result.Target{AtLeast: 2})
	}
	return &result.Run{Machine: result.Machine{Cores: 2}, Suites: []result.Suite{suite}}
}

func TestTheDocsFollowTheFigures(t *testing.T) {
	root := t.TempDir()
	if err := os.WriteFile(filepath.Join(root, "README.md"), []byte("above\n"+headlineStart+"\nold\n"+headlineEnd+"\nbelow\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		peer         float64
		page, readme []string
		absent       string
	}{
		{60, []string{"| [On admit](#on-admit) | 4 of 4 | 2.00x | rival over Weir;", "9 of the 9 targets", "0.50x (≥ 2) SHORT"}, []string{"| 0.50x |"}, "No other limiter"},
		{10, []string{"No other limiter is ahead", "All 9 targets", "| 30.0 ±10% |", "past 2 cores"}, []string{"above\n", "| 3.00x |", "\nbelow\n"}, "0.50x"},
	} {
		if err := WriteDocs(root, madeUp(c.peer)); err != nil {
			t.Fatal(err)
		}
		for name, wanted := range map[string][]string{"docs/performance.md": c.page, "README.md": c.readme} {
			text, err := os.ReadFile(filepath.Join(root, name))
			if err != nil {
				t.Fatal(err)
			}
			for _, want := range wanted {
				if !strings.Contains(string(text), want) || strings.Contains(string(text), c.absent) {
					t.Errorf("peer at %v: want %q and no %q in %s:\n%s", c.peer, want, c.absent, name, text)
				}
			}
		}
	}
	chart, err := os.Open(filepath.Join(root, "docs", chartPath("admit")))
	if err != nil {
		t.Fatal(err)
	}
	defer chart.Close()
	if _, err := png.Decode(chart); err != nil {
		t.Error(err)
	}
}

func TestAReadmeWithoutMarkersIsRefused(t *testing.T) {
	if _, err := withHeadline("# Weir\n"+headlineStart, madeUp(10)); err == nil {
		t.Error("the rest of the README would have been lost")
	}
}

func TestNumber(t *testing.T) {
	for x, want := range map[float64]string{0: "0", 0.00701: "0.0070", 0.456: "0.46", 3: "3.00", 57.34: "57.3", 99.96: "100", 17139.4: "17,139"} {
		if got := number(x); got != want {
			t.Errorf("%v: got %s, want %s", x, got, want)
		}
	}
}
