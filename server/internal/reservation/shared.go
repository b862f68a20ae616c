package reservation

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// A reservation on a shared limit has a record in Redis, which any daemon may settle. The one that
// made it keeps its ticket in the room of a hold until it learns that the record is gone. It finds
// that out as Redis finds expired keys: it checks a sample, and another for as long as that pays.

const (
	// CheckInterval is how often to call CheckTickets, which takes about half of it at most.
	CheckInterval = time.Second
	// sampleSize keeps a check to a few milliseconds of Redis's time.
	sampleSize = 512
	// checkPause is how long a full registry refuses without asking Redis, after a check that did not pay.
	checkPause = 250 * time.Millisecond
	// outageRoom is the most tickets that do not count while Redis cannot say which are still open.
	outageRoom = 100_000
)

// A CheckFunc is fleet.Node's CheckRecords.
type CheckFunc func(tickets []string, purge bool) (gone []string, kept int)

// tickets is a set that can be sampled.
type tickets struct {
	check CheckFunc
	size  atomic.Int64

	mu    sync.Mutex
	list  []string
	index map[string]int // into list

	checking    sync.Mutex // lets one caller at a time check for room, and guards the rest
	pausedUntil int64
	unanswered  bool // that check learnt nothing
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

// checkSample returns how many tickets Redis answered for, and how many of those it has removed.
func (r *Registry) checkSample(purge bool) (removed, answered int) {
	gone, kept := r.shared.check(r.shared.sample(sampleSize), purge)
	for _, ticket := range gone {
		r.RemoveTicket(ticket)
	}
	return len(gone), len(gone) + kept
}

// CheckTickets removes those whose records are gone, until they are under a quarter of all.
func (r *Registry) CheckTickets() {
	for start := time.Now(); r.Tickets() > 0 && time.Since(start) < CheckInterval/2; {
		if removed, answered := r.checkSample(false); removed*4 <= answered {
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
			return s.unanswered && r.tryAllot(n, r.max+min(r.Tickets(), r.max, outageRoom))
		}
		removed, answered := r.checkSample(true)
		if s.unanswered = answered == 0; s.unanswered || removed*10 < answered {
			s.pausedUntil = r.clock.NowNano() + int64(checkPause)
		}
	}
	return true
}
