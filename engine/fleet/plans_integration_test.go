//go:build integration

package fleet_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/internal/redistest"
)

// Package fuzz holds the five algorithms to the exact model, and the engine to it under these limits.
func TestIntegrationCalendarsAndPlacesAgreeWithTheEngine(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	window := func(rate int64, per time.Duration, zone string, anchor int) engine.Limit {
		return engine.Limit{Algorithm: engine.FixedWindow, Rate: rate, Per: per, Zone: zone, Anchor: anchor}
	}
	for name, rates := range map[string][]engine.Limit{
		"days":   {window(10, engine.Day, "", 0), window(20, engine.Day, "America/Santiago", 0), window(7, engine.Day, "Asia/Kathmandu", 0)},
		"weeks":  {window(10, engine.Week, "Pacific/Chatham", 0), window(20, engine.Week, "", 0)},
		"months": {window(10, engine.Month, "", 0), window(20, engine.Month, "America/Santiago", 31), window(7, engine.Month, "Europe/Berlin", 15)},
		"places": {fourPlaces, {Algorithm: engine.Concurrent, Rate: 9}},
	} {
		t.Run(name, func(t *testing.T) { agreeWithTheEngine(newPair(t, server), rates) })
	}
}

func agreeWithTheEngine(p *pair, rates []engine.Limit) {
	shared, _ := p.limiters(rates[0])
	_ = shared.Close() // so that the scripts decide every call
	local, err := engine.New(rates[0], engine.WithClock(p.clock))
	p.wantError(err, nil)
	defer local.Close()

	type reservation struct {
		ticket string
		hold   engine.Hold
	}
	var open []reservation
	rng, denials := rand.New(rand.NewPCG(3, 4)), 0
	for step := range 800 {
		p.clock.Advance(time.Duration(rng.Int64N(1 + int64(rates[0].Per/6))).Truncate(time.Second))
		rate, cost := rates[rng.IntN(len(rates))], rng.Int64N(6)
		s, errShared := shared.Under(rate)
		l, errLocal := local.Under(rate)
		if errShared != nil || errLocal != nil {
			p.Fatal(errShared, errLocal)
		}
		var got, want engine.Decision
		switch n := rng.IntN(10); {
		case n < 3 && len(open) > 0:
			i := max(0, len(open)-1-rng.IntN(3))
			p.wantError(p.nodes[1].Settle(open[i].ticket, cost), nil)
			open[i].hold.Settle(cost)
			open = append(open[:i], open[i+1:]...)
		case n < 7:
			r := decide(s, fleet.Reserve, cost, 90*year)
			var hold engine.Hold
			if hold, want = l.Reserve("key", cost); r.Allowed {
				open = append(open, reservation{r.Ticket, hold})
			}
			got = r.Decision
			// A ticket knows its calendar for two periods at least, and must then guess at an overage's.
			for ; len(open) > 4; open = open[1:] {
				p.wantError(p.nodes[1].Settle(open[0].ticket, 0), nil)
				open[0].hold.Settle(0)
			}
		case n == 7:
			got, want = s.Take("key", cost), l.Take("key", cost)
		case n == 8:
			got, want = s.Charge("key", cost), l.Charge("key", cost)
		default:
			got, want = s.Peek("key", cost), l.Peek("key", cost)
		}
		if got != want || s.Usage("key") != l.Usage("key") {
			p.Fatalf("step %d, cost %d under %v: got %+v and %+v, want %+v and %+v", step, cost, rate, got, s.Usage("key"), want, l.Usage("key"))
		}
		if want.RetryAfter > 0 && want.RetryAfter != engine.Never {
			denials++
		}
	}
	if denials < 10 {
		p.Errorf("only %d denials", denials)
	}
}
