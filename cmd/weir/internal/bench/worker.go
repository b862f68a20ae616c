package bench

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/histogram"
)

// schedule says when requests are sent, for all workers together.
type schedule struct {
	start    time.Time
	duration time.Duration
	rounds   int
	rate     float64 // 0 if each request follows the last one's answer
	claimed  atomic.Int64
}

// due returns how many requests fall in the first d of a fixed rate.
func (s *schedule) due(d time.Duration) int64 { return int64(math.Ceil(d.Seconds() * s.rate)) }

// worker is one goroutine of a run.
type worker struct {
	call        caller
	batch       int
	open, spent *cursor
	denied      float64 // the share of turns that go to spent keys
	owed        float64 // how far those turns are behind their share

	latency, oversleep histogram.Histogram
	admitted, turns    int64
	byRound            []int64      // decisions
	decisions          atomic.Int64 // read for progress
	_                  [64]byte     // keeps the next worker off this cache line
}

// run takes turns until the schedule or ctx ends. It times the first request of
// each, from when it was meant to be sent: a stall therefore counts against
// every request that it holds up, not just the one in flight.
func (w *worker) run(ctx context.Context, s *schedule) error {
	for {
		intended, ok := w.await(ctx, s)
		if !ok {
			return nil
		}
		w.owed += w.denied
		spent, from := w.owed >= 1, w.open
		if spent {
			w.owed, from = w.owed-1, w.spent
		}
		keys := from.next()
		if s.rate == 0 {
			intended = time.Since(s.start)
		}
		admitted, err := w.call(keys.Slice(0, w.batch), spent)
		answered := time.Since(s.start)
		w.latency.Record(answered - intended)
		if rest := keys.Slice(w.batch, keys.Len()); err == nil && rest.Len() > 0 {
			var more int
			more, err = w.call(rest, spent)
			admitted += more
		}
		if err != nil {
			return err
		}
		w.admitted += int64(admitted)
		w.turns++
		w.byRound[s.round(answered)] += int64(keys.Len())
		w.decisions.Add(int64(keys.Len()))
	}
}

// await waits for the next request's time, and reports whether there is one.
func (w *worker) await(ctx context.Context, s *schedule) (intended time.Duration, ok bool) {
	now := time.Since(s.start)
	if ctx.Err() != nil || now >= s.duration && w.turns > 0 {
		return 0, false
	}
	if s.rate == 0 {
		return now, true
	}
	n := s.claimed.Add(1) - 1
	if n >= s.due(s.duration) {
		return 0, false
	}
	intended = time.Duration(float64(n) / s.rate * 1e9)
	if intended > now {
		select {
		case <-time.After(intended - now):
			w.oversleep.Record(time.Since(s.start) - intended)
		case <-ctx.Done():
			return 0, false
		}
	}
	return intended, true
}
