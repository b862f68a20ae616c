// Package limits keeps named limits: their usage, in a [Store], and on top of
// it their bans and counts, all-or-none decisions over several, what carries
// over a reload, and saving. It knows no protocol.
package limits

import (
	"errors"

	"github.com/weir/weir/engine"
)

// Store holds one limit's usage, in this process or elsewhere. Its methods are
// those of [engine.Limiter] unless they say otherwise. They must be safe for
// concurrent use, also after Close, and must not keep a key.
type Store interface {
	Take(key string, cost int64) engine.Decision
	TakeBatch(keys []string, cost int64, out []engine.Decision)
	Peek(key string, cost int64) engine.Decision
	// Recall is Peek from what this process knows, so it never waits. A call that
	// it cannot judge is Allowed, with no figures.
	Recall(key string, cost int64) engine.Decision
	Reserve(key string, cost int64) (engine.Hold, engine.Decision)
	Charge(key string, cost int64) (engine.Decision, error)
	// CheckSettle returns an error if a Hold is good only for undoing its call.
	CheckSettle() error
	Usage(key string) engine.Usage
	Under(engine.Limit) (Store, error)
	Reset(key string) error
	SetLimit(engine.Limit) error
	Close() error
	// Engine returns the limiter that has all the usage, or nil if that is elsewhere.
	Engine() *engine.Limiter
}

// Figure is a number that a Store reports of itself, by its name as a metric.
type Figure struct {
	Name, Help string
	Value      int64
	Counter    bool // it only rises
}

// ErrShared refuses what a shared limit cannot do.
var ErrShared = errors.New("a shared limit can be taken from and peeked at, but not charged, reserved or settled")

// Local is a Store in this process.
type Local struct{ *engine.Limiter }

// Recall implements [Store].
func (s Local) Recall(key string, cost int64) engine.Decision { return s.Peek(key, cost) }

// Charge implements [Store].
func (s Local) Charge(key string, cost int64) (engine.Decision, error) {
	return s.Limiter.Charge(key, cost), nil
}

// CheckSettle implements [Store].
func (s Local) CheckSettle() error { return nil }

// Under implements [Store].
func (s Local) Under(limit engine.Limit) (Store, error) {
	under, err := s.Limiter.Under(limit)
	return Local{under}, err
}

// Reset implements [Store].
func (s Local) Reset(key string) error {
	s.Limiter.Reset(key)
	return nil
}

// Engine implements [Store].
func (s Local) Engine() *engine.Limiter { return s.Limiter }
