package rulefile

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/route"
)

// Warnings returns the things in the plan that are allowed, but seldom meant.
func (p *Plan) Warnings() []*Error {
	l := linter{Plan: p, index: newCoverIndex(p.Rules), found: slices.Concat(p.warnings, p.Doubts), checked: map[*pathRules]bool{}}
	for _, e := range []*Error{p.NoNodes, p.CallbackTier} {
		if e != nil {
			l.found = append(l.found, e)
		}
	}
	if slices.ContainsFunc(p.Trusted, func(prefix netip.Prefix) bool { return prefix.Bits() == 0 }) {
		l.warn("trusted_proxies", "every peer is trusted, so any client can choose its own address", "list your proxies alone")
	}
	for _, spec := range p.Limits {
		if spec.Shared && spec.Redis == "" {
			l.warn("limits."+spec.Name+".shared", "the file has no Redis for this limit", "add redis: URL at the top, unless the program passes its own client")
		}
	}
	for _, r := range p.Rules {
		if r.Block && !r.Shadow && !r.Narrow && len(r.Tiers)+len(r.Except) == 0 && slices.ContainsFunc(r.Paths, func(p route.Pattern) bool { return p.Covers(&route.Everything[0]) }) {
			l.warn(item("rules", r.Index), "this blocks every request that is not exempt", "narrow the path, or add another matcher")
		}
		if r.Block {
			l.checkOverruled(r)
		} else if !r.Exempt {
			l.checkHeaderKey(r)
			l.checkHomePage(r)
			l.checkOverruled(r)
			l.checkTiersLeftOut(r)
		}
	}
	slices.SortStableFunc(l.found, p.source.compare)
	return l.found
}

type linter struct {
	*Plan
	index   *coverIndex
	found   []*Error
	checked map[*pathRules]bool // for tiers left out
}

// warn says nothing once the index has stopped searching, since what it failed to find may be there.
func (l *linter) warn(field, cause, fix string) {
	if !l.index.spent() {
		l.found = append(l.found, l.ErrorAt(field, cause, fix))
	}
}

func (l *linter) checkHeaderKey(r *PlanRule) {
	if slices.ContainsFunc(r.Parts, func(p keys.Part) bool { return p.Kind.Chosen() }) && !l.backed(r) {
		l.warn(item("rules", r.Index)+".key", "a client chooses its own headers, query and cookies, and gets a new budget with each new value",
			"add a rule for the same requests with key: ip or key: client")
	}
}

// backed reports whether, in each tier, a rule by address or client alone
// enforces on every request that r meets.
func (l *linter) backed(r *PlanRule) bool {
	tiers := r.Tiers
	for t := 0; len(r.Tiers) == 0 && t < len(l.Clients.origins) && l.index.spend(1); t++ {
		tiers = append(tiers, Tier(t))
	}
	for _, t := range tiers {
		backer := l.index.find(r, []Tier{t}, func(other *PlanRule) bool {
			return !other.Exempt && !slices.ContainsFunc(other.Parts, func(part keys.Part) bool {
				return part.Kind != keys.IP && part.Kind != keys.Client && part.Kind != keys.Network
			})
		})
		if backer == nil || len(backer.Tiers) == 0 {
			return backer != nil
		}
	}
	return true
}

// checkHomePage warns of "path: /", which to nginx and net/http is the whole
// site, unless another rule limits that.
func (l *linter) checkHomePage(r *PlanRule) {
	if len(r.Paths) != 1 || l.index.root.below != nil {
		return
	}
	if segments, below := r.Paths[0].Segments(); len(segments) == 0 && !below {
		l.warn(item("rules", r.Index)+".path", "this meets the home page, and nothing below it", "write /* for the whole site, here or in another rule")
	}
}

// checkOverruled warns of a rule that another leaves without effect.
func (l *linter) checkOverruled(r *PlanRule) {
	other := l.index.find(r, r.Tiers, func(other *PlanRule) bool {
		return other.Exempt || (!r.Shadow && r.Limits() && other.Limits() && l.stricter(other, r))
	})
	if other == nil {
		return
	}
	name := item("rules", other.Index)
	if other.Line > 0 {
		name = fmt.Sprintf("the rule on line %d", other.Line)
	}
	if other.Exempt {
		l.warn(item("rules", r.Index), name+" exempts every request that this one meets, so they are not limited", "narrow the exempt rule, or remove this one")
	} else {
		l.warn(item("rules", r.Index), "every rule that matches applies, so these requests are still held to the lower limit of "+name,
			"narrow that rule so that it leaves them out, or remove this one")
	}
}

// stricter reports whether a allows a sender fewer requests than b does, both at once and over time.
func (l *linter) stricter(a, b *PlanRule) bool {
	x, y := &l.Limits[a.Limit], &l.Limits[b.Limit]
	perNano := func(r *PlanRule) float64 {
		limit := l.Limits[r.Limit].Limit
		return float64(limit.Rate) / float64(limit.Per) / float64(r.Cost)
	}
	if x.Rated() || x.Unlimited || y.Unlimited || x.Limit.Per == 0 || y.Limit.Per == 0 {
		return false
	}
	if a.Limit == b.Limit || (y.Shared && !x.Shared) || perNano(a) >= perNano(b) || x.Limit.Capacity()/a.Cost > y.Limit.Capacity()/b.Cost {
		return false
	}
	return !slices.ContainsFunc(a.Parts, func(part keys.Part) bool {
		return part.Kind != keys.Global && !slices.Contains(b.Parts, part) && (part.Kind != keys.IP || !b.KeyedBy(keys.Client))
	})
}

// checkTiersLeftOut warns where a path has a rule for some tier, and another
// tier has no limit of its own there and no exemption.
func (l *linter) checkTiersLeftOut(r *PlanRule) {
	if len(r.Tiers) == 0 || r.Shadow {
		return
	}
	for i, pattern := range r.Patterns() {
		own := l.index.at(&pattern)
		if l.checked[own] {
			continue
		}
		l.checked[own] = true
		if names := l.tiersLeftOut(&pattern); len(names) > 0 {
			field := item("rules", r.Index)
			if len(r.Paths) > 0 {
				field = item(field+".path", i)
			}
			l.warn(field, fmt.Sprintf("the rules for these requests leave out the tier %s, whose clients have no limit here", strings.Join(names, ", ")),
				"add a rule for each tier, with exempt: true if it should have no limit")
		}
	}
}

func (l *linter) tiersLeftOut(pattern *route.Pattern) (names []string) {
	const listed = 3
	covering := l.index.covering(pattern)
	if slices.ContainsFunc(covering, func(g *pathRules) bool { return g.everyTier }) {
		return nil
	}
	for t, origin := range l.Clients.origins {
		if !l.index.spend(len(covering)) {
			return nil
		}
		if slices.ContainsFunc(covering, func(g *pathRules) bool { return g.tiers[Tier(t)] }) {
			continue
		}
		if len(names) == listed {
			return append(names, "...")
		}
		names = append(names, fmt.Sprintf("%.80q", origin.shown))
	}
	return names
}
