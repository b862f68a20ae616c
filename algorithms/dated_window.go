package algorithms

import "time"

// Calendar cuts time into periods that may differ in length.
type Calendar interface {
	// End returns the end of the period that holds date, which is a whole minute.
	// Both are Unix nanoseconds.
	End(date int64) int64
}

const (
	minute = int64(time.Minute)
	// datedSpan leaves a word room for the end of a year that starts at the span's end.
	datedSpan = fixedLastNumber*minute - 2*maxPeriod
)

// datedWindow is a fixed window in which each key has its own period. A word has a
// fixed window's layout, but its number is the minute, from origin, at which the
// period ends. So a count stays until then, whichever calendar later calls bring.
//
// An Entry is dated Per before that end, as a fixed window's is.
type datedWindow struct {
	window
	calendar Calendar
}

// NewDatedWindow returns a count that starts again with each period of the limit's
// Calendar. Without one, periods start at multiples of Per, which must be whole minutes.
func NewDatedWindow(l Limit) (CompiledLimit, error) {
	w, err := newWindow(l, maxCount)
	return &datedWindow{w, l.Calendar}, err
}

func (d *datedWindow) Traits() Traits {
	return Traits{Capacity: int64(d.rate), Ceiling: fixedCeiling, Span: datedSpan, Lifetime: int64(d.per)}
}

func (d *datedWindow) Meter(base int64, _ int) Meter {
	m := *d
	m.base, m.origin = base, WindowStart(base, minute, d.offset)
	return &m
}

func (d *datedWindow) end(word uint64) int64 { return d.origin + int64(word&fixedLastNumber)*minute }

func (d *datedWindow) pack(count uint64, end int64) uint64 {
	return packFixed(count, uint64(min((end-d.origin+minute-1)/minute, fixedLastNumber)))
}

// periodEnd returns the end of the period that holds the instant at.
func (d *datedWindow) periodEnd(c Calendar, at int64) int64 {
	if c == nil {
		return WindowStart(at, int64(d.per), d.offset) + int64(d.per)
	}
	return c.End(at+d.offset) - d.offset
}

// open returns the word for the period in which a call counts, given that the key has no count at now.
func (d *datedWindow) open(c Calendar, word uint64, now int64) uint64 {
	end := d.periodEnd(c, max(now, d.base))
	// Further from the end, the word's period is another calendar's that ends with c's next.
	if stored := d.end(word); stored > end && end-now <= minute && stored == d.periodEnd(c, end) {
		end = stored // now is stale, and time never moves back
	}
	return d.pack(0, end)
}

func (d *datedWindow) Step(word uint64, now, cost int64, mode Mode) (uint64, Outcome) {
	return d.StepUnder(Terms{d.rate, d.calendar}, word, now, cost, mode)
}

func (d *datedWindow) StepUnder(t Terms, word uint64, now, cost int64, mode Mode) (uint64, Outcome) {
	var out Outcome
	period, count := word, d.Usage(word, now)
	if count == 0 {
		period = d.open(t.Calendar, word, now)
	}
	left := d.end(period) - now
	switch after := count + uint64(cost); {
	case after > t.Rate && mode&Charge == 0:
		out.RetryAfter = left
	case mode&Peek == 0:
		count = min(after, fixedCeiling)
		word = packFixed(count, period&fixedLastNumber)
	}
	out.Remaining, out.ResetAfter = int64(sub(t.Rate, count)), int64(min(count, 1))*left
	return word, out
}

func (d *datedWindow) Receipt(word uint64, _ int64) Entry {
	return Entry{At: d.end(word) - int64(d.per)}
}

func (d *datedWindow) Refund(word uint64, now int64, receipt Entry, units int64) uint64 {
	if d.Receipt(word, now).At != receipt.At {
		return word
	}
	return word - packFixed(min(d.Usage(word, now), uint64(units)), 0)
}

func (d *datedWindow) Usage(word uint64, now int64) uint64 {
	if d.end(word) <= now {
		return 0
	}
	return word >> fixedNumberBits
}

// CarryOver also takes the word of a fixed window of the same period.
func (d *datedWindow) CarryOver(from Meter, word uint64, _ int64) uint64 {
	return d.Import([]Entry{{At: from.Receipt(word, d.base).At, Units: int64(word >> fixedNumberBits)}})
}

func (d *datedWindow) Export(dst []Entry, word uint64, now int64) ([]Entry, bool) {
	if count := d.Usage(word, now); count > 0 {
		dst = append(dst, Entry{At: d.Receipt(word, now).At, Units: int64(count)})
	}
	return dst, true
}

// Import takes entries that are later than the base too, as those of a long month are at first.
func (d *datedWindow) Import(entries []Entry) uint64 {
	word := Rested
	for _, e := range entries {
		if end := e.At + int64(d.per); end > d.base && e.Units > 0 {
			word = d.pack(min(uint64(e.Units), fixedCeiling), end)
		}
	}
	return word
}
