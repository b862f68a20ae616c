//go:build integration

package fleet_test

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/internal/redistest"
)

var fourPlaces = engine.Limit{Algorithm: engine.Concurrent, Rate: 4}

func (p *pair) wantError(got, want error) {
	p.Helper()
	if !errors.Is(got, want) {
		p.Fatalf("got the error %v, want %v", got, want)
	}
}

func TestIntegrationHolds(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for name, test := range map[string]func(*pair){
		"a ticket settles once":          ticketSettlesOnce,
		"a ticket expires or is renewed": ticketExpiresOrIsRenewed,
		"places":                         placesAreTakenAndFreed,
		"racing for places":              racersHoldNoMoreThanThePlaces,
		"a dead node's places":           onlyADeadNodesPlacesComeBack,
	} {
		t.Run(name, func(t *testing.T) { test(newPair(t, server)) })
	}
}

func ticketSettlesOnce(p *pair) {
	a, b := p.limiters(engine.Limit{Rate: 100, Per: time.Hour})
	ticket := p.reserve(a, 100, time.Minute).Ticket
	if a.Allow("key") || b.Allow("key") {
		p.Fatal("the budget was not spent")
	}
	var firsts atomic.Int64
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() {
			if err := p.nodes[1].Settle(ticket, 40); err == nil {
				firsts.Add(1)
			} else if !errors.Is(err, fleet.ErrSettled) {
				p.Errorf("call %d: %v", i, err)
			}
		})
	}
	if wg.Wait(); firsts.Load() != 1 {
		p.Errorf("%d calls were the first", firsts.Load())
	}
	if !a.Allow("key") || !b.Allow("key") {
		p.Error("a node remembers its denial after the refund")
	}
	p.wantUsed(a, 42)
	for _, forged := range []string{"", ticket[1:], strings.Repeat("0", len(ticket)), ticket[:20] + "x" + ticket[21:]} {
		p.wantError(p.nodes[0].Settle(forged, 0), fleet.ErrUnknownTicket)
	}
}

func ticketExpiresOrIsRenewed(p *pair) {
	a, _ := p.limiters(fourPlaces)
	expires, renewed, shortened := p.reserve(a, 1, time.Minute).Ticket, p.reserve(a, 2, time.Minute).Ticket, p.reserve(a, 1, time.Hour).Ticket
	p.clock.Advance(59 * time.Second)
	p.wantError(p.nodes[1].Renew(renewed, time.Minute), nil)
	p.wantError(p.nodes[1].Renew(shortened, time.Second), nil)
	p.wantUsed(a, 4)
	p.clock.Advance(time.Second)
	p.wantUsed(a, 2)
	for _, ticket := range []string{expires, shortened} {
		p.wantError(p.nodes[0].Renew(ticket, time.Minute), fleet.ErrUnknownTicket)
		p.wantError(p.nodes[0].Settle(ticket, 0), fleet.ErrUnknownTicket)
	}
	p.wantError(p.nodes[0].Settle(renewed, 9), nil)
	p.wantError(p.nodes[1].Settle(renewed, 9), fleet.ErrSettled)
	p.wantError(p.nodes[1].Renew(renewed, time.Minute), fleet.ErrSettled)
	p.wantUsed(a, 0)
}

func placesAreTakenAndFreed(p *pair) {
	a, b := p.limiters(fourPlaces)
	three := p.reserve(a, 3, 0)
	if _, d := b.Reserve("key", 2); d != (engine.Decision{Remaining: 1, RetryAfter: time.Second}) {
		p.Errorf("two more places got %+v", d)
	}
	for _, d := range []engine.Decision{b.Take("key", 1), b.Charge("key", 1), decide(b, fleet.Reserve, 5, 0).Decision} {
		if d != (engine.Decision{Remaining: 1, RetryAfter: engine.Never}) {
			p.Errorf("a call that can never fit got %+v", d)
		}
	}
	more, err := b.Under(engine.Limit{Algorithm: engine.Concurrent, Rate: 6})
	p.wantError(err, nil)
	p.reserve(more, 3, 0)
	p.wantUsed(a, 6)
	three.Hold.Settle(50)
	three.Hold.Release()
	p.wantUsed(b, 3)
	p.reserve(b, 1, 0)
}

func racersHoldNoMoreThanThePlaces(p *pair) {
	a, b := p.limiters(fourPlaces)
	var holding, denied atomic.Int64
	var wg sync.WaitGroup
	for i := range 16 {
		wg.Go(func() {
			for range 100 {
				hold, d := []*fleet.Limiter{a, b}[i%2].Reserve("key", 1)
				if !d.Allowed {
					denied.Add(1)
					continue
				}
				if n := holding.Add(1); n > 4 {
					p.Errorf("%d places are held", n)
				}
				time.Sleep(100 * time.Microsecond)
				holding.Add(-1)
				hold.Release()
			}
		})
	}
	if wg.Wait(); denied.Load() == 0 {
		p.Error("nobody was denied")
	}
	p.wantUsed(a, 0)
}

func onlyADeadNodesPlacesComeBack(p *pair) {
	lives, dies := p.limiters(fourPlaces)
	p.reserve(lives, 1, 0)
	p.reserve(dies, 2, 0)
	_ = p.nodes[1].Close()
	for second := 3; second <= 30; second += 3 {
		calls := lives.Stats().RedisCalls
		p.clock.Advance(3 * time.Second)
		p.advanceUntil("the place is renewed", func() bool { return lives.Stats().RedisCalls > calls })
		if second == 3 {
			p.wantUsed(lives, 3)
		}
	}
	p.wantUsed(lives, 1)
}

func TestIntegrationHoldsThroughAnOutage(t *testing.T) {
	t.Parallel()
	p := newPair(t, redistest.Start(t))
	tokens, _ := p.limiters(engine.Limit{Rate: 100, Per: year})
	places, other := p.limiters(engine.Limit{Algorithm: engine.Concurrent, Rate: 6})
	ticket, freed := p.reserve(tokens, 50, time.Hour).Ticket, p.reserve(places, 1, 0)
	p.reserve(places, 1, 0)

	p.setFull(true)
	p.advanceUntil("the outage begins", func() bool {
		tokens.Allow("another")
		return tokens.Stats().Degraded
	})
	if decide(places, fleet.Reserve, 1, 0).Allowed {
		t.Error("a node that holds its share of two places took a third")
	}
	freed.Hold.Release()
	settledHere := p.reserve(places, 1, time.Hour).Ticket
	p.wantError(p.nodes[0].Settle(settledHere, 0), nil)
	stillHeld, overspent := p.reserve(places, 1, time.Hour), p.reserve(tokens, 3, time.Hour)
	if !stillHeld.Local || !overspent.Local {
		t.Errorf("without Redis, reservations got %+v and %+v", stillHeld, overspent)
	}
	p.wantError(p.nodes[1].Settle(overspent.Ticket, 10), nil)
	p.wantError(p.nodes[0].Settle(ticket, 20), nil)
	p.wantError(p.nodes[0].Settle(ticket, 0), nil) // the node cannot tell yet
	p.clock.Advance(time.Minute)

	p.setFull(false)
	p.advanceUntil("Redis hears of it all", func() bool {
		return !tokens.Stats().Degraded && tokens.Usage("key").Used == 20+10 && other.Usage("key").Used == 2
	})
	p.wantError(p.nodes[1].Settle(stillHeld.Ticket, 0), nil)
	p.wantError(p.nodes[0].Settle(stillHeld.Ticket, 0), fleet.ErrSettled)
	p.wantUsed(other, 1)
}
