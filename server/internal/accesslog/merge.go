package accesslog

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/server/internal/timeheap"
)

// Disorder is how far out of order a line may be. Servers write a line when its request ends.
const Disorder = time.Minute

// maxBehind is how many lines in a row may be further out of order than that.
// More are no slow requests but another log, which must not be replayed in one instant.
const maxBehind = 100

// Merge calls visit with every request in the logs and the index of its log, in
// order of Start. Requests at one instant come in the order of their logs and lines.
// One that is more than [Disorder] late is moved to the time that its log has reached.
func Merge(logs []*Log, visit func(log int, e *Entry)) error {
	done := make(chan struct{})
	defer close(done)
	var next timeheap.Heap[*sorter]
	queue := func(s *sorter) error {
		if s.advance() {
			next.Push(timeheap.Item[*sorter]{At: s.current.Start, Rank: int64(s.index), Value: s})
		} else if s.err != nil {
			return fmt.Errorf("%s: %w", Printable(s.log.Name), s.err)
		}
		return nil
	}
	for i, l := range logs {
		if err := queue(newSorter(l, i, done)); err != nil {
			return err
		}
	}
	for len(next) > 0 {
		s := next.Pop()
		visit(s.index, s.current)
		s.reached = s.current.Start
		p := s.current.piece
		if p.unvisited--; p.unvisited == 0 {
			pieces.Put(p)
		}
		if err := queue(s); err != nil {
			return err
		}
	}
	return nil
}

// sorter puts one log in order, while a goroutine reads ahead.
type sorter struct {
	log     *Log
	index   int
	pieces  chan *piece
	readErr error // set before pieces is closed
	err     error

	unseen []Entry
	// An entry waits in inOrder if it can go at the end, as most can, and else in others.
	inOrder []timeheap.Item[*Entry]
	others  timeheap.Heap[*Entry]
	gone    int // from the start of inOrder
	// settled is the time before which no more lines are expected. It goes by the
	// last line and not the latest time, so that one wrong date spoils no other line.
	settled int64
	behind  int // lines in a row
	current *Entry
	reached int64 // the Start of the last entry visited
}

func newSorter(l *Log, index int, done <-chan struct{}) *sorter {
	s := &sorter{log: l, index: index, pieces: make(chan *piece, 2)}
	go func() {
		defer close(s.pieces)
		s.readErr = l.read(func(p *piece) bool {
			select {
			case s.pieces <- p:
				return true
			case <-done:
				return false
			}
		})
	}()
	return s
}

// advance sets current to the next entry, and reports whether there is one.
func (s *sorter) advance() bool {
	for s.err == nil {
		waiting := s.inOrder[s.gone:]
		fromOthers := len(s.others) > 0 && (len(waiting) == 0 || s.others[0].Before(&waiting[0]))
		switch {
		case fromOthers && s.others[0].At <= s.settled:
			s.current = s.others.Pop()
			return true
		case !fromOthers && len(waiting) > 0 && waiting[0].At <= s.settled:
			if s.current, s.gone = waiting[0].Value, s.gone+1; s.gone >= len(waiting) {
				s.inOrder, s.gone = slices.Delete(s.inOrder, 0, s.gone), 0
			}
			return true
		case s.settled == math.MaxInt64:
			return false
		case len(s.unseen) > 0:
			s.add(&s.unseen[0])
			s.unseen = s.unseen[1:]
		default:
			if p := <-s.pieces; p != nil {
				s.unseen = p.entries
			} else {
				s.settled, s.err = math.MaxInt64, s.readErr
			}
		}
	}
	return false
}

func (s *sorter) add(e *Entry) {
	reached, end := s.reached, e.Start+int64(e.Duration)
	if s.behind++; end >= reached {
		s.behind = 0
	} else if s.behind == maxBehind {
		date := func(at int64) string { return time.Unix(0, at).UTC().Format(time.DateTime) }
		s.err = fmt.Errorf("before line %d the log goes back from %s to %s UTC, and stays there; "+
			"if it is several files joined, name each of them, and they are merged by time", e.line, date(reached), date(end))
	}
	if s.settled = e.Start - int64(Disorder); e.Start < reached {
		e.Start, e.Duration = reached, time.Duration(max(end-reached, 0))
		s.log.Late++
	}
	item := timeheap.Item[*Entry]{At: e.Start, Rank: e.line, Value: e}
	if n := len(s.inOrder); n == 0 || s.inOrder[n-1].At <= e.Start {
		s.inOrder = append(s.inOrder, item)
	} else {
		s.others.Push(item)
	}
}
