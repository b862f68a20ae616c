package engine

import (
	"math"
	"time"

	"github.com/weir/weir/algorithms"
)

// Never is the RetryAfter of a cost that can never fit: one that is negative,
// or above the capacity.
const Never time.Duration = math.MaxInt64

// Decision is the answer to one call.
type Decision struct {
	Allowed bool
	// Remaining is the whole units that could be taken now, from 0 to the capacity.
	Remaining int64
	// RetryAfter is 0 if the call was allowed, and else the shortest wait after
	// which the same call fits, or Never.
	RetryAfter time.Duration
	// ResetAfter is the time until the key is fully rested.
	ResetAfter time.Duration
	// Delay is how long a call that a leaky bucket allowed must wait for its turn.
	Delay time.Duration
}

// Tighter reports whether d restricts a caller more than other does: it has a
// longer RetryAfter, or the same one and fewer units Remaining.
func (d *Decision) Tighter(other *Decision) bool {
	return tighter(
		&algorithms.Outcome{RetryAfter: int64(d.RetryAfter), Remaining: d.Remaining},
		&algorithms.Outcome{RetryAfter: int64(other.RetryAfter), Remaining: other.Remaining})
}

func tighter(a, b *algorithms.Outcome) bool {
	return a.RetryAfter > b.RetryAfter || a.RetryAfter == b.RetryAfter && a.Remaining < b.Remaining
}

// set fills d, unless it is nil. A Decision is too large for the compiler to
// keep in registers, so it is written through a pointer, not returned and
// copied.
func (d *Decision) set(out algorithms.Outcome) {
	if d != nil {
		d.Allowed, d.Remaining = out.RetryAfter == 0, out.Remaining
		d.RetryAfter, d.ResetAfter, d.Delay = time.Duration(out.RetryAfter), time.Duration(out.ResetAfter), time.Duration(out.Delay)
	}
}
