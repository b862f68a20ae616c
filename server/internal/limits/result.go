package limits

import (
	"context"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

// Result is a limit's decision.
type Result struct {
	engine.Decision
	// Limiter is the limit that decided, or nil if none applied.
	Limiter *Limiter
	// Banned reports that the key is under a ban, perhaps as of this call.
	Banned bool

	counted event // what the limit counted this as
	newBan  bool
}

// banFor makes r a refusal that lasts no less than the ban.
func (r *Result) banFor(left time.Duration) {
	r.Decision = engine.Decision{RetryAfter: max(r.RetryAfter, left), ResetAfter: max(r.ResetAfter, left)}
	r.Banned = true
}

// ResetUnix returns when the key is fully rested, in Unix seconds.
func (r *Result) ResetUnix() int64 {
	const second = uint64(time.Second)
	at := uint64(clock.Recent(r.Limiter.options.Clock)) + uint64(r.ResetAfter)
	if r.Limiter.restsOnSeconds && !r.Banned {
		// This reading is a little later than the decision's, so rounding up would add a second.
		return int64((at + second/2) / second)
	}
	return int64((at + second - 1) / second)
}

// Wait waits out the Delay of a leaky bucket, or returns ctx's error. The
// request keeps its place in the queue either way.
func (r *Result) Wait(ctx context.Context) error {
	if r.Delay <= 0 || r.Limiter == nil {
		return nil
	}
	clk, due := r.Limiter.options.Clock, make(chan struct{})
	defer clk.At(clk.NowNano()+int64(r.Delay), func() { close(due) })()
	select {
	case <-due:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Hold is a charge to a limit, to be settled at its true cost.
type Hold struct {
	engine.Hold
	Limiter *Limiter
	Cost    int64 // what was charged
}

// Keep settles the hold at what was charged.
func (h *Hold) Keep() { h.Settle(h.Cost) }
