package server

import (
	"fmt"
	"testing"
	"time"
)

func TestAReservationLastsItsTimeWhateverTheWallClockDoes(t *testing.T) {
	for name, c := range map[string]struct{ before, after, stopped time.Duration }{
		"a sleep before it":         {before: 2 * time.Hour},
		"a step back before it":     {before: -2 * time.Hour},
		"a step back after it":      {after: -2 * time.Hour},
		"a step back while stopped": {stopped: -2 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			const reserve = "POST /v1/reserve?limit=tokens&key=k&cost=10&ttl=10m"
			cfg := configFor(t, testRules)
			d := start(t, cfg)
			d.clock.StepWall(c.before)
			first, second := d.do(reserve).want(200).decision().ID, d.do(reserve).want(200).decision().ID
			d.clock.StepWall(c.after)
			for range 2 {
				if err := d.stop(); err != nil {
					t.Fatal(err)
				}
				d = startAt(t, cfg, epoch.Add(c.before+c.after+c.stopped))
			}
			d.clock.Advance(10*time.Minute - 1)
			d.do("POST /v1/settle?cost=0&id="+first).want(200, `"settled":true`)
			d.clock.Advance(1)
			d.do("POST /v1/settle?cost=0&id=" + second).want(404)
		})
	}
}

func TestABanAndItsDatesFollowTheWallClock(t *testing.T) {
	for _, c := range []struct{ running, stopped time.Duration }{{running: 2 * time.Hour}, {running: -2 * time.Hour}, {stopped: -2 * time.Hour}} {
		const login = "GET /v1/take?limit=login&key=k"
		cfg := configFor(t, testRules)
		d := start(t, cfg)
		d.clock.StepWall(c.running)
		d.do(login).want(200)
		d.do(login).want(429).wantHeaders(fmt.Sprint("X-RateLimit-Reset: ", epoch.Add(c.running+time.Hour).Unix()))
		if err := d.stop(); err != nil {
			t.Fatal(err)
		}
		startAt(t, cfg, epoch.Add(c.running+c.stopped)).do(login).want(429).wantHeaders("Retry-After: 3600")
	}
}
