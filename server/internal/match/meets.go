package match

import (
	"slices"
	"strings"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/route"
	"github.com/weir/weir/server/internal/rulefile"
)

// Where a request can be read in several ways, doubt errs towards limiting. So
// matchers that free a request, which are an exempt rule's and the exceptions of any
// other, must be met by the plain reading or by every one. The rest need only some.

// maxHeaderWork bounds the bytes that one request has compared with patterns. Past it, all is doubt.
const maxHeaderWork = 4 << 20

// try adds those of the rules that the request meets. Their paths have been met already.
func (m *Match) try(rules []*rulefile.PlanRule) {
	for _, r := range rules {
		switch {
		case !r.MeetsTier(m.Client.Tier) && (!r.Limits() || !m.everyTier):
		case r.Narrow && !m.meets(&r.PlanMatchers, r.Exempt):
		case len(r.Except) > 0 && m.excepted(r):
		case r.Limits():
			m.Rules = append(m.Rules, r)
		case r.Shadow:
			m.ShadowBlock = earlier(m.ShadowBlock, r)
		case r.Block:
			m.Block = earlier(m.Block, r)
		case m.spelledPlainly(r.Paths):
			m.Exempt = earlier(m.Exempt, r)
		}
	}
}

func earlier(found, r *rulefile.PlanRule) *rulefile.PlanRule {
	if found != nil && found.Index < r.Index {
		return found
	}
	return r
}

// meets checks all matchers but the path and the tier.
func (m *Match) meets(want *rulefile.PlanMatchers, frees bool) bool {
	switch {
	case len(want.Methods) > 0 && !hasMethod(want.Methods, m.method),
		len(want.Hosts) > 0 && !want.MeetsHost(m.host),
		len(want.IPs) > 0 && !want.MeetsAddr(m.Addr) && !want.MeetsAddr(m.innerAddr),
		len(want.Clients) > 0 && !want.MeetsClient(m.Client.ID):
		return false
	}
	for i := range want.Header {
		if !m.meetsHeader(&want.Header[i], frees) {
			return false
		}
	}
	return true
}

func (m *Match) excepted(r *rulefile.PlanRule) bool {
	for i := range r.Except {
		except := &r.Except[i]
		switch {
		case !except.MeetsTier(m.Client.Tier) || !m.meets(except, !r.Exempt):
		case len(except.Paths) == 0, !r.Exempt && m.spelledPlainly(except.Paths), r.Exempt && m.maySpell(except):
			return true
		}
	}
	return false
}

func (m *Match) spelledPlainly(patterns []route.Pattern) bool {
	for i := range patterns {
		if patterns[i].MatchesPlainly(&m.path) {
			return true
		}
	}
	return len(patterns) == 0
}

// maySpell reports whether some spelling of the path meets an exempt rule's exception.
func (m *Match) maySpell(except *rulefile.PlanMatchers) bool {
	return slices.ContainsFunc(m.exceptions, func(filed *map[*rulefile.PlanMatchers]bool) bool { return (*filed)[except] })
}

func hasMethod(methods []string, method string) bool {
	return slices.ContainsFunc(methods, func(m string) bool { return len(m) == len(method) && strings.EqualFold(m, method) })
}

// meetsHeader reports whether some line of the header meets a pattern; or if that
// would free the request, whether every line does. An empty line meets none.
func (m *Match) meetsHeader(want *rulefile.HeaderMatcher, frees bool) bool {
	if m.loweredName != want.Name { // rules on one header tend to come together
		m.loweredName, m.lowered = want.Name, m.lowered[:0]
		for _, line := range m.linesOf(m.headers, want.Name) {
			if m.headerWork += len(line); m.headerWork <= maxHeaderWork {
				m.lowered = append(keys.AppendLower(m.lowered, line), '\n')
			}
		}
	}
	if m.headerWork += len(m.lowered) * len(want.Globs); m.headerWork > maxHeaderWork {
		return !frees
	}
	for rest := view.String(m.lowered); rest != ""; {
		var line string
		line, rest, _ = strings.Cut(rest, "\n")
		if met := line != "" && slices.ContainsFunc(want.Globs, func(g rulefile.Glob) bool { return g.Meets(line) }); met != frees {
			return met
		}
	}
	return frees && len(m.lowered) > 0
}
