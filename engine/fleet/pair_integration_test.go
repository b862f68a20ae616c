//go:build integration

package fleet_test

import (
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/internal/redistest"
)

// A pair is two nodes on a real Redis, whose budgets a manual clock times.
type pair struct {
	*testing.T
	clock  *clock.Manual
	server *redistest.Server
	nodes  [2]*fleet.Node
}

func newPair(t *testing.T, server *redistest.Server) *pair {
	p := &pair{T: t, server: server, clock: clock.NewManual(time.Date(2026, time.January, 30, 12, 0, 0, 0, time.UTC))}
	for i := range p.nodes {
		p.nodes[i] = newNode(t, server.Client(), fleet.WithTestClock(p.clock))
	}
	return p
}

// limiters returns one limit, on each node.
func (p *pair) limiters(limit engine.Limit) (a, b *fleet.Limiter) {
	return newLimiter(p.T, p.nodes[0], limit), newLimiter(p.T, p.nodes[1], limit)
}

func decide(l *fleet.Limiter, verb fleet.Verb, cost int64, ttl time.Duration) fleet.Result {
	return fleet.Decide(fleet.Claim{Limiter: l, Key: "key", Cost: cost, Verb: verb, TTL: ttl})
}

func (p *pair) reserve(l *fleet.Limiter, cost int64, ttl time.Duration) fleet.Result {
	p.Helper()
	r := decide(l, fleet.Reserve, cost, ttl)
	if !r.Allowed {
		p.Fatalf("reserving %d got %+v", cost, r)
	}
	return r
}

func (p *pair) wantUsed(l *fleet.Limiter, want int64) {
	p.Helper()
	if got := l.Usage("key").Used; got != want {
		p.Fatalf("%d units are used, want %d", got, want)
	}
}

// advanceUntil moves the clock on a sweep at a time.
func (p *pair) advanceUntil(what string, ok func() bool) {
	p.Helper()
	eventually(p.T, what, func() bool {
		if ok() {
			return true
		}
		p.clock.Advance(sweepPeriod)
		return false
	})
}

// setFull makes Redis refuse writes, or take them again.
func (p *pair) setFull(full bool) {
	p.server.Await("OK", "config", "set", "maxmemory", map[bool]string{true: "1", false: "0"}[full])
}
