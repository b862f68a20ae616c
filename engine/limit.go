package engine

import (
	"errors"
	"fmt"
	"math/bits"
	"time"

	"github.com/weir/weir/internal/calendar"
	"github.com/weir/weir/internal/units"
)

// Periods for [Limit.Per]. Month and Year stand for the calendar's, and are not lengths of time.
const (
	Day   = calendar.Day
	Week  = calendar.Week
	Month = calendar.Month
	Year  = calendar.Year
)

// Limit allows each key Rate units in every Per.
//
// Per is from 1 ms to 366 days, and Rate from 1 to 10^12. A sliding counter's
// Rate is at most 10^8. A bucket refills at most 10^9 a second, and must refill
// its Burst within 73 years.
type Limit struct {
	Algorithm Algorithm
	Rate      int64
	Per       time.Duration
	// Burst is a bucket's size; 0 means Rate. The other algorithms have none.
	Burst int64
	// Zone is the IANA name of the time zone in which a calendar period starts; ""
	// is UTC. With one, a Day and a Week (from Monday) are calendar periods too.
	Zone string
	// Anchor is the day on which a Month starts, or in a shorter month its last; 0 means 1.
	Anchor int
}

// IsCalendar reports whether the periods are a calendar's, which only a FixedWindow counts.
func (l Limit) IsCalendar() bool {
	return l.Per == Month || l.Per == Year || l.Zone != "" || l.Anchor != 0
}

// Capacity returns the most that a rested key may take at once.
func (l Limit) Capacity() int64 { return capacity(l.Rate, l.Burst) }

// capacity takes two numbers, since inlining a method of Limit copies all of it.
func capacity(rate, burst int64) int64 {
	if burst > 0 {
		return burst
	}
	return rate
}

// Peak returns the most that one key can be admitted in any one period, wherever
// it starts. For a bucket this counts both ends of the period, since the last
// unit refills just as it ends.
func (l Limit) Peak() int64 {
	switch l.Algorithm {
	case SlidingLog, Concurrent:
		return l.Rate
	case FixedWindow: // the end of one window and the start of the next
		return 2 * l.Rate
	case SlidingCounter: // the same, but the earlier window still weighs a little
		return 2*l.Rate - 1
	}
	return l.Capacity() + l.Rate
}

// UntilMore returns how long after d its key has one more unit Remaining, or 0
// if it is rested. It reports false if that depends on more than d says, as it
// does under a sliding log or counter: Peek at a cost of Remaining+1 then.
func (l Limit) UntilMore(d *Decision) (time.Duration, bool) {
	if !l.Algorithm.IsBucket() || d.ResetAfter == 0 {
		return d.ResetAfter, l.Algorithm == FixedWindow || l.Algorithm == Concurrent || d.ResetAfter == 0
	}
	// The units after the next one take this long, rounded up.
	hi, lo := bits.Mul64(uint64(max(capacity(l.Rate, l.Burst)-d.Remaining-1, 0)), uint64(l.Per))
	rest, part := bits.Div64(hi, lo, uint64(l.Rate))
	return max(d.ResetAfter-time.Duration(rest+min(part, 1)), 1), true
}

// Window returns the period that usage is tied to. For a bucket it is 0: its
// usage means the same under any period.
func (l Limit) Window() time.Duration {
	if l.Algorithm.IsBucket() {
		return 0
	}
	return l.Per
}

// ErrIncompatible means that usage cannot be carried from one limit to another,
// because their algorithms differ, or their windows' periods.
var ErrIncompatible = errors.New("usage cannot be carried over")

// CheckCarryOver returns [ErrIncompatible] unless usage counted under l keeps
// its meaning under next.
func (l Limit) CheckCarryOver(next Limit) error {
	switch {
	case l.Algorithm != next.Algorithm:
		return fmt.Errorf("%w: the algorithm changes from %v to %v", ErrIncompatible, l.Algorithm, next.Algorithm)
	case l.Window() != next.Window():
		return fmt.Errorf("%w: the period of a %v changes from %v to %v", ErrIncompatible, l.Algorithm, units.FormatPeriod(l.Per), units.FormatPeriod(next.Per))
	}
	return nil
}

// Validate returns the error that New would return for l.
func (l Limit) Validate() error {
	_, err := l.compile(defaultMaxEntries, 0, false)
	return err
}
