package suite

import "github.com/weir/weir/benchmarks/internal/result"

func redisProtocol(Config) ([]*result.Table, error) { return nil, nil }
