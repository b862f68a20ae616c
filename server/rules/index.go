package rules

import (
	"net/netip"
	"slices"
	"strings"
)

// scanUpTo is how many rules are quicker to try in turn than to look up.
const scanUpTo = 4

// group holds the rules of one path pattern. A large group files each rule
// under the values of one of its other matchers, so that a request tries only
// the rules that it may meet.
type group struct {
	rules   []*rule // tried for every request
	byHost  map[string][]*rule
	byTier  map[tier][]*rule
	byRange map[netip.Prefix][]*rule
	lengths [2][]int // of the IPv4 and the IPv6 prefixes in byRange
}

// build files each rule under the matcher whose values it shares with the fewest others.
func (g *group) build() {
	if len(g.rules) <= scanUpTo {
		return
	}
	var crowd group
	for _, r := range g.rules {
		file(&crowd.byHost, r.hosts, r)
		file(&crowd.byTier, r.tiers, r)
		file(&crowd.byRange, r.ips, r)
	}
	all := g.rules
	g.rules = nil
	for _, r := range all {
		hosts, tiers, ranges := company(crowd.byHost, r.hosts), company(crowd.byTier, r.tiers), company(crowd.byRange, r.ips)
		switch min(hosts, tiers, ranges, len(all)) {
		case tiers:
			file(&g.byTier, r.tiers, r)
		case hosts:
			file(&g.byHost, r.hosts, r)
		case ranges:
			file(&g.byRange, r.ips, r)
		default:
			g.rules = append(g.rules, r)
		}
	}
	for prefix := range g.byRange {
		if lengths := &g.lengths[family(prefix.Addr())]; !slices.Contains(*lengths, prefix.Bits()) {
			*lengths = append(*lengths, prefix.Bits())
		}
	}
}

func family(addr netip.Addr) int {
	if addr.Is4() {
		return 0
	}
	return 1
}

func file[V comparable](index *map[V][]*rule, values []V, r *rule) {
	for _, v := range values {
		if *index == nil {
			*index = map[V][]*rule{}
		}
		(*index)[v] = append((*index)[v], r)
	}
}

// company returns the most rules that share one of the values; without values, more than any group has.
func company[V comparable](index map[V][]*rule, values []V) (most int) {
	if len(values) == 0 {
		return 1 << 30
	}
	for _, v := range values {
		most = max(most, len(index[v]))
	}
	return most
}

// collect adds the group's rules that the request meets.
func (g *group) collect(m *match) {
	m.try(g.rules)
	if g.byTier != nil {
		m.try(g.byTier[m.client.tier])
	}
	if g.byHost != nil {
		for host := m.host; host != ""; {
			m.try(g.byHost[host])
			dot := strings.IndexByte(host[1:], '.')
			if dot < 0 {
				break
			}
			host = host[1+dot:]
		}
	}
	if g.byRange != nil {
		for _, bits := range g.lengths[family(m.addr)] {
			m.try(g.byRange[netip.PrefixFrom(m.addr, bits).Masked()])
		}
	}
}

// try adds those of the rules that the request meets. Their paths have been met already.
func (m *match) try(rules []*rule) {
	for _, r := range rules {
		switch {
		case len(r.tiers) > 0 && !slices.Contains(r.tiers, m.client.tier):
		case len(r.methods) > 0 && !hasMethod(r.methods, m.method):
		case len(r.hosts) > 0 && !hasHost(r.hosts, m.host):
		case len(r.ips) > 0 && !r.ips.Contains(m.addr):
		case !r.exempt:
			m.add(r)
		case (m.exempt == nil || r.index < m.exempt.index) && m.spelledPlainly(r):
			m.exempt = r
		}
	}
}

// add keeps m.rules in file order and free of repeats.
func (m *match) add(r *rule) {
	at := len(m.rules)
	for at > 0 && m.rules[at-1].index > r.index {
		at--
	}
	if at > 0 && m.rules[at-1] == r {
		return
	}
	if m.rules = append(m.rules, r); at < len(m.rules)-1 {
		copy(m.rules[at+1:], m.rules[at:])
		m.rules[at] = r
	}
}

func (m *match) spelledPlainly(r *rule) bool {
	for i := range r.paths {
		if r.paths[i].MatchesPlainly(&m.path) {
			return true
		}
	}
	return len(r.paths) == 0
}

func hasMethod(methods []string, method string) bool {
	return slices.ContainsFunc(methods, func(m string) bool { return len(m) == len(method) && strings.EqualFold(m, method) })
}

func hasHost(hosts []string, host string) bool {
	return slices.ContainsFunc(hosts, func(h string) bool { return h == host || (h[0] == '.' && strings.HasSuffix(host, h)) })
}
