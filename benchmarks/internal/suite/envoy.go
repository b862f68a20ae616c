package suite

import "github.com/weir/weir/benchmarks/internal/result"

func envoyService(Config) ([]*result.Table, error) { return nil, nil }
