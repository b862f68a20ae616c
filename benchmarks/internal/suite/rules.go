package suite

import (
	"fmt"
	"strings"

	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/internal/keygen"
	"github.com/weir/weir/server/rules"
)

func ruleSets(c Config) ([]*result.Table, error) {
	requests, err := c.requests()
	if err != nil {
		return nil, err
	}
	reloads, err := c.reloads()
	return append([]*result.Table{requests}, reloads...), err
}

// ruleSet is a rules file, and requests that it admits.
type ruleSet struct {
	name    string
	text    string
	listed  map[string]string // API keys beyond those in the text
	visitor contestant.Visitor
	apiKeys []string // sent in turn
}

// services has a rule for each of n paths, and so many API keys, each listed as spell has it.
func services(n, apiKeys int, form string, spell func(string) string) ruleSet {
	var text strings.Builder
	text.WriteString("limits:\n  free: {rate: 1000000000/day, algorithm: token-bucket}\nrules:\n")
	for i := range n {
		fmt.Fprintf(&text, "  - {path: /api/service-%04d/*, tier: free, limit: free, key: client}\n", i)
	}
	set := ruleSet{name: counted(n, "rule") + ", " + counted(apiKeys, "API key") + form, listed: map[string]string{}}
	for _, key := range keygen.Range(keygen.Sized(36), 0, apiKeys) {
		set.listed[spell(key)] = "free"
	}
	set.text, set.apiKeys = text.String(), keygen.Uniform(keygen.Sized(36), apiKeys).Keys
	set.visitor.Paths = keygen.Uniform(func(dst []byte, id uint32) []byte { return fmt.Appendf(dst, "/api/service-%04d/items/42", id) }, n).Keys
	return set
}

// plansRules tell clients apart by the limit's own tiers, and have a rule of each other kind.
const plansRules = `limits:
  api: {rate: 1/day, algorithm: token-bucket, tiers: {free: 1000000000/day, paid: 2000000000/day}}
  org: {rate: 1000000000/day, algorithm: token-bucket}
  bots: {rate: 10/min}
clients: {keys: {k-free-1: free, k-paid-1: paid}}
rules:
  - {ip: 198.51.100.0/24, block: true}
  - {path: [/healthz, /static/*], exempt: true}
  - {header: {User-Agent: "*bot*"}, limit: bots, key: network}
  - {path: "/orgs/{org}/*", limit: org, key: param:org}
  - {path: /*, except: {path: /hooks/*}, limit: api}
`

func (c Config) requests() (*result.Table, error) {
	table := &result.Table{ID: "requests", Title: "A request with an API key", Unit: "nanoseconds a request", Better: result.Lower,
		Note: "`Set.Decide`, and the middlewares with their default headers and no network. In the numbered rows each rule has a path of its own and each " +
			"API key a budget of its own, and requests are spread evenly over both. [The typical API](../benchmarks/internal/suite/api.yaml) charges two limits."}
	twoKeys := strings.Fields(strings.Repeat("k-free-1 k-paid-1 ", stride))
	for _, shape := range []ruleSet{
		services(1, 1, "", strings.Clone),
		services(10, 10, "", strings.Clone),
		services(10, 10, " as digests", digestOf),
		services(c.size(1000), c.size(20_000), "", strings.Clone),
		{name: "a typical API, behind a proxy", text: lenientAPIRules, apiKeys: twoKeys, visitor: contestant.Visitor{Paths: []string{"/api/items/42"}, Behind: "203.0.113.7"}},
		{name: "tiers, a block, a header and a parameter", text: plansRules, apiKeys: twoKeys, visitor: contestant.Visitor{Paths: []string{"/orgs/acme/items/42", "/search"}}},
		{name: "the same, with capitals in the path", text: plansRules, apiKeys: twoKeys, visitor: contestant.Visitor{Paths: []string{"/orgs/Acme/items/01JB8ZQ4X7", "/users/cus_NffrFeUf"}}},
	} {
		if !c.wants(table, shape.name) {
			continue
		}
		if err := c.timeRequests(table, shape); err != nil {
			return nil, fmt.Errorf("%s: %w", shape.name, err)
		}
	}
	return table, nil
}

func (c Config) timeRequests(table *result.Table, shape ruleSet) error {
	config, err := rules.Parse("rules.yaml", []byte(shape.text))
	if err != nil {
		return err
	}
	if shape.listed != nil {
		config.Clients.Keys = shape.listed
	}
	var names []result.Column
	var entrants []measure.Entrant[measure.Tally]
	for _, way := range contestant.Ways() {
		if !c.runs(way.Name) {
			continue
		}
		// Each has a Set of its own, since two middlewares on one must allow for being nested.
		set, err := rules.New(config)
		if err != nil {
			return err
		}
		defer set.Close()
		loop, walk := way.Loop(set, shape.visitor), measure.NewWalk(shape.apiKeys, 1, stride)
		names = append(names, way.Column)
		entrants = append(entrants, measure.Entrant[measure.Tally]{Name: way.Name, Round: func() (measure.Tally, error) {
			walk.For(c.Slice/2, loop)
			timed := walk.For(c.Slice, loop)
			return timed, timed.Expect(1, 0)
		}})
	}
	tallies, err := measure.Interleave(c.Rounds, entrants)
	if err == nil && len(tallies) > 0 {
		table.Add(shape.name, names, cells(tallies, measure.Tally.Nanos))
	}
	return err
}
