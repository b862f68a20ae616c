package rules

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/match"
)

// Await is Decide for a request that would rather wait than be denied, as an outgoing one does.
// Requests that need the same budget get it in order of arrival. One that waits spends nothing,
// earns no ban, and is counted once. It may be asked for its Cost several times.
//
// If ctx ends, or is sure to before the request's turn, the verdict is a denial and the error is that of ctx, or
// context.DeadlineExceeded. Any other denial is one that no wait would mend. An allowed verdict has no Delay left.
// Call [Verdict.Released] after settling its Holds. req must have no Trail.
func (s *Set) Await(ctx context.Context, req *Request, v *Verdict) error {
	if s.claim(req, v) {
		if binding, taken := v.batch.TakeAtOnce(); taken {
			v.conclude(binding)
			return v.waitOutDelay(ctx)
		}
	}
	var turn limits.Turn
	defer turn.End()
	for {
		if !s.claim(req, v) {
			v.batch.Claims = v.batch.Claims[:0]
			// A reload may have come in between, and given the request a limit after all.
			if s.Decide(req, v); v.Allowed || v.Err != nil || v.Blocked || v.SenderBanned || v.Unreadable {
				return v.waitOutDelay(ctx)
			}
			continue
		}
		binding, again, err := turn.Try(ctx, &v.batch)
		if again {
			continue
		}
		turn.End()
		if v.conclude(binding); err != nil {
			v.Delay = 0
			return err
		}
		return v.waitOutDelay(ctx)
	}
}

// claim fills the verdict's batch. It reports false for a request that is decided without one.
func (s *Set) claim(req *Request, v *Verdict) bool {
	g, m, b := s.current.Load(), &v.match, &v.batch
	m.Identify = !g.limits.Senders.Empty()
	g.matcher.Match(req, m)
	if len(m.Rules) == 0 || m.Identify && g.limits.RefuseBanned(&v.Result, m.Addr, m.Client.ID) {
		return false
	}
	if m.UnreadHeader != "" || m.UndefinedTier {
		s.warn(m)
	}
	if len(req.Identity.Rates) > 0 {
		s.warnOfRates(g, req.Identity.Rates)
	}
	v.generation, b.Claims, b.Trail = g, slices.Grow(b.Claims[:0], len(m.Charges))[:len(m.Charges)], nil
	delays := false
	for i, c := range m.Charges {
		l := g.limits.All[c.Rule.Limit]
		if c.Rule.Rated || len(req.Identity.Rates) > 0 {
			if l, v.Err = v.limiter(c.Rule, req); v.Err != nil {
				return false
			}
		}
		b.Claims[i].Set(l, c.Key, c.Rule.Cost, l.CountsPlaces() || limits.Covers(req.Hold, l.Name()), c.Rule.Shadow)
		if delays = delays || l.Limit().Algorithm.Delays(); req.Cost != nil {
			computeCost(&b.Claims[i], b.Claims[:i], req.Cost)
		}
	}
	for i := 0; i < len(b.Claims) && delays; i++ {
		b.Claims[i].Reserve = true // so that a request which ends during its delay can be refunded
	}
	return true
}

// conclude makes the verdict of a batch that has been decided.
func (v *Verdict) conclude(binding int) {
	g, m, b := v.generation, &v.match, &v.batch
	v.Result, v.Rule, v.ShadowBlock, v.Holds = Result{}, "", "", v.Holds[:0]
	v.Exempt, v.SenderBanned, v.Preflight, v.Err = false, false, false, nil
	if v.Allowed = true; binding >= 0 {
		v.Result, v.Rule = b.Results[binding], m.Charges[binding].Rule.Name
	}
	for i, r := range m.Rules {
		if g.limits.Counting && r != g.matcher.Preflight {
			g.ruleCounts[r.Index].AddAsOne(b.Results, m.ChargesOf(i), 0)
		}
	}
	for i := range b.Claims {
		if v.Allowed && b.Claims[i].Reserve {
			v.Holds = append(v.Holds, b.Holds[i])
		}
	}
	if m.ShadowBlock != nil && v.Allowed {
		v.ShadowBlock = m.ShadowBlock.Name
		g.ruleCounts[m.ShadowBlock.Index].Add(&limits.WouldBlock)
	}
}

func (v *Verdict) waitOutDelay(ctx context.Context) error {
	err := v.Wait(ctx)
	if v.Delay = 0; err != nil {
		for _, h := range v.Holds {
			h.Settle(0)
		}
		v.Allowed, v.Holds = false, v.Holds[:0]
		v.Released()
	}
	return err
}

// Released says that Holds from [Set.Await] have been settled, so that the requests which wait for them go on at once.
func (v *Verdict) Released() { v.batch.WakeWaiters() }

// Pause has the budgets of a request that [Set.Await] allowed refuse everything for d, on every node where a limit
// is shared. It spares those that all hosts have in common, unless the request has no other. In shadow mode it does nothing.
func (v *Verdict) Pause(d time.Duration) {
	if len(v.batch.Claims) == 0 || v.generation.limits.Shadow {
		return
	}
	charges := v.match.Charges
	anyOwn := slices.ContainsFunc(charges, func(c match.Charge) bool { return !c.Rule.Shadow && !forAllHosts(c) })
	for i, c := range charges {
		if !c.Rule.Shadow && (!anyOwn || !forAllHosts(c)) {
			limits.Prolong(v.batch.Claims[i].Limiter, c.Key, min(d, limits.MaxBan))
		}
	}
}

func forAllHosts(c match.Charge) bool {
	return len(c.Rule.Hosts) == 0 && !c.Rule.KeyedBy(keys.Host) && !c.Rule.KeyedBy(keys.Client)
}
