package engine

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// ledgerSize counts the ledgers and their marks, and checks the shards' own counts.
func ledgerSize(t *testing.T, l *Limiter) (ledgers, marks int) {
	t.Helper()
	all := l.keyspace.Load().ledgers.Load()
	for i := range all {
		s := &all[i]
		s.mu.Lock()
		n := s.first.Len()
		ledgers += min(n, 1) + len(s.others)
		for _, other := range s.others {
			n += other.Len()
		}
		if marks += n; n != s.marks {
			t.Errorf("a shard has %d marks, and counts %d", n, s.marks)
		}
		s.mu.Unlock()
	}
	return ledgers, marks
}

func TestLedgersAreBoundedAndGivenBack(t *testing.T) {
	l, c := traced(t, TokenBucket, 4096, nil)
	if err := l.SetLimit(Limit{Rate: 1000, Per: time.Hour}); err != nil {
		t.Fatal(err)
	}
	l.Close() // the test does the sweeping
	ks := l.keyspace.Load()
	var holds []Hold
	for key := range uint64(1000) {
		h, _ := l.Uint64(key).Reserve(1)
		holds = append(holds, h)
	}
	for i, h := range holds {
		h.Settle(int64(i % 3))
	}
	if ledgers, _ := ledgerSize(t, l); ledgers != 0 {
		t.Fatalf("%d ledgers outlived their holds", ledgers)
	}

	for range 1000 {
		l.Reserve("k", 1)
	}
	ks.sweepLedgers()
	if _, marks := ledgerSize(t, l); marks != maxMarks {
		t.Fatalf("one key has %d marks", marks)
	}
	for i := range uint64(60_000) {
		l.Uint64(i / 3).Reserve(1)
	}
	if _, marks := ledgerSize(t, l); marks > ledgerShardCount*(minShardMarks+1) {
		t.Fatalf("a flood left %d marks", marks)
	}
	c.Advance(time.Hour)
	ks.sweepLedgers()
	if ledgers, _ := ledgerSize(t, l); ledgers != 0 {
		t.Fatalf("%d ledgers of abandoned holds are left", ledgers)
	}
}

func TestTheSweepTakesAnAbandonedLedger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, err := New(Limit{Rate: 1, Per: time.Second})
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		l.Reserve("k", 1)
		before, _ := ledgerSize(t, l)
		time.Sleep(time.Minute)
		if after, _ := ledgerSize(t, l); before != 1 || after != 0 {
			t.Fatalf("the ledgers went from %d to %d", before, after)
		}
	})
}

func TestASuspendedReserveHoldsUpNoTake(t *testing.T) {
	eachAlgorithm(t, "", func(t *testing.T, a Algorithm) {
		tr := newTrap(traceComputed)
		l, _ := traced(t, a, 4096, tr.trace)
		tr.suspend(t, func() {
			h, _ := l.Reserve("k", 3)
			h.Settle(0)
		}, func() {
			l.Allow("k")
			l.Take("k", 1)
			l.Charge("k", 1)
			TakeAll(Claim{l, "k", 1})
		})
		if got := l.Peek("k", 0).Remaining; got != raceCapacity-4 {
			t.Fatalf("%d remain", got)
		}
	})
}

// The reservation sees the units of a TakeAll that then rolls back. They must not
// go on counting as usage that it may refund.
func TestARollBackLowersLaterRefunds(t *testing.T) {
	var meanwhile func()
	l, c := traced(t, TokenBucket, 4096, func(at tracePoint) {
		if f := meanwhile; at == traceStored && f != nil {
			meanwhile = nil
			f()
		}
	})
	var h Hold
	meanwhile = func() {
		h, _ = l.Reserve("x", 2)
		l.Take("y", raceCapacity)
	}
	if d, _ := TakeAll(Claim{l, "x", 8}, Claim{l, "y", 1}); d.Allowed || l.Peek("x", 0).Remaining != 8 {
		t.Fatalf("got %+v, and then %+v", d, l.Peek("x", 0))
	}
	c.Advance(2 * time.Hour / raceCapacity)
	l.Take("x", raceCapacity)
	if h.Settle(0); l.Allow("x") {
		t.Fatal("a hold that had drained was refunded")
	}
}

// The two callers take turns, each running until it is about to take a claim, or has
// lost or refunded one.
func TestOppositeTakeAllsInLockstepFinish(t *testing.T) {
	eachAlgorithm(t, "", func(t *testing.T, a Algorithm) {
		turns := [2]chan struct{}{make(chan struct{}, 1), make(chan struct{}, 1)}
		var running, steps int // the turn guards these
		var alone bool
		l, _ := traced(t, a, 4096, func(at tracePoint) {
			if me := running; at == traceClaiming && !alone && steps < 1000 {
				steps++
				running = 1 - me
				turns[running] <- struct{}{}
				<-turns[me]
			}
		})
		var allowed int
		var wg sync.WaitGroup
		for me, keys := range [2][2]string{{"x", "y"}, {"y", "x"}} {
			wg.Go(func() {
				<-turns[me]
				if d, _ := TakeAll(Claim{l, keys[0], raceCapacity}, Claim{l, keys[1], raceCapacity}); d.Allowed {
					allowed++
				}
				alone = true
				turns[1-me] <- struct{}{}
			})
		}
		turns[0] <- struct{}{}
		if wg.Wait(); allowed != 1 || steps == 1000 || steps < 8 {
			t.Fatalf("%d were allowed, after %d turns", allowed, steps)
		}
	})
}
