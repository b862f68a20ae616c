package suite

import (
	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/internal/keygen"
	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/rules"
)

func requestTable(id, title, note string) *result.Table {
	return &result.Table{ID: id, Title: title, Note: note, Unit: "nanoseconds a request", Better: result.Lower}
}

func middleware(c Config) ([]*result.Table, error) {
	const (
		bare, three, five = "no limiter", "Weir", "Weir, 5 headers"
		few, many         = "10 of each", "1,000 rules, 20,000 API keys"
	)
	standard := requestTable("net-http", "net/http",
		"One limit by address, with no network and the collector on. Weir writes the three `X-RateLimit` headers that httprate and go-limiter write; "+
			"by default it writes five, and tollbooth always writes six. \"Added\" is the time beyond that of no limiter. "+
			"The fixed headers are only put in the response's map.")
	fast := requestTable("fasthttp", "fasthttp", "One limit by address, with all five headers and no network.")
	scale := requestTable("rules", "Many rules and API keys",
		"The fasthttp middleware. Each rule has a path of its own, each API key a budget of its own, and requests are spread evenly over both.")

	limiters := append([]contestant.Contestant{
		contestant.HTTPLimit(three, httplimit.WithHeaders(rules.HeaderLimit, rules.HeaderRemaining, rules.HeaderReset)),
		contestant.HTTPLimit(five),
	}, contestant.HTTPPeers()...)
	againstPeers := func(h heat, target float64) {
		h.Ratio("best peer / 5 headers", standard.Best(h.Row, result.Peer), five, atLeast(target))
		h.checkAllocations(noTarget, three, five)
	}
	admitting := func(n int) race {
		return race{
			table: standard, label: "admitting", contestants: append([]contestant.Contestant{contestant.BareHTTP(bare), contestant.FiveHeaders("5 fixed headers")}, limiters...),
			load: inUse, keys: n, form: keygen.RemoteAddr, collect: true,
			judge: func(h heat) {
				if ours, peer, base := h.Cells[three], h.Cells[standard.Best(h.Row, result.Peer)], h.Cells[bare]; ours != nil && peer != nil && base != nil {
					added := (ours.Median() - base.Median()) / (peer.Median() - base.Median())
					h.Checks = append(h.Checks, result.Check{Name: "added, Weir / best peer", Value: added, Unit: "x", Target: atMost(0.5)})
				}
				againstPeers(h, 3)
			},
		}
	}
	noAllocation := func(h heat) { h.checkAllocations(none, three, few, many) }
	return []*result.Table{standard, fast, scale}, c.race(
		admitting(1),
		admitting(10_000),
		race{table: standard, label: "denying", contestants: limiters, load: longWait, keys: 10_000, form: keygen.RemoteAddr, collect: true,
			judge: func(h heat) { againstPeers(h, 2.5) }},
		race{table: fast, label: "admitting", contestants: []contestant.Contestant{contestant.BareFast(bare), contestant.FastLimit(three)},
			load: inUse, keys: 10_000, form: keygen.RawIPv4, judge: noAllocation},
		race{table: fast, label: "denying", contestants: []contestant.Contestant{contestant.FastLimit(three)},
			load: longWait, keys: 10_000, form: keygen.RawIPv4, judge: noAllocation},
		race{table: scale, label: "admitting", load: inUse, keys: 20_000,
			contestants: []contestant.Contestant{contestant.ManyRules(few, 10, 10), contestant.ManyRules(many, c.size(1000), c.size(20_000))},
			judge: func(h heat) {
				h.Ratio("many / few", many, few, atMost(2))
				noAllocation(h)
			}},
	)
}
