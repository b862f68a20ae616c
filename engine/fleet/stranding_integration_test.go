//go:build integration

package fleet_test

import (
	"testing"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/internal/redistest"
)

func TestIntegrationStranding(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for name, test := range map[string]func(*pair){
		"large calls earn no lease":      largeCallsEarnNoLease,
		"a long quota leases little":     longQuotaLeasesLittle,
		"a lease's denial is short":      denialByALeaseIsShort,
		"a lost lease confirms nothing":  lostLeaseConfirmsNoDenial,
		"a spent lease excuses no calls": spentLeaseLeavesTheOpenSet,
	} {
		t.Run(name, func(t *testing.T) { test(newPair(t, server)) })
	}
}

func monthly(rate int64) engine.Limit {
	return engine.Limit{Algorithm: engine.FixedWindow, Rate: rate, Per: engine.Month}
}

// lease spends on a until it has its first lease, as b sees it.
func (p *pair) lease(a, b *fleet.Limiter) (spent, held int64) {
	p.Helper()
	for ; held == 0; held = b.Usage("key").Used - spent {
		spend(p.T, a, "key", 1)
		spent++
	}
	return spent, held
}

func largeCallsEarnNoLease(p *pair) {
	a, b := p.limiters(monthly(2000))
	for i := range int64(20) {
		a.Take("key", 100)
		p.wantUsed(b, 100*(i+1))
	}
	if d := b.Take("key", 1); d.Allowed || d.RetryAfter != 36*time.Hour {
		p.Errorf("a spent quota got %+v", d)
	}
}

func longQuotaLeasesLittle(p *pair) {
	a, b := p.limiters(monthly(30_000))
	var most int64
	for spent := range int64(1000) {
		spend(p.T, a, "key", 1)
		most = max(most, b.Usage("key").Used-spent-1)
	}
	if most < 50 || most > 100 {
		p.Errorf("one of three nodes held up to %d units, want a third of a hundredth of the quota", most)
	}
}

func denialByALeaseIsShort(p *pair) {
	for _, algorithm := range []engine.Algorithm{engine.TokenBucket, engine.FixedWindow, engine.SlidingCounter} {
		a, b := p.limiters(engine.Limit{Algorithm: algorithm, Rate: 3000, Per: year})
		spent, _ := p.lease(a, b)
		if d := b.Take("key", 3000-spent+1); d.Allowed || d.RetryAfter < time.Hour {
			p.Errorf("%v: a cost that the lease does not keep out got %+v", algorithm, d)
		}
		if d := b.Take("key", 3000-spent); d.Allowed || d.RetryAfter != 1500*time.Millisecond {
			p.Errorf("%v: a cost that only the lease keeps out got %+v", algorithm, d)
		}
		p.advanceUntil("the lease is back", func() bool { return b.Take("key", 3000-spent).Allowed })
	}
}

func lostLeaseConfirmsNoDenial(p *pair) {
	// This node's clock stands still, so it never gives its lease back.
	crashed := newLimiter(p.T, newPair(p.T, p.server).nodes[0], monthly(3000))
	crashed.SetConfirming(true)
	_, b := p.confirming(monthly(3000))
	spent, _ := p.lease(crashed, b)
	p.clock.Advance(time.Hour)
	p.wantDenial(b, 3000-spent, false)
	p.wantDenial(b, 3000-spent+1, true)
}

func spentLeaseLeavesTheOpenSet(p *pair) {
	a, b := p.confirming(monthly(1000))
	spent, held := p.lease(a, b)
	spend(p.T, a, "key", int(held))
	p.advanceUntil("the denial is confirmed", func() bool { return decide(b, fleet.Peek, 1000-spent-held+1, 0).Confirmed })
}
