package suite

import (
	"bytes"
	"fmt"
	"runtime"
	"time"

	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/keygen"
)

func snapshot(c Config) ([]*result.Table, error) {
	table := &result.Table{ID: "snapshot", Title: "Saving and restoring", Unit: "milliseconds",
		Note: "`Save` into memory and `Restore` from it, with every key in use. A disk adds its own time for the bytes shown. " +
			"\"Growth\" is the time both ways over the first row's."}
	ways := []result.Column{{Name: "Save", Role: result.Weir}, {Name: "Restore", Role: result.Weir}}
	for _, shape := range []struct {
		algorithm engine.Algorithm
		keys      int
		target    result.Target
	}{
		{engine.TokenBucket, 1_000_000, atMost(500)},
		{engine.TokenBucket, 10_000_000, atMost(5000)},
		{engine.SlidingLog, 1_000_000, atMost(500)},
	} {
		n := c.size(shape.keys)
		name := fmt.Sprintf("%s, %s", shape.algorithm, counted(n, "key"))
		if !c.wants(table, name) || !c.runs("Weir") {
			continue
		}
		times, size, err := timeSnapshot(shape.algorithm, n, c.longRounds())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		row := table.Add(name, ways, times)
		both := func(r *result.Row) float64 { return r.Cells["Save"].Median() + r.Cells["Restore"].Median() }
		row.Checks = []result.Check{
			{Name: "slower way", Value: max(times["Save"].Median(), times["Restore"].Median()), Target: shape.target},
			{Name: "growth", Value: both(row) / both(table.Rows[0]), Unit: "x"},
			{Name: "bytes a key", Value: float64(size) / float64(n)},
		}
	}
	return []*result.Table{table}, nil
}

func timeSnapshot(a engine.Algorithm, n, rounds int) (times map[string]result.Cell, size int, err error) {
	setup := contestant.Setup{Rate: 10, Per: 365 * 24 * time.Hour, Keys: n}
	source, err := contestant.NewEngine(a, setup)
	if err != nil {
		return nil, 0, err
	}
	defer source.Close()
	if err := fill(contestant.Allow(source), n, keygen.IPv4); err != nil {
		return nil, 0, err
	}
	var saved bytes.Buffer
	if err := source.Save(&saved); err != nil { // sizes the buffer
		return nil, 0, err
	}
	times = map[string]result.Cell{}
	timed := func(name string, work func() error) error {
		runtime.GC()
		start := time.Now()
		err := work()
		times[name] = append(times[name], time.Since(start).Seconds()*1e3)
		return err
	}
	for range rounds {
		saved.Reset()
		if err := timed("Save", func() error { return source.Save(&saved) }); err != nil {
			return nil, 0, err
		}
		restored, err := contestant.NewEngine(a, setup)
		if err != nil {
			return nil, 0, err
		}
		err = timed("Restore", func() error { return restored.Restore(bytes.NewReader(saved.Bytes())) })
		got := restored.Stats().Keys
		restored.Close()
		if err != nil {
			return nil, 0, err
		}
		if got != int64(n) {
			return nil, 0, fmt.Errorf("restored %d of %d keys", got, n)
		}
	}
	return times, saved.Len(), nil
}
