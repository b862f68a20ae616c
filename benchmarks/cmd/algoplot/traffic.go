package main

import (
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

// One client, under 100 a minute, is silent until just before a minute ends,
// and then calls far faster than its limit.
const (
	rate     = 100
	period   = time.Minute
	firstAt  = 55 * time.Second
	interval = 50 * time.Millisecond
	length   = 3 * time.Minute
)

// replay sends the traffic through a limiter, and returns the instants at which
// the admitted calls go, in order.
func replay(a engine.Algorithm) ([]time.Duration, error) {
	c := clock.NewManual(time.Unix(0, 0).Add(firstAt))
	lim, err := engine.New(engine.Limit{Algorithm: a, Rate: rate, Per: period}, engine.WithClock(c))
	if err != nil {
		return nil, err
	}
	defer lim.Close()

	var went []time.Duration
	for now := firstAt; now < length; now += interval {
		if d := lim.Take("client", 1); d.Allowed && now+d.Delay < length {
			went = append(went, now+d.Delay)
		}
		c.Advance(interval)
	}
	return went, nil
}

// busiest returns the most calls that went in any stretch of the given length.
func busiest(went []time.Duration, stretch time.Duration) (most int) {
	first := 0
	for last, at := range went {
		for at-went[first] >= stretch {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}
