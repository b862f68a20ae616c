package limits

import (
	"container/heap"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/engine"
)

// lines has a line for each budget that some turn waits for. A budget names its limit
// by identity, so one table serves every Registry, and a line outlasts a reload.
var lines = struct {
	sync.Mutex
	of      map[budget]*line
	count   atomic.Int64 // len(of), so that nobody takes the lock while nobody waits
	tickets atomic.Uint64
}{of: map[budget]*line{}}

// A line is the turns that wait for one budget, as a heap by ticket. Only the first tries the
// budget. Every line has the same order, so the oldest turn of all is never behind another.
type line struct {
	budget budget
	spots  []*spot
	last   uint64           // the highest ticket that has joined
	units  map[uint64]int64 // what the turns here need, by their kind

	// The first turn was last told to come back at due, when the budget will have about ready units.
	due, ready int64
	banned     bool
}

// A spot is a turn's position in a line.
type spot struct {
	turn  *turn
	line  *line
	index int
	kind  uint64
	cost  int64
	// credit is how long the turn has waited at the head of this line, less how long
	// it has since held the line up while it waited for other budgets.
	credit time.Duration
}

func (l *line) Len() int           { return len(l.spots) }
func (l *line) Less(i, j int) bool { return l.spots[i].turn.ticket < l.spots[j].turn.ticket }

func (l *line) Swap(i, j int) {
	l.spots[i], l.spots[j] = l.spots[j], l.spots[i]
	l.spots[i].index, l.spots[j].index = i, j
}

func (l *line) Push(s any) {
	s.(*spot).index = len(l.spots)
	l.spots = append(l.spots, s.(*spot))
}

func (l *line) Pop() any {
	l.spots = slices.Delete(l.spots, len(l.spots)-1, len(l.spots))
	return nil
}

// The rest of this file needs the lock of lines.

// join returns t's spot in the line for c's budget, and whether it is a new one.
func (t *turn) join(c *Claim, kind uint64) (s *spot, joined bool) {
	b := c.budget()
	l := lines.of[b]
	if i := slices.IndexFunc(t.spots, func(s *spot) bool { return s.line == l }); i >= 0 {
		return t.spots[i], false
	}
	if l == nil {
		b.key = strings.Clone(b.key)
		l = &line{budget: b, units: map[uint64]int64{}}
		lines.of[b] = l
		lines.count.Add(1)
	}
	if t.woken == nil {
		t.woken = make(signal, 1)
	}
	s = &spot{turn: t, line: l, kind: kind, cost: c.Cost}
	heap.Push(l, s)
	l.units[kind] += c.Cost
	l.last, t.spots = max(l.last, t.ticket), append(t.spots, s)
	return s, true
}

// leave takes t out of each line that keep does not choose.
func (t *turn) leave(keep func(*spot) bool) {
	t.spots = slices.DeleteFunc(t.spots, func(s *spot) bool {
		if keep(s) {
			return false
		}
		l, wasFirst := s.line, s.index == 0
		heap.Remove(l, s.index)
		if l.units[s.kind] -= s.cost; l.units[s.kind] == 0 {
			delete(l.units, s.kind)
		}
		if l.Len() == 0 {
			delete(lines.of, l.budget)
			lines.count.Add(-1)
		} else if wasFirst {
			l.spots[0].turn.woken.send()
		}
		return true
	})
}

// leastWait returns how long s must wait at least, unless turns ahead of it give up. It counts only those
// of its own kind, since others may leave the line for budgets that s does not need.
func (s *spot) leastWait(c *Claim) time.Duration {
	l, units := s.line, s.cost
	if c.Reserve && !l.banned { // holds may be given back at any time
		return 0
	}
	limit, now := c.Limiter.Limit(), c.Limiter.options.Clock.NowNano()
	if s.turn.ticket == l.last {
		units = l.units[s.kind]
	}
	var periods float64
	switch {
	case c.Reserve || limit.Rate == 0:
	case limit.Algorithm.IsBucket():
		periods = float64(max(units-l.ready, 0)) / float64(limit.Rate)
	case limit.Algorithm == engine.FixedWindow && !l.banned: // due is the start of a window
		periods = float64((units - 1) / limit.Rate)
	default:
		periods = float64((units - 1) / limit.Peak())
	}
	return time.Duration(min(max(float64(l.due-now)+periods*float64(limit.Per), 0), float64(MaxBan)))
}
