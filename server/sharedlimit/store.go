package sharedlimit

import (
	"errors"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/server/internal/limits"
)

// store is a fleet.Limiter as a limits.Shared.
type store struct {
	*fleet.Limiter
	node  *fleet.Node
	leave func() error
}

var (
	verbs = [...]fleet.Verb{
		limits.Take: fleet.Take, limits.Reserve: fleet.Reserve, limits.Peek: fleet.Peek,
		limits.Charge: fleet.Charge, limits.Usage: fleet.Usage, limits.Glance: fleet.Glance, limits.Recall: fleet.Recall,
	}
	outageModes = map[limits.OnOutage]fleet.OnOutage{
		limits.OutageShare: fleet.Share, limits.OutageAllow: fleet.Allow, limits.OutageDeny: fleet.Deny,
	}
)

func (s *store) Configure(spec *limits.Spec) {
	s.SetOnOutage(outageModes[spec.OnOutage])
	s.SetConfirming(spec.Ban > 0)
}

func claim(c *limits.SharedClaim) fleet.Claim {
	return fleet.Claim{Limiter: c.Store.(*store).Limiter, Key: c.Key, Cost: c.Cost, Verb: verbs[c.Verb], TTL: c.TTL, Ends: c.Ends, Deadline: c.Deadline}
}

func result(r *fleet.Result) limits.SharedResult {
	return limits.SharedResult{Decision: r.Decision, Confirmed: r.Confirmed, UntilMore: r.UntilMore, Hold: r.Hold, Ticket: r.Ticket, End: r.End, Usage: r.Usage}
}

func (*store) Decide(c limits.SharedClaim) limits.SharedResult {
	r := fleet.Decide(claim(&c))
	return result(&r)
}

func (s *store) DecideEach(claims []limits.SharedClaim, results []limits.SharedResult) {
	if len(claims) == 1 {
		results[0] = s.Decide(claims[0])
		return
	}
	translate(claims, results, fleet.DecideEach)
}

func (*store) DecideAll(claims []limits.SharedClaim, results []limits.SharedResult, rest func() bool) (taken bool) {
	translate(claims, results, func(c []fleet.Claim, r []fleet.Result) { taken = fleet.DecideAll(c, r, rest) })
	return taken
}

func translate(claims []limits.SharedClaim, results []limits.SharedResult, decide func([]fleet.Claim, []fleet.Result)) {
	in, out := make([]fleet.Claim, len(claims)), make([]fleet.Result, len(claims))
	for i := range claims {
		in[i] = claim(&claims[i])
	}
	decide(in, out)
	for i := range out {
		results[i] = result(&out[i])
	}
}

func (s *store) Under(limit engine.Limit) (limits.Store, error) {
	under, err := s.Limiter.Under(limit)
	if err != nil {
		return nil, err
	}
	return &store{under, s.node, func() error { return nil }}, nil
}

// Node gives the daemon what settles tickets.
func (s *store) Node() *fleet.Node     { return s.node }
func (*store) Engine() *engine.Limiter { return nil }
func (s *store) Close() error          { return errors.Join(s.Limiter.Close(), s.leave()) }
