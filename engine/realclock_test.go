package engine_test

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/engine"
)

// plainBucket is a token bucket under a mutex, on the precise clock.
type plainBucket struct {
	mu          sync.Mutex
	rested      time.Time
	token, full time.Duration
}

func (b *plainBucket) allow() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if b.rested.Before(now) {
		b.rested = now
	}
	if b.rested.Sub(now)+b.token > b.full {
		return false
	}
	b.rested = b.rested.Add(b.token)
	return true
}

// hammer calls f from every core until stop is called.
func hammer(f func()) (stop func()) {
	var wg sync.WaitGroup
	var stopped atomic.Bool
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for !stopped.Load() {
				f()
			}
		})
	}
	return func() { stopped.Store(true); wg.Wait() }
}

func TestTheCoarseClockCostsNoAccuracy(t *testing.T) {
	const rate, burst = 100_000, 100
	lim := newLimiter(t, engine.Limit{Rate: rate, Per: time.Second, Burst: burst})
	plain := plainBucket{token: time.Second / rate, full: burst * time.Second / rate}
	var ours, theirs atomic.Int64
	start := time.Now()
	// Both are called in one loop, so a busy machine starves them alike.
	stop := hammer(func() {
		for range 8 {
			if lim.Allow("k") {
				ours.Add(1)
			}
		}
		for range 8 {
			if plain.allow() {
				theirs.Add(1)
			}
		}
	})
	time.Sleep(time.Second)
	stop()
	if bound := burst + int64(rate*time.Since(start).Seconds()); ours.Load() > bound {
		t.Errorf("admitted %d, over the bound of %d", ours.Load(), bound)
	}
	if ratio := float64(ours.Load()) / float64(theirs.Load()); ratio < 0.95 || ratio > 1.05 {
		t.Errorf("admitted %d where the precise clock admits %d", ours.Load(), theirs.Load())
	}
}

func TestSleepingRetryAfterSucceeds(t *testing.T) {
	for _, a := range engine.Algorithms() {
		lim := newLimiter(t, engine.Limit{Algorithm: a, Rate: 2, Per: 3 * time.Millisecond})
		// Peeks keep the cache full and every core busy, and never refresh it.
		lim.Allow("busy")
		stop := hammer(func() { lim.Peek("busy", 1) })
		for range 10 {
			d := lim.Take("k", 1)
			for d.Allowed {
				d = lim.Take("k", 1)
			}
			time.Sleep(d.RetryAfter)
			if again := lim.Take("k", 1); !again.Allowed {
				t.Errorf("%v: after sleeping %v: %+v", a, d.RetryAfter, again)
			}
		}
		stop()
	}
}

func TestTheClockMovesBetweenRareCalls(t *testing.T) {
	lim := newLimiter(t, engine.Limit{Rate: 100, Per: time.Second, Burst: 1})
	for i := range 3 {
		if !lim.Allow("k") {
			t.Fatalf("call %d was denied", i)
		}
		time.Sleep(50 * time.Millisecond)
	}
}
