package suite

import (
	"math"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/engine"
)

var tiny = Config{Rounds: 1, Slice: 500 * time.Microsecond, MaxKeys: 2000, Root: "../../.."}

// runTiny runs a suite, which checks its own decisions, and looks at its figures.
func runTiny(t *testing.T, s Suite) {
	measured, err := s.Run(tiny)
	if err != nil {
		t.Fatal(err)
	}
	if len(measured.Tables) == 0 {
		t.Fatal("no tables")
	}
	for _, table := range measured.Tables {
		for _, row := range table.Rows {
			if len(row.Cells)+len(row.Checks) == 0 {
				t.Errorf("%s: %s: an empty row", table.ID, row.Shape)
			}
			for name, cell := range row.Cells {
				if x := cell.Median(); math.IsNaN(x) || math.IsInf(x, 0) || table.Better == result.Higher && x <= 0 {
					t.Errorf("%s: %s: %s measured %v", table.ID, row.Shape, name, x)
				}
			}
		}
	}
}

func TestSuitesInProcess(t *testing.T) {
	for _, s := range All() {
		if !s.External {
			t.Run(s.Name, func(t *testing.T) { runTiny(t, s) })
		}
	}
}

func TestFilters(t *testing.T) {
	c := tiny
	c.Shape, c.Only = regexp.MustCompile(`^admit: 1 key, 2 g`), regexp.MustCompile(`bucket|floor`)
	measured, err := All()[0].Run(c)
	if err != nil {
		t.Fatal(err)
	}
	if len(measured.Tables) != 1 || len(measured.Tables[0].Rows) != 1 || len(measured.Tables[0].Columns) != 2 {
		t.Fatalf("want one row of two contestants, got %+v", measured.Tables)
	}
}

func TestWrongDecisionsFailTheRace(t *testing.T) {
	lenient := contestant.Contestant{Column: result.Column{Name: "lenient"}, Open: func(contestant.Setup) (contestant.Limiter, error) {
		return contestant.Limiter{Loop: func(keys []string) int { return len(keys) }, Close: func() {}}, nil
	}}
	err := tiny.race(race{table: speedTable("t", "", ""), contestants: []contestant.Contestant{lenient}, load: longWait, keys: 10})
	if err == nil || !strings.Contains(err.Error(), "lenient: admitted") {
		t.Fatalf("a contestant that denies nothing was timed as denying: %v", err)
	}
}

// A contestant that skipped work would be fast for nothing.
func TestContestantsHoldTheLimit(t *testing.T) {
	limiters := append(contestant.Peers(), contestant.ThrottledLRU(), contestant.AtomicMap(), contestant.RingInMap(), contestant.RingInXsync())
	limiters = append(limiters, everyAlgorithm(func(name string, a engine.Algorithm) contestant.Contestant {
		return contestant.Weir(name, a, contestant.Take)
	})...)
	calls := strings.Fields(strings.Repeat("a b c ", 20))
	for _, x := range limiters {
		limiter, err := x.Open(contestant.Setup{Rate: 7, Per: longWait.per, Keys: 3, Cap: 1000})
		if err != nil {
			t.Fatal(x.Name, err)
		}
		if got := measure.Once(calls, 1, limiter.Loop).Admitted; got != 21 {
			t.Errorf("%s admitted %d calls on three keys with a limit of 7", x.Name, got)
		}
		limiter.Close()
	}
}
