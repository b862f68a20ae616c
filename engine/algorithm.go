package engine

import (
	"fmt"
	"strings"

	"github.com/weir/weir/algorithms"
)

// Algorithm selects how a limit is counted. The values are stored in
// snapshots, so they never change.
type Algorithm uint8

const (
	// TokenBucket starts with Burst units and refills continuously at the rate.
	TokenBucket Algorithm = iota
	// LeakyBucket is a queue of Burst places that drains at the rate. Take
	// admits with a Delay that the caller waits out, which spaces calls evenly.
	LeakyBucket
	// FixedWindow admits Rate units in each period of Unix time.
	FixedWindow
	// SlidingLog admits Rate units in any one period, exactly. It is the only
	// algorithm whose memory grows with a key's use.
	SlidingLog
	// SlidingCounter estimates the last period's usage from the counts of two
	// fixed windows.
	SlidingCounter
	// Concurrent limits the calls in flight: a key has Rate places, and no Per. Reserve
	// and Acquire take places, and settling the Hold, at any cost, frees them. Allow,
	// Take, Charge and TakeAll give no Hold, so they are denied with [Never].
	Concurrent
)

// family groups the algorithms that count in the same way.
type family uint8

const (
	bucketFamily family = iota // usage drains continuously
	windowFamily               // usage belongs to a period of Unix time
	logFamily                  // each admission expires one period later
	placesFamily               // usage stays until it is given back
)

var registry = [...]struct {
	name     string
	compiled func(algorithms.Limit) (algorithms.CompiledLimit, error)
	family   family
}{
	TokenBucket:    {"token-bucket", algorithms.NewTokenBucket, bucketFamily},
	LeakyBucket:    {"leaky-bucket", algorithms.NewLeakyBucket, bucketFamily},
	FixedWindow:    {"fixed-window", algorithms.NewFixedWindow, windowFamily},
	SlidingLog:     {"sliding-log", algorithms.NewSlidingLog, logFamily},
	SlidingCounter: {"sliding-counter", algorithms.NewSlidingCounter, windowFamily},
	Concurrent:     {"concurrent", algorithms.NewPlaces, placesFamily},
}

// Algorithms returns those that count a rate, which is all but Concurrent.
func Algorithms() []Algorithm {
	all := make([]Algorithm, Concurrent)
	for i := range all {
		all[i] = Algorithm(i)
	}
	return all
}

// String returns the name that a rules file uses, such as "token-bucket".
func (a Algorithm) String() string {
	if int(a) < len(registry) {
		return registry[a].name
	}
	return fmt.Sprintf("Algorithm(%d)", uint8(a))
}

// ParseAlgorithm reads an algorithm's name in any letter case, with or without
// its hyphen. The word "window" is optional, as in "sliding window log".
func ParseAlgorithm(text string) (a Algorithm, ok bool) {
	letters := strings.NewReplacer("-", "", "_", "", " ", "", "window", "")
	for _, a := range Algorithms() {
		if letters.Replace(strings.ToLower(text)) == letters.Replace(a.String()) {
			return a, true
		}
	}
	return 0, false
}

func (a Algorithm) is(f family) bool { return int(a) < len(registry) && registry[a].family == f }

// IsBucket reports whether usage drains continuously. Only a bucket has a Burst.
func (a Algorithm) IsBucket() bool { return a.is(bucketFamily) }

// IsAligned reports whether usage is counted in windows that start at multiples
// of the period in Unix time.
func (a Algorithm) IsAligned() bool { return a.is(windowFamily) }

// Delays reports whether an admitted call may have to wait; see Decision.Delay.
func (a Algorithm) Delays() bool { return a == LeakyBucket }
