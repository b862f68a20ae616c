package rulefile

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/route"
)

// Warnings returns the things in the plan that are allowed, but seldom meant.
func (p *Plan) Warnings() (warnings []*Error) {
	if p.NoNodes != nil {
		warnings = append(warnings, p.NoNodes)
	}
	warn := func(field, cause, fix string) { warnings = append(warnings, p.ErrorAt(field, cause, fix)) }
	if slices.ContainsFunc(p.Trusted, func(prefix netip.Prefix) bool { return prefix.Bits() == 0 }) {
		warn("trusted_proxies", "every peer is trusted, so any client can choose its own address", "list your proxies alone")
	}
	for _, l := range p.Limits {
		if l.Shared && l.Redis == "" {
			warn("limits."+l.Name+".shared", "the daemon has no Redis for this limit", "add redis: URL at the top, unless a program passes its own client")
		}
	}
	for i, r := range p.Rules {
		if r.KeyedBy(keys.Header) && !p.backed(r) {
			warn(item("rules", i)+".key", "a client chooses its own headers, and gets a new budget with each new value",
				"add a rule for the same requests with key: ip or key: client")
		}
		if err := p.delayError(r); err != nil {
			warn(err.Field, "the daemon refuses this rule: "+err.Cause, err.Fix)
		}
	}
	return warnings
}

// CheckBehindProxy returns the first thing in the plan that needs a middleware,
// and so cannot work where a proxy asks for verdicts.
func (p *Plan) CheckBehindProxy() *Error {
	err := p.CallbackTier
	for _, r := range p.Rules {
		err = cmp.Or(err, p.delayError(r))
	}
	return err
}

func (p *Plan) delayError(r *PlanRule) *Error {
	if r.Exempt || !p.Limits[r.Limit].Limit.Algorithm.Delays() {
		return nil
	}
	return p.ErrorAt(item("rules", r.Index)+".limit", "a leaky bucket delays requests, and a proxy that asks the daemon would time out",
		"use a token-bucket, or apply this rule in the middleware")
}

// backed reports whether, in each tier, a rule by address or client alone
// enforces on every request that r meets.
func (p *Plan) backed(r *PlanRule) bool {
	for t := range Tier(len(p.Clients.origins)) {
		if !r.MeetsTier(t) {
			continue
		}
		if !slices.ContainsFunc(p.Rules, func(other *PlanRule) bool {
			return !other.Exempt && !other.Shadow && other.MeetsTier(t) && other.covers(r) &&
				!slices.ContainsFunc(other.Parts, func(part keys.Part) bool { return part.Kind != keys.IP && part.Kind != keys.Client })
		}) {
			return false
		}
	}
	return true
}

// covers reports whether r meets every request that other does, tiers aside.
func (r *PlanRule) covers(other *PlanRule) bool {
	return within(other.Patterns(), r.Patterns(), func(a, b route.Pattern) bool { return b.Covers(&a) }) &&
		within(other.Methods, r.Methods, func(a, b string) bool { return a == b }) &&
		within(other.Hosts, r.Hosts, func(a, _ string) bool { return r.MeetsHost(a) }) &&
		within(other.IPs, r.IPs, func(a, b netip.Prefix) bool { return b.Bits() <= a.Bits() && b.Contains(a.Addr()) })
}

// within compares two matchers, of which an empty one matches everything.
func within[T any](inner, outer []T, inside func(a, b T) bool) bool {
	return len(outer) == 0 || (len(inner) > 0 && !slices.ContainsFunc(inner, func(a T) bool {
		return !slices.ContainsFunc(outer, func(b T) bool { return inside(a, b) })
	}))
}
