package engine

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/clock"
)

// ledgerSize counts the ledgers and their marks, and checks the shards' own counts.
func ledgerSize(t *testing.T, l *Limiter) (ledgers, marks int) {
	t.Helper()
	all := l.current().ledgers.Load()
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
	c := clock.NewManual(time.Unix(1_800_000_000, 0))
	l, err := New(Limit{Rate: 1000, Per: time.Hour}, WithClock(c), WithMaxKeys(4096))
	if err != nil {
		t.Fatal(err)
	}
	l.Close() // the test does the sweeping
	ks := l.current()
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
