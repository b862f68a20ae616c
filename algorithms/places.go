package algorithms

import (
	"fmt"
	"math"
	"time"
)

// PlaceWait is the RetryAfter of a call that finds no place free. Nothing says when one will be.
const PlaceWait = int64(time.Second)

// A word of places is, from the top: 23 bits of generation, and 40 of the number held
// plus 1. Places are freed only in the generation that they were taken in.
const (
	heldBits = 40
	maxHeld  = 1<<heldBits - 2
)

// places counts the calls in flight. Time does not change a word.
type places struct{ capacity uint64 }

// Held returns how many places a word holds.
func Held(word uint64) uint64 { return sub(word&(1<<heldBits-1), 1) }

// Generation returns that of a word of places.
func Generation(word uint64) int64 { return int64(word >> heldBits) }

// InGeneration returns a word of generation 0 in the given one, whose number wraps.
func InGeneration(word, generation uint64) uint64 { return word | generation<<(heldBits+1)>>1 }

// Free returns word without n places that were taken in the given generation.
func Free(word uint64, generation, n int64) uint64 {
	if Generation(word) != generation {
		return word
	}
	return word - min(uint64(n), Held(word))
}

// NewPlaces returns a limit of Rate places, each of which is held until it is refunded.
func NewPlaces(l Limit) (CompiledLimit, error) {
	switch {
	case l.Rate < 1 || l.Rate > maxCount:
		return nil, fmt.Errorf("the Rate, which is the number of places, is %d; it must be from 1 to %d", l.Rate, int64(maxCount))
	case l.Per != 0 || l.Burst != 0:
		return nil, fmt.Errorf("the Per is %v and the Burst %d, but places have neither; leave them 0", time.Duration(l.Per), l.Burst)
	}
	return &places{uint64(l.Rate)}, nil
}

func (p *places) Traits() Traits {
	return Traits{Capacity: int64(p.capacity), Ceiling: maxCount, Span: maxSpan, Lifetime: int64(time.Minute)}
}

func (p *places) Meter(int64, int) Meter { return p }

func (p *places) Step(word uint64, now, cost int64, mode Mode) (uint64, Outcome) {
	return p.StepUnder(Terms{Rate: p.capacity}, word, now, cost, mode)
}

func (*places) StepUnder(t Terms, word uint64, _, cost int64, mode Mode) (uint64, Outcome) {
	var out Outcome
	held := Held(word)
	switch {
	case mode&(Hold|Peek) == 0: // nothing would ever free it
		out.RetryAfter = math.MaxInt64
	case held+uint64(cost) > t.Rate && mode&Charge == 0:
		out.RetryAfter = PlaceWait
	case mode&Peek == 0:
		word = max(word, Rested) + min(uint64(cost), maxHeld-held)
		held = Held(word)
	}
	out.Remaining = int64(sub(t.Rate, held))
	return word, out
}

// Receipt has the generation for its Units.
func (*places) Receipt(word uint64, _ int64) Entry { return Entry{Units: Generation(word)} }

func (*places) Refund(word uint64, _ int64, receipt Entry, units int64) uint64 {
	return Free(word, receipt.Units, units)
}

func (*places) Usage(word uint64, _ int64) uint64              { return Held(word) }
func (*places) CarryOver(_ Meter, word uint64, _ int64) uint64 { return word }

// Export gives nothing, since a place that is saved without its hold could never be freed.
func (*places) Export(dst []Entry, _ uint64, _ int64) ([]Entry, bool) { return dst, true }
func (*places) Import([]Entry) uint64                                 { return Rested }
