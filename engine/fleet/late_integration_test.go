//go:build integration

package fleet_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/internal/redistest"
)

// cut fills Redis, and waits until each limiter's node has noticed.
func (p *pair) cut(limiters ...*fleet.Limiter) {
	p.setFull(true)
	for _, l := range limiters {
		calls := 0
		eventually(p.T, "the outage begins", func() bool {
			calls++
			l.Allow(strconv.Itoa(calls))
			return l.Stats().Degraded
		})
	}
}

func TestIntegrationTicketsOutlastAnOutage(t *testing.T) {
	t.Parallel()
	p := newPair(t, redistest.Start(t))
	a, b := p.limiters(monthly(30_000))
	places, otherPlaces := p.limiters(fourPlaces)
	reserve := func(key string) string {
		return fleet.Decide(fleet.Claim{Limiter: a, Key: key, Cost: 200, Verb: fleet.Reserve, TTL: time.Minute}).Ticket
	}
	under, over, renewed, expired := reserve("under"), reserve("over"), reserve("renewed"), reserve("expired")
	held := p.reserve(places, 3, time.Minute).Ticket
	record := p.server.Client().Keys(t.Context(), "weir:{*}:????????????????*").Val()[0]
	if ttl := p.server.Client().TTL(t.Context(), record).Val(); ttl < 2*time.Hour { // a test clock adds one
		t.Errorf("Redis keeps a ticket's record for %v", ttl)
	}

	p.cut(a, b)
	made, madeAndRenewed := reserve("made"), reserve("made and renewed")
	p.wantError(p.nodes[1].Settle(under, 10), nil)
	p.wantError(p.nodes[1].Settle(over, 900), nil)
	p.wantError(p.nodes[1].Settle(made, 300), nil)
	for _, ticket := range []string{renewed, held, madeAndRenewed} {
		p.wantError(p.nodes[0].Renew(ticket, time.Hour), nil)
	}
	p.clock.Advance(30 * time.Minute)
	p.wantError(p.nodes[1].Settle(madeAndRenewed, 400), nil)

	p.setFull(false)
	for key, want := range map[string]int64{"under": 10, "over": 900, "made": 300, "made and renewed": 400} {
		p.advanceUntil(key+" is settled", func() bool { return !b.Stats().Degraded && b.Usage(key).Used == want })
	}
	p.advanceUntil("the places are renewed", func() bool { return otherPlaces.Usage("key").Used == 3 })
	p.wantError(p.nodes[1].Settle(renewed, 0), nil)
	p.wantError(p.nodes[1].Settle(expired, 0), fleet.ErrUnknownTicket)
	p.clock.Advance(30 * time.Minute)
	p.wantUsed(otherPlaces, 0)
}

func TestIntegrationHoldFromAnOutageIsRefundedAfterIt(t *testing.T) {
	t.Parallel()
	for _, algorithm := range sharedAlgorithms {
		t.Run(algorithm.String(), func(t *testing.T) {
			t.Parallel()
			p := newPair(t, redistest.Start(t))
			a, b := p.confirming(engine.Limit{Algorithm: algorithm, Rate: 9000, Per: year})
			p.cut(a)
			hold, here, there := p.reserve(a, 1000, 0).Hold, p.reserve(a, 500, time.Hour).Ticket, p.reserve(a, 500, time.Hour).Ticket
			p.setFull(false)
			p.advanceUntil("the holds are reported", func() bool { return !b.Stats().Degraded && b.Usage("key").Used == 2000 })
			hold.Settle(7)
			p.wantError(p.nodes[0].Settle(here, 3), nil)
			p.wantError(p.nodes[1].Settle(there, 0), nil)
			p.advanceUntil("they are refunded", func() bool { return b.Usage("key").Used == 10 })
		})
	}
}
