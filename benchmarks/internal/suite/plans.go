package suite

import (
	"fmt"
	"runtime"

	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/engine"
)

func plans(c Config) ([]*result.Table, error) {
	const bucketPlan, fixedPlan, month, places, semaphores = "bucket, own rate", "fixed, own rate", "calendar month", "Weir places", "semaphore map"
	rates := &result.Table{ID: "plans", Title: "A rate of a key's own, and calendars", Unit: "nanoseconds a decision", Better: result.Lower,
		Note: "`Take` on keys in use. Those with a rate of their own are called through one kept `Under`. The ratios are to a plain `Take` of the same algorithm."}
	inFlight := speedTable("places", "Calls in flight",
		"Taking a place and freeing it counts as one decision. The baseline has an x/sync semaphore for each key of an xsync map, and never forgets a key.")
	var races []race
	for _, keys := range []int{1, 10_000, 100_000} {
		races = append(races, race{table: rates, keys: keys, load: inUse, contestants: []contestant.Contestant{
			contestant.Weir(bucket, engine.TokenBucket, contestant.Take), contestant.UnderPlan(bucketPlan, engine.TokenBucket),
			contestant.Weir(fixed, engine.FixedWindow, contestant.Take), contestant.UnderPlan(fixedPlan, engine.FixedWindow), contestant.Monthly(month),
		}, judge: func(h heat) {
			h.Ratio("bucket", bucketPlan, bucket, atMost(1.5))
			h.Ratio("fixed", fixedPlan, fixed, atMost(1.5))
			h.Ratio("calendar", month, fixed, atMost(1.5))
			h.checkAllocations(none, bucketPlan, fixedPlan, month)
		}}, race{table: inFlight, keys: keys, load: rested, goroutines: []int{1, 2}, contestants: []contestant.Contestant{
			contestant.Places(places), contestant.Semaphores(semaphores),
		}, judge: func(h heat) {
			h.Ratio("lead", places, semaphores, atLeast(1))
			h.checkAllocations(none, places)
		}})
	}
	if err := c.race(races...); err != nil {
		return nil, err
	}
	kinds, err := c.kindsOfLimit()
	if err != nil {
		return nil, err
	}
	customers, err := c.customers()
	return []*result.Table{rates, inFlight, kinds, customers}, err
}

// customers weighs a limiter in which every key has a different rate.
func (c Config) customers() (*result.Table, error) {
	table := &result.Table{ID: "customers", Title: "A different rate for each customer", Unit: "MB", Better: result.Lower,
		Note: "Live heap after one call by each customer, with every `Under` kept."}
	n, goroutines := c.size(100_000), 0
	row, err := c.weigh(table, counted(n, "customer"), []contestant.Contestant{contestant.Weir(bucket, engine.TokenBucket, contestant.Take)},
		func(contestant.Contestant) (float64, error) {
			before, running := measure.LiveHeap(), runtime.NumGoroutine()
			l, err := engine.New(engine.Limit{Rate: 1, Per: inUse.per})
			if err != nil {
				return 0, err
			}
			defer l.Close()
			kept := make([]*engine.Limiter, n)
			for i := range kept {
				if kept[i], err = l.Under(engine.Limit{Rate: int64(1000 + i), Per: inUse.per}); err != nil {
					return 0, err
				}
				if !kept[i].Uint64(uint64(i)).Allow() {
					return 0, fmt.Errorf("customer %d was denied", i)
				}
			}
			bytes := measure.LiveHeap() - before
			goroutines = max(runtime.NumGoroutine()-running, 0)
			runtime.KeepAlive(kept)
			return float64(bytes) / 1e6, nil
		})
	if err != nil {
		return nil, err
	}
	row.Bound("target", bucket, atMost(40))
	row.Checks = append(row.Checks, result.Check{Name: "goroutines", Value: float64(goroutines), Target: none})
	return table, nil
}
