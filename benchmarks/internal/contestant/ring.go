package contestant

import (
	"sync"
	"time"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/weir/weir/benchmarks/internal/result"
)

// ring is the usual sliding log: the times of a key's admissions behind a mutex.
// Its length is a power of two, and doubles on demand.
type ring struct {
	mu         sync.Mutex
	times      []time.Duration
	head, tail int64 // entries ever expired and ever added
}

func newRing() *ring { return &ring{times: make([]time.Duration, 2)} }

func (r *ring) at(i int64) *time.Duration { return &r.times[i&int64(len(r.times)-1)] }

func (r *ring) allow(start time.Time, s *Setup) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Since(start)
	for r.head < r.tail && *r.at(r.head) <= now-s.Per {
		r.head++
	}
	if r.tail-r.head == s.Rate {
		return false
	}
	if r.tail-r.head == int64(len(r.times)) {
		// Two copies end to end keep every entry at its index under the wider mask.
		r.times = append(r.times, r.times...)
	}
	*r.at(r.tail) = now
	r.tail++
	return true
}

// RingInMap keeps a ring for each key in a Go map behind a read-write lock.
func RingInMap() Contestant {
	return define("ring in a map", result.Baseline, func(s Setup) (Limiter, error) {
		var mu sync.RWMutex
		rings, start := map[string]*ring{}, time.Now()
		return plain(func(keys []string) (n int) {
			for _, key := range keys {
				mu.RLock()
				r := rings[key]
				mu.RUnlock()
				if r == nil {
					mu.Lock()
					if r = rings[key]; r == nil {
						r = newRing()
						rings[key] = r
					}
					mu.Unlock()
				}
				n += count(r.allow(start, &s))
			}
			return n
		})
	})
}

// RingInXsync keeps the rings in an xsync map, which is read without a lock.
func RingInXsync() Contestant {
	return define("ring in xsync", result.Baseline, func(s Setup) (Limiter, error) {
		rings, start := xsync.NewMapOf[string, *ring](), time.Now()
		return plain(func(keys []string) (n int) {
			for _, key := range keys {
				r, ok := rings.Load(key)
				if !ok {
					r, _ = rings.LoadOrCompute(key, newRing)
				}
				n += count(r.allow(start, &s))
			}
			return n
		})
	})
}
