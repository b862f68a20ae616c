package httpd

import (
	"errors"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

const (
	backlogTick = 100 * time.Millisecond
	maxTicks    = 3  // to clear the queue: well within the 2 s of the shipped proxy files
	shortQueue  = 32 // never worth a refusal
)

var errBacklog = errors.New("the daemon has more requests than it can decide in time")

// backlog tells when requests wait too long for a processor. A proxy lets through
// a request that times out, so past that point its questions are refused, which
// takes next to no time and clears the queue.
//
// A waiting request is a goroutine that has not run yet, and cannot look at a
// clock. So the wait is worked out from the scheduler's queue and the rate at
// which requests leave it.
type backlog struct {
	counting, tooLong atomic.Bool
	handled           atomic.Uint64 // in this tick, while counting
	queued            uint64        // at the last tick
}

// count notes a request. It writes nothing while the queue is short.
func (b *backlog) count() {
	if b.counting.Load() {
		b.handled.Add(1)
	}
}

func (b *backlog) watch(done <-chan struct{}) {
	runnable := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	timer := time.NewTimer(backlogTick)
	defer timer.Stop()
	for ; ; timer.Reset(backlogTick) {
		select {
		case <-done:
			return
		case <-timer.C:
		}
		metrics.Read(runnable)
		b.tick(runnable[0].Value.Uint64())
	}
}

// tick starts the refusals only for a queue that stood at both of its ends, as a
// burst may be gone in a moment. They last until the queue is short: their own
// rate says nothing of how long decisions would take.
func (b *backlog) tick(queued uint64) {
	long, slow := queued > shortQueue, min(b.queued, queued) > max(shortQueue, maxTicks*b.handled.Swap(0))
	b.tooLong.Store(slow || long && b.tooLong.Load())
	b.counting.Store(long)
	b.queued = queued
}
