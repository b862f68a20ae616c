package httpd

import "testing"

func TestOnlyAStandingSlowQueueIsRefused(t *testing.T) {
	var b backlog
	for i, tick := range []struct {
		handled, queued uint64
		tooLong         bool
	}{
		{0, 5000, false}, // a burst
		{5000, 5000, false},
		{0, 20, false},
		{0, 20, false},
		{10, 500, false},
		{10, 500, true},
		{3000, 200, true},
		{3000, 0, false},
	} {
		for range tick.handled {
			b.count()
		}
		if b.tick(tick.queued); b.tooLong.Load() != tick.tooLong {
			t.Errorf("tick %d: %+v, but got the opposite", i, tick)
		}
	}
}
