package rules

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/match"
	"github.com/weir/weir/server/internal/rulefile"
)

type (
	// Rate is what a tier, a client or a call changes of a limit: its Rate (which may
	// be "unlimited"), Burst, Concurrent, Zone or Anchor. What it leaves out stays.
	Rate = limits.Rate
	// Sender names a budget by an Identity, an Addr, a Host, a Path and a Header, as far as the limit's rules need them.
	Sender = match.Sender
	// Kept is the places and open charges of a request whose work outlasts its
	// handler. It has the methods Settle(limit, cost) and Release().
	Kept = limits.Kept
)

// Budget returns what the rules spend under a limit for a sender: the limit under
// the rate that applies, and the key. It is an error if the values name no budget.
//
//	tokens, key, err := set.Budget("tokens", rules.Sender{Identity: identity})
//	if err != nil {
//		return err
//	}
//	usage := tokens.Usage(key)
func (s *Set) Budget(limit string, who Sender) (*Limiter, Key, error) {
	g := s.current.Load()
	at := slices.Index(g.limits.All, g.limits.Find(limit))
	if at < 0 {
		return nil, nil, fmt.Errorf("the rules define no limit %.80q", limit)
	}
	key, err := g.matcher.Key(at, &who)
	if err != nil {
		return nil, nil, err
	}
	if who.Client == "" {
		who.Tier = ""
	}
	rate := who.Rates[limit]
	l, err := s.under(g, g.limits.All[at], who.Client, who.Tier, &rate)
	return l, key, err
}

// LimiterFor is Limiter, under the rate of a tier, changed by that of a client, and
// that by rate. Any of them may be zero. A listed client's tier need not be given.
func (s *Set) LimiterFor(limit, client, tier string, rate Rate) (*Limiter, error) {
	g := s.current.Load()
	l := g.limits.Find(limit)
	if l == nil {
		return nil, fmt.Errorf("the rules define no limit %.80q", limit)
	}
	if tier != "" && !rulefile.ValidName(tier) {
		return nil, fmt.Errorf("tier: %.80q cannot name a tier", tier)
	}
	return s.under(g, l, client, tier, &rate)
}

func (s *Set) under(g *generation, l *Limiter, client, tierName string, rate *Rate) (*Limiter, error) {
	tier, defined := g.matcher.Clients.Tier(tierName)
	if tierName == "" {
		tier = g.matcher.Clients.TierOf(client)
	} else if !defined {
		s.warnOfTier(tierName)
	}
	return limits.For(l, int(tier), client, rate)
}

// limiter returns a rule's limit as it applies to a request that may have another rate.
func (v *Verdict) limiter(r *rulefile.PlanRule, req *Request) (*Limiter, error) {
	l := v.generation.limits.All[r.Limit]
	var call *Rate
	if len(req.Identity.Rates) > 0 {
		call = new(req.Identity.Rates[l.Name()])
	}
	under, err := limits.For(l, int(v.match.Client.Tier), v.match.Client.ID, call)
	if call != nil && *call != (Rate{}) && r.KeyedBy(keys.Global) {
		err = errors.New("a rule spends it under the key global, where one sender's rate would be everyone's")
	}
	if err != nil {
		return nil, fmt.Errorf("the rate for the limit %q: %w", l.Name(), err)
	}
	return under, nil
}

// warnOfRates logs, once each, the limits that a callback has given a rate and the rules lack.
func (s *Set) warnOfRates(g *generation, rates map[string]Rate) {
	for name := range rates {
		if g.limits.Find(name) == nil && s.warnedRates.first(name) {
			s.options.Logger().Warn("an Identity has a rate for a limit that the rules do not define, which is ignored", "limit", fmt.Sprintf("%.64s", name))
		}
	}
}
