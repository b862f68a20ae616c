package replay

import (
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/match"
	"github.com/weir/weir/server/internal/rulefile"
	"github.com/weir/weir/server/rules"
)

// scope is the part of a limit's traffic that one rate in the file applies to.
type scope struct {
	limit  int
	shadow bool
	tier   int    // ownRate, unless the rate is a tier's
	client string // if the rate is a client's
}

const ownRate = -1

// tally is what has happened in one scope.
type tally struct {
	scope
	spec     *limits.Spec
	terms    limits.Terms
	newMeter func() meter
	keys     map[string]*keyTally
	timeline timeline
	bans     int64
	// A request counts once, though it may have several keys. These are the numbers of the last counted.
	lastRequest, lastDenial int64
}

type keyTally struct {
	requests, denied        int64
	firstDenied, lastDenied int64
	bannedUntil             int64
	need                    need
	peakAt                  int64 // when need last rose
	meter                   meter
}

// tallyOf returns the tally to which a rule's charge for the present request belongs.
func (r *replayer) tallyOf(rule *rulefile.PlanRule) *tally {
	s := scope{limit: rule.Limit, shadow: rule.Shadow, tier: ownRate}
	if !rule.Rated {
		cached := &r.tallies[s.limit][0]
		if s.shadow {
			cached = &r.tallies[s.limit][1]
		}
		if *cached == nil {
			*cached = r.tallyIn(s, rulefile.Client{})
		}
		return *cached
	}
	spec, who := &r.plan.Limits[s.limit], r.verdict.Match().Client
	if _, named := spec.Clients[who.ID]; named {
		s.client = who.ID
	} else if _, named := spec.Tiers[int(who.Tier)]; named {
		s.tier = int(who.Tier)
	}
	return r.tallyIn(s, who)
}

// tallyIn returns a scope's tally. A new one has the rate that applies to who.
func (r *replayer) tallyIn(s scope, who rulefile.Client) *tally {
	if t := r.byScope[s]; t != nil {
		return t
	}
	spec := &r.plan.Limits[s.limit]
	t := &tally{scope: s, spec: spec, terms: spec.Terms, keys: map[string]*keyTally{}}
	if s.tier != ownRate || s.client != "" {
		for _, rate := range []rules.Rate{spec.Tiers[int(who.Tier)], spec.Clients[s.client]} {
			t.terms, _ = t.terms.With(rate) // it has been checked
		}
	}
	if t.terms.Unlimited {
		t.terms.Limit.Burst = 0 // a rate in its place would not have this
	}
	t.newMeter = meterFor(t.terms.Limit)
	r.byScope[s] = t
	return t
}

// add counts a charge for a request that lasts from now until end. result is nil if it was not tried.
func (t *tally) add(c *match.Charge, result *rules.Result, request, now, end int64) {
	if t.lastRequest != request {
		t.lastRequest = request
		t.timeline.add(now)
	}
	k := t.keys[string(c.Key)]
	if k == nil {
		k = &keyTally{meter: t.newMeter()}
		t.keys[string(c.Key)] = k
	}
	k.requests++
	before := k.need
	if k.meter.add(&k.need, now, end, c.Rule.Cost); k.need.count > before.count {
		k.peakAt = now
	}
	if !denies(result) {
		return
	}
	if t.lastDenial != request {
		t.lastDenial = request
		t.timeline.deny()
	}
	if k.denied++; k.denied == 1 {
		k.firstDenied = now
	}
	if k.lastDenied = now; result.Banned && now >= k.bannedUntil {
		k.bannedUntil = now + int64(t.spec.Ban)
		t.bans++
	}
}
