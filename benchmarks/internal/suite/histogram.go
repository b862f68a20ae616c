package suite

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/weir/weir/benchmarks/internal/measure"
)

// histogram runs work on several goroutines and merges the times that they record.
func histogram(goroutines int, work func(g int, start time.Time, record func(time.Duration)) measure.Tally) (*hdrhistogram.Histogram, measure.Tally) {
	parts := make([]*hdrhistogram.Histogram, goroutines)
	for g := range parts {
		parts[g] = hdrhistogram.New(1, int64(time.Hour), 2)
	}
	tally := measure.Together(goroutines, func(g int, start time.Time) measure.Tally {
		return work(g, start, func(d time.Duration) {
			_ = parts[g].RecordValue(int64(min(max(d, 0), time.Hour))) // fails only out of range
		})
	})
	for _, part := range parts[1:] {
		parts[0].Merge(part)
	}
	return parts[0], tally
}

// micros reads a percentile of nanoseconds as microseconds.
func micros(percentile float64) func(*hdrhistogram.Histogram) float64 {
	return func(h *hdrhistogram.Histogram) float64 { return float64(h.ValueAtPercentile(percentile)) / 1e3 }
}
