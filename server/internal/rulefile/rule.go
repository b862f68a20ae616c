package rulefile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/address"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/route"
)

// PlanRule is a checked Rule.
type PlanRule struct {
	Tiers   []Tier
	Methods []string // in upper case
	Hosts   []string // in lower case; ".example.com" is every subdomain
	IPs     address.Ranges
	Paths   []route.Pattern

	Exempt, Shadow bool
	Rated          bool // its limit has rates for tiers or clients
	Index, Line    int  // in the file; Line is 0 if there is none
	Name           string
	Limit          int         // in Plan.Limits
	Parts          []keys.Part // in key order
	Cost           int64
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
		r := &PlanRule{Index: i, Line: c.source.lines[field], Name: name, Exempt: in.Exempt, Shadow: in.Shadow}
		if taken[r.Name]++; taken[r.Name] > 1 {
			if in.Name != "" {
				c.fail(field+".name", fmt.Sprintf("two rules are named %.80q", in.Name), "give each its own name")
			}
			r.Name = fmt.Sprintf("%s #%d", r.Name, taken[r.Name])
		}
		if strings.ContainsFunc(in.Name, func(c rune) bool { return !unicode.IsPrint(c) || c == '#' || c == unicode.ReplacementChar }) {
			c.fail(field+".name", fmt.Sprintf("%.80q cannot name a rule", in.Name), "write one line of text without #")
		}
		c.compileMatchers(field, in, r)
		if in.Exempt {
			c.checkExempt(field, in)
		} else {
			c.compileCharge(field, in, r)
		}
		r.intern(earlier)
		p.Rules = append(p.Rules, r)
	}
}

// MeetsHost reports whether one of the rule's hosts is host, or a domain above it.
func (r *PlanRule) MeetsHost(host string) bool {
	return slices.ContainsFunc(r.Hosts, func(h string) bool { return h == host || (h[0] == '.' && strings.HasSuffix(host, h)) })
}

// MeetsTier reports whether the rule applies to clients of that tier.
func (r *PlanRule) MeetsTier(t Tier) bool { return len(r.Tiers) == 0 || slices.Contains(r.Tiers, t) }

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
	add("limit", in.Limit)
	add("key", in.Key...)
	if in.Exempt {
		words = append(words, "exempt")
	}
	if in.Shadow {
		words = append(words, "shadow")
	}
	return strings.ToValidUTF8(strings.Join(words, " "), "?")
}

var (
	validMethod = regexp.MustCompile(`^[A-Z][A-Z_-]*$`)
	validHost   = regexp.MustCompile(`^((\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])$`)
	// The methods of HTTP and WebDAV, and those of caches. Any other is taken for a slip if it is close to one.
	usualMethods = strings.Fields(`GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE QUERY PURGE LINK UNLINK BIND
		PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK SEARCH REPORT MERGE LIST BAN TRACK`)
)

func (c *compiler) compileMatchers(field string, in *Rule, r *PlanRule) {
	for i, text := range in.Path {
		pattern, err := route.ParsePattern(text)
		if err != nil {
			c.fail(item(field+".path", i), fmt.Sprintf("%.80q is not a path pattern", text), err.Error())
		}
		r.Paths = append(r.Paths, pattern)
	}
	c.checkFinalSlashes(field, in.Path)
	for i, text := range in.Method {
		method := strings.ToUpper(text)
		if !validMethod.MatchString(method) || method == "ALL" || method == "ANY" {
			c.fail(item(field+".method", i), fmt.Sprintf("%.40q is not a method", text), "write one, or a list such as [GET, POST]; leave method out to match all")
		} else if !slices.Contains(usualMethods, method) && nearest(method, usualMethods) != "" {
			c.fail(item(field+".method", i), fmt.Sprintf("unknown method %.40q", text), suggest(method, usualMethods))
		}
		if r.Methods = append(r.Methods, method); method == "GET" {
			r.Methods = append(r.Methods, "HEAD")
		}
	}
	for i, text := range in.Host {
		host := strings.TrimSuffix(strings.ToLower(text), ".")
		if !validHost.MatchString(host) {
			c.fail(item(field+".host", i), fmt.Sprintf("%.80q is not a host", text), `write it in ASCII with no scheme or port, as in api.example.com or "*.example.com"`)
		}
		r.Hosts = append(r.Hosts, strings.TrimPrefix(host, "*"))
	}
	for i, name := range in.Tier {
		r.Tiers = append(r.Tiers, c.tierOf(item(field+".tier", i), name))
	}
	r.IPs = c.ranges(field+".ip", in.IP, nil)
}

// checkFinalSlashes warns of /api/, which to nginx and net/http is all below /api.
// Whoever lists /api beside it means the two spellings.
func (c *compiler) checkFinalSlashes(field string, paths []string) {
	listed := map[string]bool{"": true}
	for _, text := range paths {
		listed[text] = true
	}
	for i, text := range paths {
		if bare, cut := strings.CutSuffix(text, "/"); cut && !listed[bare] && !strings.HasSuffix(bare, "/*") {
			at := item(field+".path", i)
			c.warn(at, fmt.Sprintf("%.80q meets that one path, and nothing below it", c.source.show(at, text)),
				"end it with /* for all below, or list it without the final slash for the one path")
		}
	}
}

func (c *compiler) checkExempt(field string, in *Rule) {
	if in.Limit != "" || len(in.Key) > 0 || in.Cost != 0 || in.Shadow {
		c.fail(field+".exempt", "an exempt rule charges nothing", "remove exempt, or remove limit, key, cost and shadow")
	}
	if len(in.Path)+len(in.Method)+len(in.Host)+len(in.Tier)+len(in.IP) == 0 && !c.failed[field] {
		c.fail(field+".exempt", "this rule would exempt every request", "add a path, method, host, tier or ip")
	}
}

func (c *compiler) compileCharge(field string, in *Rule, r *PlanRule) {
	c.compileKey(field, in, r)
	var defined bool
	if r.Limit, defined = slices.BinarySearch(c.limitNames, in.Limit); !defined {
		switch {
		case c.failed[field+".limit"] || c.failed[field+".exempt"]:
		case in.Limit == "":
			c.fail(field, "the rule does nothing", "add limit: NAME, or exempt: true")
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
				suggest(text, []string{"ip", "client", "global", "path", "header:NAME", "value:NAME"})+"; combine several as in [ip, path]")
		} else if part.Kind == keys.Value && c.program.BehindProxy {
			c.report(c.source.errorAt(at, "only a program's callback supplies a value, and the daemon has none",
				"write header:NAME and have the proxy set that header, or apply this rule in a middleware (weir check --middleware)"))
		}
		r.Parts = append(r.Parts, part)
	}
	if len(r.Parts) == 0 {
		r.Parts = []keys.Part{{Kind: keys.Client}}
	}
	slices.SortFunc(r.Parts, keys.Part.Compare)
	if r.Parts = slices.Compact(r.Parts); len(r.Parts) > 1 && r.KeyedBy(keys.Global) {
		c.fail(field+".key", "global is one budget for everyone, so it combines with nothing", "remove global, or the rest")
	}
}
