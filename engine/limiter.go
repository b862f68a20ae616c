// Package engine is a keyed rate limiter that takes no lock to decide.
//
//	lim, err := engine.New(engine.Limit{Rate: 100, Per: time.Minute})
//	if err != nil {
//		log.Fatal(err)
//	}
//	defer lim.Close()
//
//	if !lim.Allow(user) {
//		// refuse the request
//	}
//
// Every key has its own budget under the one [Limit]. Choose the verb by what
// you need to know or do:
//
//   - [Limiter.Allow]: may one call go now?
//   - [Limiter.Take]: the same for any cost, with what remains and when to retry.
//   - [Limiter.Peek]: what would Take say?
//   - [Limiter.Wait]: block until the call may go.
//   - [Limiter.Reserve]: take an estimate, and settle the true cost later.
//   - [Limiter.Charge]: record a cost that is already spent.
//   - [Limiter.Acquire]: Wait and Reserve in one, as for a place in flight.
//   - [Limiter.Usage]: how much has the key used?
//   - [TakeAll]: take from several limits, all or none.
//
// [Limiter.Under] gives some keys another rate, as for a plan or one customer.
//
// A key is rested when time has returned all that it used. A new key and a
// rested key act alike, and a denial changes nothing. Keys are kept only as
// 64-bit fingerprints under a secret, so their length costs no memory and the
// caller may reuse their bytes. Rested keys are dropped in the background.
package engine

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/shard"
)

// Limiter applies one Limit to any number of keys. Make one with [New]. Its
// methods are safe for concurrent use.
type Limiter struct {
	keyspace atomic.Pointer[keyspace] // nil if Under made this Limiter; only Restore replaces it
	under    *rate                    // nil unless Under did
	*core
}

// core is what a Limiter shares with those that Under makes of it.
type core struct {
	root Limiter // the one that New returned

	mu     sync.Mutex // orders SetLimit, Save, Restore and Close; no decision takes it
	closed chan struct{}
}

// current returns the keyspace in force. Reading it through core would cost every
// decision of the root a few percent.
func (l *Limiter) current() *keyspace {
	if ks := l.keyspace.Load(); ks != nil {
		return ks
	}
	return l.root.keyspace.Load()
}

// New returns a Limiter, or an error that states which bound limit breaks.
func New(limit Limit, opts ...Option) (*Limiter, error) {
	o, err := newOptions(opts)
	if err != nil {
		return nil, err
	}
	c := &core{closed: make(chan struct{})}
	l := &c.root
	l.core = c
	ks, err := newKeyspace(limit, false, o, shard.NewHasher(), l.closed)
	if err != nil {
		return nil, err
	}
	l.keyspace.Store(ks)
	l.followWallClock()
	return l, nil
}

// Allow takes one unit from key if the call may go now, and reports whether it did.
func (l *Limiter) Allow(key string) bool {
	ks := l.current()
	fp := ks.hasher.String(key)
	if ks.isTokenBucket && l.under == nil { // Key.Allow is too large to be inlined
		return ks.allow(fp)
	}
	return ks.decide(nil, fp, 1, allowMode, l.under)
}

// Take takes cost units from key if they fit. A cost of 0 is allowed and free.
func (l *Limiter) Take(key string, cost int64) (d Decision) {
	l.decide(&d, key, cost, 0)
	return
}

// decide is a function of its own so that Take, Peek and Charge are small enough
// to be inlined. Their Decision is then written straight into the caller's
// variable.
func (l *Limiter) decide(d *Decision, key string, cost int64, mode algorithms.Mode) {
	ks := l.current()
	ks.decide(d, ks.hasher.String(key), cost, mode, l.under)
}

// Peek reports whether Take would be allowed, with Remaining and ResetAfter as
// they stand. It changes nothing.
func (l *Limiter) Peek(key string, cost int64) (d Decision) {
	l.decide(&d, key, cost, algorithms.Peek)
	return
}

// Charge takes cost units from key whether or not they fit; only a negative
// cost is denied. The excess is debt, which a bucket repays by refill and a
// window forgets with its window. Debt saturates, at no less than one further
// capacity.
func (l *Limiter) Charge(key string, cost int64) (d Decision) {
	l.decide(&d, key, cost, algorithms.Charge)
	return
}

// Reserve is Take, and returns a Hold by which to correct the cost once it is
// known. If the call is denied the Hold is inert. On a bucket, Reserve, Settle
// and Reset lock the key's ledger of holds, which Allow and Take never do.
func (l *Limiter) Reserve(key string, estimate int64) (h Hold, d Decision) {
	l.reserveInto(&h, &d, key, estimate)
	return
}

func (l *Limiter) reserveInto(h *Hold, d *Decision, key string, estimate int64) {
	ks := l.current() // Key is too large to be inlined
	if k := (Key{ks, ks.hasher.String(key), l.under}); ks.isPlaces {
		k.reservePlaces(h, d, estimate)
	} else {
		k.reserveSlowly(h, d, estimate)
	}
}

// Wait blocks until cost units fit with no Delay, and takes them. Waiters on
// one key go in arrival order, and the other verbs, except Charge, get only what
// the first waiter does not need. On a bucket a waiter that wakes late is counted
// at the instant when it was due, so a timer's lateness does not lower the rate.
//
// If it returns an error it has taken nothing. The error is ctx's, [ErrClosed]
// or [ErrNever]. If the turn would not come before ctx's deadline, it fails at
// once with an error that wraps [context.DeadlineExceeded].
func (l *Limiter) Wait(ctx context.Context, key string, cost int64) error {
	return l.Key(key).Wait(ctx, cost)
}

// Acquire is Wait, and returns a Hold as Reserve does. Under [Concurrent] it blocks
// until a place is free, which Wait cannot.
func (l *Limiter) Acquire(ctx context.Context, key string, cost int64) (Hold, error) {
	return l.Key(key).Acquire(ctx, cost)
}

// Reset forgets key's usage and debt. A Hold from before can still be settled,
// though it refunds nothing.
func (l *Limiter) Reset(key string) { l.Key(key).Reset() }

// batchStride is how many cache misses TakeBatch has in flight at once.
const batchStride = 128

// TakeBatch does Take(keys[i], cost) for each key in order, into out[i]. With
// many keys tracked it is much faster than a loop, because it overlaps their
// cache misses. It panics if out is shorter than keys.
func (l *Limiter) TakeBatch(keys []string, cost int64, out []Decision) {
	if len(out) < len(keys) {
		panic("engine: TakeBatch needs out to be as long as keys")
	}
	ks := l.current()
	var buf [batchStride]uint64
	for len(keys) > 0 {
		fps := buf[:min(len(keys), batchStride)]
		for i := range fps {
			fps[i] = ks.hasher.String(keys[i])
		}
		for _, fp := range fps {
			ks.tableFor(fp).Prefetch(fp)
		}
		for i, fp := range fps {
			ks.decide(&out[i], fp, cost, 0, l.under)
		}
		keys, out = keys[len(fps):], out[len(fps):]
	}
}

// Key returns a handle on key, which saves hashing it for every call.
func (l *Limiter) Key(key string) Key {
	ks := l.current()
	return Key{ks, ks.hasher.String(key), l.under}
}

// Bytes returns a handle on the same key as string(key).
func (l *Limiter) Bytes(key []byte) Key {
	ks := l.current()
	return Key{ks, ks.hasher.Bytes(key), l.under}
}

// Uint64 returns a handle on a numeric key, which is distinct from every string.
func (l *Limiter) Uint64(key uint64) Key {
	ks := l.current()
	return Key{ks, ks.hasher.Uint64(key), l.under}
}

// Addr returns a handle on an address, which is distinct from every string.
// The zone is ignored, and an IPv4-mapped address is its IPv4 one. To give an
// IPv6 network one budget, mask the address first.
func (l *Limiter) Addr(key netip.Addr) Key {
	ks := l.current()
	return Key{ks, ks.hasher.Addr(key), l.under}
}

// Limit returns the limit in force.
func (l *Limiter) Limit() Limit {
	return Key{under: l.under}.rate(l.current().version.Load()).limit
}

// SetLimit changes the limit for all keys at one instant, while decisions go
// on. Every key keeps the units that it has used, and those above the new
// capacity are debt. Changing the algorithm, or the period of one that is not a
// bucket, is [ErrIncompatible]. Keys under another rate keep that, and a Limiter from
// Under cannot be changed.
func (l *Limiter) SetLimit(limit Limit) error {
	if l.under != nil {
		return errors.New("a Limiter from Under cannot be changed: call Under again")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current().setVersion(limit, false)
}

// Close stops the background sweep and ends every Wait that is blocked. The
// other verbs go on working. It may be called again, and always returns nil. On a
// Limiter from Under it does nothing.
func (l *Limiter) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.under == nil && !isClosed(l.closed) {
		close(l.closed)
		l.current().stopSweeping()
	}
	return nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
