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
// other nodes. Its methods are those of [engine.Limiter]. They are safe for concurrent use.
type Limiter struct {
	policy atomic.Pointer[policy]
	*keyspace
	isView bool // it came from Under
}

// A keyspace is what a Limiter has in common with those that Under makes of it.
type keyspace struct {
	entries *xsync.MapOf[uint64, *entry]
	seed    maphash.Seed
	node    *Node

	name      string
	namespace ledger.Namespace
	fallback  *engine.Limiter // has each key's usage of the node's share; nil for places
	maxKeys   int64
	lines     lines
	closed    chan struct{}
	mu        sync.Mutex // orders SetLimit and Close

	onOutage   atomic.Uint32 // an OnOutage
	confirming atomic.Bool
	// ticketed is set once a ticket has been used. Any node may then refund at any moment, so
	// denials are no longer remembered.
	ticketed atomic.Bool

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
// trip a call. Unless it is 0, it is also the [engine.WithMaxKeys] of the limiter that decides
// during an outage.
func WithMaxKeys(n int) LimiterOption {
	return func(o *limiterOptions) { o.maxKeys = n }
}

// NewLimiter returns a limiter. A limit that Redis's numbers cannot hold is an error: some buckets
// with a burst above 10^9, and windows whose period is not whole microseconds.
func (n *Node) NewLimiter(name string, limit engine.Limit, opts ...LimiterOption) (*Limiter, error) {
	var o limiterOptions
	for _, opt := range opts {
		opt(&o)
	}
	l := &Limiter{keyspace: &keyspace{
		entries:        xsync.NewMapOf[uint64, *entry](),
		seed:           maphash.MakeSeed(),
		node:           n,
		name:           name,
		namespace:      ledger.NewNamespace(n.secret, name, limit),
		maxKeys:        int64(cmp.Or(o.maxKeys, defaultMaxKeys)),
		closed:         make(chan struct{}),
		localDecisions: xsync.NewCounter(),
	}}
	p, err := newPolicy(limit, n.nodes, n.leasing)
	if err != nil {
		return nil, l.wrap(err)
	} else if o.maxKeys < 0 {
		return nil, l.wrap(fmt.Errorf("the most keys must be positive, not %d", o.maxKeys))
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
	if !p.places {
		if l.fallback, err = engine.New(p.share, fallbackOpts...); err != nil {
			return nil, l.wrap(err)
		}
	}
	n.limiters.Store(l, struct{}{})
	return l, nil
}

func (ks *keyspace) wrap(err error) error { return fmt.Errorf("fleet: limit %q: %w", ks.name, err) }

// Limit returns the limit of the whole fleet, as this node knows it.
func (l *Limiter) Limit() engine.Limit { return l.policy.Load().limit }

// nextPolicy returns the policy for another limit on the same usage.
func (l *Limiter) nextPolicy(limit engine.Limit) (*policy, error) {
	p, err := newPolicy(limit, l.node.nodes, l.node.leasing)
	if err == nil {
		err = l.Limit().CheckCarryOver(limit)
	}
	if err != nil {
		return nil, l.wrap(err)
	}
	return p, nil
}

// Under returns a Limiter on the same keys under another rate, as [engine.Limiter.Under] does.
// It needs no Close, and no other node needs to know of it.
func (l *Limiter) Under(limit engine.Limit) (*Limiter, error) {
	p, err := l.nextPolicy(limit)
	if err != nil {
		return nil, err
	}
	view := &Limiter{keyspace: l.keyspace, isView: true}
	view.policy.Store(p)
	return view, nil
}

// SetLimit changes the limit on this node; call it on each. Every key keeps what it has used,
// and a bucket refills at the old rate until the key's next spending call. Another algorithm, or
// another period for a window or log, is [engine.ErrIncompatible].
func (l *Limiter) SetLimit(limit engine.Limit) error {
	if l.isView {
		return l.wrap(errors.New("a Limiter from Under cannot be changed: call Under again"))
	}
	p, err := l.nextPolicy(limit)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !p.places && p.share != l.fallback.Limit() {
		if err := l.fallback.SetLimit(p.share); err != nil {
			return l.wrap(err)
		}
	}
	l.policy.Store(p) // a lease is valid only under its own limit
	return nil
}

// SetOnOutage chooses what the limiter, under any rate, does with a call that Redis does not answer.
func (l *Limiter) SetOnOutage(mode OnOutage) { l.onOutage.Store(uint32(mode)) }

// SetConfirming makes the limiter find out whether the whole budget confirms each denial; see
// [Result]. Set it on every node. Each denial, Reserve and Settle then costs a round trip, as does
// each call in the last quarter of a budget.
func (l *Limiter) SetConfirming(on bool) { l.confirming.Store(on) }

func (ks *keyspace) isClosed() bool {
	select {
	case <-ks.closed:
		return true
	default:
		return false
	}
}

// Close gives back the limiter's leases, and fails the calls that wait. If Redis is away, the node
// passes on later what the limiter had yet to. Calls that come after Close are still decided, at a
// round trip each. On a Limiter from Under it does nothing.
func (l *Limiter) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isView || l.isClosed() {
		return nil
	}
	close(l.closed)
	l.node.limiters.Delete(l)
	var dropped []*entry
	for _, e := range l.entries.Range {
		e.mu.Lock()
		e.drop()
		e.mu.Unlock()
		dropped = append(dropped, e)
	}
	for _, e := range dropped {
		e.awaitSteward() // which may bring a lease, or fail and hand its debt back
	}
	l.node.stowProvisional(l.keyspace)
	pipe := pipeline{node: l.node}
	for _, e := range dropped {
		pipe.add(e.startFinalReturn())
	}
	pipe.flush()
	for _, e := range dropped {
		e.stow()
	}
	if l.fallback == nil {
		return nil
	}
	return l.fallback.Close()
}

// Stats describes a [Limiter] on this node.
type Stats struct {
	Degraded       bool  // Redis is away, and the node is deciding by itself
	Outages        int64 // times that the node has lost Redis
	RedisCalls     int64 // round trips for this limit, each with one key or many
	LocalDecisions int64 // calls decided without Redis's answer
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
