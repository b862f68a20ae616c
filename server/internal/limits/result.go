package limits

import (
	"cmp"
	"context"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
)

// Result is a limit's decision.
type Result struct {
	engine.Decision
	// Limiter is the limit that decided, or nil if none applied.
	Limiter *Limiter
	// Banned reports that the key is under a ban, perhaps as of this call.
	Banned bool
	// Blocked reports that the request was refused outright, whatever the limits say.
	Blocked bool
	// Unreadable reports that the request was refused since it could mean too many things.
	Unreadable bool
	// Shadowed reports that the call would have been refused, and was only counted.
	Shadowed bool

	counted   event // what the limit counted this as
	newBan    bool
	confirmed bool          // a shared limit's whole budget confirms the denial
	untilMore time.Duration // if the store had to be asked for it
	waived    time.Duration // the RetryAfter that shadow mode took away
}

// setDecision copies field by field, as d was just written. Reading it back in
// wider pieces, as an assignment does, would stall the processor.
func (r *Result) setDecision(d *engine.Decision) {
	r.Allowed, r.Remaining, r.RetryAfter, r.ResetAfter, r.Delay = d.Allowed, d.Remaining, d.RetryAfter, d.ResetAfter, d.Delay
}

// banFor makes r a refusal that lasts no less than the ban.
func (r *Result) banFor(left time.Duration) {
	r.Decision = engine.Decision{RetryAfter: max(r.RetryAfter, left), ResetAfter: max(r.ResetAfter, left)}
	r.Banned = true
}

// binds reports whether r says more about the call than other does. While a place is
// free it is a rate that a client must keep to, however few the places are.
func (r *Result) binds(other *Result) bool {
	if (r.Shadowed || other.Shadowed) && r.Allowed && other.Allowed {
		return r.waived > other.waived
	}
	if places := r.Limiter.CountsPlaces(); places != other.Limiter.CountsPlaces() && r.Allowed && other.Allowed && !r.Limiter.Unlimited() && !other.Limiter.Unlimited() {
		return !places
	}
	return r.Tighter(&other.Decision)
}

// UntilMore returns how long it is until the key has more units than it has now.
func (r *Result) UntilMore() time.Duration {
	if wait, known := r.Limiter.terms.Limit.UntilMore(&r.Decision); known && !r.Banned {
		return wait
	}
	return cmp.Or(r.untilMore, r.ResetAfter)
}

// complete asks the store for what UntilMore needs, where the decision lacks it.
func (r *Result) complete(key keys.Key) {
	if r.Limiter.asksUntilMore {
		r.askUntilMore(key)
	}
}

func (r *Result) askUntilMore(key keys.Key) {
	if r.Allowed && !r.Banned && !r.Shadowed {
		if wait := r.Limiter.decider.Peek(view.String(key), r.Remaining+1).RetryAfter; wait != engine.Never {
			r.untilMore = wait
		}
	}
}

// ResetUnix returns when the key is fully rested, in Unix seconds.
func (r *Result) ResetUnix() int64 {
	const second = uint64(time.Second)
	clk := r.Limiter.options.Clock
	at := uint64(clock.Recent(clk)+clock.Offset(clk)) + uint64(r.ResetAfter)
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
