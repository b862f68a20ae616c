// Package samples sends a collector's values to Prometheus.
package samples

import "github.com/prometheus/client_golang/prometheus"

// To is where they go. Labels are given as name, value, name, value.
type To chan<- prometheus.Metric

// Flag sends a gauge of 1 or 0.
func (out To) Flag(name, help string, set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	out.Gauge(name, help, value, labels...)
}

// Counter sends a total.
func (out To) Counter(name, help string, n int64, labels ...string) {
	out.emit(name, help, prometheus.CounterValue, float64(n), labels)
}

// Gauge sends a present value.
func (out To) Gauge(name, help string, value float64, labels ...string) {
	out.emit(name, help, prometheus.GaugeValue, value, labels)
}

// Histogram sends cumulative buckets, by their upper bounds.
func (out To) Histogram(name, help string, count uint64, sum float64, buckets map[float64]uint64, labels ...string) {
	out.send(name, help, labels, func(desc *prometheus.Desc) (prometheus.Metric, error) {
		return prometheus.NewConstHistogram(desc, count, sum, buckets)
	})
}

func (out To) emit(name, help string, kind prometheus.ValueType, value float64, pairs []string) {
	out.send(name, help, pairs, func(desc *prometheus.Desc) (prometheus.Metric, error) {
		return prometheus.NewConstMetric(desc, kind, value)
	})
}

func (out To) send(name, help string, pairs []string, newMetric func(*prometheus.Desc) (prometheus.Metric, error)) {
	labels := prometheus.Labels{}
	for i := 0; i < len(pairs); i += 2 {
		labels[pairs[i]] = pairs[i+1]
	}
	desc := prometheus.NewDesc(name, help, nil, labels)
	metric, err := newMetric(desc)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	out <- metric
}
