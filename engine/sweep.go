package engine

import (
	"sync/atomic"
	"time"
)

const (
	// grace is how long, in real time, a key stays after it has rested, so that
	// a key in steady use under a generous limit keeps its slot.
	grace = time.Second
	// Between sweeps passes an eighth of a unit's lifetime, up to maxPause.
	maxPause = int64(time.Minute)
	// A table is swept when 1/staleShare of its memory is stale, as judged from
	// its first sweepSample keys, or from all if they have a heap.
	staleShare  = 2
	sweepSample = 256
)

// sweeper is a goroutine that gives memory back. It runs only while the store
// has tables, so a Limiter that is dropped without Close is still collected
// once its keys have rested.
type sweeper struct {
	stop chan struct{}
	// done is set while the goroutine runs, which closes the channel as it ends.
	done atomic.Pointer[chan struct{}]
}

func (s *store) startSweeping(now int64) {
	if s.sweeper.done.Load() != nil || isClosed(s.sweeper.stop) {
		return
	}
	done := make(chan struct{})
	if s.sweeper.done.CompareAndSwap(nil, &done) {
		go s.sweep(now, done)
	}
}

func (s *store) stopSweeping() {
	close(s.sweeper.stop)
	if done := s.sweeper.done.Load(); done != nil {
		<-*done
	}
}

func (s *store) sweep(cutoff int64, done chan struct{}) {
	defer close(done)
	for s.hasTables() {
		due := make(chan struct{})
		cancel := s.clock.At(cutoff+min(s.regime.Load().Lifetime/8, maxPause), func() { close(due) })
		select {
		case <-due:
		case <-s.sweeper.stop:
			cancel()
			return
		}
		cutoff = s.clock.NowNano()
		select {
		case <-time.After(grace):
		case <-s.sweeper.stop:
			return
		}
		for i := range s.shards {
			if sh := &s.shards[i]; isStale(s.current(sh), cutoff) {
				s.drop(sh, restedOnly)
			}
		}
	}
	// A table made since the last look found this goroutine still running.
	s.sweeper.done.Store(nil)
	if s.hasTables() {
		s.startSweeping(cutoff)
	}
}

func (s *store) hasTables() bool {
	for i := range s.shards {
		if s.shards[i].Table() != empty {
			return true
		}
	}
	return false
}

// isStale reports whether enough of t's memory belongs to keys that were rested
// at cutoff, or when t was made if that is later, to pay for a rebuild.
func isStale(t *table, cutoff int64) bool {
	if t == empty {
		return false
	}
	f := &t.Frame
	var seen, stale int64
	for _, word := range t.All() {
		size := int64(1)
		if f.heap != nil {
			size += f.heap.Size(word)
		}
		if f.meter.Weigh(word, max(cutoff, f.base)) == 0 {
			stale += size
		}
		// A sample would miss the few keys that can hold most of a heap.
		if seen += size; seen == sweepSample && f.heap == nil {
			break
		}
	}
	return stale*staleShare >= seen
}
