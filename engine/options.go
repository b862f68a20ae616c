package engine

import (
	"errors"
	"fmt"
	"math"

	"github.com/weir/weir/clock"
)

const (
	defaultMaxKeys    = 4_000_000
	defaultMaxEntries = 1 << 24
	minMaxEntries     = 16
)

// Option adjusts a Limiter in New.
type Option func(*options)

type options struct {
	clock               clock.Clock
	maxKeys, maxEntries int
}

// WithClock sets the source of time, such as a [clock.Manual] in a test.
func WithClock(c clock.Clock) Option { return func(o *options) { o.clock = c } }

// WithMaxKeys caps the number of keys tracked; the default is 4,000,000.
// Memory is taken as keys arrive, under 40 bytes for each once they are many.
// Past the cap, rested keys are dropped, and then those that have used the
// fewest units.
func WithMaxKeys(n int) Option { return func(o *options) { o.maxKeys = n } }

// WithMaxEntries caps the entries, of 16 bytes each, that a sliding log
// allocates over all its keys; the default is 16,777,216. A key allocates a
// power of two of them, at least 4. Past the cap, the longest logs merge
// neighbouring entries into the later one, which errs towards denying. No key is
// dropped for it, so the cap is never less than 10 for each key tracked. The
// other algorithms ignore it.
func WithMaxEntries(n int) Option { return func(o *options) { o.maxEntries = n } }

func newOptions(opts []Option) (options, error) {
	o := options{clock: clock.NewCoarse(), maxKeys: defaultMaxKeys, maxEntries: defaultMaxEntries}
	for _, opt := range opts {
		opt(&o)
	}
	switch {
	case o.clock == nil:
		return o, errors.New("invalid option: WithClock was given nil")
	case o.maxKeys < 1 || o.maxKeys > math.MaxInt32:
		return o, fmt.Errorf("invalid option: WithMaxKeys(%d) must be from 1 to %d", o.maxKeys, math.MaxInt32)
	case o.maxEntries < minMaxEntries:
		return o, fmt.Errorf("invalid option: WithMaxEntries(%d) must be at least %d", o.maxEntries, minMaxEntries)
	}
	return o, nil
}
