package measure

import (
	"math/rand/v2"
	"time"

	"github.com/weir/weir/internal/histogram"
)

// Between two requests the service allocates garbageBytes, and writes one line
// of its working set for each lineEvery of the gap. The set is larger than any
// core's own caches.
const (
	garbageBytes = 256
	lineEvery    = 100 * time.Nanosecond
	workingLines = 1 << 16 // 4 MiB
)

// Service stands for a program that answers requests at a steady pace and has
// other work to do. On each request it asks every loop about the same key, in a
// new order, so that all meet the same pace, caches and slow spells.
type Service struct {
	keys    []string
	gap     time.Duration
	loops   []Loop // the last decides nothing, and so measures the timer
	order   []int
	random  *rand.Rand
	working [][64]byte
	garbage []byte

	Requests int // served so far; request i is for keys[i%len(keys)]
}

// Paced is one loop's part in a stretch of a Service.
type Paced struct {
	Tally   // Elapsed is the time in calls, less the timer's own
	latency histogram.Histogram
	timer   time.Duration
}

// Percentile returns the time that p percent of the calls did not exceed, less
// the timer's own.
func (p Paced) Percentile(percent float64) time.Duration {
	return max(p.latency.Percentile(percent)-p.timer, 0)
}

// NewService returns a service that goes round the keys.
func NewService(keys []string, perSecond int, loops []Loop) *Service {
	s := &Service{
		keys: keys, gap: time.Second / time.Duration(perSecond),
		loops:  append(loops[:len(loops):len(loops)], func([]string) int { return 0 }),
		random: rand.New(rand.NewPCG(3, 4)), working: make([][64]byte, workingLines),
	}
	s.order = s.random.Perm(len(s.loops))
	return s
}

// For serves requests for d, and returns each loop's part.
func (s *Service) For(d time.Duration) []Paced {
	parts := make([]Paced, len(s.loops))
	for i := range parts {
		parts[i].latency = histogram.New()
	}
	start := time.Now()
	for due, earliest := time.Duration(0), time.Duration(0); earliest < d; due += s.gap {
		now := time.Since(start)
		for now < max(due, earliest) {
			now = time.Since(start)
		}
		// Time lost in a stall is made up gently, because a burst would be another regime.
		earliest = now + s.gap*3/4
		key := s.otherWork()
		for _, i := range s.order {
			before := time.Since(start)
			admitted := s.loops[i](key)
			took := time.Since(start) - before
			parts[i].Add(Tally{Calls: 1, Admitted: admitted, Elapsed: took})
			parts[i].latency.Record(took)
		}
	}
	// A stall in one of the empty calls must not make every contestant faster.
	empty := parts[len(parts)-1]
	timer := min(empty.Elapsed/time.Duration(empty.Calls), empty.latency.Percentile(90))
	parts = parts[:len(parts)-1]
	for i := range parts {
		parts[i].timer = timer
		parts[i].Elapsed -= timer * time.Duration(parts[i].Calls)
	}
	return parts
}

// otherWork does a request's own work, and returns its key as a slice of one.
// It reads the key last, as a parser would, so no loop pays for fetching it.
func (s *Service) otherWork() []string {
	for range s.gap / lineEvery {
		s.working[s.random.Uint32()%workingLines][0]++
	}
	s.random.Shuffle(len(s.order), func(i, j int) { s.order[i], s.order[j] = s.order[j], s.order[i] })
	at := s.Requests % len(s.keys)
	s.Requests++
	s.garbage = make([]byte, garbageBytes)
	copy(s.garbage, s.keys[at])
	return s.keys[at : at+1]
}
