// Package metrics describes the daemon to Prometheus. It reads everything at
// scrape time, so that decisions pay only for their counters and a reload has
// nothing to register again.
package metrics

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/weir/weir/server/internal/listen"
	"github.com/weir/weir/server/internal/service"
	"github.com/weir/weir/server/rules"
	"github.com/weir/weir/server/sharedlimit"
)

// Job counts the outcomes of a recurring job.
type Job struct {
	succeeded, failed atomic.Int64
	failing           atomic.Bool
	lastSuccess       atomic.Int64 // Unix seconds
	took              atomic.Int64 // by that success, in ns
}

// Record counts an attempt that has just ended.
func (a *Job) Record(began time.Time, err error) {
	a.failing.Store(err != nil)
	if err != nil {
		a.failed.Add(1)
		return
	}
	a.succeeded.Add(1)
	a.took.Store(int64(time.Since(began)))
	a.lastSuccess.Store(time.Now().Unix())
}

// Daemon is all that the metrics are read from.
type Daemon struct {
	Service   *service.Service
	Listeners map[string]*listen.Bounded
	Panics    atomic.Int64
	Reloads   Job
	Snapshots *Job // nil if nothing is saved
}

// Registry returns the daemon's metrics, with those of Go and the process.
func (d *Daemon) Registry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(d, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// Describe sends nothing, as the series change with the rules.
func (*Daemon) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (d *Daemon) Collect(ch chan<- prometheus.Metric) {
	out := samples(ch)
	for _, lim := range d.Service.Set.Limiters() {
		out.limit(lim)
	}
	for _, r := range d.Service.Set.RuleCounts() {
		out.outcomes("weir_rule_decisions_total", "Decisions by rule and outcome.", r.Counts, "rule", r.Rule, "limit", r.Limit)
	}
	for name, ln := range d.Listeners {
		out.gauge("weir_connections", "Open connections.", float64(ln.Open()), "listener", name)
		out.counter("weir_connections_refused_total", "Connections refused at the cap.", ln.Refused(), "listener", name)
	}
	out.gauge("weir_reservations", "Reservations that await settling.", float64(d.Service.Reservations()))
	out.counter("weir_panics_total", "Requests lost to a panic.", d.Panics.Load())
	out.job("reload", &d.Reloads)
	if d.Snapshots != nil {
		out.job("snapshot", d.Snapshots)
		out.gauge("weir_snapshot_duration_seconds", "How long the last good snapshot took.", time.Duration(d.Snapshots.took.Load()).Seconds())
	}
}

// samples emits metrics. Labels are given as name, value, name, value.
type samples chan<- prometheus.Metric

func (out samples) limit(lim *rules.Limiter) {
	name, counts := lim.Name(), lim.Counts()
	out.outcomes("weir_decisions_total", "Decisions by limit and outcome.", counts, "limit", name)
	out.counter("weir_bans_total", "Bans imposed.", counts.Bans, "limit", name)
	out.gauge("weir_banned_keys", "Keys that are banned now.", float64(lim.NumBans()), "limit", name)
	if local := lim.Engine(); local != nil {
		stats := local.Stats()
		out.gauge("weir_tracked_keys", "Keys in memory.", float64(stats.Keys), "limit", name)
		out.gauge("weir_tracked_bytes", "Memory that the keys take.", float64(stats.Bytes), "limit", name)
		out.counter("weir_evictions_total", "Keys dropped at the cap with usage outstanding.", stats.Evicted, "limit", name)
	}
	if stats, ok := sharedlimit.Stats(lim); ok {
		out.flag("weir_shared_degraded", "1 while Redis is unreachable and the node limits at its share.", stats.Degraded, "limit", name)
		out.counter("weir_shared_outages_total", "Times that Redis became unreachable.", stats.Outages, "limit", name)
		out.counter("weir_shared_redis_calls_total", "Calls to Redis.", stats.RedisCalls, "limit", name)
		out.counter("weir_shared_local_decisions_total", "Decisions made at the node's share in an outage.", stats.LocalDecisions, "limit", name)
		out.gauge("weir_shared_keys", "Keys for which the node holds a lease or a denial.", float64(stats.Keys), "limit", name)
	}
}

func (out samples) outcomes(name, help string, c rules.Counts, labels ...string) {
	for outcome, n := range map[string]int64{"allowed": c.Allowed, "denied": c.Denied, "shadowed": c.Shadowed} {
		out.counter(name, help, n, append([]string{"outcome", outcome}, labels...)...)
	}
}

func (out samples) job(job string, a *Job) {
	for result, n := range map[string]int64{"ok": a.succeeded.Load(), "error": a.failed.Load()} {
		out.counter("weir_"+job+"s_total", "Attempts at a "+job+", by result.", n, "result", result)
	}
	out.flag("weir_"+job+"_failing", "1 if the last "+job+" failed.", a.failing.Load())
	out.gauge("weir_"+job+"_last_success_timestamp_seconds", "When a "+job+" last succeeded, or 0.", float64(a.lastSuccess.Load()))
}

func (out samples) flag(name, help string, set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	out.gauge(name, help, value, labels...)
}

func (out samples) counter(name, help string, n int64, labels ...string) {
	out.emit(name, help, prometheus.CounterValue, float64(n), labels)
}

func (out samples) gauge(name, help string, value float64, labels ...string) {
	out.emit(name, help, prometheus.GaugeValue, value, labels)
}

func (out samples) emit(name, help string, kind prometheus.ValueType, value float64, pairs []string) {
	labels := prometheus.Labels{}
	for i := 0; i < len(pairs); i += 2 {
		labels[pairs[i]] = pairs[i+1]
	}
	desc := prometheus.NewDesc(name, help, nil, labels)
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	out <- metric
}
