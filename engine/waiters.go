package engine

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v3"
)

// waiters holds a queue for each key that has calls blocked in Wait. Only the
// first in a queue is ever woken. mu orders all changes; decisions read the
// atomic fields without it.
type waiters struct {
	closed <-chan struct{}
	// byHash counts the queues by the low bits of their keys, which spares most
	// other keys a search.
	byHash [64]atomic.Int32
	queues atomic.Pointer[xsync.MapOf[uint64, *queue]] // nil until the first waiter
	count  atomic.Int64
	mu     sync.Mutex
}

type queue struct {
	list.List
	firstCost atomic.Int64
	total     int64 // the costs of all its waiters
	forecast  forecast
	credit    int // how many waiters the next forecasts may go through
	// servedAt is the instant before which the next waiter may not be counted.
	servedAt int64
}

type waiter struct {
	cost   int64
	due    int64 // its arrival, and then the instant at which it last expected its turn
	served bool
	woken  chan struct{} // holds one signal, so none is lost between two sleeps
	queue  *queue
	place  *list.Element
}

func (w *waiter) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

func (q *queue) wakeFirst() {
	w := q.Front().Value.(*waiter)
	q.firstCost.Store(w.cost)
	w.wake()
}

func (ws *waiters) counter(fp uint64) *atomic.Int32 { return &ws.byHash[fp%uint64(len(ws.byHash))] }

// mayHave reports false only if the key has no waiter.
func (ws *waiters) mayHave(fp uint64) bool { return ws.counter(fp).Load() != 0 }

func (ws *waiters) queue(fp uint64) (q *queue) {
	if ws.mayHave(fp) {
		q, _ = ws.queues.Load().Load(fp)
	}
	return q
}

// firstCost returns the cost of the key's first waiter, or 0. It takes no lock.
func (ws *waiters) firstCost(fp uint64) int64 {
	if q := ws.queue(fp); q != nil {
		return q.firstCost.Load()
	}
	return 0
}

// join queues a waiter, unless those ahead would make it miss ctx's deadline.
func (k Key) join(ctx context.Context, cost int64) (*waiter, error) {
	ks, ws, fp := k.keyspace, &k.keyspace.waiters, k.fp
	ws.mu.Lock()
	defer ws.mu.Unlock()
	lk := lookup{under: k.under, intent: toPeek}
	ks.find(&lk, fp)
	if q := ws.queue(fp); q != nil && !ks.isPlaces {
		wait, next := q.predict(&lk, cost)
		if err := ks.checkDeadline(ctx, wait); err != nil {
			return nil, err
		}
		q.forecast = next
	}
	w := &waiter{cost: cost, due: lk.now, woken: make(chan struct{}, 1)}
	if ws.queues.Load() == nil {
		ws.queues.Store(xsync.NewMapOf[uint64, *queue]())
	}
	if ws.count.Add(1) == 1 {
		ks.unqueued.Store(nil)
	}
	if w.queue = ws.queue(fp); w.queue == nil {
		w.queue = new(queue)
		ws.queues.Load().Store(fp, w.queue)
		ws.counter(fp).Add(1)
	}
	if w.place = w.queue.PushBack(w); w.queue.Len() == 1 {
		w.queue.wakeFirst()
	}
	w.queue.total += cost
	return w, nil
}

// leave takes w out of its queue, unless it was served.
func (ks *keyspace) leave(fp uint64, w *waiter) {
	if w.served {
		return
	}
	ks.waiters.mu.Lock()
	defer ks.waiters.mu.Unlock()
	q := w.queue
	if q.forecast = (forecast{}); q.Front() == w.place {
		q.servedAt = ks.clock.NowNano()
	}
	ks.remove(fp, w)
}

// remove needs waiters.mu.
func (ks *keyspace) remove(fp uint64, w *waiter) {
	ws, q := &ks.waiters, w.queue
	first := q.Front() == w.place
	q.total -= w.cost
	if q.Remove(w.place); q.Len() == 0 {
		ws.counter(fp).Add(-1)
		ws.queues.Load().Delete(fp)
	} else if first {
		q.wakeFirst()
	}
	if ws.count.Add(-1) == 0 {
		ks.unqueued.Store(ks.version.Load())
	}
}

// wake makes a key's first waiter look again, after units were given back.
func (ws *waiters) wake(fp uint64) {
	if ws.queue(fp) == nil {
		return
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if q := ws.queue(fp); q != nil {
		q.forecast = forecast{}
		q.wakeFirst()
	}
}

func (ws *waiters) wakeAll() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if queues := ws.queues.Load(); queues != nil {
		queues.Range(func(_ uint64, q *queue) bool {
			q.wakeFirst()
			return true
		})
	}
}
