package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// A Limiter enforces one limit, for each key, together with the limiters of the same name on
// other nodes. Its methods are safe for concurrent use and do not retain keys.
type Limiter struct {
	policy  atomic.Pointer[policy]
	entries *xsync.MapOf[uint64, *entry]
	seed    maphash.Seed
	node    *Node

	name      string
	namespace ledger.Namespace
	fallback  *engine.Limiter // decides during an outage, at the node's share
	maxKeys   int64
	closed    atomic.Bool
	mu        sync.Mutex // orders SetLimit and Close

	keys           atomic.Int64
	redisCalls     atomic.Int64
	localDecisions *xsync.Counter
}

const defaultMaxKeys = 100_000

type limiterOptions struct{ maxKeys int }

// A LimiterOption adjusts a [Limiter].
type LimiterOption func(*limiterOptions)

// WithMaxKeys bounds the keys for which this node holds a lease or remembers a denial; the
// default, which 0 also selects, is 100,000. Further keys are limited just the same, at a round
// round trip a call. Unless it is 0, it is also the [engine.WithMaxKeys] of the limiter that decides
// during an outage.
func WithMaxKeys(n int) LimiterOption {
	return func(o *limiterOptions) { o.maxKeys = n }
}

// NewLimiter returns a limiter for a token bucket, a fixed window or a sliding log. Any other
// algorithm is an error, as is a limit that Redis's numbers cannot hold: some buckets with a
// burst above 10^9, and windows whose period is not whole microseconds.
func (n *Node) NewLimiter(name string, limit engine.Limit, opts ...LimiterOption) (*Limiter, error) {
	var o limiterOptions
	for _, opt := range opts {
		opt(&o)
	}
	l := &Limiter{
		entries:        xsync.NewMapOf[uint64, *entry](),
		seed:           maphash.MakeSeed(),
		node:           n,
		name:           name,
		namespace:      ledger.NewNamespace(n.secret, name, limit),
		maxKeys:        int64(cmp.Or(o.maxKeys, defaultMaxKeys)),
		localDecisions: xsync.NewCounter(),
	}
	p, err := newPolicy(limit, n.nodes)
	if err != nil {
		return nil, l.wrap(err)
	}
	l.policy.Store(p)

	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return nil, l.wrap(errors.New("the node is closed"))
	}
	fallbackOpts := []engine.Option{engine.WithClock(n.clock)}
	if o.maxKeys != 0 {
		fallbackOpts = append(fallbackOpts, engine.WithMaxKeys(o.maxKeys))
	}
	if l.fallback, err = engine.New(p.share, fallbackOpts...); err != nil {
		return nil, l.wrap(err)
	}
	n.limiters.Store(l, struct{}{})
	return l, nil
}

func (l *Limiter) wrap(err error) error { return fmt.Errorf("fleet: limit %q: %w", l.name, err) }

// Limit returns the limit of the whole fleet, as this node knows it.
func (l *Limiter) Limit() engine.Limit { return l.policy.Load().limit }

// SetLimit changes the limit on this node; call it on each. Every key keeps what it has used,
// and a bucket refills at the old rate until the key's next round trip. Another algorithm, or
// another period for a window or log, is [engine.ErrIncompatible].
func (l *Limiter) SetLimit(limit engine.Limit) error {
	p, err := newPolicy(limit, l.node.nodes)
	if err != nil {
		return l.wrap(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if limit == l.Limit() {
		return nil
	}
	if err := l.fallback.SetLimit(p.share); err != nil {
		return l.wrap(err)
	}
	l.policy.Store(p) // a lease is valid only under its own policy, so all of them lapse
	return nil
}

// Close gives back the limiter's leases, unless Redis is away. Calls that come later are still
// decided, at a round trip each.
func (l *Limiter) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed.Swap(true) {
		return nil
	}
	l.node.limiters.Delete(l)
	var dropped []*entry
	for _, e := range l.entries.Range {
		e.dropAndWait()
		dropped = append(dropped, e)
	}
	pipe := pipeline{node: l.node}
	for _, e := range dropped {
		pipe.add(e.startFinalReturn())
	}
	pipe.flush()
	return l.fallback.Close()
}

// Stats describes a [Limiter] on this node.
type Stats struct {
	Degraded       bool  // Redis is away, and the node is limiting at its share
	Outages        int64 // times that the node has lost Redis
	RedisCalls     int64 // scripts sent for this limit
	LocalDecisions int64 // calls decided at the node's share
	Keys           int64 // keys now tracked; see WithMaxKeys
}

// Stats returns the limiter's state and counters.
func (l *Limiter) Stats() Stats {
	return Stats{
		Degraded:       l.node.degraded(),
		Outages:        l.node.outages.Load(),
		RedisCalls:     l.redisCalls.Load(),
		LocalDecisions: l.localDecisions.Value(),
		Keys:           min(l.keys.Load(), l.maxKeys),
	}
}
