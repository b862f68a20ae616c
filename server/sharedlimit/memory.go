package sharedlimit

import (
	"sync"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/banlog"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/rules"
)

// InMemory stands in for Redis in a test. Shared limits are checked as for Redis, and then decided
// exactly, on the given clock. Sets that get the same option share them and their bans, as the nodes of a fleet do.
func InMemory(c clock.Clock) rules.Option {
	m := &memory{clock: c, limiters: map[budgets]*engine.Limiter{}}
	bans := banlog.Direct()
	openBans := func(limits.Fleet) (*banlog.Log, func() error, error) { return bans, nil, nil }
	return rules.WithShared(m.open, openBans, checkLimit)
}

type memory struct {
	clock clock.Clock

	mu       sync.Mutex
	limiters map[budgets]*engine.Limiter
}

// budgets is what tells one limit's keys from another's in Redis.
type budgets struct {
	name      string
	algorithm engine.Algorithm
	window    time.Duration
}

func (m *memory) open(spec limits.Spec) (_ limits.Store, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	id := budgets{spec.Name, spec.Limit.Algorithm, spec.Limit.Window()}
	l := m.limiters[id]
	if l == nil {
		l, err = engine.New(spec.Limit, engine.WithClock(m.clock))
	} else {
		err = l.SetLimit(spec.Limit)
	}
	if err != nil {
		return nil, err
	}
	m.limiters[id] = l
	return memoryStore{limits.Local{Limiter: l}}, nil
}

// A memoryStore outlives the Set that closes it, as a budget in Redis does.
type memoryStore struct{ limits.Local }

func (memoryStore) Close() error { return nil }
