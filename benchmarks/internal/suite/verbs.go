package suite

import (
	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/keygen"
)

// everyAlgorithm builds a contestant for each of the five algorithms.
func everyAlgorithm(build func(string, engine.Algorithm) contestant.Contestant) []contestant.Contestant {
	return []contestant.Contestant{
		build(bucket, engine.TokenBucket),
		build(leaky, engine.LeakyBucket),
		build(fixed, engine.FixedWindow),
		build(counter, engine.SlidingCounter),
		build(log, engine.SlidingLog),
	}
}

func verbs(c Config) ([]*result.Table, error) {
	table := speedTable("verbs", "Every verb and key type",
		"Keys are of 8 bytes and every call is admitted. The limit is high enough for the leaky bucket to have no queue, and short enough for the log's entries to expire: "+
			"a million in 5 ms. Peek and Usage have keys in use instead. A pair of calls, or a claim on three limiters, counts as one decision. The allocations leave out the log's.")
	through := func(verb contestant.Verb) []contestant.Contestant {
		return everyAlgorithm(func(name string, a engine.Algorithm) contestant.Contestant { return contestant.Weir(name, a, verb) })
	}
	// On a cached clock a key's second call can find the leaky bucket's first not yet drained.
	unhurried := logged
	unhurried.slack = 0.01
	races := []race{
		{label: "Allow", contestants: through(contestant.Allow), load: unhurried},
		{label: "Take", contestants: through(contestant.Take), load: logged},
		{label: "Take by []byte", contestants: through(contestant.TakeBytes), load: logged},
		{label: "Take by uint64", contestants: through(contestant.TakeUint64), load: logged},
		{label: "Take by netip.Addr", contestants: through(contestant.TakeAddr), load: logged},
		{label: "Peek", contestants: through(contestant.Peek), load: inUse},
		{label: "Usage", contestants: through(contestant.Usage), load: inUse},
		{label: "Charge", contestants: through(contestant.Charge), load: logged},
		{label: "Wait", contestants: through(contestant.Wait), load: logged},
		{label: "Reserve and Settle", contestants: through(contestant.ReserveSettle), load: logged},
		{label: "Reserve and Settle", contestants: through(contestant.ReserveSettle), load: logged, keys: cached},
		{label: "Acquire and Settle", contestants: through(contestant.AcquireSettle), load: logged},
		{label: "Take and Reset", contestants: through(contestant.TakeReset), load: logged},
		{label: "TakeBatch of 100", contestants: through(contestant.TakeBatch(batchSize)), load: logged},
		{label: "TakeAll of 3", contestants: everyAlgorithm(contestant.TakeAll), load: logged},
		{label: "Take with a SetLimit every 10,000", contestants: through(contestant.TakeSetLimit(10_000)), load: logged},
	}
	for i := range races {
		races[i].table, races[i].keys, races[i].form = table, max(races[i].keys, 1000), keygen.Sized(8)
		races[i].judge = func(h heat) { h.checkAllocations(noTarget, bucket, leaky, fixed, counter) }
	}
	return []*result.Table{table}, c.race(races...)
}
