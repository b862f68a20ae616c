package rules

import (
	"errors"
	"log/slog"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

// Option adjusts a Set in [New].
type Option func(*options)

type options struct {
	clock       clock.Clock
	log         *slog.Logger
	counting    bool
	behindProxy bool
	maxKeys     int
	newShared   SharedFactory
	onDenial    func(*Limiter, Key, bool)
}

// WithClock sets the source of time, such as a clock.Manual in a test.
func WithClock(c clock.Clock) Option { return func(o *options) { o.clock = c } }

// WithLogger sets where the Set's few messages go; the default is slog.Default.
// There is none for each request.
func WithLogger(log *slog.Logger) Option { return func(o *options) { o.log = log } }

// WithCounting keeps the figures of [Limiter.Counts] and [Set.RuleCounts].
func WithCounting() Option { return func(o *options) { o.counting = true } }

// WithMaxKeys caps the keys of each limit that has no MaxKeys of its own.
// 0 means the engine's default.
func WithMaxKeys(n int) Option { return func(o *options) { o.maxKeys = n } }

// BehindProxy is for a program that a proxy asks for verdicts. It trusts peers
// on loopback and Unix sockets, though not a loopback address further along
// X-Forwarded-For, and refuses a rule that names a leaky bucket, whose delay
// the proxy would not wait for.
func BehindProxy() Option { return func(o *options) { o.behindProxy = true } }

// OnDenial calls f for each limit that denies a call, and with shadow set for
// each that a shadow rule would have. It runs on the caller's goroutine, and
// key is valid only until it returns.
func OnDenial(f func(l *Limiter, key Key, shadow bool)) Option {
	return func(o *options) { o.onDenial = f }
}

// WithShared supplies the limits marked Shared, which are an error without it.
// Package server/sharedlimit has ready options for Redis.
func WithShared(f SharedFactory) Option { return func(o *options) { o.newShared = f } }

// ErrShared refuses what a shared limit cannot do.
var ErrShared = errors.New("a shared limit can be taken from and peeked at, but not charged, reserved or settled")

// SharedFactory makes a shared limit. A reload calls it again, and closes the
// old limit, when the algorithm, a window's period, Redis or Nodes has changed.
type SharedFactory func(SharedSpec) (Shared, error)

// SharedSpec describes a shared limit.
type SharedSpec struct {
	Name    string
	Limit   engine.Limit
	Redis   string // may be empty
	Nodes   int    // at least 1
	MaxKeys int    // 0 means the default
}

// Shared is a limit whose budget several nodes spend. Its methods must be safe
// for concurrent use, and keys are views of reused buffers that it must not keep.
type Shared interface {
	// Take spends cost if it fits, and then returns the means to give it back.
	Take(key string, cost int64) (engine.Decision, Refunder)
	// Peek gives Take's verdict and spends nothing.
	Peek(key string, cost int64) engine.Decision
	// Recall returns the denial that Take would repeat without asking another
	// node, if there is one. It never waits.
	Recall(key string, cost int64) (d engine.Decision, denied bool)
	// Reset forgets the key's usage.
	Reset(key string) error
	// SetLimit changes the limit; never its algorithm, or a window's period.
	SetLimit(engine.Limit) error
	// Close releases the limit. Calls that were under way may still follow it.
	Close() error
}

// Refunder undoes one take from a [Shared] limit, when another limit denies the request.
type Refunder interface {
	// Refund is called at most once, with the cost that was taken.
	Refund(cost int64)
}
