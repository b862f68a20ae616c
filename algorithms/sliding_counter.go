package algorithms

// A sliding counter's word is, from the top: 28 bits of the previous window's
// count, 28 of the current one's, and 7 of the current one's number.
const (
	counterNumberBits = 7
	counterCountBits  = 28
	counterLastNumber = 1<<counterNumberBits - 1
	counterCeiling    = 1<<counterCountBits - 1
	counterMaxRate    = 100_000_000
)

type slidingCounter struct{ window }

// NewSlidingCounter returns an estimate of the last period's usage: this
// window's count, plus the previous one's times the part of it that the last
// period still overlaps.
func NewSlidingCounter(l Limit) (CompiledLimit, error) {
	w, err := newWindow(l, counterMaxRate)
	return &slidingCounter{w}, err
}

func (c *slidingCounter) Traits() Traits { return c.traits(counterCeiling, counterLastNumber) }

func (c *slidingCounter) Meter(base int64, _ int) Meter { return &slidingCounter{c.withBase(base)} }

func packCounter(previous, current, number uint64) uint64 {
	return (previous<<counterCountBits|current)<<counterNumberBits | number
}

// counts returns word's two counts as seen from the window with the given
// number, which is not before the word's own.
func counts(word, number uint64) (previous, current uint64) {
	current = word >> counterNumberBits & counterCeiling
	switch number - word&counterLastNumber {
	case 0:
		return word >> (counterNumberBits + counterCountBits), current
	case 1:
		return current, 0
	}
	return 0, 0
}

// overlap returns what still counts of the previous window when the current
// one has the given time left. Rounding it up loses nothing, since it is only
// compared with whole numbers.
func (c *slidingCounter) overlap(previous, left uint64) uint64 {
	if previous == 0 {
		return 0
	}
	return mulDivUp(previous, min(left, c.per), c.per)
}

func (c *slidingCounter) Step(word uint64, now, cost int64, mode Mode) (uint64, Outcome) {
	var out Outcome
	number, left := c.locate(now, word&counterLastNumber)
	previous, current := counts(word, number)
	after := current + uint64(cost)
	if mode&(RetryAfterOnly|Peek) == RetryAfterOnly && previous+after <= c.rate {
		return packCounter(previous, after, number), out // it fits whatever the overlap
	}
	carried := c.overlap(previous, left)
	switch {
	case carried+after > c.rate && mode&Charge == 0:
		// A window's count weighs less and less during the window after it, and the
		// call fits once that weight is down to room. The count to wait for is the
		// previous window's, unless the current one's alone denies the call.
		fading, room, end := previous, c.rate-after, left
		if after > c.rate {
			fading, room, end = current, c.rate-uint64(cost), left+c.per
		}
		early, _ := mulDiv(room, c.per, fading)
		out.RetryAfter = int64(end - early)
	case mode&Peek == 0:
		current = min(after, counterCeiling)
		word = packCounter(previous, current, number)
	}
	out.Remaining = int64(sub(c.rate, carried+current))
	if current > 0 {
		out.ResetAfter = int64(left + c.per)
	} else if previous > 0 {
		out.ResetAfter = int64(left)
	}
	return word, out
}

func (c *slidingCounter) StepUnder(t Terms, word uint64, now, cost int64, mode Mode) (uint64, Outcome) {
	under := *c
	under.rate = t.Rate
	return under.Step(word, now, cost, mode)
}

// Receipt is the start of the window that was charged.
func (c *slidingCounter) Receipt(word uint64, _ int64) Entry {
	return Entry{At: c.start(word & counterLastNumber)}
}

func (c *slidingCounter) Refund(word uint64, now int64, receipt Entry, units int64) uint64 {
	number, _ := c.locate(now, word&counterLastNumber)
	switch previous, current := counts(word, number); {
	case current > 0 && receipt.At == c.start(number):
		return packCounter(previous, sub(current, uint64(units)), number)
	case previous > 0 && receipt.At == c.start(number-1):
		return packCounter(sub(previous, uint64(units)), current, number)
	}
	return word
}

func (c *slidingCounter) Usage(word uint64, now int64) uint64 {
	number, left := c.locate(now, word&counterLastNumber)
	previous, current := counts(word, number)
	return c.overlap(previous, left) + current
}

func (c *slidingCounter) CarryOver(from Meter, word uint64, _ int64) uint64 {
	number, _ := from.(*slidingCounter).locate(c.base, word&counterLastNumber)
	previous, current := counts(word, number)
	return packCounter(previous, current, 1)
}

func (c *slidingCounter) Export(dst []Entry, word uint64, now int64) ([]Entry, bool) {
	number, _ := c.locate(now, word&counterLastNumber)
	previous, current := counts(word, number)
	if previous > 0 {
		dst = append(dst, Entry{At: c.start(number - 1), Units: int64(previous)})
	}
	if current > 0 {
		dst = append(dst, Entry{At: c.start(number), Units: int64(current)})
	}
	return dst, true
}

func (c *slidingCounter) Import(entries []Entry) uint64 {
	return packCounter(c.total(entries, 0, counterCeiling), c.total(entries, 1, counterCeiling), 1)
}
