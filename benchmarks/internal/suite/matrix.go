package suite

import (
	"fmt"
	"math"
	"slices"

	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/keygen"
)

// oneWord returns the algorithms whose state is one word. The leaky bucket goes
// through Take, since its Allow admits only a call that has no delay.
func oneWord() []contestant.Contestant {
	return []contestant.Contestant{
		contestant.Weir(bucket, engine.TokenBucket, contestant.Allow),
		contestant.Weir(leaky, engine.LeakyBucket, contestant.Take),
		contestant.Weir(fixed, engine.FixedWindow, contestant.Allow),
		contestant.Weir(counter, engine.SlidingCounter, contestant.Allow),
	}
}

func matrix(c Config) ([]*result.Table, error) {
	table := speedTable("matrix", "Key counts, lengths, skews and goroutines",
		"Admissions under a limit that keeps keys in use: `Allow`, or for the leaky bucket `Take`, whose delay needs the precise clock. Zipf has the exponent 1.01. "+
			"\"Slowest\" and \"mean\" are over Weir's four columns, and means are geometric. "+
			"\"Scaling\" is the token bucket's gain from a second goroutine over the floor's gain. 64 goroutines yield to each other every 500 calls. "+
			"Of the peers only httprate and go-limiter, the fastest on many keys, run the largest shape, which is slow to fill.")
	var races []race
	for _, shape := range []struct {
		keys, bytes int
		zipf        bool
		goroutines  []int
	}{
		{1, 36, false, []int{1, 64}},
		{1000, 8, false, []int{1, 2}},
		{1000, 200, true, []int{1, 64}},
		{100_000, 8, true, []int{2}},
		{100_000, 36, false, []int{1, 2, 64}},
		{100_000, 200, false, []int{1}},
		{1_000_000, 36, true, []int{1, 2}},
		{1_000_000, 200, false, []int{1, 2}},
		{10_000_000, 8, false, []int{1, 2}},
	} {
		distribution, visit := "uniform", keygen.Uniform
		if shape.zipf {
			distribution, visit = "Zipf", keygen.Zipf
		}
		contestants := against(oneWord()...)
		if shape.keys > 1_000_000 {
			contestants = slices.DeleteFunc(contestants, func(x contestant.Contestant) bool {
				return x.Role == result.Peer && x.Name != "httprate" && x.Name != "go-limiter"
			})
		}
		var alone *result.Row
		races = append(races, race{
			table: table, label: fmt.Sprintf("%s, %d B", distribution, shape.bytes), contestants: contestants,
			load: inUse, keys: shape.keys, form: keygen.Sized(shape.bytes), visit: visit, goroutines: shape.goroutines,
			judge: func(h heat) {
				checkLead(table, h.Row, atLeast(2))
				if h.goroutines == 1 {
					alone = h.Row
				} else if h.goroutines == 2 && !shape.zipf && alone != nil {
					checkScaling(alone, h.Row)
				}
			},
		})
	}
	err := c.race(races...)
	addMeans(table)
	return []*result.Table{table}, err
}

const (
	meanLead  = "mean / best peer"
	meanFloor = "mean / floor"
)

// checkLead compares all of Weir's cells in a row with the best peer and the floor.
func checkLead(t *result.Table, row *result.Row, slowest result.Target) {
	var ours []float64
	for _, column := range t.Columns {
		if cell := row.Cells[column.Name]; column.Role == result.Weir && cell != nil {
			ours = append(ours, cell.Median())
		}
	}
	if ours == nil {
		return
	}
	if peer := row.Cells[t.Best(row, result.Peer)]; peer != nil {
		row.Checks = append(row.Checks,
			result.Check{Name: "slowest / best peer", Value: slices.Min(ours) / peer.Median(), Unit: "x", Target: slowest},
			result.Check{Name: meanLead, Value: geometricMean(ours) / peer.Median(), Unit: "x"},
		)
	}
	if floor := row.Cells["floor"]; floor != nil {
		row.Checks = append(row.Checks, result.Check{Name: meanFloor, Value: geometricMean(ours) / floor.Median(), Unit: "x"})
	}
}

func checkScaling(one, two *result.Row) {
	if one.Cells[bucket] == nil || one.Cells["floor"] == nil {
		return
	}
	gain := func(name string) float64 { return two.Cells[name].Median() / one.Cells[name].Median() }
	two.Checks = append(two.Checks, result.Check{Name: "scaling", Value: gain(bucket) / gain("floor"), Unit: "x", Target: atLeast(0.85)})
}

// addMeans ends the table with a row that averages all of its shapes.
func addMeans(t *result.Table) {
	means := &result.Row{Shape: "mean of all shapes"}
	for _, mean := range []result.Check{{Name: meanLead, Unit: "x", Target: atLeast(4)}, {Name: meanFloor, Unit: "x", Target: atLeast(0.8)}} {
		var values []float64
		for _, row := range t.Rows {
			if c, ok := row.Check(mean.Name); ok {
				values = append(values, c.Value)
			}
		}
		if values != nil {
			mean.Value = geometricMean(values)
			means.Checks = append(means.Checks, mean)
		}
	}
	if means.Checks != nil {
		t.Rows = append(t.Rows, means)
	}
}

func geometricMean(values []float64) float64 {
	sum := 0.0
	for _, v := range values {
		sum += math.Log(v)
	}
	return math.Exp(sum / float64(len(values)))
}
