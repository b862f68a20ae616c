package suite

import (
	"time"

	"github.com/weir/weir/benchmarks/internal/measure"
	"github.com/weir/weir/internal/histogram"
)

// recordTogether runs work on several goroutines and merges the times that they record.
func recordTogether(goroutines int, work func(g int, start time.Time, record func(time.Duration)) measure.Tally) (histogram.Histogram, measure.Tally) {
	parts := make([]histogram.Histogram, goroutines)
	for g := range parts {
		parts[g] = histogram.New()
	}
	tally := measure.Together(goroutines, func(g int, start time.Time) measure.Tally {
		return work(g, start, parts[g].Record)
	})
	for _, part := range parts[1:] {
		parts[0].Merge(part)
	}
	return parts[0], tally
}

// micros reads a percentile in microseconds.
func micros(percentile float64) func(histogram.Histogram) float64 {
	return func(h histogram.Histogram) float64 { return float64(h.Percentile(percentile)) / 1e3 }
}
