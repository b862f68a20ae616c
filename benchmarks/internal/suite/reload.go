package suite

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/benchmarks/internal/wire"
)

const tieredRules = "limits:\n  api: {rate: 20/min, tiers: {free: 100/min, paid: 1000/min}}\nrules:\n  - {path: /api/*, limit: api}\n"

// apiKey returns the ith of some keys of 32 bytes.
func apiKey(i int) string { return fmt.Sprintf("sk_live_%016x%08x", uint64(i)*0x9e3779b97f4a7c15, i) }

func digestOf(key string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(key))) }

// listing writes n lines in a format that takes a key, a tier and a client's number.
func listing(n int, format string, key func(int) string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, key(i), [...]string{"free", "paid"}[i%2], i)
	}
	return text.String()
}

// manyLimits writes n limits, each with a rule of its own.
func manyLimits(n int) (rules, clients string) {
	var limits, paths strings.Builder
	for i := range n {
		fmt.Fprintf(&limits, "  l%d: {rate: %d/min}\n", i, 100+i)
		fmt.Fprintf(&paths, "  - {path: /api/service-%d/*, limit: l%[1]d, key: ip}\n", i)
	}
	return "limits:\n" + limits.String() + "rules:\n" + paths.String(), ""
}

func (c Config) reloads() ([]*result.Table, error) {
	took := &result.Table{ID: "reload", Title: "Reloading", Unit: "milliseconds", Better: result.Lower,
		Note: "`weir reload` on a daemon that has one core. API keys are 32 bytes long. Decisions go on meanwhile."}
	peak := &result.Table{ID: "reload-memory", Title: "Memory while reloading", Unit: "MiB", Better: result.Lower,
		Note: "The most that the same daemon had resident, from its start until the end of the reload."}
	inFile := func(heading, format string, key func(int) string) func(int) (string, string) {
		return func(n int) (string, string) {
			return tieredRules + "clients: {file: %q}\n", heading + listing(n, format, key)
		}
	}
	const words = "%s %s customer-%d\n"
	lab, err := wire.NewLab(c.Root)
	if err != nil {
		return nil, err
	}
	defer lab.Close()
	for _, shape := range []struct {
		n          int
		noun, form string
		files      func(n int) (rules, clients string)
		ms, mib    float64
	}{
		{1_000_000, "API key", " in a clients file", inFile("", words, apiKey), 1175, 256},
		{1_000_000, "API key", " with no ids", inFile("", "%[1]s %[2]s\n", apiKey), 1175, 256},
		{1_000_000, "API key", " as digests", inFile("", words, func(i int) string { return digestOf(apiKey(i)) }), 1175, 256},
		{1_000_000, "API key", " from a spreadsheet", inFile("\uFEFFCustomer,Plan,API key\r\n", "\"Firm %[3]d\",%[2]s,%[1]s\r\n", apiKey), 1175, 256},
		{100_000, "API key", " in the rules file", func(n int) (string, string) {
			return tieredRules + "clients:\n  keys:\n" + listing(n, "    %s: %s customer-%d\n", apiKey), ""
		}, 0, 0},
		{500, "limit", " and rules", manyLimits, 0, 0},
		{5000, "limit", " and rules", manyLimits, 0, 0},
	} {
		name := counted(c.size(shape.n), shape.noun) + shape.form
		if !c.wants(took, name) || !c.runs(daemon) {
			continue
		}
		rules, clients := shape.files(c.size(shape.n))
		var ms, mib result.Cell
		for range min(c.Rounds, 2) { // each starts a daemon, which takes as long again
			r, err := lab.Reload(rules, clients)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			ms, mib = append(ms, r.Took.Seconds()*1e3), append(mib, float64(r.Peak)/(1<<20))
		}
		column := []result.Column{{Name: daemon, Role: result.Weir}}
		took.Add(name, column, map[string]result.Cell{daemon: ms}).Bound("target", daemon, atMost(shape.ms))
		peak.Add(name, column, map[string]result.Cell{daemon: mib}).Bound("target", daemon, atMost(shape.mib))
	}
	return []*result.Table{took, peak}, nil
}
