package reservation

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// A reservation on a shared limit has a record in Redis, which any daemon may settle. The one that
// made it counts its ticket against the bound until it learns that the record is gone. It finds that
// out as Redis finds expired keys: it checks a sample, and another as long as enough of each are gone.

const (
	// CheckInterval is how often to call CheckTickets, which takes about half of it at most.
	CheckInterval = time.Second
	// sampleSize keeps a check to a few milliseconds of Redis's time.
	sampleSize = 512
	// checkPause is how long a full registry refuses without asking Redis, after a check that freed little.
	checkPause = 250 * time.Millisecond
	// outageRoom is the most tickets that do not count while Redis cannot say which are still open.
	outageRoom = 100_000
)

// A CheckFunc is fleet.Node's CheckRecords.
type CheckFunc func(tickets []string, purge bool) (gone []string, kept, unsure int)

// tickets is a set that can be sampled.
type tickets struct {
	check CheckFunc
	size  atomic.Int64

	mu    sync.Mutex
	list  []string
	index map[string]int // into list

	checking    sync.Mutex // lets one caller at a time check for room, and guards the rest
	pausedUntil int64
	unsure      bool // the last such check could not tell of some whether they are open
}

func (s *tickets) add(ticket string) (added bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, twice := s.index[ticket]; twice {
		return false
	} else if s.index == nil {
		s.index = map[string]int{}
	}
	s.index[ticket], s.list = len(s.list), append(s.list, ticket)
	s.size.Add(1)
	return true
}

func (s *tickets) remove(ticket string) (removed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, ok := s.index[ticket]
	if !ok {
		return false
	}
	last := len(s.list) - 1
	s.list[i], s.index[s.list[last]] = s.list[last], i
	s.list[last], s.list = "", s.list[:last]
	if delete(s.index, ticket); last == 0 && cap(s.list) > sampleSize {
		s.list, s.index = nil, nil // neither shrinks by itself
	}
	s.size.Add(-1)
	return true
}

// sample returns at most n tickets, evenly spaced from a random one on.
func (s *tickets) sample(n int) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	size := int64(len(s.list))
	picked, start := make([]string, min(n, len(s.list))), rand.Int64N(size+1)
	for i := range picked {
		picked[i] = s.list[(start+int64(i)*size/int64(len(picked)))%size]
	}
	return picked
}

// Tickets returns the number that are kept.
func (r *Registry) Tickets() int64 { return r.shared.size.Load() }

// AddTicket keeps a shared limit's ticket in room that was allotted.
func (r *Registry) AddTicket(ticket string) {
	if !r.shared.add(ticket) {
		r.Release(1)
	}
}

// RemoveTicket frees the room of a ticket whose record is gone, if it has any here.
func (r *Registry) RemoveTicket(ticket string) {
	if r.shared.remove(ticket) {
		r.Release(1)
	}
}

// checkSample removes the tickets of a sample whose records are gone, and counts them and the others.
func (r *Registry) checkSample(purge bool) (removed, kept, unsure int) {
	gone, kept, unsure := r.shared.check(r.shared.sample(sampleSize), purge)
	for _, ticket := range gone {
		r.RemoveTicket(ticket)
	}
	return len(gone), kept, unsure
}

// CheckTickets removes those whose records are gone, until they are under a quarter of all.
func (r *Registry) CheckTickets() {
	for start := time.Now(); r.Tickets() > 0 && time.Since(start) < CheckInterval/2; {
		if removed, kept, unsure := r.checkSample(false); removed*4 <= removed+kept+unsure {
			return
		}
	}
}

// allotFromTickets is the rest of Allot for a full registry. It also has Redis delete the records of
// reservations that have ended, so that only open ones cause a refusal. It pauses unless that frees a
// tenth of a sample, or a caller who keeps the registry full would keep Redis busy too.
func (r *Registry) allotFromTickets(n int) bool {
	s := &r.shared
	s.checking.Lock()
	defer s.checking.Unlock()
	for !r.tryAllot(n, r.max) {
		if r.Tickets() == 0 || r.clock.NowNano() < s.pausedUntil {
			return s.unsure && r.tryAllot(n, r.max+min(r.Tickets(), r.max, outageRoom))
		}
		removed, kept, unsure := r.checkSample(true)
		if s.unsure = unsure > 0; removed*10 < removed+kept+unsure {
			s.pausedUntil = r.clock.NowNano() + int64(checkPause)
		}
	}
	return true
}
