package suite

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/keygen"
)

func memory(c Config) ([]*result.Table, error) {
	perKey := &result.Table{ID: "memory", Title: "Memory for a key", Unit: "bytes a key", Better: result.Lower,
		Note: "Live heap after one call on each key, with the key's own bytes wherever a limiter keeps them. The peers are weighed at a million keys only."}

	defer debug.SetGCPercent(debug.SetGCPercent(400)) // fills sooner; what is live stays the same
	ours := []contestant.Contestant{
		contestant.Weir(bucket, engine.TokenBucket, contestant.Allow),
		contestant.Weir(counter, engine.SlidingCounter, contestant.Allow),
	}
	for _, shape := range []struct{ keys, bytes int }{{1_000_000, 8}, {1_000_000, 200}, {10_000_000, 36}} {
		contestants := ours
		if shape.keys == 1_000_000 {
			contestants = slices.Concat(ours, []contestant.Contestant{contestant.Weir(log, engine.SlidingLog, contestant.Allow)}, contestant.Peers())
		}
		n := c.size(shape.keys)
		name := fmt.Sprintf("%s of %d B", counted(n, "key"), shape.bytes)
		row, err := c.weigh(perKey, name, contestants, func(x contestant.Contestant) (float64, error) {
			bytes, err := heapFor(x, 1, n, keygen.Sized(shape.bytes))
			return bytes / float64(n), err
		})
		if err != nil {
			return nil, err
		}
		row.Bound("bucket's target", bucket, atMost(40))
		row.Bound("counter's target", counter, atMost(40))
	}
	return []*result.Table{perKey}, nil
}

// weigh adds a row with one figure for each contestant, since sizes do not vary
// from round to round. The row of a shape that is not selected is empty.
func (c Config) weigh(t *result.Table, shape string, contestants []contestant.Contestant, figure func(contestant.Contestant) (float64, error)) (*result.Row, error) {
	if contestants = c.chosen(contestants); !c.wants(t, shape) || len(contestants) == 0 {
		return new(result.Row), nil
	}
	figures := map[string]result.Cell{}
	for _, x := range contestants {
		f, err := figure(x)
		if err == nil && f <= 0 && c.MaxKeys == 0 { // a shrunken shape can be lost in the heap's noise
			err = errors.New("the heap did not grow, so an earlier limiter was still in it at the start")
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", shape, x.Name, err)
		}
		figures[x.Name] = result.Cell{f}
	}
	return t.Add(shape, columns(contestants), figures), nil
}

// heapFor returns the live heap that so many limiters take, each with n keys.
func heapFor(x contestant.Contestant, limiters, n int, form keygen.Form) (float64, error) {
	before := measure.LiveHeap()
	open := make([]contestant.Limiter, limiters)
	for i := range open {
		var err error
		if open[i], err = x.Open(contestant.Setup{Rate: 10, Per: 365 * 24 * time.Hour, Keys: n}); err != nil {
			return 0, err
		}
		defer open[i].Close()
		if err := fill(open[i].Loop, n, form); err != nil {
			return 0, err
		}
	}
	after := measure.LiveHeap()
	runtime.KeepAlive(open)
	return float64(after - before), nil
}

// fill admits n new keys. Each is an allocation of its own, as in a server, and
// stays on the heap only if the limiter keeps it.
func fill(loop measure.Loop, n int, form keygen.Form) error {
	var tally measure.Tally
	for tally.Calls < n {
		batch := keygen.Range(form, tally.Calls, min(stride, n-tally.Calls))
		for i, key := range batch {
			batch[i] = strings.Clone(key)
		}
		tally.Add(measure.Tally{Calls: len(batch), Admitted: loop(batch)})
	}
	if n == 0 {
		return nil
	}
	return tally.Expect(1, 0)
}
