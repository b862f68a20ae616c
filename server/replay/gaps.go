package replay

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/accesslog"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/match"
	"github.com/weir/weir/server/internal/rulefile"
	"github.com/weir/weir/server/rules"
)

// What a rule may go by besides headers. None of them can name a header.
const (
	theHost   = "the host"
	durations = "the requests' durations"
	callback  = "what the program's callback supplies"
)

// gaps finds what the rules go by and the logs do not show.
type gaps struct {
	plan   *match.Matcher
	unseen [][]string // by log, the inputs that none of its requests has had so far
	// fine is set once a time has had a fraction of a second.
	fine bool
	// proxied counts the requests that were taken to come from a proxy itself, such as proxy.
	proxied int64
	proxy   netip.Addr
}

func newGaps(plan *match.Matcher, logs int) *gaps {
	g, inputs := &gaps{plan: plan}, map[string]bool{}
	for _, r := range plan.Rules {
		for _, input := range g.inputs(r) {
			inputs[input] = true
		}
	}
	for range logs {
		g.unseen = append(g.unseen, slices.Sorted(maps.Keys(inputs)))
	}
	return g
}

// inputs lists what a rule goes by, beyond the address, method and target that every log has.
func (g *gaps) inputs(r *rulefile.PlanRule) (inputs []string) {
	add := func(input string, needed bool) {
		if needed && input != "" && !slices.Contains(inputs, input) {
			inputs = append(inputs, input)
		}
	}
	inputs = r.Headers()
	clients, choosesClients := &g.plan.Clients, r.ChoosesClients() || r.Rated
	for _, header := range []string{clients.Header, clients.IDHeader, clients.TierHeader} {
		add(header, choosesClients || r.KeyedBy(keys.Client))
	}
	add(callback, r.KeyedBy(keys.Value) || choosesClients && clients.Header == "" && clients.IDHeader == "")
	add(theHost, len(r.Hosts) > 0 || r.KeyedBy(keys.Host) || slices.ContainsFunc(r.Except, func(m rulefile.PlanMatchers) bool { return len(m.Hosts) > 0 }))
	add(durations, r.Limits() && g.plan.Limits[r.Limit].Limit.Algorithm == engine.Concurrent)
	return inputs
}

func (g *gaps) observe(log int, e *accesslog.Entry, m *match.Match) {
	g.unseen[log] = slices.DeleteFunc(g.unseen[log], func(input string) bool {
		return input == theHost && e.Host != "" || input == durations && e.Timed || e.First(input) != ""
	})
	g.fine = g.fine || e.Start%int64(time.Second) != 0
	if m.UnreadHeader != "" || !m.Addr.IsValid() || m.Addr == e.Peer && g.plan.Trusts(m.Addr) {
		g.proxied++
		g.proxy = m.Addr
	}
}

// explain gives the report its Notes, and its rules their Lacks.
func (g *gaps) explain(out *Report, config *rules.Config) {
	out.Notes = []string{}
	note := func(format string, args ...any) { out.Notes = append(out.Notes, fmt.Sprintf(format, args...)) }
	logsWithout, rulesBy := map[string][]string{}, map[string][]string{}
	for i, log := range out.Logs {
		if log.Requests == 0 {
			note("%s is empty.", log.Name)
			continue
		}
		for _, input := range g.unseen[i] {
			logsWithout[input] = append(logsWithout[input], log.Name)
		}
		if log.Late > 0 {
			note("%s has %s over a minute out of order, replayed at the time that the log had reached.", log.Name, requests(log.Late))
		}
	}
	for i, r := range g.plan.Rules {
		for _, input := range g.inputs(r) {
			if logsWithout[input] != nil {
				out.Rules[i].Lacks, rulesBy[input] = append(out.Rules[i].Lacks, input), append(rulesBy[input], `"`+r.Name+`"`)
			}
		}
	}
	for _, input := range slices.Sorted(maps.Keys(rulesBy)) {
		what, effect := g.describe(input)
		note("Cannot judge the %s %s: no line of %s has %s, so %s.",
			english.PluralWord(len(rulesBy[input]), "rule", ""), some(rulesBy[input]), some(logsWithout[input]), what, effect)
	}
	if g.proxied > 0 {
		from := "a Unix socket"
		if g.proxy.IsValid() {
			from = g.proxy.String()
		}
		note("%s counted as a proxy's own, such as those from %s. To tell its clients apart, "+
			"the log needs %s, and the proxy must be in trusted_proxies.", requests(g.proxied), from, cmp.Or(g.plan.AddressHeader, accesslog.ForwardedFor))
	}
	var brief, shared []string
	for _, spec := range g.plan.Limits {
		// A bucket that fills within seconds is as brief as a window of seconds.
		if l := spec.Limit; !g.fine && !spec.Unlimited && l.Per > 0 && mulDivUp(int64(l.Per), l.Capacity(), l.Rate) < int64(10*time.Second) {
			brief = append(brief, spec.Name)
		}
		if config.Limits[spec.Name].Shared {
			shared = append(shared, spec.Name)
		}
	}
	if brief != nil {
		note("The times are whole seconds, so each second's requests come at once. That can overstate the denials under %s.", some(brief))
	}
	if shared != nil {
		note("Shared limits (%s) were replayed as one exact count. That needs the logs of every node.", some(shared))
	}
}

// describe names an input, and says what became of the requests without it.
func (g *gaps) describe(input string) (what, effect string) {
	switch clients := &g.plan.Clients; input {
	case theHost:
		return input, "requests were replayed without one"
	case durations:
		return input, "no two calls were in flight at once"
	case callback:
		return input, "requests counted as anonymous, by address"
	case clients.Header, clients.IDHeader, clients.TierHeader:
		return "the header " + input, "the clients that send it counted as anonymous"
	}
	return "the header " + input, "requests were replayed without it"
}

func requests(n int64) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(min(n, 2)), "request", "")
}

// some lists the first few names.
func some(names []string) string {
	const most = 4
	if len(names) > most {
		names = append(names[:most-1:most-1], fmt.Sprint(len(names)-most+1, " more"))
	}
	return english.WordSeries(names, "and")
}
