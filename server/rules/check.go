package rules

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/server/rules/internal/keys"
	"github.com/weir/weir/server/rules/internal/route"
)

// Report says what a valid configuration does.
type Report struct {
	Limits  []LimitReport // in order of name
	Rules   []string      // their names, in order
	APIKeys int
	// Warnings are things that are allowed, but seldom meant.
	Warnings []*Error
}

// LimitReport is a limit with its defaults filled in.
type LimitReport struct {
	Name   string
	Rate   string // in its usual spelling
	Limit  engine.Limit
	Ban    time.Duration
	Shared bool
	// Peak is the most that one key can be admitted in any one period, wherever it starts.
	Peak int64
}

// Check validates the configuration and describes it, without putting it in
// force. A mistake in it is an [*Error]. Check knows of no callback, so unlike
// [New] it wants a callback's tiers declared in Clients.Tiers.
func (c *Config) Check() (*Report, error) {
	p, err := compile(c)
	if err != nil {
		return nil, err
	}
	if p.callbackTier != nil {
		return nil, p.callbackTier
	}
	report := &Report{APIKeys: len(p.clients.plain) + len(p.clients.hashed)}
	if p.noNodes != nil {
		report.Warnings = append(report.Warnings, p.noNodes)
	}
	warn := func(field, cause, fix string) {
		report.Warnings = append(report.Warnings, c.source.errorAt(field, cause, fix))
	}
	for i, prefix := range c.TrustedProxies {
		if strings.HasSuffix(prefix, "/0") {
			warn(item("trusted_proxies", i), "every peer is trusted, so any client can choose its own address", "list your proxies alone")
		}
	}
	for _, l := range p.limits {
		report.Limits = append(report.Limits, LimitReport{l.Name, units.FormatRate(l.Limit.Rate, l.Limit.Per), l.Limit, l.ban, l.shared, peak(l.Limit)})
		if l.shared && l.Redis == "" {
			warn("limits."+l.Name+".shared", "the daemon has no Redis for this limit", "add redis: URL at the top, unless a program passes its own client")
		}
	}
	for i, r := range p.rules {
		report.Rules = append(report.Rules, r.name)
		if r.keyedBy(keys.Header) && !p.backed(r) {
			warn(item("rules", i)+".key", "a client chooses its own headers, and gets a new budget with each new value",
				"add a rule for the same requests with key: ip or key: client")
		}
		if p.delays(r) {
			warn(item("rules", i)+".limit", "the daemon refuses this rule: "+leakyBehindProxy, leakyFix)
		}
	}
	return report, nil
}

func peak(l engine.Limit) int64 {
	switch l.Algorithm {
	case engine.SlidingLog:
		return l.Rate
	case engine.FixedWindow: // the end of one window and the start of the next
		return 2 * l.Rate
	case engine.SlidingCounter: // the same, but the earlier window still weighs a little
		return 2*l.Rate - 1
	}
	return l.Capacity() + l.Rate
}

// backed reports whether, in each tier, a rule by address or client alone
// enforces on every request that r meets.
func (p *plan) backed(r *rule) bool {
	for t := range tier(len(p.clients.origins)) {
		if !r.admitsTier(t) {
			continue
		}
		if !slices.ContainsFunc(p.rules, func(other *rule) bool {
			return !other.exempt && !other.shadow && other.admitsTier(t) && other.covers(r) &&
				!slices.ContainsFunc(other.parts, func(part keys.Part) bool { return part.Kind != keys.IP && part.Kind != keys.Client })
		}) {
			return false
		}
	}
	return true
}

func (r *rule) admitsTier(t tier) bool { return len(r.tiers) == 0 || slices.Contains(r.tiers, t) }

// covers reports whether r meets every request that other does, tiers aside.
func (r *rule) covers(other *rule) bool {
	return within(other.patterns(), r.patterns(), func(a, b route.Pattern) bool { return b.Covers(&a) }) &&
		within(other.methods, r.methods, func(a, b string) bool { return a == b }) &&
		within(other.hosts, r.hosts, func(a, b string) bool { return hasHost([]string{b}, a) }) &&
		within(other.ips, r.ips, func(a, b netip.Prefix) bool { return b.Bits() <= a.Bits() && b.Contains(a.Addr()) })
}

// within compares two matchers, of which an empty one matches everything.
func within[T any](inner, outer []T, inside func(a, b T) bool) bool {
	return len(outer) == 0 || (len(inner) > 0 && !slices.ContainsFunc(inner, func(a T) bool {
		return !slices.ContainsFunc(outer, func(b T) bool { return inside(a, b) })
	}))
}

// Explanation says how the rules see a request.
type Explanation struct {
	Address netip.Addr // the client's, behind any trusted proxies
	Client  string     // empty if the request has no verified identity
	Tier    string
	// Rules are those that the request meets, in order; or the exempt one alone.
	Rules []RuleMatch
}

// RuleMatch is a rule that a request meets.
type RuleMatch struct {
	Rule           string
	Line           int // in the rules file, or 0
	Exempt, Shadow bool
	Limit          string
	Key            Key
	// Cost is 0 if another of the rules charges the same budget instead.
	Cost int64
}

// Explain says which rules a request would meet, and under which keys. It
// charges nothing. Of the options, only [BehindProxy] matters.
func (c *Config) Explain(req *Request, opts ...Option) (*Explanation, error) {
	p, err := compile(c)
	if err != nil {
		return nil, err
	}
	var (
		o options
		v Verdict
	)
	for _, opt := range opts {
		opt(&o)
	}
	p.usesClient = true
	m := &v.match
	m.find(p, req, o.behindProxy)
	e := &Explanation{Address: m.addr, Client: m.client.id, Tier: p.clients.origins[m.client.tier].name}
	line := func(r *rule) int { return c.source.lines[item("rules", r.index)] }
	if m.exempt != nil {
		e.Rules = []RuleMatch{{Rule: m.exempt.name, Line: line(m.exempt), Exempt: true}}
		return e, nil
	}
	v.gather(p, req)
	for i, r := range m.rules {
		charged := &v.charges[m.chargeOf[i]]
		met := RuleMatch{Rule: r.name, Line: line(r), Shadow: r.shadow, Limit: p.limits[r.limit].Name, Key: slices.Clone(charged.enforcingKey())}
		if charged.rule == r {
			met.Cost = r.cost
		}
		e.Rules = append(e.Rules, met)
	}
	return e, nil
}
