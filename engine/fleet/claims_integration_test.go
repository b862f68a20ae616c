//go:build integration

package fleet_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/internal/redistest"
)

func TestIntegrationClaims(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for name, test := range map[string]func(*pair){
		"all or none":                 takeAllAgreesWithTheEngine,
		"the rest denies":             deniedRestGivesEverythingBack,
		"calendars":                   calendarKeepsItsCountToItsEnd,
		"holds confirm no denial":     holdsUnderWayConfirmNoDenial,
		"a hold is under way":         holdIsUnderWayUntilItEnds,
		"leases confirm no denial":    leasesConfirmNoDenial,
		"a glance costs few calls":    glanceCostsFewCalls,
		"waiters book their turns":    waitersBookTheirTurns,
		"a waiter is left its units":  waiterIsLeftItsUnits,
		"a waiter gets a freed place": waiterGetsAFreedPlace,
	} {
		t.Run(name, func(t *testing.T) { test(newPair(t, server)) })
	}
}

func takeAllAgreesWithTheEngine(p *pair) {
	var shared []*fleet.Limiter
	var local []*engine.Limiter
	for _, a := range engine.Algorithms() {
		limit := engine.Limit{Algorithm: a, Rate: 20, Per: time.Second}
		l, err := engine.New(limit, engine.WithClock(p.clock))
		p.wantError(err, nil)
		defer l.Close()
		local, shared = append(local, l), append(shared, newLimiter(p.T, p.nodes[0], limit))
		_ = shared[len(shared)-1].Close() // so that it remembers no denial, which would hide a longer one
	}
	rng, denials := rand.New(rand.NewPCG(1, 2)), 0
	for step := range 500 {
		p.clock.Advance(time.Duration(rng.IntN(200)) * time.Millisecond)
		var claims []fleet.Claim
		var localClaims []engine.Claim
		for range 1 + rng.IntN(4) {
			i, key, cost := rng.IntN(len(local)), strconv.Itoa(rng.IntN(2)), rng.Int64N(16)
			claims = append(claims, fleet.Claim{Limiter: shared[i], Key: key, Cost: cost})
			localClaims = append(localClaims, engine.Claim{Limiter: local[i], Key: key, Cost: cost})
		}
		got, binding := fleet.TakeAll(claims...)
		want, wantBinding := engine.TakeAll(localClaims...)
		if got.Allowed != want.Allowed || got.Remaining != want.Remaining || binding != wantBinding || got.Delay != want.Delay ||
			(got.RetryAfter-want.RetryAfter).Abs() >= time.Microsecond || got.ResetAfter != want.ResetAfter {
			p.Fatalf("step %d, %v: got %+v for claim %d, want %+v for %d", step, claims, got, binding, want, wantBinding)
		}
		if !got.Allowed {
			denials++
		}
	}
	if denials < 50 || denials > 450 {
		p.Errorf("%d calls were denied", denials)
	}
}

func deniedRestGivesEverythingBack(p *pair) {
	tokens, _ := p.limiters(engine.Limit{Rate: 100, Per: time.Hour})
	places, _ := p.limiters(fourPlaces)
	claims := []fleet.Claim{
		{Limiter: tokens, Key: "key", Cost: 5}, {Limiter: tokens, Key: "key", Cost: 7, Verb: fleet.Reserve, TTL: time.Hour},
		{Limiter: places, Key: "key", Cost: 1, Verb: fleet.Reserve}, {Limiter: places, Key: "key", Cost: 2, Verb: fleet.Reserve, TTL: time.Hour},
	}
	results := make([]fleet.Result, len(claims))
	if fleet.DecideAll(claims, results, func() bool { return false }) || results[1].Ticket != "" || results[2].Hold.Release() {
		p.Errorf("the claims were taken: %+v", results)
	}
	p.wantUsed(tokens, 0)
	p.wantUsed(places, 0)

	if !fleet.DecideAll(claims, results, nil) {
		p.Fatalf("the claims were denied: %+v", results)
	}
	p.wantError(errors.Join(p.nodes[1].Settle(results[1].Ticket, 1), p.nodes[1].Settle(results[3].Ticket, 1)), nil)
	p.wantUsed(tokens, 6)
	p.wantUsed(places, 1)
}

func calendarKeepsItsCountToItsEnd(p *pair) {
	monthly := engine.Limit{Algorithm: engine.FixedWindow, Rate: 10, Per: engine.Month, Zone: "Europe/Berlin"}
	a, b := p.limiters(monthly)
	ticket := p.reserve(a, 4, 48*time.Hour).Ticket
	monthly.Anchor = 31
	anchored, err := b.Under(monthly)
	p.wantError(err, nil)
	if d := anchored.Take("key", 7); d.Allowed || d.RetryAfter != 35*time.Hour {
		p.Errorf("at noon UTC on January 30 the wait is %v, want that to February in Berlin", d.RetryAfter)
	}
	p.clock.Advance(35 * time.Hour)
	p.wantError(p.nodes[1].Settle(ticket, 5), nil)
	if got, want := anchored.Usage("key"), (engine.Usage{Used: 1, Capacity: 10, ResetAfter: 28 * 24 * time.Hour}); got != want {
		p.Errorf("an overage in February left %+v, want %+v", got, want)
	}
	if d := anchored.Take("another", 1); d.ResetAfter != 27*24*time.Hour {
		p.Errorf("a month from the 31st ends in %v, want on February 28", d.ResetAfter)
	}
}

func TestIntegrationRedisTimesCalendars(t *testing.T) {
	t.Parallel()
	late := clock.NewManual(time.Now().AddDate(-3, 0, 0))
	l := newLimiter(t, newNode(t, redistest.Start(t).Client(), fleet.WithClock(late)),
		engine.Limit{Algorithm: engine.FixedWindow, Rate: 10, Per: engine.Year})
	l.Allow("shows the node its error")
	r, want := decide(l, fleet.Take, 1, 0), time.Until(time.Date(time.Now().UTC().Year()+1, 1, 1, 0, 0, 0, 0, time.UTC))
	if r.Local || (r.ResetAfter-want).Abs() > time.Minute || l.Stats().Outages != 0 {
		t.Errorf("got %+v, want a reset in %v; %+v", r, want, l.Stats())
	}
}

func (p *pair) confirming(limit engine.Limit) (a, b *fleet.Limiter) {
	a, b = p.limiters(limit)
	a.SetConfirming(true)
	b.SetConfirming(true)
	return a, b
}

func (p *pair) wantDenial(l *fleet.Limiter, cost int64, confirmed bool) {
	p.Helper()
	if r := decide(l, fleet.Take, cost, 0); r.Allowed || r.Confirmed != confirmed {
		p.Fatalf("got %+v, want a denial with Confirmed %t", r, confirmed)
	}
}

func holdsUnderWayConfirmNoDenial(p *pair) {
	a, b := p.confirming(engine.Limit{Algorithm: engine.SlidingLog, Rate: 2, Per: time.Hour})
	hold := p.reserve(a, 1, 0).Hold
	p.reserve(a, 1, time.Hour)
	p.wantDenial(b, 1, false)
	hold.Release()
	p.wantDenial(b, 1, false)
	p.wantDenial(b, 2, true)
	p.clock.Advance(10 * time.Second)
	p.wantDenial(b, 1, true)
}

func holdIsUnderWayUntilItEnds(p *pair) {
	a, b := p.confirming(engine.Limit{Rate: 1, Per: time.Hour})
	r := fleet.Decide(fleet.Claim{Limiter: a, Key: "key", Cost: 1, Verb: fleet.Reserve, Ends: true})
	for range 5 {
		calls := a.Stats().RedisCalls
		p.clock.Advance(3 * time.Second)
		p.advanceUntil("the hold is renewed", func() bool { return a.Stats().RedisCalls > calls })
	}
	p.wantDenial(b, 1, false)
	r.End()
	p.wantDenial(b, 1, true)
	r.Hold.Settle(0)
	p.wantUsed(b, 0)
}

func leasesConfirmNoDenial(p *pair) {
	a, b := p.confirming(engine.Limit{Rate: 10_000, Per: year})
	spent, held := p.lease(a, b)
	if !b.Take("key", 10_000-spent-held).Allowed {
		p.Fatal("the units beside the lease were not free")
	}
	p.wantDenial(b, 1, false)
	spend(p.T, a, "key", int(held))
	p.wantDenial(a, 1, true)
	p.wantDenial(b, 1, true)
}

func glanceCostsFewCalls(p *pair) {
	a, b := p.limiters(engine.Limit{Rate: 2, Per: 30 * time.Minute})
	a.Take("key", 2)
	for second := range time.Duration(30) {
		if d := b.Glance("key", 1); d.Allowed || d.RetryAfter != (900-second)*time.Second {
			p.Fatalf("after %d s: %+v", second, d)
		}
		p.clock.Advance(time.Second)
	}
	if calls := b.Stats().RedisCalls; calls != 3 {
		p.Errorf("half a minute cost %d calls", calls)
	}
}

// wait starts a waiter, and returns once Redis has answered it.
func (p *pair) wait(ctx context.Context, l *fleet.Limiter, cost int64, asked func() bool) <-chan error {
	done := make(chan error, 1)
	go func() { done <- l.Wait(ctx, "key", cost) }()
	eventually(p.T, "the waiter has asked", asked)
	return done
}

func waitersBookTheirTurns(p *pair) {
	a, b := p.limiters(engine.Limit{Rate: 1, Per: time.Minute, Burst: 5})
	hold := p.reserve(a, 5, 0).Hold
	p.wantError(a.Wait(p.Context(), "key", 6), engine.ErrNever)
	soon, cancel := context.WithTimeout(p.Context(), 50*time.Second)
	defer cancel()
	p.wantError(a.Wait(soon, "key", 1), context.DeadlineExceeded)

	used := func(n int64) func() bool { return func() bool { return b.Usage("key").Used == n } }
	first := p.wait(p.Context(), a, 5, used(10))
	ctx, giveUp := context.WithCancel(p.Context())
	second := p.wait(ctx, b, 2, used(12))
	giveUp()
	p.wantError(<-second, context.Canceled)
	hold.Settle(0) // a refund now would let others go together with the waiter
	p.wantUsed(b, 10)

	p.clock.Advance(5*time.Minute - time.Second)
	if b.Allow("key") || len(first) > 0 {
		p.Error("a call went before the waiter's turn")
	}
	p.advanceUntil("the waiter goes", func() bool { return len(first) > 0 })
	p.wantError(<-first, nil)
}

func waiterIsLeftItsUnits(p *pair) {
	a, _ := p.limiters(engine.Limit{Algorithm: engine.SlidingLog, Rate: 5, Per: 5 * time.Second})
	a.Take("key", 3)
	waiter := p.wait(p.Context(), a, 5, func() bool { return !a.Peek("key", 1).Allowed })
	p.advanceUntil("the waiter goes", func() bool { return len(waiter) > 0 })
	p.wantError(<-waiter, nil)
	waiter = p.wait(p.Context(), a, 1, func() bool { return true })
	_ = a.Close()
	p.wantError(<-waiter, engine.ErrClosed)
}

func waiterGetsAFreedPlace(p *pair) {
	a, b := p.limiters(fourPlaces)
	hold := p.reserve(a, 4, 0).Hold
	p.wantError(b.Wait(p.Context(), "key", 1), engine.ErrNever)
	acquired := make(chan engine.Hold, 2)
	for range 2 {
		go func() {
			if h, err := b.Acquire(p.Context(), "key", 3); err == nil {
				acquired <- h
			}
		}()
	}
	eventually(p.T, "a waiter has asked", func() bool { return b.Stats().RedisCalls > 0 })
	for range 2 {
		hold.Release()
		p.advanceUntil("a waiter goes", func() bool { return len(acquired) > 0 })
		hold = <-acquired
		p.wantUsed(a, 3)
	}
}
