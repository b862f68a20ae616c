package sharedlimit

import (
	"errors"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/server/internal/limits"
)

// store is a fleet.Limiter as a limits.Store.
type store struct {
	*fleet.Limiter
	leave func() error
}

func (s *store) TakeBatch(keys []string, cost int64, out []engine.Decision) {
	for i, key := range keys {
		out[i] = s.Take(key, cost)
	}
}

func (s *store) Recall(key string, cost int64) engine.Decision {
	d, denied := s.Limiter.Recall(key, cost)
	d.Allowed = !denied
	return d
}

func (s *store) Reserve(key string, cost int64) (engine.Hold, engine.Decision) {
	return s.TakeRefundable(key, cost)
}

func (*store) Charge(string, int64) (engine.Decision, error) {
	return engine.Decision{}, limits.ErrShared
}
func (*store) CheckSettle() error      { return limits.ErrShared }
func (*store) Engine() *engine.Limiter { return nil }
func (s *store) Close() error          { return errors.Join(s.Limiter.Close(), s.leave()) }

func (s *store) Under(engine.Limit) (limits.Store, error) {
	return nil, errors.New("a shared limit has one rate")
}

func (s *store) Usage(key string) engine.Usage {
	d, capacity := s.Peek(key, 0), s.Limit().Capacity()
	return engine.Usage{Used: capacity - d.Remaining, Capacity: capacity, ResetAfter: d.ResetAfter}
}
