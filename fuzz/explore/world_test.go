//go:build explore

package explore

import (
	"cmp"
	"strconv"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/sched"
	"github.com/weir/weir/shard"
)

// The limit is 4 in 4 s, unless a scenario gives another rate. So some waits are
// above the second up to which a denial is checked again, and some are not.
const (
	capacity = 4
	unit     = time.Second
	period   = capacity * unit
)

var start = time.Unix(1_800_000_000, 0) // the start of a period

// key is a key that the model follows, and so one that must never be evicted.
type key int

// These three start their probes at the same slot of any small table.
const (
	a key = iota
	b
	c
	others // the first key whose slot is left to chance
)

// at returns k for calls that bring a rate of their own.
func (k key) at(rate int64) key { return k | key(rate)<<16 }

// split is the inverse of at. The rate is 0 for the limiter's own.
func (k key) split() (_ key, rate int64) { return k & (1<<16 - 1), int64(k >> 16) }

func (k key) name() string {
	k, _ = k.split()
	return keyNames[k]
}

// caller returns the limiter under k's rate. Only the first Under of all may lock.
func (w *world) caller(k key) *engine.Limiter {
	lim, limit := w.Limiter, w.history.limit
	if _, limit.Rate = k.split(); limit.Rate != 0 {
		w.locking(func() {
			var err error
			lim, err = w.Under(limit)
			must(err)
		})
	}
	return lim
}

// far is in the second half of the shards, and a, b and c are in the first.
const far = others

var keyNames = nameKeys(1000)

// nameKeys relies on the hash's secret being the same in every run.
func nameKeys(n int) (names []string) {
	hasher := shard.NewHasher()
	for i := 0; len(names) < n; i++ {
		name := strconv.Itoa(i)
		// The last slot is where a probe wraps round.
		first, last := hasher.String(name)>>63 == 0, uint32(hasher.String(name))>>22 == 1<<10-1
		if k := key(len(names)); k < others && first && last || k == far && !first || k > far {
			names = append(names, name)
		}
	}
	return names
}

// world is the limiter of one run, and the record of what was done to it.
type world struct {
	*engine.Limiter
	clock               *clock.Manual
	maxKeys, maxEntries int64
	history             history

	holds    [maxHolds]heldKey
	snapshot []byte
	saves    []pendingSave
	flooded  []uint64      // the keys, unknown to the model, that floods have used
	inFlight int64         // calls that have begun and not returned
	lag      time.Duration // of the clock's cache
	closed   bool
	waited   bool // whether Wait has been called
	wasReset bool // whether Reset has been
	buffer   [4096]byte
}

type heldKey struct {
	engine.Hold
	key key
}

// pendingSave is a snapshot that the audit has yet to look into.
type pendingSave struct {
	span     sched.Span
	snapshot []byte
}

func (w *world) open(s *scenario, algorithm engine.Algorithm) {
	limit := engine.Limit{Algorithm: algorithm, Rate: cmp.Or(s.rate, capacity), Per: period}
	if algorithm == engine.Concurrent {
		limit.Per = 0
	}
	w.clock, w.maxKeys, w.maxEntries = clock.NewManual(start), int64(cmp.Or(s.maxKeys, 4096)), int64(cmp.Or(s.maxEntries, 1<<20))
	shard.MaxKeys = cmp.Or(s.shardKeys, 2*w.maxKeys)
	w.history.reset(limit)
	w.holds, w.saves, w.flooded, w.inFlight = [maxHolds]heldKey{}, nil, w.flooded[:0], 0
	w.lag, w.closed, w.waited, w.wasReset = 0, false, false, false
	w.Limiter = w.newLimiter(limit)
}

func (w *world) newLimiter(limit engine.Limit) *engine.Limiter {
	lim, err := engine.New(limit, engine.WithClock(stepClock{w.clock}), engine.WithMaxKeys(int(w.maxKeys)), engine.WithMaxEntries(int(w.maxEntries)))
	must(err)
	return lim
}

func (w *world) isPlaces() bool { return w.history.limit.Algorithm == engine.Concurrent }

// stepClock sets and stops an alarm in one step, so that nobody is ever preempted
// while holding the clock's mutex.
type stepClock struct{ *clock.Manual }

func (c stepClock) At(nano int64, f func()) func() {
	var stop func()
	sched.Atomically(func() { stop = c.Manual.At(nano, f) })
	return func() { sched.Atomically(stop) }
}

func must(err error) {
	if err != nil {
		sched.Fail("%v", err)
	}
}

// locking makes a call that may wait for a mutex.
func (w *world) locking(f func()) sched.Span {
	w.inFlight++
	span := sched.Call(f)
	w.inFlight--
	return span
}

// holding makes a call that may wait for a bucket's ledger, or to wake a waiter.
func (w *world) holding(f func()) sched.Span {
	span := w.locking(f)
	if span.Waited && !w.waited && !w.history.limit.Algorithm.IsBucket() {
		sched.Fail("a lock-free call waited for a mutex")
	}
	return span
}

// refunding is holding for a call that may refund, which locks once there has been a Reset.
func (w *world) refunding(f func()) sched.Span {
	span := w.locking(f)
	if span.Waited && !w.waited && (!w.wasReset || w.isPlaces()) && !w.history.limit.Algorithm.IsBucket() {
		sched.Fail("a lock-free call waited for a mutex")
	}
	return span
}

// lockFree makes a call that may wait for nothing.
func (w *world) lockFree(f func()) sched.Span {
	span := w.locking(f)
	if span.Waited {
		sched.Fail("a lock-free call waited for a mutex")
	}
	return span
}
