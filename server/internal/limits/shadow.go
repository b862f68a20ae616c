package limits

import (
	"time"

	"github.com/weir/weir/server/internal/keys"
)

// In shadow mode the limits decide and spend as they always do, so that their counts are those
// that enforcing would give. Only the answer changes: a call that was denied, and so has spent
// nothing and holds no place, is Allowed and Shadowed. A ban still refuses.

// InShadow reports whether l is in shadow mode.
func InShadow(l *Limiter) bool { return l.options.Shadow }

// Waive makes r the answer of shadow mode, in which nobody is refused or delayed but by a ban.
func Waive(r *Result) {
	if r.Delay = 0; !r.Allowed && !r.Banned {
		r.Allowed, r.Shadowed = true, true
		r.waived, r.RetryAfter = r.RetryAfter, 0
	}
}

// recordInShadow is record, for shadow mode.
func (l *Limiter) recordInShadow(r *Result, key keys.Key) {
	switch Waive(r); {
	case r.Shadowed:
		r.counted = shadowed
	case r.Allowed:
		r.counted = allowed
	default:
		r.counted = denied
	}
	if r.counted != allowed && l.options.OnDenial != nil {
		l.options.OnDenial(l, key, r.Shadowed)
	}
	l.counts.Add(r)
}

// waive lets a batch that did not fit go ahead, with holds that settle nothing.
func (b *Batch) waive() {
	for i := range b.Claims {
		b.Holds[i], b.Results[i].Delay = Hold{Limiter: b.Claims[i].Limiter}, 0
	}
	if b.Trail != nil {
		b.Trail.add(b)
	}
}

// Spent reports whether the call that r answers was counted as allowed, and so charged.
func Spent(r *Result) bool { return r.counted == allowed }

// Denial describes the denial that r was counted as, by a limit that enforces or in shadow.
func Denial(r *Result) (retryAfter time.Duration, newBan, counted bool) {
	return max(r.RetryAfter, r.waived), r.newBan, r.counted == denied || r.counted == shadowed
}
