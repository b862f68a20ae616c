// Package algorithms is the arithmetic of rate limiting: a key's state, an
// instant and a cost go in, and the next state and an [Outcome] come out. It
// knows nothing of keys, tables or clocks.
//
// It is not for users, and carries no promise of compatibility: any release may
// change it. Use package engine.
//
// A key's state is one 63-bit word, so that one compare-and-swap (CAS) updates
// it. To fit, time in a word counts from a base instant. A [CompiledLimit] is a
// limit that has been checked, and a [Meter] applies it to the words that share
// one base. Instants and durations are nanoseconds.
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
	// Conflict is returned in place of a word when another writer has replaced the
	// given one, or is about to. The caller loads the word again.
	Conflict uint64 = 1<<64 - 1
	// Full is returned in place of a word when the Meter has no room for another
	// write. The caller carries every key over to a new Meter.
	Full uint64 = 1<<64 - 2
)

// Mode is a set of flags that adjust Step. With none, Step takes the cost if
// it fits.
type Mode uint8

const (
	// Peek gives the Outcome but takes nothing.
	Peek Mode = 1 << iota
	// Charge takes the cost whether or not it fits.
	Charge
	// NoDelay admits only what may go with no Delay. It implies RetryAfterOnly.
	NoDelay
	// RetryAfterOnly lets Step leave the Outcome's other fields unset.
	RetryAfterOnly
	// TakeOver tells Step not to wait for another writer of the word. The caller
	// sets it after many Conflicts on one word, since that writer may have
	// stalled.
	TakeOver
	// Hold says that the caller keeps a hold on what it takes. Places are taken in no other way.
	Hold
)

// Outcome is the answer to one call, which was admitted if RetryAfter is 0.
// It has four fields because the compiler keeps no larger struct in registers.
type Outcome struct {
	Remaining, RetryAfter, ResetAfter, Delay int64
}

// Entry is usage in a form that does not depend on any word layout: Units plus
// Part/Of units, recorded at the instant At. Of is 0 if there is no fraction.
type Entry struct {
	At, Units, Part, Of int64
}

// Limit is Rate units in every Per nanoseconds, not yet checked.
type Limit struct {
	Rate, Per int64
	Burst     int64 // 0 means Rate
	// MaxEntries bounds the memory of an Indirect Meter. Others ignore it.
	MaxEntries int
	// Offset, added to an instant, gives the Unix time to which windows are aligned.
	Offset int64
	// Calendar is that of a dated window, or nil.
	Calendar Calendar
}

// Terms are what a call may bring in place of those of its Meter's limit.
type Terms struct {
	Rate     uint64
	Calendar Calendar
}

// Traits are the constants of a CompiledLimit.
type Traits struct {
	// Capacity is the most that a rested key may take at once.
	Capacity int64
	// Ceiling is the usage, debt included, at which a key saturates.
	Ceiling int64
	// Span is how long after its base a Meter can be used.
	Span int64
	// Lifetime is about how long one unit stays on a key.
	Lifetime int64
	// Precise says that the algorithm needs the precise time, not a cached one.
	Precise bool
	// Rounded says that the rate had to be rounded down, by under one part in a
	// million.
	Rounded bool
}

// CompiledLimit is a checked Limit under one algorithm, with its constants
// worked out. It is immutable.
type CompiledLimit interface {
	Traits() Traits
	// Meter returns a Meter for up to room keys, whose words count time from base.
	Meter(base int64, room int) Meter
}

// Meter interprets words and computes new ones; the caller stores them. It is
// safe for concurrent use.
//
// Unless a method says otherwise, now lies between the base and Span after it.
// It may be earlier than the word's last write, since it can come from a cache;
// the time in a word never moves back. Under a fixed window or a sliding counter
// it may be before the base too, and then counts in the base's window.
type Meter interface {
	// Step decides a call and returns the word to store, which is the given
	// one if nothing was taken. The cost is from 1 to Capacity, up to Ceiling
	// with Charge, and may be 0 with Peek.
	Step(word uint64, now, cost int64, mode Mode) (uint64, Outcome)
	// Receipt returns what Refund needs to know of the Step that wrote word.
	Receipt(word uint64, now int64) Entry
	// Refund returns word with up to units given back of the Step that the receipt
	// records.
	Refund(word uint64, now int64, receipt Entry, units int64) uint64
	// Usage returns a key's usage at any instant from the base on. It is 0 only
	// for a rested key. Its scale depends on the limit, so only results under one
	// CompiledLimit can be compared.
	Usage(word uint64, now int64) uint64
	// CarryOver converts a word from an older Meter of the same algorithm. If
	// their limits differ, since is the instant at which this one's took effect.
	CarryOver(from Meter, word uint64, since int64) uint64
	// Export appends the usage to dst, oldest first. It reports false where
	// Step would return Conflict.
	Export(dst []Entry, word uint64, now int64) ([]Entry, bool)
	// Import returns the word for entries from Export, none later than the base.
	Import(entries []Entry) uint64
}

// Counting is a Meter whose words count units, and so mean the same under any
// rate. All but a bucket are.
type Counting interface {
	// StepUnder is Step under other terms.
	StepUnder(t Terms, word uint64, now, cost int64, mode Mode) (uint64, Outcome)
}

// EntryBytes is the memory that one entry of an Indirect Meter takes.
const EntryBytes = 16

// Indirect is a Meter whose words refer to entries kept elsewhere, because a
// key's state does not fit in a word. Only the sliding log is one.
type Indirect interface {
	// Size returns the number of entries that word holds room for.
	Size(word uint64) int64
	// Swap is the CAS that must be used to store a word from Step, Refund or
	// Shrink. It frees the entries of whichever word is discarded, old or next, and returns
	// the change in Size.
	Swap(state *uint64, old, next uint64) (won bool, grown int64)
	// Shrink returns a word whose Size is at most size, a power of two from
	// MinShrunkSize up. It merges entries if it must, which errs towards denying.
	Shrink(word uint64, now, size int64) uint64
	// CountSizes adds the Meter's current words to counts.
	CountSizes(counts *SizeCounts)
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
