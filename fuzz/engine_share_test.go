package fuzz_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

// saturate returns the share of the rate that a client gets in true costs, if it
// reserves 4,000 whenever that fits and settles for about 500 after about hold.
func saturate(t *testing.T, hold time.Duration) float64 {
	const rate, minutes, tick = 60_000, 20, 100 * time.Millisecond
	c, random := clock.NewManual(savedAt), rand.New(rand.NewPCG(1, uint64(hold)))
	lim := newSmallLimiter(t, engine.Limit{Rate: rate, Per: time.Minute}, c)
	defer lim.Close()
	var spent int64
	due := map[time.Duration][]engine.Hold{}
	for now := time.Duration(0); now < minutes*time.Minute; now += tick {
		for _, h := range due[now] {
			cost := 100 + random.Int64N(801)
			h.Settle(cost)
			spent += cost
		}
		for h, d := lim.Reserve("k", 4000); d.Allowed; h, d = lim.Reserve("k", 4000) {
			end := (now + hold/2 + time.Duration(random.Int64N(int64(hold)))).Truncate(tick)
			due[end] = append(due[end], h)
		}
		c.Advance(tick)
	}
	return float64(spent) / (rate * minutes)
}

// Refunds must not be safe by being stingy. The shares are those of an exact replay.
func TestASaturatingClientGetsItsShare(t *testing.T) {
	for hold, exact := range map[time.Duration]float64{2 * time.Second: 1.05, 10 * time.Second: 0.81, 30 * time.Second: 0.39, time.Minute: 0.28} {
		got := saturate(t, hold)
		if t.Logf("holds of %v: %.2f of the rate", hold, got); got < 0.9*exact {
			t.Errorf("want at least 90%% of %.2f", exact)
		}
	}
}
