package rulefile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/route"
)

// PlanRule is a checked Rule.
type PlanRule struct {
	PlanMatchers
	Except  []PlanMatchers
	Narrow  bool // it has a matcher besides paths and tiers
	Repeats bool // its key has a part that a request can give twice

	Exempt, Block, Shadow bool
	Rated                 bool // its limit has rates for tiers or clients
	Index, Line           int  // in the file; Line is 0 if there is none
	Name                  string
	Limit                 int         // in Plan.Limits
	Parts                 []keys.Part // in key order
	Cost                  int64
}

// intern makes r use an earlier rule's equal lists, so that matching touches
// little memory however many rules there are.
func (r *PlanRule) intern(earlier map[string]*PlanRule) {
	lists := fmt.Sprint(r.Tiers, r.Methods, r.Parts)
	if first, ok := earlier[lists]; ok {
		r.Tiers, r.Methods, r.Parts = first.Tiers, first.Methods, first.Parts
	} else {
		earlier[lists] = r
	}
}

// Limits reports whether the rule charges a limit.
func (r *PlanRule) Limits() bool { return !r.Exempt && !r.Block }

// ChoosesClients reports whether it matters to the rule's matchers or exceptions who sends a request.
func (r *PlanRule) ChoosesClients() bool {
	return r.PlanMatchers.ChoosesClients() || slices.ContainsFunc(r.Except, func(m PlanMatchers) bool { return m.ChoosesClients() })
}

// Headers returns the headers that the rule's matchers, exceptions and key read.
func (r *PlanRule) Headers() (names []string) {
	for _, m := range append([]PlanMatchers{r.PlanMatchers}, r.Except...) {
		for _, h := range m.Header {
			names = append(names, h.Name)
		}
	}
	for _, part := range r.Parts {
		switch part.Kind {
		case keys.Header:
			names = append(names, part.Name)
		case keys.Cookie:
			names = append(names, "Cookie")
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// KeyedBy reports whether the rule's key has a part of that kind.
func (r *PlanRule) KeyedBy(kind keys.Kind) bool {
	return slices.ContainsFunc(r.Parts, func(p keys.Part) bool { return p.Kind == kind })
}

// Patterns returns the rule's paths; a rule without any has them all.
func (r *PlanRule) Patterns() []route.Pattern {
	if len(r.Paths) == 0 {
		return route.Everything
	}
	return r.Paths
}

func (c *compiler) compileRules() {
	p, taken, earlier := c.plan, map[string]int{}, map[string]*PlanRule{}
	for i := range c.Rules {
		in, field := &c.Rules[i], item("rules", i)
		if c.full() {
			return
		}
		name := cmp.Or(c.source.show(field+".name", in.Name), c.describe(field, in))
		r := &PlanRule{Index: i, Line: c.source.lines[field], Name: name, Exempt: in.Exempt, Block: in.Block, Shadow: in.Shadow}
		if taken[r.Name]++; taken[r.Name] > 1 {
			if in.Name != "" {
				c.fail(field+".name", fmt.Sprintf("two rules are named %.80q", in.Name), "give each its own name")
			}
			r.Name = fmt.Sprintf("%s #%d", r.Name, taken[r.Name])
		}
		if strings.ContainsFunc(in.Name, func(c rune) bool { return !unicode.IsPrint(c) || c == '#' || c == unicode.ReplacementChar }) {
			c.fail(field+".name", fmt.Sprintf("%.80q cannot name a rule", in.Name), "write one line of text without #")
		}
		c.compileMatchers(field, in.matchers(), &r.PlanMatchers, in.Exempt)
		c.compileExcept(field, in, r)
		if r.Narrow = len(r.Methods)+len(r.Hosts)+len(r.IPs)+len(r.Clients)+len(r.Header) > 0; !r.Limits() {
			c.checkExempt(field, in)
		} else {
			c.compileCharge(field, in, r)
		}
		r.intern(earlier)
		p.Rules = append(p.Rules, r)
	}
}

// describe names a rule by what it says, so that the name survives reordering.
func (c *compiler) describe(rule string, in *Rule) string {
	var words []string
	add := func(field string, values ...string) {
		const listed = 3
		var shown []string
		for i, text := range values[:min(len(values), listed)] {
			shown = append(shown, c.source.show(item(rule+"."+field, i), c.source.show(rule+"."+field, text)))
			if field == "method" && shown[i] == text {
				shown[i] = strings.ToUpper(text)
			}
		}
		if len(values) > listed {
			shown = append(shown, fmt.Sprintf("+%d", len(values)-listed))
		}
		if len(values) > 0 && values[0] != "" {
			words = append(words, field+"="+strings.Join(shown, ","))
		}
	}
	add("path", in.Path...)
	add("method", in.Method...)
	add("host", in.Host...)
	add("tier", in.Tier...)
	add("ip", in.IP...)
	add("client", in.Client...)
	add("header", slices.Sorted(maps.Keys(in.Header))...) // a pattern may be a secret
	if len(in.Except) > 0 {
		words = append(words, "except")
	}
	add("limit", in.Limit)
	add("key", in.Key...)
	if in.Exempt {
		words = append(words, "exempt")
	}
	if in.Block {
		words = append(words, "block")
	}
	if in.Shadow {
		words = append(words, "shadow")
	}
	return strings.ToValidUTF8(strings.Join(words, " "), "?")
}

// checkExempt checks a rule that exempts or blocks.
func (c *compiler) checkExempt(field string, in *Rule) {
	charges, verb := in.Limit != "" || len(in.Key) > 0 || in.Cost != 0, "exempt"
	switch {
	case in.Exempt && in.Block:
		c.fail(field+".block", "a rule cannot both exempt and block", "remove one of the two")
	case in.Exempt && (charges || in.Shadow):
		c.fail(field+".exempt", "an exempt rule charges nothing", "remove exempt, or remove limit, key, cost and shadow")
	case in.Block && charges:
		c.fail(field+".block", "a blocking rule charges nothing", "remove block, or remove limit, key and cost")
	case in.Block:
		verb = "block"
	}
	if in.matchers().size()+len(in.Except) == 0 && !c.failed[field] {
		c.fail(field+"."+verb, "this rule would "+verb+" every request", "add a path, method, host, tier, ip, client or header")
	}
}

func (c *compiler) compileCharge(field string, in *Rule, r *PlanRule) {
	c.compileKey(field, in, r)
	var defined bool
	if r.Limit, defined = slices.BinarySearch(c.limitNames, in.Limit); !defined {
		switch {
		case c.failed[field+".limit"] || c.failed[field+".exempt"] || c.failed[field+".block"]:
		case in.Limit == "":
			c.fail(field, "the rule does nothing", "add limit: NAME, or exempt: true or block: true")
		case len(c.Limits) > 0 && !c.failed["limits"]:
			c.fail(field+".limit", fmt.Sprintf("the limit %.80q is not defined", in.Limit), suggest(in.Limit, c.limitNames)+", or define it under limits")
		}
		return
	}
	limit, name := &c.plan.Limits[r.Limit], c.source.show(field+".limit", in.Limit)
	r.Cost, r.Rated = cmp.Or(in.Cost, 1), limit.Rated()
	switch sizes := c.capacities[in.Limit]; {
	case c.brokenLimits[in.Limit]:
	case r.Cost < 0 || r.Cost > sizes.most:
		c.fail(field+".cost", fmt.Sprintf("a cost of %d can never fit in the limit %q", r.Cost, name),
			fmt.Sprintf("write 1 to %d, or raise the limit", sizes.most), fieldsOfLimit(in.Limit)...)
	case r.Cost > sizes.least && len(r.Tiers) == 0:
		c.warn(field+".cost", fmt.Sprintf("this cost can never fit under some rates of the limit %q, whose clients will always be refused", name), "lower it, or raise those rates")
	}
	if r.Rated && !r.KeyedBy(keys.Client) && !c.failed[field+".key[0]"] {
		c.fail(field+".key", fmt.Sprintf("the limit %q has rates for tiers or clients, so clients with different rates would spend one budget", name),
			"put client in the key, which counts by address for anyone else")
	}
	if c.program.BehindProxy && limit.Limit.Algorithm == engine.Concurrent {
		c.report(c.source.errorAt(field+".limit", "a proxy does not tell the daemon when a request has ended, so no place would be freed",
			"apply this rule in a middleware (weir check --middleware), or take places with /v1/reserve"))
	}
	if len(r.Parts) == 1 && limit.Ban > 0 && (r.KeyedBy(keys.Global) || r.KeyedBy(keys.Path)) {
		c.fail(field+".key", fmt.Sprintf("the limit %q has a ban, which under key: %v would shut out everyone", name, r.Parts[0]),
			"write key: ip or key: client, or use a limit without ban", field+".key[0]")
	}
	if c.program.BehindProxy && limit.Limit.Algorithm.Delays() {
		c.report(c.source.errorAt(field+".limit", "a leaky bucket delays requests, and a proxy that asks the daemon would time out",
			"use a token-bucket, or apply this rule in a middleware (weir check --middleware)"))
	}
}

func (c *compiler) compileKey(field string, in *Rule, r *PlanRule) {
	for i, text := range in.Key {
		part, ok := keys.ParsePart(text)
		if at := item(field+".key", i); !ok && !c.full() {
			c.fail(at, fmt.Sprintf("%.60q is not a key", text),
				suggest(text, []string{"ip", "client", "global", "path", "host", "network", "header:NAME", "value:NAME", "param:NAME", "query:NAME", "cookie:NAME"})+"; combine several as in [ip, path]")
		} else if part.Kind == keys.Value && c.program.BehindProxy {
			c.report(c.source.errorAt(at, "only a program's callback supplies a value, and the daemon has none",
				"write header:NAME and have the proxy set that header, or apply this rule in a middleware (weir check --middleware)"))
		}
		if part.Kind == keys.Param && ok && slices.ContainsFunc(r.Patterns(), func(p route.Pattern) bool { return !p.Has(part.Name) }) && !c.failed[field+".path[0]"] {
			c.fail(item(field+".key", i), fmt.Sprintf("not every path of the rule has a segment {%s}", part.Name), fmt.Sprintf(`write one, in quotes, as in path: "/orgs/{%s}/*"`, part.Name))
		}
		r.Parts, r.Repeats = append(r.Parts, part), r.Repeats || part.Kind.Repeats()
	}
	if len(r.Parts) == 0 {
		r.Parts = []keys.Part{{Kind: keys.Client}}
	}
	slices.SortFunc(r.Parts, keys.Part.Compare)
	if r.Parts = slices.Compact(r.Parts); len(r.Parts) > 1 && r.KeyedBy(keys.Global) {
		c.fail(field+".key", "global is one budget for everyone, so it combines with nothing", "remove global, or the rest")
	}
}
