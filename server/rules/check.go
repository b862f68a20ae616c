package rules

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/descriptor"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/match"
	"github.com/weir/weir/server/internal/rulefile"
)

// Report says what a valid configuration does.
type Report struct {
	Limits  []LimitReport // in order of name
	Rules   []string      // their names, in order
	APIKeys int
	// Envoy has the domains of the Envoy files, in order of name. It needs [BehindProxy].
	Envoy []DomainReport
	// Warnings are things that are allowed, but seldom meant.
	Warnings []*Error
}

// DomainReport is a domain of the Envoy files: its Name, and how many of its
// descriptors have Limits, are Unlimited, or have a limit in Shadow mode.
type DomainReport = descriptor.Summary

// LimitReport is a limit with its defaults filled in.
type LimitReport struct {
	Name      string
	Rate      string // in its usual spelling
	Limit     engine.Limit
	Unlimited bool // Limit then does not apply
	Ban       time.Duration
	Shared    bool
	Peak      int64 // see engine.Limit.Peak
	// Reference is the text, such as "${RATE}", by which the limit takes a setting
	// from the environment. If it is set, only Name is given besides.
	Reference string
	// Tiers and Clients are the limit under each of their rates, in order of Name.
	Tiers, Clients []LimitReport
}

// Check validates the configuration and describes it, without putting it in
// force or connecting to anything. Its mistakes are an [ErrorList]. Of the
// options, [BehindProxy] and those of package sharedlimit matter.
func (c *Config) Check(opts ...Option) (*Report, error) {
	o := newOptions(opts)
	p, err := c.compile(o.program())
	if err != nil {
		return nil, err
	}
	if o.behindProxy { // the daemon may be started with --resp
		if err := p.AddThrottle(); err != nil {
			return nil, ErrorList{err}
		}
	}
	report := &Report{APIKeys: p.Clients.NumKeys(), Warnings: p.Warnings()}
	for _, l := range p.Limits {
		if l.BuiltIn {
			continue
		}
		described := describe(l.Name, &l, l.Terms, p.Reference(l.Name))
		rates := func(section string, rates map[string]Rate) (all []LimitReport) {
			for _, name := range slices.Sorted(maps.Keys(rates)) {
				who := rulefile.Client{ID: name, Tier: p.Clients.TierOf(name)}
				if section == "tiers" {
					who.ID = ""
					who.Tier, _ = p.Clients.Tier(name)
				}
				terms, reference, _ := termsFor(p, &l, who, Rate{}) // they have been checked
				all = append(all, describe(name, &l, terms, reference))
			}
			return all
		}
		described.Tiers, described.Clients = rates("tiers", c.Limits[l.Name].Tiers), rates("clients", l.Clients)
		report.Limits = append(report.Limits, described)
	}
	for _, r := range p.Rules {
		report.Rules = append(report.Rules, r.Name)
	}
	if p.Envoy != nil {
		report.Envoy = p.Envoy.Summaries()
	}
	return report, nil
}

func describe(name string, spec *limits.Spec, t limits.Terms, reference string) LimitReport {
	if reference != "" {
		return LimitReport{Name: name, Reference: reference}
	}
	return LimitReport{Name: name, Rate: t.String(), Limit: t.Limit, Unlimited: t.Unlimited, Ban: spec.Ban, Shared: spec.Shared, Peak: t.Limit.Peak()}
}

// Explanation says how the rules see a request.
type Explanation struct {
	Address netip.Addr // the client's, behind any trusted proxies
	Client  string     // empty if the request has no verified identity
	Tier    string
	// Unreadable reports that the request is refused since it could mean too many things, and meets no rule.
	Unreadable bool
	// Rules are those that the request meets, in order; or alone, the one that exempts or blocks it.
	Rules []RuleMatch
}

// RuleMatch is a rule that a request meets.
type RuleMatch struct {
	Rule                  string
	Line                  int // in the rules file, or 0
	Exempt, Block, Shadow bool
	Limit                 string
	Rate                  string // that which applies to the client, or the reference that gives it
	Key                   Key
	// Spared reports that the rule passes the request over as a CORS preflight.
	Spared bool
	// Cost is 0 if another of the rules charges the same budget instead.
	Cost int64
}

// Explain says which rules a request would meet, and under which keys. It
// charges nothing. Of the options, only [BehindProxy] matters.
func (c *Config) Explain(req *Request, opts ...Option) (*Explanation, error) {
	p, err := c.compile(rulefile.Program{})
	if err != nil {
		return nil, err
	}
	m := match.Match{Identify: true}
	match.New(p, newOptions(opts).behindProxy).Match(req, &m)
	e := &Explanation{Address: m.Addr, Client: m.Client.ID, Tier: p.Clients.TierName(m.Client.Tier)}
	e.Unreadable = m.Unreadable != nil
	if r := cmp.Or(m.Exempt, m.Block, m.ShadowBlock); r != nil {
		e.Rules = []RuleMatch{{Rule: r.Name, Line: r.Line, Exempt: r.Exempt, Block: r.Block, Shadow: r.Shadow}}
	}
	for i, r := range m.Rules {
		charge := m.Charges[m.ChargeOf[i]]
		met := RuleMatch{Rule: r.Name, Line: r.Line, Shadow: r.Shadow, Limit: p.Limits[r.Limit].Name, Key: slices.Clone(charge.Key)}
		terms, reference, mistake := termsFor(p, &p.Limits[r.Limit], m.Client, req.Identity.Rates[met.Limit])
		if mistake != nil {
			return nil, mistake
		}
		met.Rate = cmp.Or(reference, terms.String())
		met.Spared = m.ChargeOf[i] >= len(m.Charges)-m.Spared
		if charge.Rule == r {
			met.Cost = r.Cost
		}
		e.Rules = append(e.Rules, met)
		for _, other := range m.Charges[m.ChargeOf[i]+1:] { // under the other values of something repeated
			if met.Key, met.Cost = other.Key, r.Cost; other.Rule != r {
				break
			}
			e.Rules = append(e.Rules, met)
		}
	}
	return e, nil
}

// termsFor returns a limit as it applies to a client, and any reference to the environment that has a part in that.
func termsFor(p *rulefile.Plan, l *limits.Spec, who rulefile.Client, call Rate) (terms limits.Terms, reference string, err *limits.RateError) {
	terms = l.Terms
	for _, rate := range []Rate{l.Tiers[int(who.Tier)], l.Clients[who.ID], call} {
		if terms, err = terms.With(rate); err != nil {
			break
		}
	}
	return terms, p.Reference(l.Name, "clients."+who.ID, "tiers."+strings.ToLower(p.Clients.TierName(who.Tier))), err
}
