//go:build explore

package explore

import (
	"testing"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/sched"
)

func TestARefundDoesNotReachPastAReset(t *testing.T) {
	// The Take brings back the very word that the refund has read.
	race := actions{settle(0, 0), do(reset(a), take(a, 2))}
	t.Run("first", func(t *testing.T) { explore(t, scenario{before: reserve(0, a, 2), race: race}) })
	t.Run("later", func(t *testing.T) { explore(t, scenario{before: do(reset(a), reserve(0, a, 2)), race: race}) })
}

func TestARollBackAfterAResetRefundsAll(t *testing.T) {
	// The claims are made at a cached time from before the Reset.
	explore(t, scenario{
		algorithms: []engine.Algorithm{engine.TokenBucket, engine.FixedWindow},
		before:     do(take(a, 1), take(b, 1), lag(time.Millisecond), reset(a)),
		race:       actions{takeAll(2, a, b), take(b, 2)},
		after: func(w *world) {
			denied := false
			for _, c := range w.history.calls {
				denied = denied || c.verb == verbClaim && !c.got.Allowed
			}
			if d := w.Peek(keyNames[a], 0); denied && d.ResetAfter > time.Millisecond && d.Remaining < capacity {
				sched.Fail("%+v", d)
			}
		},
	})
}
