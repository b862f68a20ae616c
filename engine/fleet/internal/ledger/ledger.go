// Package ledger keeps shared budgets in Redis: the scripts, the names of their keys, and
// calls that never outlast a deadline and never run twice. It holds no state of its own.
package ledger

import "time"

// A Ledger holds the budgets that nodes share, and times them by its own clock. Its methods are
// safe for concurrent use, and return by the deadline, which is in real time.
type Ledger interface {
	// Run makes the calls and sets their replies. After an error any of them may have run, or
	// may yet, but none twice.
	Run(deadline time.Time, calls ...*Call) error
	// Delete forgets a key.
	Delete(deadline time.Time, key string) error
	// Probe returns nil if calls on the keys could be recorded now. It changes no budget.
	Probe(deadline time.Time, keys ...string) error
}
