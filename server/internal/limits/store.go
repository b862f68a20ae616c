// Package limits keeps named limits: their usage, in a [Store], and on top of
// it their bans and counts, all-or-none decisions over several, what carries
// over a reload, and saving. It knows no protocol.
package limits

import "github.com/weir/weir/engine"

// Store holds one limit's usage. It is [Shared], or else its Engine decides. Its methods are
// those of [engine.Limiter]. They must be safe for concurrent use, also after Close, and must
// not keep a key.
type Store interface {
	Usage(key string) engine.Usage
	Under(engine.Limit) (Store, error)
	Reset(key string) error
	SetLimit(engine.Limit) error
	Close() error
	// Engine returns the limiter that has all the usage, or nil if that is elsewhere.
	Engine() *engine.Limiter
}

// decider has the verbs of a limit that is not shared: an engine's, or those of [unlimited].
type decider interface {
	Take(key string, cost int64) engine.Decision
	TakeBatch(keys []string, cost int64, out []engine.Decision)
	Peek(key string, cost int64) engine.Decision
	Reserve(key string, cost int64) (engine.Hold, engine.Decision)
	Charge(key string, cost int64) engine.Decision
}

// Figure is a number that a Store reports of itself, by its name as a metric.
type Figure struct {
	Name, Help string
	Value      int64
	Counter    bool // it only rises
}

// Local is a Store in this process.
type Local struct{ *engine.Limiter }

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
