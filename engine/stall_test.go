package engine

import (
	"testing"
	"time"

	"github.com/weir/weir/clock"
)

func TestANewcomerWeighsOnlyItsFirstWrite(t *testing.T) {
	const maxKeys, spent = 1000, 800
	for name, meanwhile := range map[string]func(l *Limiter){
		"written to/": func(l *Limiter) { l.Uint64(maxKeys).Take(1); l.Uint64(maxKeys).Take(1) },
		"spent/":      func(l *Limiter) { l.Uint64(maxKeys).Take(raceCapacity - 1) },
		"new limit/": func(l *Limiter) {
			if limit := l.Limit(); limit.Algorithm.IsBucket() { // whose ticks then weigh more
				limit.Per /= 100
				_ = l.SetLimit(limit)
			}
		},
	} {
		eachAlgorithm(t, name, func(t *testing.T, a Algorithm) {
			tr := newTrap(traceStored)
			l, _ := traced(t, a, maxKeys, tr.trace)
			for key := range uint64(maxKeys) {
				if l.Uint64(key).Take(1); key < spent {
					l.Uint64(key).Take(raceCapacity - 1)
				}
			}
			tr.suspend(t, func() { l.Uint64(maxKeys).Take(1) }, func() { meanwhile(l) })
			for key := range uint64(spent) {
				if l.Uint64(key).Peek(1).Allowed || l.Stats().Evicted == 0 {
					t.Fatalf("key %d was pardoned, or none evicted: %+v", key, l.Stats())
				}
			}
		})
	}
}

func TestTwoRebuildersLowerTheCountsOnce(t *testing.T) {
	const maxKeys = 2000
	eachAlgorithm(t, "", func(t *testing.T, a Algorithm) {
		tr := newTrap(traceDiscounted)
		l, c := traced(t, a, maxKeys, tr.trace)
		l.Close() // the test does the sweeping
		for key := range uint64(maxKeys / 2) {
			l.Uint64(maxKeys + key).Allow()
		}
		c.Advance(2 * time.Hour)
		ks, y := l.keyspace.Load(), &tally{Limiter: l}
		tr.suspend(t, func() { ks.drop(&ks.shards[0], restedOnly) }, func() {
			for key := range y.won {
				y.take(key)
			}
			keys := 0
			for range ks.shards[0].Table().All() {
				keys++
			}
			if keys > maxKeys {
				t.Errorf("the table has %d keys", keys)
			}
		})
		y.wantCounted(t)
	})
}

// stallingClock suspends a reader after it has read the time.
type stallingClock struct {
	*clock.Manual
	trap *trap
}

func (c stallingClock) NowNano() int64 {
	defer c.trap.trace(c.trap.at)
	return c.Manual.NowNano()
}

func TestAStalledTakeIsNotBackdated(t *testing.T) {
	const rate = 100
	taker, refunder := newTrap(0), newTrap(traceComputed)
	c := stallingClock{clock.NewManual(time.Unix(1e9, 0)), taker}
	l, err := New(Limit{Algorithm: SlidingLog, Rate: rate, Per: time.Hour}, WithClock(c))
	if err != nil {
		t.Fatal(err)
	}
	l.Close() // no sweep reads the clock
	l.keyspace.Load().trace = refunder.trace
	for range rate - 1 {
		l.Allow("k")
	}
	c.Advance(10 * time.Minute)
	hold, _ := l.Reserve("k", 1)

	// The Take reads the clock while the key is spent. The refund comes once most of
	// the log has expired, and has not committed when the Take goes on.
	taker.armed.Store(true)
	took := make(chan Decision)
	go func() { took <- l.Take("k", 90) }()
	<-taker.caught
	c.Advance(55 * time.Minute)
	var d Decision
	refunder.suspend(t, func() { hold.Settle(0) }, func() {
		close(taker.resume)
		d = <-took
	})
	if c.Advance(10 * time.Minute); !d.Allowed || l.Peek("k", 0).Remaining != rate-90 {
		t.Fatalf("ten minutes after %+v: %+v", d, l.Peek("k", 0))
	}
}
