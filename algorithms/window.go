package algorithms

import "fmt"

// window is what the three algorithms that count over a period share.
type window struct {
	rate, per uint64
	byPer     divisor
	offset    int64
	base      int64
	origin    int64 // the start of the base's window, aligned to Unix time
}

func newWindow(l Limit, maxRate int64) (window, error) {
	if err := l.check(maxRate); err != nil {
		return window{}, err
	}
	if l.Burst != 0 && l.Burst != l.Rate {
		return window{}, fmt.Errorf("the Burst is %d, but only a bucket has one; leave it 0", l.Burst)
	}
	return window{rate: uint64(l.Rate), per: uint64(l.Per), byPer: newDivisor(uint64(l.Per)), offset: l.Offset}, nil
}

// traits returns the Traits for words that hold window numbers up to lastNumber.
// Span is two periods shorter than that, because it can begin and end partway
// through a window.
func (w *window) traits(ceiling, lastNumber uint64) Traits {
	return Traits{
		Capacity: int64(w.rate),
		Ceiling:  int64(ceiling),
		Span:     int64(min(saturatingMul(lastNumber-2, w.per), maxSpan)),
		Lifetime: int64(w.per),
	}
}

func (w window) withBase(base int64) window {
	w.base, w.origin = base, WindowStart(base, int64(w.per), w.offset)
	return w
}

// WindowStart returns the instant at which the window that holds at begins,
// under a Limit with the given Per and Offset.
func WindowStart(at, per, offset int64) int64 { return at - ((at+offset)%per+per)%per }

// locate returns the number of the window that now falls in, and the time until
// it ends. The base's window is number 1. If now is before that, or before the
// window stored in the key's word, the later is returned, so time never moves back.
func (w *window) locate(now int64, stored uint64) (number, left uint64) {
	elapsed := uint64(now - w.origin)
	if end := stored * w.per; int64(elapsed) < int64(end) && stored != 0 {
		return stored, end - elapsed
	}
	number = w.byPer.divide(uint64(max(int64(elapsed), 0))) + 1
	return number, number*w.per - elapsed
}

// start returns the instant at which a window begins.
func (w *window) start(number uint64) int64 { return w.origin + int64(number-1)*int64(w.per) }

// total sums the entries that fall in a window, up to ceiling.
func (w *window) total(entries []Entry, number, ceiling uint64) (sum uint64) {
	for _, e := range entries {
		if uint64(e.At-w.start(number)) < w.per {
			sum = min(sum+uint64(e.Units), ceiling)
		}
	}
	return sum
}
