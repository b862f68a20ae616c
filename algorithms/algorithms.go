// Package algorithms is the arithmetic of rate limiting: a key's state, an
// instant and a cost go in, and the next state and a verdict come out. It
// knows nothing of keys, tables or clocks. Programs use it through package
// engine.
//
// A key's state is one 63-bit word. To keep words small, time in them counts
// from a base instant: a [Rule] is a checked limit, and a [Meter] is a Rule
// bound to a base. Instants and durations are nanoseconds.
package algorithms

import (
	"fmt"
	"time"
)

// Words with a fixed meaning. The word 0 also reads as a key with no usage,
// but no Meter writes it.
const (
	// Rested is a key with no usage.
	Rested uint64 = 1
	// Again is returned in place of a word when the given one is out of date,
	// or is being replaced: load it again.
	Again uint64 = 1<<64 - 1
	// Full is returned in place of a word when the Meter has no room for
	// another write: carry every key to a new one.
	Full uint64 = 1<<64 - 2
)

// Mode is a set of flags that adjust Step. With none, Step takes the cost if
// it fits.
type Mode uint8

const (
	// Peek gives the verdict but takes nothing.
	Peek Mode = 1 << iota
	// Charge takes the cost whether or not it fits.
	Charge
	// Prompt admits only what may go with no Delay. It implies Brief.
	Prompt
	// Brief says that only RetryAfter will be read.
	Brief
	// Force says that Again has come back many times for the same word, so
	// whoever was replacing it must not be waited for.
	Force
)

// Verdict is the answer to one call, which was admitted if RetryAfter is 0.
// It has four fields because the compiler keeps no larger struct in registers.
type Verdict struct {
	Remaining, RetryAfter, ResetAfter, Delay int64
}

// Entry is usage in a form that does not depend on any word layout: Units plus
// Part/Of units, recorded at the instant At. Of is 0 if there is no fraction.
type Entry struct {
	At, Units, Part, Of int64
}

// Limit is what a Rule is made from.
type Limit struct {
	Rate, Per int64
	Burst     int64 // 0 means Rate
	// MaxEntries bounds the memory of a Rule whose Meter is a Heap.
	MaxEntries int
}

// Traits are the constants of a Rule.
type Traits struct {
	// Capacity is the most that a rested key may take at once.
	Capacity int64
	// Ceiling is the usage, debt included, at which a key saturates.
	Ceiling int64
	// Span is how long after its base a Meter can be used.
	Span int64
	// Lifetime is about how long one unit stays on a key.
	Lifetime int64
	// Precise says that a cached time will not do.
	Precise bool
	// Rounded says that the rate is held too low, by under one part in a million.
	Rounded bool
}

// Rule is an algorithm with its limit. It is immutable.
type Rule interface {
	Traits() Traits
	// Meter binds the Rule to a base instant, for up to room keys.
	Meter(base int64, room int) Meter
	// Age returns a receipt as it stands at a later instant, when this Rule
	// gives way to another.
	Age(receipt Entry, to int64) Entry
}

// Meter reads and writes words. It is safe for concurrent use. Unless a method
// says otherwise, now lies between the base and Span after it. It may be older
// than the instant at which the word was written; stored time never moves back.
type Meter interface {
	// Step decides a call and returns the word to store, which is the given
	// one if nothing was taken. The cost is from 1 to Capacity, up to Ceiling
	// with Charge, and may be 0 with Peek.
	Step(word uint64, now, cost int64, mode Mode) (uint64, Verdict)
	// Receipt returns what Refund needs to know of the Step that wrote word.
	Receipt(word uint64, now int64) Entry
	// Refund gives back up to the given units of a receipt's Step.
	Refund(word uint64, now int64, receipt Entry, units int64) uint64
	// Weigh returns the usage at any instant from the base on, in units of the
	// Rule's choosing. It is 0 only for a rested key.
	Weigh(word uint64, now int64) uint64
	// Carry rewrites a word of an older Meter of the same algorithm. If their
	// Rules differ, this one's took over at the instant since.
	Carry(from Meter, word uint64, since int64) uint64
	// Export appends the usage to dst, oldest first. It reports false where
	// Step would return Again.
	Export(dst []Entry, word uint64, now int64) ([]Entry, bool)
	// Import returns the word for what Export gave at or before the base.
	Import(entries []Entry) uint64
}

// EntryBytes is the memory that one entry of a Heap takes.
const EntryBytes = 16

// Heap is a Meter whose words refer to memory outside the table.
type Heap interface {
	// Size returns the number of entries that word holds room for.
	Size(word uint64) int64
	// Swap must be used for the CAS that stores a word from Step or Refund. It
	// frees what only the losing word held, and returns the change in Size.
	Swap(state *uint64, old, next uint64) (won bool, grown int64)
}

const (
	minPeriod = int64(time.Millisecond)
	maxPeriod = int64(366 * 24 * time.Hour)
	maxCount  = 1_000_000_000_000
	maxSpan   = 1<<62 - 1<<33 // with room to round up
)

// check holds the bounds that all algorithms share.
func (l Limit) check(maxRate int64) error {
	switch {
	case l.Rate < 1 || l.Rate > maxRate:
		return fmt.Errorf("the Rate is %d; it must be from 1 to %d", l.Rate, maxRate)
	case l.Per < minPeriod || l.Per > maxPeriod:
		return fmt.Errorf("the period Per is %v; it must be from 1ms to 366 days", time.Duration(l.Per))
	}
	return nil
}
