package rules

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/weir/weir/server/rules/internal/address"
	"github.com/weir/weir/server/rules/internal/keys"
	"github.com/weir/weir/server/rules/internal/route"
)

// rule is a checked Rule.
type rule struct {
	tiers   []tier
	methods []string // in upper case
	hosts   []string // in lower case; ".example.com" is every subdomain
	ips     address.Ranges
	paths   []route.Pattern

	exempt, shadow bool
	index          int // in the file
	name           string
	limit          int         // in plan.limits
	parts          []keys.Part // in key order
	cost           int64
}

// share makes r use an earlier rule's equal lists. Few distinct lists stay in
// the cache however many rules there are.
func (r *rule) share(earlier map[string]*rule) {
	lists := fmt.Sprint(r.tiers, r.methods, r.parts)
	if first, ok := earlier[lists]; ok {
		r.tiers, r.methods, r.parts = first.tiers, first.methods, first.parts
	} else {
		earlier[lists] = r
	}
}

func (r *rule) keyedBy(kind keys.Kind) bool {
	return slices.ContainsFunc(r.parts, func(p keys.Part) bool { return p.Kind == kind })
}

// patterns returns the rule's paths; a rule without any has them all.
func (r *rule) patterns() []route.Pattern {
	if len(r.paths) == 0 {
		return route.Everything
	}
	return r.paths
}

func (c *compiler) compileRules() {
	p, taken, earlier := c.plan, map[string]int{}, map[string]*rule{}
	for i := range c.Rules {
		in, field := &c.Rules[i], item("rules", i)
		r := &rule{index: i, name: cmp.Or(in.Name, describe(in)), exempt: in.Exempt, shadow: in.Shadow}
		if taken[r.name]++; taken[r.name] > 1 {
			if in.Name != "" {
				c.fail(field+".name", fmt.Sprintf("two rules are named %.80q", in.Name), "give each its own name")
			}
			r.name = fmt.Sprintf("%s #%d", r.name, taken[r.name])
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
		if c.err != nil {
			return
		}
		r.share(earlier)
		p.rules = append(p.rules, r)
		p.usesPath = p.usesPath || len(r.paths) > 0 || r.keyedBy(keys.Path)
		p.usesHost = p.usesHost || len(r.hosts) > 0
		p.usesClient = p.usesClient || len(r.tiers) > 0 || r.keyedBy(keys.Client)
		for _, pattern := range r.patterns() {
			g := p.index.At(&pattern)
			g.rules = append(g.rules, r)
		}
	}
	for _, g := range p.index.All() {
		g.build()
	}
}

// describe names a rule by what it says, so that the name survives reordering.
func describe(in *Rule) string {
	var words []string
	add := func(field string, values ...string) {
		const listed = 3
		if len(values) > listed {
			values = append(values[:listed:listed], fmt.Sprintf("+%d", len(values)-listed))
		}
		if len(values) > 0 && values[0] != "" {
			words = append(words, field+"="+strings.Join(values, ","))
		}
	}
	add("path", in.Path...)
	add("method", strings.Fields(strings.ToUpper(strings.Join(in.Method, " ")))...)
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

func (c *compiler) compileMatchers(field string, in *Rule, r *rule) {
	for i, text := range in.Path {
		pattern, err := route.ParsePattern(text)
		if err != nil {
			c.fail(item(field+".path", i), fmt.Sprintf("%.80q is not a path pattern", text), err.Error())
		}
		r.paths = append(r.paths, pattern)
	}
	for i, text := range in.Method {
		method := strings.ToUpper(text)
		if !validMethod.MatchString(method) || method == "ALL" || method == "ANY" {
			c.fail(item(field+".method", i), fmt.Sprintf("%.40q is not a method", text), "write one, or a list such as [GET, POST]; leave method out to match all")
		} else if meant := nearest(method, usualMethods); meant != "" && meant != method {
			c.fail(item(field+".method", i), fmt.Sprintf("unknown method %.40q", text), "write "+meant)
		}
		if r.methods = append(r.methods, method); method == "GET" {
			r.methods = append(r.methods, "HEAD")
		}
	}
	for i, text := range in.Host {
		host := strings.TrimSuffix(strings.ToLower(text), ".")
		if !validHost.MatchString(host) {
			c.fail(item(field+".host", i), fmt.Sprintf("%.80q is not a host", text), `write it in ASCII with no scheme or port, as in api.example.com or "*.example.com"`)
		}
		r.hosts = append(r.hosts, strings.TrimPrefix(host, "*"))
	}
	for i, name := range in.Tier {
		r.tiers = append(r.tiers, c.tierOf(item(field+".tier", i), name))
	}
	r.ips = c.ranges(field+".ip", in.IP, nil)
}

func (c *compiler) checkExempt(field string, in *Rule) {
	if in.Limit != "" || len(in.Key) > 0 || in.Cost != 0 || in.Shadow {
		c.fail(field+".exempt", "an exempt rule charges nothing", "remove exempt, or remove limit, key, cost and shadow")
	}
	if len(in.Path)+len(in.Method)+len(in.Host)+len(in.Tier)+len(in.IP) == 0 {
		c.fail(field+".exempt", "this rule would exempt every request", "add a path, method, host, tier or ip")
	}
}

func (c *compiler) compileCharge(field string, in *Rule, r *rule) {
	var defined bool
	if r.limit, defined = slices.BinarySearchFunc(c.plan.limits, in.Limit, func(l limitPlan, name string) int {
		return cmp.Compare(l.Name, name)
	}); !defined {
		if in.Limit == "" {
			c.fail(field, "the rule does nothing", "add limit: NAME, or exempt: true")
		}
		c.fail(field+".limit", fmt.Sprintf("the limit %.80q is not defined", in.Limit),
			suggest(in.Limit, slices.Sorted(maps.Keys(c.Limits)))+", or define it under limits")
		return
	}
	limit := &c.plan.limits[r.limit]
	if r.cost = cmp.Or(in.Cost, 1); r.cost < 0 || r.cost > limit.Limit.Capacity() {
		c.fail(field+".cost", fmt.Sprintf("a cost of %d can never fit in the limit %q", r.cost, in.Limit),
			fmt.Sprintf("write 1 to %d, or raise the limit", limit.Limit.Capacity()))
	}
	for i, text := range in.Key {
		part, ok := keys.ParsePart(text)
		if !ok {
			c.fail(item(field+".key", i), fmt.Sprintf("%.60q is not a key", text),
				suggest(text, []string{"ip", "client", "global", "path", "header:NAME", "value:NAME"})+"; combine several as in [ip, path]")
		}
		r.parts = append(r.parts, part)
	}
	if len(r.parts) == 0 {
		r.parts = []keys.Part{{Kind: keys.Client}}
	}
	slices.SortFunc(r.parts, keys.Part.Compare)
	r.parts = slices.Compact(r.parts)
	switch {
	case len(r.parts) > 1 && r.keyedBy(keys.Global):
		c.fail(field+".key", "global is one budget for everyone, so it combines with nothing", "remove global, or the rest")
	case len(r.parts) == 1 && limit.ban > 0 && (r.keyedBy(keys.Global) || r.keyedBy(keys.Path)):
		c.fail(field+".key", fmt.Sprintf("the limit %q has a ban, which under key: %v would shut out everyone", in.Limit, r.parts[0]),
			"write key: ip or key: client, or use a limit without ban")
	}
}
