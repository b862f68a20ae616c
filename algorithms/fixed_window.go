package algorithms

// A fixed window's word is, from the top: 41 bits of count, 22 of window number.
const (
	fixedNumberBits = 22
	fixedLastNumber = 1<<fixedNumberBits - 1
	fixedCeiling    = 1<<(63-fixedNumberBits) - 1
)

type fixedWindow struct{ window }

// NewFixedWindow returns a count that starts again with each period, at
// multiples of Per in Unix time.
func NewFixedWindow(l Limit) (CompiledLimit, error) {
	w, err := newWindow(l, maxCount)
	return &fixedWindow{w}, err
}

func (f *fixedWindow) Traits() Traits { return f.traits(fixedCeiling, fixedLastNumber) }

func (f *fixedWindow) Meter(base int64, _ int) Meter { return &fixedWindow{f.withBase(base)} }

func packFixed(count, number uint64) uint64 { return count<<fixedNumberBits | number }

// countIn returns what word has counted in the given window.
func countIn(word, number uint64) uint64 {
	if number != word&fixedLastNumber {
		return 0
	}
	return word >> fixedNumberBits
}

// read returns the count and the number of the window that now falls in.
func (f *fixedWindow) read(word uint64, now int64) (count, number uint64) {
	number, _ = f.locate(now, word&fixedLastNumber)
	return countIn(word, number), number
}

func (f *fixedWindow) Step(word uint64, now, cost int64, mode Mode) (uint64, Outcome) {
	var out Outcome
	number, left := f.locate(now, word&fixedLastNumber)
	count := countIn(word, number)
	switch after := count + uint64(cost); {
	case after > f.rate && mode&Charge == 0:
		out.RetryAfter = int64(left)
	case mode&Peek == 0:
		count = min(after, fixedCeiling)
		word = packFixed(count, number)
	}
	if mode&RetryAfterOnly == 0 {
		out.Remaining, out.ResetAfter = int64(sub(f.rate, count)), int64(min(count, 1)*left)
	}
	return word, out
}

func (f *fixedWindow) StepUnder(t Terms, word uint64, now, cost int64, mode Mode) (uint64, Outcome) {
	under := *f
	under.rate = t.Rate
	return under.Step(word, now, cost, mode)
}

// Receipt is the start of the window that was charged.
func (f *fixedWindow) Receipt(word uint64, _ int64) Entry {
	return Entry{At: f.start(word & fixedLastNumber)}
}

func (f *fixedWindow) Refund(word uint64, now int64, receipt Entry, units int64) uint64 {
	count, number := f.read(word, now)
	if count == 0 || f.start(number) != receipt.At {
		return word
	}
	return packFixed(sub(count, uint64(units)), number)
}

func (f *fixedWindow) Usage(word uint64, now int64) uint64 {
	count, _ := f.read(word, now)
	return count
}

func (f *fixedWindow) CarryOver(from Meter, word uint64, _ int64) uint64 {
	return packFixed(from.(*fixedWindow).Usage(word, f.base), 1)
}

func (f *fixedWindow) Export(dst []Entry, word uint64, now int64) ([]Entry, bool) {
	if count, number := f.read(word, now); count > 0 {
		dst = append(dst, Entry{At: f.start(number), Units: int64(count)})
	}
	return dst, true
}

func (f *fixedWindow) Import(entries []Entry) uint64 {
	return packFixed(f.total(entries, 1, fixedCeiling), 1)
}
