package engine_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/engine"
)

// wantRefused checks that New, Validate and SetLimit refuse a limit alike, in
// an error that has the given words.
func wantRefused(t *testing.T, limit engine.Limit, words ...string) {
	t.Helper()
	lim, err := engine.New(limit)
	if err == nil || lim != nil {
		t.Errorf("New(%+v) = %v, %v; want only an error", limit, lim, err)
		return
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("New(%+v): %q does not say %q", limit, err, word)
		}
	}
	valid := engine.Limit{Rate: 1, Per: time.Second}
	lim = newLimiter(t, valid)
	for name, other := range map[string]error{"Validate": limit.Validate(), "SetLimit": lim.SetLimit(limit)} {
		if other == nil || other.Error() != err.Error() {
			t.Errorf("%s(%+v) = %v, but New said %v", name, limit, other, err)
		}
	}
	if lim.Limit() != valid {
		t.Errorf("a refused SetLimit left %+v", lim.Limit())
	}
}

func TestLimitsPastABoundAreRefused(t *testing.T) {
	const year = 366 * day
	for _, c := range []struct {
		set          algorithmSet
		limit        engine.Limit
		field, bound string
	}{
		{onAll, engine.Limit{}, "Rate", "from 1"},
		{onAll, engine.Limit{Per: sec}, "Rate", "from 1"},
		{onBuckets, engine.Limit{Per: sec, Burst: 5}, "Rate", "from 1"},
		{onAll, engine.Limit{Rate: -1, Per: sec}, "Rate", "from 1"},
		{onAll, engine.Limit{Rate: math.MaxInt64, Per: year}, "Rate", "to 100000000"},
		{onAll, engine.Limit{Rate: 1}, "Per", "1ms"},
		{onAll, engine.Limit{Rate: 1, Per: -sec}, "Per", "1ms"},
		{onAll, engine.Limit{Rate: 1, Per: ms - 1}, "Per", "1ms"},
		{onAll, engine.Limit{Rate: 1, Per: year + 1}, "Per", "366 days"},
		{onBuckets, engine.Limit{Rate: 1e12 + 1, Per: year}, "Rate", "to 1000000000000"},
		{onFixedAndLog, engine.Limit{Rate: 1e12 + 1, Per: ms}, "Rate", "to 1000000000000"},
		{onCounter, engine.Limit{Rate: 1e8 + 1, Per: sec}, "Rate", "to 100000000"},
		{onBuckets, engine.Limit{Rate: 1e9 + 1, Per: sec}, "Rate", "1000000000 a second"},
		{onBuckets, engine.Limit{Rate: 1e6 + 1, Per: ms}, "Rate", "1000000000 a second"},
		{onBuckets, engine.Limit{Rate: 1, Per: sec, Burst: -1}, "Burst", "from 1"},
		{onBuckets, engine.Limit{Rate: 1e9, Per: sec, Burst: 1e12 + 1}, "Burst", "to 1000000000000"},
		{onBuckets, engine.Limit{Rate: 1, Per: year, Burst: 73}, "Burst", "to 72"},
		{onBuckets, engine.Limit{Rate: 1, Per: sec, Burst: math.MaxInt64}, "Burst", "73 years"},
		{onWindows, engine.Limit{Rate: 5, Per: sec, Burst: 6}, "Burst", "only a bucket"},
		{onWindows, engine.Limit{Rate: 5, Per: sec, Burst: -1}, "Burst", "only a bucket"},
		{algorithmSet{engine.Concurrent + 1}, engine.Limit{Rate: 1, Per: sec}, "Algorithm", "unknown"},
	} {
		for _, c.limit.Algorithm = range c.set {
			wantRefused(t, c.limit, c.field, c.bound)
		}
	}
}

func TestLimitsAtABoundWork(t *testing.T) {
	const year = 366 * day
	for _, c := range []struct {
		set   algorithmSet
		limit engine.Limit
	}{
		{onAll, engine.Limit{Rate: 1, Per: ms}},
		{onAll, engine.Limit{Rate: 1, Per: year}},
		{onBuckets, engine.Limit{Rate: 1e6, Per: ms}},
		{onBuckets, engine.Limit{Rate: 1e9, Per: sec, Burst: 1}},
		{onBuckets, engine.Limit{Rate: 1e9, Per: sec, Burst: 1e12}},
		{onBuckets, engine.Limit{Rate: 1e12, Per: year}},
		{onBuckets, engine.Limit{Rate: 1, Per: year, Burst: 72}},
		{onFixedAndLog, engine.Limit{Rate: 1e12, Per: ms}},
		{onFixedAndLog, engine.Limit{Rate: 1e12, Per: year}},
		{onCounter, engine.Limit{Rate: 1e8, Per: ms}},
		{onCounter, engine.Limit{Rate: 1e8, Per: year}},
	} {
		c.set.run(t, c.limit, func(tl *timeline) {
			all := c.limit.Capacity()
			tl.play(beat{0, all + 1, all, engine.Never}, beat{0, all, 0, 0})
			d := tl.Take("key", all)
			if d.Allowed || d.RetryAfter != d.ResetAfter {
				tl.Fatalf("a second capacity: %+v", d)
			}
			tl.seek(d.ResetAfter - 1)
			if early := tl.Take("key", all); early.RetryAfter != 1 {
				tl.Fatalf("1 ns early: %+v", early)
			}
			tl.play(beat{d.ResetAfter, all, 0, 0})
		})
	}
}

func TestOptionsPastABoundAreRefused(t *testing.T) {
	limit := engine.Limit{Algorithm: engine.SlidingLog, Rate: 1, Per: sec}
	for _, c := range []struct {
		option engine.Option
		says   string
	}{
		{engine.WithClock(nil), "WithClock"},
		{engine.WithMaxKeys(0), "WithMaxKeys(0) must be from 1"},
		{engine.WithMaxKeys(-1), "WithMaxKeys(-1) must be from 1"},
		{engine.WithMaxEntries(15), "WithMaxEntries(15) must be at least 16"},
	} {
		if _, err := engine.New(limit, c.option); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("New returned %v, want an error with %q", err, c.says)
		}
	}
	for _, most := range []int{1, math.MaxInt32} {
		if lim := newLimiter(t, limit, engine.WithMaxKeys(most), engine.WithMaxEntries(16)); !lim.Allow("key") {
			t.Errorf("with room for %d keys, the first was denied", most)
		}
	}
}
