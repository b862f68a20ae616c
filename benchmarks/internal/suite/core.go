package suite

import (
	"slices"

	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/engine"
)

// The names of Weir's columns, by algorithm.
const (
	bucket  = "Weir bucket"
	leaky   = "Weir leaky"
	fixed   = "Weir fixed"
	log     = "Weir log"
	counter = "Weir counter"
)

// against puts Weir's contestants before the peers and the baselines.
func against(ours ...contestant.Contestant) []contestant.Contestant {
	return slices.Concat(ours, contestant.Peers(), []contestant.Contestant{contestant.AtomicMap(), contestant.Floor()})
}

func core(c Config) ([]*result.Table, error) {
	admit := speedTable("admit", "Admissions, keys in use",
		"`Allow` on the token bucket and the sliding counter, under a monthly limit that admits every call and leaves every key with usage.")
	rest := speedTable("rested", "Admissions, keys at rest",
		"The same under a limit of a billion a second, so that a bucket is full again by its next call. "+
			"These keys are called again within seconds. [Keys that have rested](#keys-that-have-rested) for longer may have been swept.")
	long := speedTable("deny-long", "Denials with a long wait", "Every key has spent a limit of one a year.")
	short := speedTable("deny-short", "Denials with a short wait",
		"The limit is one in 400 ms, so Weir reads the precise clock before it denies. At least 99% of the calls are denied. "+
			"A million keys cannot all be kept that close to their limit, so that shape is absent.")
	take := speedTable("take", "Take beside Allow", "`Take` also works out what remains and when the key resets. Keys are in use.")

	allowing := against(
		contestant.Weir(bucket, engine.TokenBucket, contestant.Allow),
		contestant.Weir(counter, engine.SlidingCounter, contestant.Allow),
	)
	taking := []contestant.Contestant{
		contestant.Weir("bucket Allow", engine.TokenBucket, contestant.Allow),
		contestant.Weir("bucket Take", engine.TokenBucket, contestant.Take),
		contestant.Weir("counter Allow", engine.SlidingCounter, contestant.Allow),
		contestant.Weir("counter Take", engine.SlidingCounter, contestant.Take),
	}
	var races []race
	for _, n := range []int{1, 10_000, 1_000_000} {
		contest := func(t *result.Table, l load, target float64) race {
			return race{table: t, contestants: allowing, load: l, keys: n, goroutines: []int{1, 2}, judge: func(h heat) {
				lead := atLeast(target)
				if n == 1 && h.goroutines == 2 {
					lead = atLeast(min(target, 2))
				}
				peer := t.Best(h.Row, result.Peer)
				h.Ratio("bucket / best peer", bucket, peer, lead)
				h.Ratio("counter / best peer", counter, peer, lead)
				h.Ratio("bucket / floor", bucket, "floor", noTarget)
				h.Ratio("counter / floor", counter, "floor", noTarget)
				h.checkAllocations(none, bucket, counter)
			}}
		}
		atRest := 3.0
		if n > cached {
			atRest = 1.5
		}
		races = append(races, contest(admit, inUse, 3), contest(rest, rested, atRest), contest(long, longWait, 3))
		if n <= 10_000 {
			races = append(races, contest(short, shortWait, 1.5))
		}
		races = append(races, race{table: take, contestants: taking, load: inUse, keys: n, judge: func(h heat) {
			h.Ratio("bucket, Take's time / Allow's", "bucket Allow", "bucket Take", atMost(1.3))
			h.Ratio("counter, Take's time / Allow's", "counter Allow", "counter Take", atMost(1.3))
			h.checkAllocations(none, "bucket Take", "counter Take")
		}})
	}
	return []*result.Table{admit, rest, long, short, take}, c.race(races...)
}
