package engine

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

var (
	// ErrNever is Wait's error for a cost that is negative or above the capacity.
	ErrNever = errors.New("the cost can never fit")
	// ErrClosed is Wait's error when it would have to block on a closed Limiter.
	ErrClosed = errors.New("the limiter is closed")
)

// Wait is [Limiter.Wait] for this key.
func (k Key) Wait(ctx context.Context, cost int64) error {
	ks := k.keyspace
	if ver := ks.version.Load(); cost < 0 || cost > ver.Capacity {
		return neverError(cost, ver)
	}
	if err := ctx.Err(); err != nil || cost == 0 {
		return err
	}
	var lk lookup
	if !ks.waiters.has(k.fp) && ks.decideSlow(&lk, k.fp, cost, allowMode).RetryAfter == 0 {
		return nil
	}

	w := ks.waiters.join(k.fp)
	defer ks.waiters.leave(k.fp, w)
	cancel := func() {}
	for {
		select {
		case <-w.woken:
		case <-ctx.Done():
		case <-ks.waiters.closed:
		}
		cancel()
		if err := ctx.Err(); err != nil {
			return err
		}
		if isClosed(ks.waiters.closed) {
			return ErrClosed
		}
		switch wait := ks.decideSlow(&lk, k.fp, cost, allowMode).RetryAfter; wait {
		case 0:
			return nil
		case int64(Never):
			return neverError(cost, lk.table.Meta.version)
		default:
			cancel = ks.clock.At(lk.now+wait, w.wake)
		}
	}
}

func neverError(cost int64, ver *limitVersion) error {
	return fmt.Errorf("%w: it is %d, and must be from 0 to %d", ErrNever, cost, ver.Capacity)
}

// waiters holds a queue for each key that has calls blocked in Wait. Only the
// first in a queue is ever woken. While count is 0, has and wake skip mu.
type waiters struct {
	closed <-chan struct{}
	count  atomic.Int64
	mu     sync.Mutex
	queues map[uint64]*list.List
}

type waiter struct {
	woken chan struct{} // holds one signal, so none is lost between two sleeps
	place *list.Element
}

func (w *waiter) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

func wakeFirst(q *list.List) { q.Front().Value.(*waiter).wake() }

func (ws *waiters) has(fp uint64) bool {
	if ws.count.Load() == 0 {
		return false
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.queues[fp] != nil
}

func (ws *waiters) join(fp uint64) *waiter {
	w := &waiter{woken: make(chan struct{}, 1)}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.count.Add(1) == 1 {
		ws.queues = map[uint64]*list.List{}
	}
	if ws.queues[fp] == nil {
		ws.queues[fp] = list.New()
		w.wake()
	}
	w.place = ws.queues[fp].PushBack(w)
	return w
}

func (ws *waiters) leave(fp uint64, w *waiter) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	q := ws.queues[fp]
	first := q.Front() == w.place
	if q.Remove(w.place); q.Len() == 0 {
		delete(ws.queues, fp)
	} else if first {
		wakeFirst(q)
	}
	if ws.count.Add(-1) == 0 {
		ws.queues = nil
	}
}

// wake makes a key's first waiter look again, after units were given back.
func (ws *waiters) wake(fp uint64) {
	if ws.count.Load() == 0 {
		return
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if q := ws.queues[fp]; q != nil {
		wakeFirst(q)
	}
}

func (ws *waiters) wakeAll() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, q := range ws.queues {
		wakeFirst(q)
	}
}
