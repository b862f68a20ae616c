package metrics

import "github.com/weir/weir/server/internal/samples"

func (d *Daemon) collectDescriptors(out samples.To) {
	for label, c := range d.Envoy.Counts {
		for outcome, n := range map[string]int64{"allowed": c.Allowed, "denied": c.Denied, "shadowed": c.Shadowed} {
			out.Counter("weir_envoy_decisions_total", "Decisions by Envoy's descriptor and outcome.", n, "descriptor", label, "outcome", outcome)
		}
	}
}
