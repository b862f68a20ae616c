package rulefile

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/route"
)

// coverIndex finds the rules that meet every request that a given rule does. It
// leaves out shadow rules. No index makes that search linear for every file, so
// it ends after maxComparisons.
type coverIndex struct {
	root        pathNode
	comparisons int64
}

type pathNode struct {
	children     map[string]*pathNode // by segment
	exact, below *pathRules
}

// pathRules are the rules of one pattern.
type pathRules struct {
	filed     map[filing][]*PlanRule
	tiers     map[Tier]bool // those that some rule names
	everyTier bool          // some rule exempts every tier, or limits each sender in it
}

// filing is one of a rule's hosts, or else one of its tiers, or else zero.
type filing struct {
	host   string
	tier   Tier
	byTier bool
}

func newCoverIndex(rules []*PlanRule) *coverIndex {
	x := new(coverIndex)
	for _, r := range rules {
		if r.Shadow {
			continue
		}
		perSender := !r.Limits() || slices.ContainsFunc(r.Parts, func(p keys.Part) bool { return p.Kind != keys.Global && p.Kind != keys.Path })
		narrow := !r.Limits() && r.Narrow
		for _, pattern := range r.Patterns() {
			g := x.at(&pattern)
			g.everyTier = g.everyTier || (len(r.Tiers) == 0 && perSender && !narrow)
			g.add(r)
		}
	}
	return x
}

func (g *pathRules) add(r *PlanRule) {
	file := func(f filing) { g.filed[f] = append(g.filed[f], r) }
	for _, host := range r.Hosts {
		file(filing{host: host})
	}
	for _, t := range r.Tiers {
		if g.tiers[t] = true; len(r.Hosts) == 0 {
			file(filing{tier: t, byTier: true})
		}
	}
	if len(r.Hosts)+len(r.Tiers) == 0 {
		file(filing{})
	}
}

// at returns a pattern's rules, adding the pattern if need be.
func (x *coverIndex) at(pattern *route.Pattern) *pathRules {
	segments, below := pattern.Segments()
	n := &x.root
	for _, segment := range segments {
		if n.children == nil {
			n.children = map[string]*pathNode{}
		}
		if n.children[segment] == nil {
			n.children[segment] = new(pathNode)
		}
		n = n.children[segment]
	}
	slot := &n.exact
	if below {
		slot = &n.below
	}
	if *slot == nil {
		*slot = &pathRules{filed: map[filing][]*PlanRule{}, tiers: map[Tier]bool{}}
	}
	return *slot
}

// spend counts n comparisons, and reports whether they may be made.
func (x *coverIndex) spend(n int) bool {
	x.comparisons += int64(n)
	return !x.spent()
}

func (x *coverIndex) spent() bool { return x.comparisons > maxComparisons }

// covering returns the rules of each pattern that covers this one.
func (x *coverIndex) covering(pattern *route.Pattern) (found []*pathRules) {
	segments, below := pattern.Segments()
	var walk func(n *pathNode, rest []string)
	walk = func(n *pathNode, rest []string) {
		if n == nil || !x.spend(1) {
			return
		}
		if n.below != nil {
			found = append(found, n.below)
		}
		if len(rest) == 0 {
			if n.exact != nil && !below {
				found = append(found, n.exact)
			}
			return
		}
		if walk(n.children[rest[0]], rest[1:]); rest[0] != "*" {
			walk(n.children["*"], rest[1:])
		}
	}
	walk(&x.root, segments)
	return found
}

// find returns another rule that want accepts, and that meets every request that
// r meets in those tiers. No tiers means all.
func (x *coverIndex) find(r *PlanRule, tiers []Tier, want func(*PlanRule) bool) *PlanRule {
	// A rule that covers r covers its first path, tier and host.
	filings := []filing{{}}
	if len(tiers) > 0 {
		filings = append(filings, filing{tier: tiers[0], byTier: true})
	}
	if len(r.Hosts) > 0 && !x.spent() {
		for host, dot := r.Hosts[0], 0; dot >= 0; host = host[1+dot:] {
			filings, dot = append(filings, filing{host: host}), strings.IndexByte(host[1:], '.')
		}
	}
	for _, g := range x.covering(&r.Patterns()[0]) {
		for _, f := range filings {
			if !x.spend(1 + len(f.host)/64) {
				return nil
			}
			for _, other := range g.filed[f] {
				if !x.spend(1 + len(other.Parts)*len(r.Parts)/4) {
					return nil
				}
				if other != r && want(other) && x.covers(other, r, tiers) {
					return other
				}
			}
		}
	}
	return nil
}

func (x *coverIndex) covers(outer, r *PlanRule, tiers []Tier) bool {
	return len(outer.Header)+len(outer.Except) == 0 && within(x, r.Clients, outer.Clients, func(a, b string) bool { return a == b }) &&
		within(x, tiers, outer.Tiers, func(a, b Tier) bool { return a == b }) &&
		within(x, r.IPs, outer.IPs, func(a, b netip.Prefix) bool { return b.Bits() <= a.Bits() && b.Contains(a.Addr()) }) &&
		within(x, r.Methods, outer.Methods, func(a, b string) bool { return a == b }) &&
		within(x, r.Hosts, outer.Hosts, func(a, b string) bool { return a == b || (b[0] == '.' && strings.HasSuffix(a, b)) }) &&
		within(x, r.Patterns(), outer.Patterns(), func(a, b route.Pattern) bool {
			segments, _ := b.Segments()
			return x.spend(len(segments)) && b.Covers(&a)
		})
}

// within compares two matchers, of which an empty one matches everything.
func within[T any](x *coverIndex, inner, outer []T, inside func(a, b T) bool) bool {
	return len(outer) == 0 || (len(inner) > 0 && !slices.ContainsFunc(inner, func(a T) bool {
		return !x.spend(len(outer)) || !slices.ContainsFunc(outer, func(b T) bool { return inside(a, b) })
	}))
}
