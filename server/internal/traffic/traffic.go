// Package traffic counts a listener's requests by route and status, and times them.
package traffic

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/weir/weir/server/internal/sampler"
)

// bounds reach from a local decision to one that has waited for Redis in vain.
var bounds = [...]time.Duration{
	5 * time.Microsecond, 25 * time.Microsecond, 100 * time.Microsecond, 250 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 10 * time.Millisecond, 25 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, time.Second,
}

var start = time.Now()

// Route has the figures of one route. It is safe for concurrent use.
type Route struct {
	Name     string
	byStatus [600]atomic.Pointer[xsync.Counter]

	sampler *sampler.Sampler // nil if the route is not timed
	buckets [len(bounds) + 1]atomic.Int64
	total   atomic.Int64 // in nanoseconds
}

// NewRoute returns a route with no requests.
func NewRoute(name string, timed bool) *Route {
	r := &Route{Name: name}
	// A series that starts at 1 shows no increase, so an alert would miss the first failure.
	r.byStatus[200].Store(xsync.NewCounter())
	r.byStatus[500].Store(xsync.NewCounter())
	if timed {
		r.sampler = sampler.New()
	}
	return r
}

// Timing is a request under way. The zero value is one that is not being timed.
type Timing struct {
	weight int64
	began  time.Duration
}

// Begin starts a request. Under load, only a sample of them are timed.
func (r *Route) Begin() Timing { return r.BeginGroup(1) }

// End counts a request under its HTTP status.
func (r *Route) End(t Timing, status int) { r.EndGroup(t, status, 1) }

// BeginGroup is Begin for n requests that are answered together, and so take the same time.
func (r *Route) BeginGroup(n int) (t Timing) {
	if r.sampler != nil {
		if t.weight = r.sampler.Weight(n); t.weight > 0 {
			t.began = time.Since(start)
		}
	}
	return t
}

// EndGroup is End for those n of a group's requests that have one status.
func (r *Route) EndGroup(t Timing, status int, n int64) {
	if n == 0 {
		return
	}
	if t.weight > 0 {
		took := time.Since(start) - t.began
		bucket, _ := slices.BinarySearch(bounds[:], took)
		r.buckets[bucket].Add(n * t.weight)
		r.total.Add(n * t.weight * int64(took))
	}
	counter := &r.byStatus[status]
	if counter.Load() == nil {
		counter.CompareAndSwap(nil, xsync.NewCounter())
	}
	counter.Load().Add(n)
}

// Statuses yields each status with its count.
func (r *Route) Statuses(yield func(status int, n int64) bool) {
	for status := range r.byStatus {
		if counter := r.byStatus[status].Load(); counter != nil && !yield(status, counter.Value()) {
			return
		}
	}
}

// Durations returns a histogram as Prometheus has it: in seconds, with cumulative buckets
// by their upper bounds. Those are nil if the route is not timed.
func (r *Route) Durations() (count uint64, sum float64, buckets map[float64]uint64) {
	if r.sampler == nil {
		return 0, 0, nil
	}
	buckets = map[float64]uint64{}
	for i := range r.buckets {
		if count += uint64(r.buckets[i].Load()); i < len(bounds) {
			buckets[bounds[i].Seconds()] = count
		}
	}
	return count, time.Duration(r.total.Load()).Seconds(), buckets
}
