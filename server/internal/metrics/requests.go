package metrics

import (
	"strconv"

	"github.com/weir/weir/server/internal/samples"
)

func (d *Daemon) collectRequests(out samples.To) {
	for listener, routes := range d.Routes {
		for _, r := range routes {
			for status, n := range r.Statuses {
				out.Counter("weir_requests_total", "Requests by route and status.", n, "listener", listener, "route", r.Name, "status", strconv.Itoa(status))
			}
			if count, sum, buckets := r.Durations(); buckets != nil {
				out.Histogram("weir_decision_duration_seconds", "Time from a request that has been read to its answer, sampled under load.",
					count, sum, buckets, "route", r.Name)
			}
		}
	}
}

func (d *Daemon) collectRecord(out samples.To) {
	out.Counter("weir_record_dropped_total", "Denials that the record had no room for.", d.Service.Record.Dropped())
	if log := d.DecisionLog; log != nil {
		out.Counter("weir_decision_log_dropped_total", "Denials in the record that were not written to the decision log.", log.Dropped())
		out.Flag("weir_decision_log_failing", "1 if the last write to the decision log failed.", log.Failing())
	}
}
