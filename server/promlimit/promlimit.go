// Package promlimit describes a rules.Set to Prometheus, with the daemon's metrics for
// limits and rules. It stands apart so that other programs compile no Prometheus client.
//
//	set, err := rules.New(config, rules.WithCounting())
//	if err != nil {
//		log.Fatal(err)
//	}
//	prometheus.MustRegister(promlimit.New(set))
package promlimit

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/samples"
	"github.com/weir/weir/server/rules"
)

// New returns a collector that reads the Set at each scrape, and so follows its
// reloads. It panics if the Set was made without rules.WithCounting.
func New(set *rules.Set) prometheus.Collector {
	if !set.Registry().Counting {
		panic("promlimit: the Set counts nothing; pass rules.WithCounting() to rules.New")
	}
	return collector{set}
}

type collector struct{ set *rules.Set }

// Describe sends nothing, as the series change with the rules.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	samples.To(ch).Gauge("weir_rules_info", "1, with a hash of the rules in force.", 1, "hash", c.set.Hash())
	samples.To(ch).Flag("weir_shadow", "1 in shadow mode, where the limits refuse nothing.", c.set.Registry().Shadow)
	for _, lim := range c.set.Limiters() {
		collectLimit(ch, lim)
	}
	samples.To(ch).Gauge("weir_banned_senders", "Addresses, ranges and clients that are banned from everything.", float64(c.set.Registry().Senders.Len()))
	for _, r := range c.set.RuleCounts() {
		outcomes(ch, "weir_rule_decisions_total", "Decisions by rule and outcome.", r.Counts, "rule", r.Rule, "limit", r.Limit)
	}
}

func collectLimit(out samples.To, lim *rules.Limiter) {
	name, counts := lim.Name(), lim.Counts()
	outcomes(out, "weir_decisions_total", "Decisions by limit and outcome.", counts, "limit", name)
	out.Counter("weir_bans_total", "Bans imposed.", counts.Bans, "limit", name)
	out.Gauge("weir_banned_keys", "Keys that are banned now.", float64(lim.NumBans()), "limit", name)
	if local := lim.Engine(); local != nil {
		stats := local.Stats()
		out.Gauge("weir_tracked_keys", "Keys in memory.", float64(stats.Keys), "limit", name)
		out.Gauge("weir_tracked_bytes", "Memory that the keys take.", float64(stats.Bytes), "limit", name)
		out.Counter("weir_evictions_total", "Keys dropped at the cap with usage outstanding.", stats.Evicted, "limit", name)
		if lim.CountsPlaces() {
			out.Gauge("weir_places_held", "Calls in flight, over all keys.", float64(stats.Places), "limit", name)
		}
	}
	if store, ok := lim.Store().(interface{ Figures() []limits.Figure }); ok {
		for _, f := range store.Figures() {
			if f.Counter {
				out.Counter(f.Name, f.Help, f.Value, "limit", name)
			} else {
				out.Gauge(f.Name, f.Help, float64(f.Value), "limit", name)
			}
		}
	}
}

func outcomes(out samples.To, name, help string, c rules.Counts, labels ...string) {
	for outcome, n := range map[string]int64{"allowed": c.Allowed, "denied": c.Denied, "shadowed": c.Shadowed} {
		out.Counter(name, help, n, append([]string{"outcome", outcome}, labels...)...)
	}
}
