//go:build explore

package explore

import (
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/sched"
)

func TestRealigningDoesNotDependOnWhenAShardIsConverted(t *testing.T) {
	// The model knows no steps, so this one is on a limiter of its own. Whether the
	// tick comes before it, during it or after, the key's window ends at one date.
	var lim *engine.Limiter
	var manual *clock.Manual
	explore(t, scenario{
		algorithms: []engine.Algorithm{engine.FixedWindow},
		before: func(w *world) {
			var err error
			manual = clock.NewManual(start.Add(time.Millisecond))
			lim, err = engine.New(w.history.limit, engine.WithClock(stepClock{manual}), engine.WithMaxKeys(4096))
			must(err)
			must(lim.Close())
			lim.Take("k", capacity)
		},
		race: actions{
			func(*world) { manual.StepWall(-2 * time.Millisecond) },
			func(*world) { manual.Advance(2 * time.Millisecond) },
		},
		after: func(*world) {
			if d := lim.Peek("k", 1); d.RetryAfter != period-time.Millisecond {
				sched.Fail("%+v", d)
			}
		},
	})
}
