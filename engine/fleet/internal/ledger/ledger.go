// Package ledger keeps shared budgets in Redis: the scripts, the names of their keys, and
// calls that never outlast a deadline and never run twice.
package ledger

import (
	"time"

	"github.com/weir/weir/engine/fleet/internal/link"
)

// ErrUnanswered marks the error of a call that was sent and got no reply: it may have run, or may
// yet. After any other error the call has not run, unless Redis refused it part of the way through.
var ErrUnanswered = link.ErrUnanswered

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
