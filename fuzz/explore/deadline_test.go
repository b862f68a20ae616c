//go:build explore

package explore

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/weir/weir/internal/sched"
)

// dueSoon has a deadline, and never ends. So a Wait that blocks on it is a deadlock.
type dueSoon struct{ context.Context }

func (dueSoon) Deadline() (time.Time, bool) { return time.Now().Add(unit / 2), true }

func TestAWaitFailsAtOnceWhileTheFirstTakesItsTurn(t *testing.T) {
	explore(t, scenario{
		algorithms: bothLayouts,
		before:     take(a, capacity),
		race: actions{
			func(w *world) { _ = w.wait(context.Background(), a, 1) },
			func(w *world) {
				if err := w.wait(dueSoon{context.Background()}, a, 1); !errors.Is(err, context.DeadlineExceeded) {
					sched.Fail("Wait returned %v", err)
				}
				closeLimiter(w)
			},
		},
	})
}
