package rulefile

import (
	"slices"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
)

// preflightLimit names the limit on CORS preflights, which a file may define.
const preflightLimit = "preflight"

// SparesPreflights reports whether the rule passes over CORS preflights. They
// carry no credentials, so a rule or limit that chooses by tier or client would take
// every client's for an anonymous request. A callback may do that for any rule keyed by client.
func (r *PlanRule) SparesPreflights(hasCallback bool) bool {
	return r.Limits() && (r.ChoosesClients() || r.Rated || hasCallback && r.KeyedBy(keys.Client)) && !slices.Contains(r.Methods, "OPTIONS")
}

// compilePreflight adds the rule that limits preflights in place of those that
// pass them over, if there are any, and its limit unless the file has one.
func (c *compiler) compilePreflight() {
	p := c.plan
	if !slices.ContainsFunc(p.Rules, func(r *PlanRule) bool { return r.SparesPreflights(!c.program.BehindProxy) && len(r.Methods) == 0 }) {
		return
	}
	at := slices.IndexFunc(p.Limits, func(l limits.Spec) bool { return l.Name == preflightLimit })
	if at < 0 {
		at = len(p.Limits)
		p.Limits = append(p.Limits, limits.Spec{Name: preflightLimit, Terms: limits.Terms{Limit: engine.Limit{Rate: 1000, Per: time.Minute}}, BuiltIn: true})
	}
	p.Preflight = &PlanRule{Index: len(p.Rules), Name: "CORS preflights", Limit: at, Parts: []keys.Part{{Kind: keys.IP}}, Cost: 1}
}
