package algorithms

import (
	"math/rand/v2"
	"testing"
	"time"
)

// The algorithms are held to an exact model, through the engine, in package
// fuzz. These tests cover what that cannot reach.

func TestDivisorIsExact(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		d := max(1, rng.Uint64()>>(2+rng.IntN(62)))
		if rng.IntN(4) == 0 {
			d = 1<<rng.IntN(62) + rng.Uint64N(2)
		}
		by, top := newDivisor(d), uint64(1<<63-1)
		for _, n := range []uint64{0, d - 1, d, top, top / d * d, top/d*d - 1, rng.Uint64() >> 1} {
			if got := by.divide(n); got != n/d {
				t.Fatalf("%d/%d gave %d", n, d, got)
			}
		}
	}
}

func newLog(t *testing.T, rate int64, maxEntries int) *slidingLog {
	t.Helper()
	compiled, err := NewSlidingLog(Limit{Rate: rate, Per: int64(time.Second), MaxEntries: maxEntries})
	if err != nil {
		t.Fatal(err)
	}
	return compiled.Meter(0, 10_000).(*slidingLog)
}

func (l *slidingLog) take(word *uint64, now int64) bool {
	next, out := l.Step(*word, now, 1, 0)
	l.Swap(word, *word, next)
	return out.RetryAfter == 0
}

func TestLogSequenceWraps(t *testing.T) {
	l := newLog(t, 3, 1000)
	r := newRing(minCells)
	r.cursor.Store(seqMask - 4)
	word := l.register(r, seqMask-4)
	for i := range int64(50) {
		if got, want := l.take(&word, i*int64(time.Second)/5), i%5 < 3; got != want {
			t.Fatalf("call %d: admitted is %v", i, got)
		}
	}
	if l.rings[word>>seqBits].Load() != r || word&seqMask != 25 {
		t.Fatalf("the ring was not reused across the wrap: word %#x", word)
	}
}

func TestAnOverfullLogMergesTowardsDenying(t *testing.T) {
	const rate, maxEntries, step = 500, 128, int64(time.Millisecond)
	l := newLog(t, rate, maxEntries)
	var word uint64
	var admitted []int64
	for now := int64(0); now < int64(10*time.Second); now += step {
		if l.take(&word, now) {
			admitted = append(admitted, now)
		}
		if size := l.Size(word); size > maxEntries/2 {
			t.Fatalf("one key holds room for %d entries", size)
		}
	}
	for i := rate; i < len(admitted); i++ {
		gap := admitted[i] - admitted[i-rate]
		if grid := int64(time.Second) / (maxEntries / 4); gap < int64(time.Second) || gap > int64(time.Second)+grid+step {
			t.Fatalf("admission %d came %v after the one that it replaces", i, time.Duration(gap))
		}
	}
	if len(admitted) < 9*rate {
		t.Fatalf("admitted only %d", len(admitted))
	}
}

func TestALogShrinksWithItsUse(t *testing.T) {
	l := newLog(t, 1000, 1<<20)
	var word uint64
	for range 1000 {
		l.take(&word, 0)
	}
	full := l.Size(word)
	if l.take(&word, int64(time.Second)); full != 1024 || l.Size(word) != minCells {
		t.Fatalf("room went from %d entries to %d", full, l.Size(word))
	}
}

func TestFewWritersTakeOverALargeLog(t *testing.T) {
	const size = 1024
	l := newLog(t, size, 1<<20)
	var word uint64
	for range size - 10 {
		l.take(&word, 0)
	}
	// No writer commits, as if each stalled with its word made.
	l.Step(word, 0, 1, 0)
	copies := 0
	for i := range 16 * size / cellsPerStall {
		next := l.Refund(word, 0, Entry{}, 1)
		if i%2 == 0 && next == Conflict {
			next, _ = l.Step(word, 0, 1, TakeOver)
		}
		if next != Conflict {
			copies++
		}
	}
	if copies != 5 { // after 1, 2, 4, 8 and 16 times the first wait
		t.Fatalf("%d copies", copies)
	}
}
