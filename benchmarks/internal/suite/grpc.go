package suite

import "github.com/weir/weir/benchmarks/internal/result"

func grpcAndOutgoing(Config) ([]*result.Table, error) { return nil, nil }
