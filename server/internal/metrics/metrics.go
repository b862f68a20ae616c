// Package metrics describes the daemon to Prometheus. It reads everything at
// scrape time, so that decisions pay only for their counters and a reload has
// nothing to register again.
package metrics

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/weir/weir/server/internal/decisionlog"
	"github.com/weir/weir/server/internal/listen"
	"github.com/weir/weir/server/internal/samples"
	"github.com/weir/weir/server/internal/service"
	"github.com/weir/weir/server/internal/traffic"
	"github.com/weir/weir/server/promlimit"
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
	Envoy     *service.Envoy
	Listeners map[string]*listen.Bounded
	Panics    atomic.Int64
	Reloads   Job
	Snapshots *Job // nil if nothing is saved

	Version     string
	Routes      map[string][]*traffic.Route // by listener
	DecisionLog *decisionlog.Log            // nil if there is none
}

// Registry returns the daemon's metrics, with those of Go and the process.
func (d *Daemon) Registry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(d, promlimit.New(d.Service.Set), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// Describe sends nothing, as the series change with the rules.
func (*Daemon) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (d *Daemon) Collect(ch chan<- prometheus.Metric) {
	out := samples.To(ch)
	out.Gauge("weir_build_info", "1, with the versions of Weir and Go.", 1, "version", d.Version, "goversion", runtime.Version())
	d.collectRequests(out)
	d.collectRecord(out)
	d.collectDescriptors(out)
	for name, ln := range d.Listeners {
		out.Gauge("weir_connections", "Open connections.", float64(ln.Open()), "listener", name)
		out.Counter("weir_connections_refused_total", "Connections refused at the cap.", ln.Refused(), "listener", name)
	}
	out.Gauge("weir_reservations", "Reservations on local limits that await settling.", float64(d.Service.Reservations()))
	out.Gauge("weir_reservations_in_redis", "Reservations made here that Redis may still keep.", float64(d.Service.SharedReservations()))
	out.Counter("weir_panics_total", "Requests lost to a panic.", d.Panics.Load())
	report(out, "reload", &d.Reloads)
	if d.Snapshots != nil {
		report(out, "snapshot", d.Snapshots)
		out.Gauge("weir_snapshot_duration_seconds", "How long the last good snapshot took.", time.Duration(d.Snapshots.took.Load()).Seconds())
	}
}

func report(out samples.To, job string, a *Job) {
	for result, n := range map[string]int64{"ok": a.succeeded.Load(), "error": a.failed.Load()} {
		out.Counter("weir_"+job+"s_total", "Attempts at a "+job+", by result.", n, "result", result)
	}
	out.Flag("weir_"+job+"_failing", "1 if the last "+job+" failed.", a.failing.Load())
	out.Gauge("weir_"+job+"_last_success_timestamp_seconds", "When a "+job+" last succeeded, or 0.", float64(a.lastSuccess.Load()))
}
