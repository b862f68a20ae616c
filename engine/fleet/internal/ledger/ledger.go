// Package ledger keeps shared budgets in Redis: the scripts, the names of their keys, and
// calls that never outlast a deadline and never run twice.
package ledger

import (
	"errors"
	"time"

	"github.com/weir/weir/engine/fleet/internal/link"
)

// ErrDeferred ends a call that has become a [Deferred] in place of being sent.
var ErrDeferred = errors.New("the call is kept for later")

// MayHaveRun reports whether Redis may count some of a call that ended with err: it got no reply, or
// was deferred, or its script failed part of the way through, which undoes nothing.
func MayHaveRun(err error) bool {
	var refusal link.Refusal
	return errors.Is(err, link.ErrUnanswered) || errors.Is(err, ErrDeferred) || errors.As(err, &refusal) && refusal.Midway()
}

// A Ledger holds the budgets that nodes share, and times them by its own clock. Its methods are
// safe for concurrent use, and return by the deadline, which is in real time.
type Ledger interface {
	// Run makes the calls together, and sets the reply or the Err of each. None runs twice.
	Run(deadline time.Time, calls ...*Call)
	// Delete forgets a key.
	Delete(deadline time.Time, key string) error
	// Probe returns nil if a call on the key could be recorded now. It changes no budget.
	Probe(deadline time.Time, key string) error
	// Slot returns a number that the keys of one Call must have in common. It is 0 for every key,
	// except on a Cluster. It never waits.
	Slot(key string) int
	// Server names the server that holds the key, as far as is known. It never waits.
	Server(key string) string
}
