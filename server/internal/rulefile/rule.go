package rulefile

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/weir/weir/server/internal/address"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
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
	Index, Line    int // in the file; Line is 0 if there is none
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
		r := &PlanRule{Index: i, Line: c.source.lines[field], Name: cmp.Or(in.Name, describe(in)), Exempt: in.Exempt, Shadow: in.Shadow}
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
		if c.err != nil {
			return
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

func (c *compiler) compileMatchers(field string, in *Rule, r *PlanRule) {
	for i, text := range in.Path {
		pattern, err := route.ParsePattern(text)
		if err != nil {
			c.fail(item(field+".path", i), fmt.Sprintf("%.80q is not a path pattern", text), err.Error())
		}
		r.Paths = append(r.Paths, pattern)
	}
	for i, text := range in.Method {
		method := strings.ToUpper(text)
		if !validMethod.MatchString(method) || method == "ALL" || method == "ANY" {
			c.fail(item(field+".method", i), fmt.Sprintf("%.40q is not a method", text), "write one, or a list such as [GET, POST]; leave method out to match all")
		} else if meant := nearest(method, usualMethods); meant != "" && meant != method {
			c.fail(item(field+".method", i), fmt.Sprintf("unknown method %.40q", text), "write "+meant)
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

func (c *compiler) checkExempt(field string, in *Rule) {
	if in.Limit != "" || len(in.Key) > 0 || in.Cost != 0 || in.Shadow {
		c.fail(field+".exempt", "an exempt rule charges nothing", "remove exempt, or remove limit, key, cost and shadow")
	}
	if len(in.Path)+len(in.Method)+len(in.Host)+len(in.Tier)+len(in.IP) == 0 {
		c.fail(field+".exempt", "this rule would exempt every request", "add a path, method, host, tier or ip")
	}
}

func (c *compiler) compileCharge(field string, in *Rule, r *PlanRule) {
	var defined bool
	if r.Limit, defined = slices.BinarySearchFunc(c.plan.Limits, in.Limit, func(l limits.Spec, name string) int {
		return cmp.Compare(l.Name, name)
	}); !defined {
		if in.Limit == "" {
			c.fail(field, "the rule does nothing", "add limit: NAME, or exempt: true")
		}
		c.fail(field+".limit", fmt.Sprintf("the limit %.80q is not defined", in.Limit),
			suggest(in.Limit, slices.Sorted(maps.Keys(c.Limits)))+", or define it under limits")
		return
	}
	limit := &c.plan.Limits[r.Limit]
	if r.Cost = cmp.Or(in.Cost, 1); r.Cost < 0 || r.Cost > limit.Limit.Capacity() {
		c.fail(field+".cost", fmt.Sprintf("a cost of %d can never fit in the limit %q", r.Cost, in.Limit),
			fmt.Sprintf("write 1 to %d, or raise the limit", limit.Limit.Capacity()))
	}
	for i, text := range in.Key {
		part, ok := keys.ParsePart(text)
		if !ok {
			c.fail(item(field+".key", i), fmt.Sprintf("%.60q is not a key", text),
				suggest(text, []string{"ip", "client", "global", "path", "header:NAME", "value:NAME"})+"; combine several as in [ip, path]")
		}
		r.Parts = append(r.Parts, part)
	}
	if len(r.Parts) == 0 {
		r.Parts = []keys.Part{{Kind: keys.Client}}
	}
	slices.SortFunc(r.Parts, keys.Part.Compare)
	r.Parts = slices.Compact(r.Parts)
	switch {
	case len(r.Parts) > 1 && r.KeyedBy(keys.Global):
		c.fail(field+".key", "global is one budget for everyone, so it combines with nothing", "remove global, or the rest")
	case len(r.Parts) == 1 && limit.Ban > 0 && (r.KeyedBy(keys.Global) || r.KeyedBy(keys.Path)):
		c.fail(field+".key", fmt.Sprintf("the limit %q has a ban, which under key: %v would shut out everyone", in.Limit, r.Parts[0]),
			"write key: ip or key: client, or use a limit without ban")
	}
}
