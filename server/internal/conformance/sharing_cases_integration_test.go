//go:build integration && unix

package conformance

import (
	"slices"

	"github.com/weir/weir/engine"
)

// A sharingStep is an action on one client's budget, and its answer, under a local limit as under a
// shared one.
//
// The limit under test is "a". The limit "b" is a copy with a capacity of 1, and "c" is a copy of b
// that is always local. The actions are:
//
//	spend N [with L]    spend N of a, in the front end's own way; with L, also 1 of L, all or none
//	spend N settle M    the same in a middleware, whose handler settles at M, or never
//	elsewhere ACTION    a middleware's action on a second node; a local limit has only one
//	peek N, charge N, reserve N
//	settle N, renew     act on the latest reservation
//	after TIME          move the clock; any other words wait for a ban to reach the second node
//	each ENTRY...       a batch; an entry is a cost, or "r" and a cost to reserve
//	all ENTRY...        the same, all or none
//	usage, inspect, reset, ban, unban
//	outage              Redis refuses writes from here on
//
// A decision is written as its status, the units remaining and, on a denial, the wait: "short" is
// up to the minute that bans last here, and "long" is for the limit itself.
type sharingStep struct{ action, want string }

type sharingCase struct {
	name       string
	capacity   int  // of a; 0 means 4
	ban        bool // a bans for a minute
	onOutage   string
	fronts     []string // the front ends that the case runs through
	algorithms []engine.Algorithm
	steps      []sharingStep
}

var (
	middlewareFronts = []string{"net/http", "fasthttp"}
	authFronts       = []string{"nginx", "caddy", "traefik"}
	ruleFronts       = slices.Concat(middlewareFronts, authFronts)
	apiFronts        = []string{"take", "batch each", "batch all"}
	daemonFronts     = slices.Concat(authFronts, apiFronts)
	allFronts        = slices.Concat(ruleFronts, apiFronts)
	takeFront        = []string{"take"}
)

var sharingCases = []sharingCase{
	{name: "spending", fronts: allFronts, steps: []sharingStep{
		{"spend 1", "200 3"}, {"spend 2", "200 1"}, {"spend 2", "429 1 long"},
		{"spend 1", "200 0"}, {"spend 1", "429 0 long"},
	}},
	{name: "spending from a lease", capacity: 100, fronts: allFronts, steps: []sharingStep{
		{"spend 40", "200 60"}, {"spend 1", "200 59"}, {"spend 1", "200 58"},
		{"spend 59", "429 58 long"}, {"spend 58", "200 0"},
	}},
	{name: "another limit denies", fronts: slices.Concat(ruleFronts, []string{"batch all"}), steps: []sharingStep{
		{"spend 1 with b", "200 0"}, {"spend 1 with b", "429 0 long"},
		{"spend 1 with c", "200 0"}, {"spend 1 with c", "429 0 long"}, {"spend 1", "200 1"},
	}},
	{name: "costs of nothing and of too much", fronts: apiFronts, steps: []sharingStep{
		{"spend 0", "200 4"}, {"spend 5", "422"}, {"spend 4", "200 0"}, {"spend 0", "200 0"},
	}},
	{name: "peek", fronts: takeFront, steps: []sharingStep{
		{"peek 4", "200 4"}, {"spend 3", "200 1"}, {"peek 2", "429 1 long"},
		{"peek 1", "200 1"}, {"peek 5", "422"}, {"spend 1", "200 0"},
	}},
	{name: "charge", fronts: takeFront, steps: []sharingStep{
		{"charge 3", "200 1"}, {"charge 3", "200 0"}, {"spend 1", "429 0 long"},
	}},
	{name: "reserve and settle", fronts: takeFront, steps: []sharingStep{
		{"reserve 3", "200 1"}, {"settle 1", "200 true"}, {"settle 0", "200 false"},
		{"reserve 1", "200 2"}, {"settle 2", "200 true"},
		{"reserve 2", "429 1 long"}, {"peek 1", "200 1"},
	}},
	{name: "settling below the estimate", fronts: middlewareFronts, steps: []sharingStep{
		{"spend 3 settle 1", "200 1 settled"}, {"spend 1", "200 2"},
	}},
	{name: "settling above the estimate", fronts: middlewareFronts, steps: []sharingStep{
		{"spend 1 settle 4", "200 3 settled"}, {"spend 1", "429 0 long"},
	}},
	{name: "a batch decided in order", fronts: takeFront, steps: []sharingStep{
		{"each 2 3 1", "200 [allowed 2, denied 2, allowed 1]"}, {"each 1 5", "422"}, {"peek 1", "200 1"},
	}},
	{name: "a batch with several claims on one key", fronts: takeFront, steps: []sharingStep{
		{"all 1 2", "200 [allowed 1, allowed 1]"},
		{"all 1 1", "429 [denied 1, denied 1]"}, {"peek 1", "200 1"},
	}},
	{name: "claims that together exceed the capacity", ban: true, fronts: takeFront, steps: []sharingStep{
		{"all 3 3", "422"}, {"inspect", "200 4"},
	}},
	{name: "reservations in a batch", fronts: takeFront, steps: []sharingStep{
		{"each 1 r2", "200 [allowed 3, allowed 1]"}, {"settle 0", "200 true"},
		{"all r3", "200 [allowed 0]"}, {"settle 1", "200 true"}, {"peek 1", "200 2"},
	}},
	{name: "reset", fronts: daemonFronts, steps: []sharingStep{
		{"spend 4", "200 0"}, {"spend 1", "429 0 long"}, {"inspect", "200 0"}, {"reset", "200 4"}, {"spend 1", "200 3"},
	}},
	{name: "an operator's ban", fronts: daemonFronts, steps: []sharingStep{
		{"spend 1", "200 3"}, {"ban", "200 0 banned"}, {"spend 1", "429 0 short"},
		{"unban", "200 3"}, {"spend 1", "200 2"},
	}},
	{name: "lifting an earned ban", ban: true, fronts: daemonFronts, steps: []sharingStep{
		{"spend 4", "200 0"}, {"spend 1", "429 0 long"}, {"inspect", "200 0 banned"},
		{"reset", "200 0 banned"}, {"spend 1", "429 0 short"}, {"unban", "200 4"},
		{"spend 4", "200 0"}, {"spend 1", "429 0 long"}, {"unban", "200 4"}, {"spend 1", "200 3"},
	}},
	{name: "a denial caused by an open reservation", ban: true, fronts: takeFront, steps: []sharingStep{
		{"reserve 4", "200 0"}, {"spend 1", "429 0 long"},
		{"settle 0", "200 true"}, {"inspect", "200 4"},
	}},
	{name: "a ban that ends before the limit's own wait", ban: true, fronts: allFronts, steps: []sharingStep{
		{"spend 4", "200 0"}, {"spend 1", "429 0 long"}, {"after 2s", ""}, {"spend 1", "429 0 long"},
		{"after 15s", ""}, {"spend 1", "429 0 long"},
	}},
	{name: "a ban and another node", ban: true, fronts: middlewareFronts, steps: []sharingStep{
		{"spend 3", "200 1"}, {"spend 2", "429 0 long"}, {"after the ban has spread", ""}, {"elsewhere spend 1", "429 0 short"}, {"elsewhere spend 2", "429 0 long"},
	}},
	{name: "a smaller cost after a ban, in one batch", ban: true, fronts: takeFront, steps: []sharingStep{
		{"each 3 2 1", "200 [allowed 1, denied 0, denied 0]"}, {"after 1m", ""}, {"peek 1", "200 1"},
	}},
	{name: "a reservation that is open for too long", ban: true, fronts: takeFront, steps: []sharingStep{
		{"reserve 4", "200 0"}, {"after 10s", ""}, {"spend 1", "429 0 long"}, {"inspect", "200 0 banned"},
	}},
	{name: "a request that has ended unsettled", ban: true, fronts: middlewareFronts, steps: []sharingStep{
		{"spend 3 settle never", "200 1"}, {"spend 2", "429 0 long"}, {"spend 1", "429 0 short"},
	}},
	{name: "renewing and expiring", fronts: takeFront, steps: []sharingStep{
		{"reserve 2", "200 2"}, {"after 14m", ""}, {"renew", "200"}, {"after 14m", ""}, {"settle 1", "200 true"}, {"renew", "404"},
		{"reserve 2", "200 1"}, {"after 15m", ""}, {"renew", "404"}, {"settle 0", "404 false"}, {"peek 1", "200 1"},
	}},
	{name: "usage, and a rate for the call", fronts: takeFront, steps: []sharingStep{
		{"charge 6", "200 0"}, {"usage", "6 of 4"}, {"peek 1&rate=9/365d", "200 3"}, {"reserve 2&rate=9/365d", "200 1"},
		{"usage", "8 of 4"}, {"settle 0", "200 true"}, {"peek 1&rate=unlimited", "200"}, {"usage", "6 of 4"},
	}},
	{name: "places", algorithms: []engine.Algorithm{engine.Concurrent}, fronts: takeFront, steps: []sharingStep{
		{"spend 1", "422"}, {"charge 1", "422"}, {"reserve 3", "200 1"}, {"reserve 2", "429 1 short"}, {"settle 9", "200 true"},
		{"all r2 r2", "200 [allowed 0, allowed 0]"}, {"after 10m", ""}, {"renew", "200"}, {"after 5m", ""}, {"usage", "2 of 4"},
		{"reserve 3&concurrent=5", "200 0"}, {"reset", "200 4"},
	}},
	{name: "places that a reset has freed", algorithms: []engine.Algorithm{engine.Concurrent}, fronts: takeFront, steps: []sharingStep{
		{"reserve 3", "200 1"}, {"reset", "200 4"}, {"renew", "404"}, {"usage", "0 of 4"}, {"settle 0", "200 true"},
		{"reserve 0", "200 4"}, {"reset", "200 4"}, {"renew", "200"},
	}},
	{name: "places in a middleware", algorithms: []engine.Algorithm{engine.Concurrent}, fronts: middlewareFronts, steps: []sharingStep{
		{"spend 3", "200 1"}, {"spend 4", "200 0"}, {"elsewhere spend 4", "200 0"},
	}},
}

// sharedOnlyCases have no local counterpart.
var sharedOnlyCases = []sharingCase{
	{
		name: "units leased to another node earn no ban", capacity: 10000, ban: true, fronts: middlewareFronts,
		algorithms: []engine.Algorithm{engine.TokenBucket, engine.FixedWindow, engine.SlidingCounter},
		steps: []sharingStep{
			{"spend 1", "200 9999"}, {"spend 1", "200 9998"}, {"spend 1", "200 9997"}, {"spend 1", "200 9996"}, {"spend 1", "200 9995"},
			{"spend 1", "200 9994"}, {"spend 1", "200 9993"}, {"spend 1", "200 9992"}, {"spend 1", "200 9991"}, {"spend 1", "200 9990"},
			{"elsewhere spend 9990", "429 9982 short"}, {"elsewhere spend 1", "200 9981"},
		},
	},
	{name: "the node's share earns no ban", ban: true, fronts: allFronts, steps: []sharingStep{
		{"outage", ""}, {"spend 1", "200 0"}, {"spend 1", "429 0 long"}, {"spend 1", "429 0 long"},
	}},
	{name: "a cost above the node's share", ban: true, fronts: daemonFronts, steps: []sharingStep{
		{"outage", ""}, {"spend 2", "200 0"}, {"spend 1", "429 0 long"}, {"inspect", "200 0"}, {"reset", "409"},
	}},
	{name: "a spent key stays spent", fronts: []string{"net/http", "batch all"}, steps: []sharingStep{
		{"spend 4", "200 0"}, {"after 5s", ""}, {"outage", ""}, {"spend 1 with b", "429 0 long"}, {"spend 1", "429 0 long"},
	}},
	{name: "on_outage: allow", onOutage: "allow", fronts: []string{"net/http", "nginx", "take"}, steps: []sharingStep{
		{"outage", ""}, {"spend 4", "200 0"}, {"spend 4", "200 0"},
	}},
	{name: "on_outage: deny", onOutage: "deny", ban: true, fronts: []string{"net/http", "nginx", "take"}, steps: []sharingStep{
		{"outage", ""}, {"spend 1", "429 0 short"},
	}},
}
