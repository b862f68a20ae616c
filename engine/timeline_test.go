package engine_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

// timeline is one limiter on a manual clock that starts with a window.
type timeline struct {
	*testing.T
	*engine.Limiter
	clock *clock.Manual
	start time.Time
}

// beat is one row of a timeline: a Take, and its answer.
type beat struct {
	at        time.Duration
	cost      int64
	remaining int64
	retry     time.Duration // 0 if the call is allowed
}

// Instants in a timeline.
const (
	ms  = time.Millisecond
	sec = time.Second
	day = 24 * time.Hour
)

type algorithmSet []engine.Algorithm

var (
	onAll     = algorithmSet(engine.Algorithms())
	onBuckets = algorithmSet{engine.TokenBucket, engine.LeakyBucket}
	onWindows = algorithmSet{engine.FixedWindow, engine.SlidingLog, engine.SlidingCounter}
	onFixed   = algorithmSet{engine.FixedWindow}
	onLog     = algorithmSet{engine.SlidingLog}
	onCounter = algorithmSet{engine.SlidingCounter}
	// For calls made as a window starts, these two agree.
	onFixedAndLog = algorithmSet{engine.FixedWindow, engine.SlidingLog}
)

// run plays a script against the limit under each algorithm of the set. A
// Burst applies to the buckets alone.
func (set algorithmSet) run(t *testing.T, limit engine.Limit, script func(*timeline)) {
	t.Helper()
	for _, a := range set {
		t.Run(fmt.Sprintf("%v %d per %v", a, limit.Rate, limit.Per), func(t *testing.T) {
			limit := limit
			if limit.Algorithm = a; !slices.Contains(onBuckets, a) {
				limit.Burst = 0
			}
			const recent = 1_800_000_000 * time.Second
			start := time.Unix(0, int64(recent.Truncate(limit.Per)))
			c := clock.NewManual(start)
			script(&timeline{t, newLimiter(t, limit, engine.WithClock(c)), c, start})
		})
	}
}

// play is run for a script that is only a table.
func (set algorithmSet) play(t *testing.T, limit engine.Limit, beats ...beat) {
	t.Helper()
	set.run(t, limit, func(tl *timeline) { tl.play(beats...) })
}

// seek sets the clock's reading. One that goes back makes the reading stale.
func (tl *timeline) seek(at time.Duration) {
	tl.clock.Advance(tl.start.Add(at).Sub(time.Unix(0, tl.clock.Cache().Load())))
}

func (tl *timeline) play(beats ...beat) {
	tl.Helper()
	for i, b := range beats {
		tl.seek(b.at)
		if d := tl.Take("key", b.cost); d.Allowed != (b.retry == 0) || d.Remaining != b.remaining || d.RetryAfter != b.retry {
			tl.Fatalf("row %d, cost %d at %v: got %+v, want Remaining %d and RetryAfter %v", i, b.cost, b.at, d, b.remaining, b.retry)
		}
	}
}

// admitted makes calls of cost 1 at an instant, and returns how many were allowed.
func (tl *timeline) admitted(at time.Duration, calls int) (n int) {
	tl.seek(at)
	for range calls {
		if tl.Take("key", 1).Allowed {
			n++
		}
	}
	return n
}

func (tl *timeline) wantAdmitted(at time.Duration, calls, want int) {
	tl.Helper()
	if n := tl.admitted(at, calls); n != want {
		tl.Fatalf("%d of %d calls at %v were allowed, want %d", n, calls, at, want)
	}
}

func (tl *timeline) reserve(at time.Duration, estimate int64) engine.Hold {
	tl.Helper()
	tl.seek(at)
	hold, d := tl.Reserve("key", estimate)
	if !d.Allowed {
		tl.Fatalf("Reserve(%d) at %v = %+v", estimate, at, d)
	}
	return hold
}

func (tl *timeline) setRate(rate int64) {
	tl.Helper()
	limit := tl.Limit()
	limit.Rate = rate
	if err := tl.SetLimit(limit); err != nil {
		tl.Fatal(err)
	}
}
