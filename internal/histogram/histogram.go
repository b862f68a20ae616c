// Package histogram records durations for `weir bench` and the benchmarks.
package histogram

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const longest = 24 * time.Hour

// Histogram holds durations to two significant digits. It is not safe for
// concurrent use: give each goroutine its own, and merge them afterwards.
type Histogram struct{ counts *hdrhistogram.Histogram }

// New returns an empty Histogram.
func New() Histogram { return Histogram{hdrhistogram.New(1, int64(longest), 2)} }

// Record adds d, clamped to between 0 and 24 hours.
func (h Histogram) Record(d time.Duration) {
	_ = h.counts.RecordValue(int64(min(max(d, 0), longest))) // fails only out of range
}

// Merge adds all that other has recorded.
func (h Histogram) Merge(other Histogram) { h.counts.Merge(other.counts) }

// Percentile returns the duration that p percent of those recorded do not exceed.
func (h Histogram) Percentile(p float64) time.Duration {
	return time.Duration(h.counts.ValueAtPercentile(p))
}

// Max returns the longest duration recorded.
func (h Histogram) Max() time.Duration { return time.Duration(h.counts.Max()) }
