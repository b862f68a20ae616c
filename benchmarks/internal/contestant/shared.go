package contestant

import (
	"context"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
)

// dial gives every caller a connection of its own.
func dial(addr string) *redis.Client {
	return redis.NewClient(&redis.Options{Addr: addr, PoolSize: 64})
}

// Fleet is one of three nodes that share a token bucket through the Redis at
// addr. Once it has fallen back to its local share, it counts no admission.
func Fleet(name, addr string) Contestant {
	return onFleet(name, addr, engine.TokenBucket, func(l *fleet.Limiter, keys []string) (n int) {
		for _, key := range keys {
			n += count(l.Allow(key))
		}
		return n
	})
}

// FleetBatch is Fleet, with all of a loop's keys in one TakeBatch.
func FleetBatch(name, addr string) Contestant {
	return onFleet(name, addr, engine.TokenBucket, func(l *fleet.Limiter, keys []string) (n int) {
		out := make([]engine.Decision, len(keys))
		l.TakeBatch(keys, 1, out)
		for _, d := range out {
			n += count(d.Allowed)
		}
		return n
	})
}

// FleetTake is Fleet with any algorithm, called through Take.
func FleetTake(name, addr string, a engine.Algorithm) Contestant {
	return onFleet(name, addr, a, func(l *fleet.Limiter, keys []string) (n int) {
		for _, key := range keys {
			n += consume(l.Take(key, 1))
		}
		return n
	})
}

// FleetReserve reserves two units or places, and settles for one.
func FleetReserve(name, addr string, a engine.Algorithm) Contestant {
	return onFleet(name, addr, a, func(l *fleet.Limiter, keys []string) (n int) {
		for _, key := range keys {
			hold, d := l.Reserve(key, 2)
			n += count(hold.Settle(1) && d.Allowed)
		}
		return n
	})
}

func onFleet(name, addr string, a engine.Algorithm, loop func(*fleet.Limiter, []string) int) Contestant {
	return define(name, result.Weir, func(s Setup) (Limiter, error) {
		client := dial(addr)
		node, err := fleet.NewNode(client, 3)
		if err != nil {
			client.Close()
			return Limiter{}, err
		}
		closeAll := func() {
			node.Close()
			client.Close()
		}
		limit := engine.Limit{Algorithm: a, Rate: s.Rate, Per: s.Per}
		if a == engine.Concurrent {
			limit.Per = 0
		}
		l, err := node.NewLimiter("bench", limit)
		if err != nil {
			closeAll()
			return Limiter{}, err
		}
		return Limiter{Close: closeAll, Loop: func(keys []string) int {
			return loop(l, keys) * count(l.Stats().LocalDecisions == 0)
		}}, nil
	})
}

// RedisRate is go-redis/redis_rate, which calls a GCRA script for each decision.
func RedisRate(addr string) Contestant {
	return define("redis_rate", result.Peer, func(s Setup) (Limiter, error) {
		client, ctx := dial(addr), context.Background()
		l, limit := redis_rate.NewLimiter(client), redis_rate.Limit{Rate: int(s.Rate), Burst: int(s.Rate), Period: s.Per}
		return Limiter{Close: func() { client.Close() }, Loop: func(keys []string) (n int) {
			for _, key := range keys {
				answer, err := l.Allow(ctx, key, limit)
				n += count(err == nil && answer.Allowed == 1)
			}
			return n
		}}, nil
	})
}
