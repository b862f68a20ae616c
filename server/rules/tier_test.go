package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir/weir/server/rules"
)

func TestAnUndefinedTierIsNeverUnlimited(t *testing.T) {
	const tiered = `
limits: {anonymous: 1/min, free: 2/min, paid: 4/min, all: 100/min}
clients: {tiers: [free, paid, staff]}
rules:
  - {path: /api/*, tier: free, limit: free}
  - {path: /api/*, tier: paid, limit: paid}
  - {path: /api/*, tier: staff, exempt: true}
  - {path: /api/open, tier: anonymous, limit: anonymous}
  - {path: /api/*, tier: anonymous, limit: anonymous, shadow: true}
  - {limit: all, key: global}`
	for _, c := range []struct {
		tier, path     string
		admitted, logs int
	}{
		{"paid", "/api/x", 4, 0}, {"Paid", "/api/x", 4, 0}, {"STAFF", "/api/x", 9, 0},
		{"team", "/api/x", 2, 1}, {"team", "/api/open", 1, 1}, {"team", "/elsewhere", 9, 1},
		{"", "/api/x", 2, 1}, {"anonymous", "/api/x", 9, 0},
	} {
		f := start(t, tiered)
		req, v, admitted := request(c.path), new(rules.Verdict), 0
		req.Identity = rules.Identity{Client: "ann", Tier: c.tier}
		for range 9 {
			if f.Decide(req, v); v.Allowed {
				admitted++
			}
		}
		equal(t, c.tier+" on "+c.path, admitted, c.admitted)
		equal(t, c.tier+": log lines", strings.Count(f.log.String(), "tier="+c.tier), c.logs)
	}
}

func TestTiersThatRequestsInventDoNotFloodTheLog(t *testing.T) {
	f := start(t, "limits: {a: 1/s}\nclients: {tiers: [paid]}\nrules: [{tier: paid, limit: a}]")
	for i := range 1000 {
		f.Decide(&rules.Request{Identity: rules.Identity{Client: "ann", Tier: fmt.Sprint("t\n", i)}}, new(rules.Verdict))
	}
	equal(t, "lines", strings.Count(f.log.String(), "\n"), 32)
}
