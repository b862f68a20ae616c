package engine

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/clock"
)

const raceCapacity = 10

// traced returns a limiter with one shard on a frozen clock, which calls trace at every step.
func traced(t *testing.T, a Algorithm, maxKeys int, trace func(tracePoint)) (*Limiter, *clock.Manual) {
	t.Helper()
	c := clock.NewManual(time.Unix(1_800_000_000, 0))
	l, err := New(Limit{Algorithm: a, Rate: raceCapacity, Per: time.Hour}, WithClock(c), WithMaxKeys(maxKeys))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	ks := l.keyspace.Load()
	if ks.trace = trace; len(ks.shards) != 1 {
		t.Fatalf("%d shards", len(ks.shards))
	}
	return l, c
}

// trap suspends the first goroutine that reaches its step once it is armed.
type trap struct {
	at             tracePoint
	armed          atomic.Bool
	caught, resume chan struct{}
}

func newTrap(at tracePoint) *trap {
	return &trap{at: at, caught: make(chan struct{}), resume: make(chan struct{})}
}

func (tr *trap) trace(at tracePoint) {
	if at == tr.at && tr.armed.CompareAndSwap(true, false) {
		close(tr.caught)
		<-tr.resume
	}
}

// suspend runs victim up to the trap's step, others to its end, and then the rest of victim.
func (tr *trap) suspend(t *testing.T, victim, others func()) {
	t.Helper()
	run := func(f func()) chan struct{} {
		done := make(chan struct{})
		go func() { f(); close(done) }()
		return done
	}
	tr.armed.Store(true)
	victimDone := run(victim)
	select {
	case <-tr.caught:
	case <-victimDone:
		t.Fatal("the step was never reached")
	}
	select {
	case <-run(others):
	case <-time.After(time.Minute):
		t.Error("a suspended goroutine holds up the others")
	}
	close(tr.resume)
	<-victimDone
}

// tally counts what each key of a limiter has been granted.
type tally struct {
	*Limiter
	won [3000]atomic.Int64
}

func (y *tally) take(key int) bool {
	ok := y.Uint64(uint64(key)).Take(1).Allowed
	if ok {
		y.won[key].Add(1)
	}
	return ok
}

// wantExactly drains the first n keys, which must each have given the same.
func (y *tally) wantExactly(t *testing.T, n int, want int64) {
	t.Helper()
	for key := range n {
		for range want + 1 - y.won[key].Load() {
			y.take(key)
		}
		if got := y.won[key].Load(); got != want {
			t.Fatalf("key %d was granted %d, want %d", key, got, want)
		}
	}
	y.wantCounted(t)
}

// wantCounted checks the running counts against the tables.
func (y *tally) wantCounted(t *testing.T) {
	t.Helper()
	var keys, entries int64
	table := y.keyspace.Load().shards[0].Table()
	for _, word := range table.All() {
		if keys++; table.Meta.indirect != nil {
			entries += table.Meta.indirect.Size(word)
		}
	}
	if got := y.Stats(); got.Keys != keys || got.Entries != entries {
		t.Fatalf("stats are %+v; the table has %d keys and %d entries", got, keys, entries)
	}
}

func eachAlgorithm(t *testing.T, name string, test func(t *testing.T, a Algorithm)) {
	for _, a := range Algorithms() {
		t.Run(name+a.String(), func(t *testing.T) { test(t, a) })
	}
}

func TestASuspendedWriterBlocksNobody(t *testing.T) {
	for _, at := range []tracePoint{traceComputed, traceInserted, traceStored, traceFreezing, traceFrozen, traceCopied, traceDiscounted, tracePublished} {
		// With few others the victim resumes in the same table; with many, in a stale one.
		for _, crowd := range []int{2, 500} {
			eachAlgorithm(t, fmt.Sprintf("step %d/%d keys/", at, crowd), func(t *testing.T, a Algorithm) {
				tr := newTrap(at)
				l, _ := traced(t, a, 4096, tr.trace)
				y := &tally{Limiter: l}
				y.take(0)
				tr.suspend(t, func() {
					for key := 1; key < 50; key++ {
						y.take(key)
					}
				}, func() {
					for key := range crowd {
						if first, second := y.take(key), y.take(key); !first || !second {
							t.Errorf("key %d was denied", key)
						}
					}
				})
				y.wantExactly(t, 500, raceCapacity)
			})
		}
	}
}

func TestALogWriterSuspendedWithACellBlocksNobody(t *testing.T) {
	tr := newTrap(traceComputed)
	l, _ := traced(t, SlidingLog, 4096, tr.trace)
	y := &tally{Limiter: l}
	y.take(0)
	tr.suspend(t, func() { y.take(0) }, func() {
		if h, d := l.Uint64(0).Reserve(3); d.Remaining != raceCapacity-4 || !h.Settle(0) || !y.take(0) {
			t.Errorf("beside a claim, got %+v", d)
		}
	})
	y.wantExactly(t, 1, raceCapacity)
}

func TestASuspendedSetLimitBlocksNobody(t *testing.T) {
	for _, at := range []tracePoint{traceAnnounced, traceFreezing, traceFrozen, traceCopied, traceDiscounted, tracePublished} {
		eachAlgorithm(t, fmt.Sprintf("step %d/", at), func(t *testing.T, a Algorithm) {
			tr := newTrap(at)
			l, _ := traced(t, a, 4096, tr.trace)
			y := &tally{Limiter: l}
			y.wantExactly(t, 20, raceCapacity)
			tr.suspend(t, func() {
				if err := l.SetLimit(Limit{Algorithm: a, Rate: 2 * raceCapacity, Per: time.Hour}); err != nil {
					t.Error(err)
				}
			}, func() {
				for key := range 100 {
					if !y.take(key) {
						t.Errorf("key %d is still under the old limit", key)
					}
				}
			})
			y.wantExactly(t, 100, 2*raceCapacity)
		})
	}
}

func TestACopyUnderTheOldLimitDoesNotWin(t *testing.T) {
	eachAlgorithm(t, "", func(t *testing.T, a Algorithm) {
		tr := newTrap(traceCopied)
		l, _ := traced(t, a, 4096, tr.trace)
		y := &tally{Limiter: l}
		// The shard is empty, so SetLimit has no table to convert.
		tr.suspend(t, func() { y.take(0) }, func() {
			if err := l.SetLimit(Limit{Algorithm: a, Rate: 3, Per: time.Hour}); err != nil {
				t.Error(err)
			}
		})
		y.wantExactly(t, 5, 3)
	})
}

func TestASuspendedEvictorBlocksNobody(t *testing.T) {
	const maxKeys = 640
	eachAlgorithm(t, "", func(t *testing.T, a Algorithm) {
		tr := newTrap(traceEvicting)
		l, _ := traced(t, a, maxKeys, tr.trace)
		y := &tally{Limiter: l}
		y.wantExactly(t, 1, raceCapacity)
		for key := 1; key < maxKeys; key++ {
			y.take(key)
		}
		tr.suspend(t, func() { y.take(maxKeys) }, func() {
			for key := maxKeys + 1; key < len(y.won); key++ {
				if !y.take(key) || l.Stats().Keys > maxKeys+maxKeys/overshootDivisor {
					t.Errorf("at key %d the stats are %+v", key, l.Stats())
					return
				}
			}
		})
		if y.wantExactly(t, 1, raceCapacity); l.Stats().Keys > maxKeys {
			t.Fatalf("%+v", l.Stats())
		}
	})
}

func TestALateEvictorDropsNothingBelowTheCap(t *testing.T) {
	eachAlgorithm(t, "", func(t *testing.T, a Algorithm) {
		const maxKeys, heavy = 1000, 750
		tr := newTrap(traceEvicting)
		l, _ := traced(t, a, maxKeys, tr.trace)
		y := &tally{Limiter: l}
		y.wantExactly(t, heavy, raceCapacity)
		for key := heavy; key < maxKeys; key++ {
			y.take(key)
		}
		var evicted int64
		tr.suspend(t, func() { y.take(maxKeys) }, func() {
			for key := maxKeys + 1; evicted == 0; key++ {
				y.take(key)
				evicted = l.Stats().Evicted
			}
		})
		if y.wantExactly(t, heavy, raceCapacity); l.Stats().Evicted != evicted {
			t.Fatalf("evictions went from %d to %+v", evicted, l.Stats())
		}
	})
}

func TestAFloodDoesNotTrapTheEvictor(t *testing.T) {
	const maxKeys = 4000
	var y tally
	var rounds, next int
	// After each of the evictor's rebuilds, others fill the room that it made.
	y.Limiter, _ = traced(t, FixedWindow, maxKeys, func(at tracePoint) {
		if at == tracePublished && y.keyspace.Load().evictor.busy.Load() && rounds < 100 {
			for rounds++; y.Stats().Keys <= maxKeys; next++ {
				y.Uint64(uint64(next)).Allow()
			}
		}
	})
	for ; next <= maxKeys; next++ {
		y.Uint64(uint64(next)).Allow()
	}
	if rounds == 0 || rounds == 100 {
		t.Fatalf("one call rebuilt %d times", rounds)
	}
}

func TestASweepKeepsAKeySpentWhileItRuns(t *testing.T) {
	for _, at := range []tracePoint{traceFreezing, traceFrozen, traceCopied, traceDiscounted, tracePublished} {
		eachAlgorithm(t, fmt.Sprintf("step %d/", at), func(t *testing.T, a Algorithm) {
			tr := newTrap(at)
			// The sweep starts at the cap, so a count that lagged would cause evictions.
			l, c := traced(t, a, 100, tr.trace)
			l.Close() // the test does the sweeping
			for key := range 100 {
				l.Uint64(uint64(key)).Allow()
			}
			c.Advance(2 * time.Hour)
			ks, y := l.keyspace.Load(), &tally{Limiter: l}
			tr.suspend(t, func() { ks.drop(&ks.shards[0], restedOnly) }, func() {
				for key := range 50 {
					y.take(key)
				}
			})
			y.wantExactly(t, 100, raceCapacity)
		})
	}
}

func TestRacersWinExactlyTheCapacity(t *testing.T) {
	eachAlgorithm(t, "", func(t *testing.T, a Algorithm) {
		// Yielding between the steps makes races certain, even on one core.
		var lost, sweeps atomic.Int64
		l, _ := traced(t, a, 4096, func(at tracePoint) {
			if at == traceLost {
				lost.Add(1)
			}
			runtime.Gosched()
		})
		ks, y := l.keyspace.Load(), &tally{Limiter: l}
		const keys = 600
		var wg sync.WaitGroup
		for racer := range 8 {
			wg.Go(func() {
				for key := range keys {
					for range 3 {
						y.take(key)
					}
					if key%40 == racer {
						ks.drop(&ks.shards[0], restedOnly)
						sweeps.Add(1)
					}
				}
			})
		}
		wg.Wait()
		for key := range keys {
			if got := y.won[key].Load(); got != raceCapacity {
				t.Fatalf("the racers won %d on key %d", got, key)
			}
		}
		if y.wantCounted(t); lost.Load() == 0 || l.Stats().Rebuilds < 20 {
			t.Fatalf("no race happened: %d retries, %d sweeps, %+v", lost.Load(), sweeps.Load(), l.Stats())
		}
	})
}

func TestRacersOnOneNewKey(t *testing.T) {
	eachAlgorithm(t, "", func(t *testing.T, a Algorithm) {
		l, _ := traced(t, a, 4096, func(tracePoint) { runtime.Gosched() })
		y := &tally{Limiter: l}
		var wg sync.WaitGroup
		for range 64 {
			wg.Go(func() { y.take(0) })
		}
		wg.Wait()
		if y.wantCounted(t); y.won[0].Load() != raceCapacity {
			t.Fatalf("64 racers won %d", y.won[0].Load())
		}
	})
}
