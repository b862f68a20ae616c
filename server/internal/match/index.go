package match

import (
	"net/netip"
	"slices"

	"github.com/weir/weir/server/internal/address"
	"github.com/weir/weir/server/internal/rulefile"
)

// scanUpTo is how many rules are quicker to try in turn than to look up.
const scanUpTo = 4

// group holds the rules of one path pattern. A large group files each rule
// under the values of one of its other matchers, so that a request tries only
// the rules that it may meet. That matters in a file with a rule for each
// customer, by host, tier, client or range; see BenchmarkScale in package rules.
type group struct {
	rules       []*rulefile.PlanRule // tried for every request
	byHost      map[string][]*rulefile.PlanRule
	byTier      map[rulefile.Tier][]*rulefile.PlanRule
	byClient    map[string][]*rulefile.PlanRule
	byRange     map[netip.Prefix][]*rulefile.PlanRule
	longestHost int      // in byHost
	lengths     [2][]int // of the IPv4 and the IPv6 prefixes in byRange
}

// build files each rule under the matcher whose values it shares with the fewest others.
func (g *group) build() {
	if len(g.rules) <= scanUpTo {
		return
	}
	var every group
	for _, r := range g.rules {
		fileUnder(&every.byHost, r.Hosts, r)
		fileUnder(&every.byTier, r.Tiers, r)
		fileUnder(&every.byClient, r.Clients, r)
		fileUnder(&every.byRange, fewRanges(r), r)
	}
	all := g.rules
	g.rules = nil
	for _, r := range all {
		hosts, tiers, ranges := mostSharing(every.byHost, r.Hosts), mostSharing(every.byTier, r.Tiers), mostSharing(every.byRange, fewRanges(r))
		clients := mostSharing(every.byClient, r.Clients)
		switch min(hosts, tiers, ranges, clients, len(all)) {
		case clients:
			fileUnder(&g.byClient, r.Clients, r)
		case tiers:
			fileUnder(&g.byTier, r.Tiers, r)
		case hosts:
			fileUnder(&g.byHost, r.Hosts, r)
		case ranges:
			fileUnder(&g.byRange, r.IPs, r)
		default:
			g.rules = append(g.rules, r)
		}
	}
	for host := range g.byHost {
		g.longestHost = max(g.longestHost, len(host))
	}
	for prefix := range g.byRange {
		if lengths := &g.lengths[address.Family(prefix.Addr())]; !slices.Contains(*lengths, prefix.Bits()) {
			*lengths = append(*lengths, prefix.Bits())
		}
	}
}

// fewRanges returns the rule's ranges, unless they are so many that its own index is quicker.
func fewRanges(r *rulefile.PlanRule) address.Ranges {
	if len(r.IPs) > 4096 {
		return nil
	}
	return r.IPs
}

func fileUnder[V comparable](index *map[V][]*rulefile.PlanRule, values []V, r *rulefile.PlanRule) {
	for _, v := range values {
		if *index == nil {
			*index = map[V][]*rulefile.PlanRule{}
		}
		(*index)[v] = append((*index)[v], r)
	}
}

// mostSharing returns the most rules that share one of the values; without values, more than any group has.
func mostSharing[V comparable](index map[V][]*rulefile.PlanRule, values []V) (most int) {
	if len(values) == 0 {
		return 1 << 30
	}
	for _, v := range values {
		most = max(most, len(index[v]))
	}
	return most
}

// collect adds the group's rules that the request meets.
func (g *group) collect(m *Match) {
	m.try(g.rules)
	if m.everyTier {
		for _, rules := range g.byTier {
			m.try(rules)
		}
	} else if g.byTier != nil {
		m.try(g.byTier[m.Client.Tier])
	}
	if g.byClient != nil {
		m.try(g.byClient[m.Client.ID])
	}
	if g.byHost != nil {
		// The host itself, and each domain above it that is short enough to be listed.
		for i := max(len(m.host)-g.longestHost, 0); i < len(m.host); i++ {
			if i == 0 || m.host[i] == '.' {
				m.try(g.byHost[m.host[i:]])
			}
		}
	}
	if g.byRange != nil {
		g.collectRanges(m, m.Addr)
		if m.innerAddr.IsValid() {
			g.collectRanges(m, m.innerAddr)
		}
	}
}

func (g *group) collectRanges(m *Match, addr netip.Addr) {
	for _, bits := range g.lengths[address.Family(addr)] {
		m.try(g.byRange[netip.PrefixFrom(addr, bits).Masked()])
	}
}
