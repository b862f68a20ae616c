package suite

import (
	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/engine"
)

// batchSize is the number of keys in a batch, in process and over the wire.
const batchSize = 100

func algorithms(c Config) ([]*result.Table, error) {
	window := speedTable("fixed-window", "The fixed window", "`Allow`, with keys in use.")
	shaper := speedTable("leaky-bucket", "The leaky bucket",
		"`Take` under a limit so high that nobody has to wait. uber-go/ratelimit has no keys: it is called bare for one key, and kept in an xsync map for more.")
	exact := speedTable("sliding-log", "The sliding log",
		"`Allow` beside a mutex-guarded ring of times for each key, in a locked Go map and in an xsync map. "+
			"Admitted entries expire after 5 ms. Allocations are the log's growth.")
	batch := speedTable("batch", "TakeBatch", "Batches of 100 on the token bucket, beside `Take` in a loop.")
	all := speedTable("take-all", "TakeAll", "One decision is a key claimed from three token buckets.")

	var races []race
	for _, n := range []int{1, 10_000, 1_000_000} {
		rings := func(label string, l load) race {
			return race{table: exact, label: label, load: l, keys: n, goroutines: []int{1, 2},
				contestants: []contestant.Contestant{
					contestant.Weir(log, engine.SlidingLog, contestant.Allow), contestant.RingInMap(), contestant.RingInXsync(),
				},
				judge: func(h heat) {
					h.Ratio("log / ring in a map", log, "ring in a map", atLeast(1.5))
					h.Ratio("log / ring in xsync", log, "ring in xsync", atLeast(1.5))
					h.checkAllocations(noTarget, log)
				}}
		}
		races = append(races, rings("admitting", logged), race{
			table: window, load: inUse, keys: n,
			contestants: []contestant.Contestant{
				contestant.Weir(fixed, engine.FixedWindow, contestant.Allow), contestant.Weir(bucket, engine.TokenBucket, contestant.Allow),
			},
			judge: func(h heat) {
				h.Ratio("fixed's time / bucket's", bucket, fixed, atMost(1.2))
				h.checkAllocations(none, fixed)
			},
		})
		if n == 10_000 {
			races = append(races, rings("denying", longWait))
		}
		if n <= 10_000 {
			unhurried := rested
			unhurried.slack = 0.01 // two calls can fall in one instant, and then the second has a delay
			races = append(races, race{
				table: shaper, load: unhurried, keys: n,
				contestants: []contestant.Contestant{contestant.Weir(leaky, engine.LeakyBucket, contestant.TakeNow), contestant.Uber()},
				judge: func(h heat) {
					h.Ratio("leaky / uber-go", leaky, "uber-go/ratelimit", atLeast(1.5))
					h.checkAllocations(none, leaky)
				},
			})
		}
		if n >= 10_000 {
			gain := noTarget // a small table is in the cache already
			if n == 1_000_000 {
				gain = atLeast(2)
			}
			races = append(races, race{
				table: batch, load: inUse, keys: n,
				contestants: []contestant.Contestant{
					contestant.Weir("TakeBatch", engine.TokenBucket, contestant.TakeBatch(batchSize)),
					contestant.Weir("Take", engine.TokenBucket, contestant.Take),
				},
				judge: func(h heat) {
					h.Ratio("TakeBatch / Take", "TakeBatch", "Take", gain)
					h.checkAllocations(none, "TakeBatch")
				},
			})
		}
		races = append(races, race{
			table: all, load: inUse, keys: n,
			contestants: []contestant.Contestant{
				contestant.TakeAll("TakeAll", engine.TokenBucket), contestant.ThreeTakes("three Takes", engine.TokenBucket),
			},
			judge: func(h heat) {
				h.Ratio("TakeAll's time / three Takes'", "three Takes", "TakeAll", atMost(1.5))
				h.checkAllocations(none, "TakeAll")
			},
		})
	}
	return []*result.Table{window, shaper, exact, batch, all}, c.race(races...)
}
