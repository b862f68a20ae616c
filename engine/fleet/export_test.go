package fleet

import (
	"time"

	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// NewNodeWithLedger is NewNode with l instead of Redis.
func NewNodeWithLedger(l ledger.Ledger, nodes int, opts ...Option) (*Node, error) {
	return newNode(func(time.Duration) ledger.Ledger { return l }, nodes, opts)
}

// WithEagerLeases has any demand earn a lease, so that a test of what becomes of one needs few calls.
func WithEagerLeases() Option {
	return func(o *nodeOptions) { o.leasing = leasing{quotaDivisor: 1} }
}

// NodeOf returns the limiter's node.
func NodeOf(l *Limiter) *Node { return l.node }

// Repeat adds the first letter so many times more, which fills an outbox in little memory.
func (o *Outbox) Repeat(times int) {
	for range times {
		o.add(o.letters[0])
	}
}
