package suite

import "github.com/weir/weir/benchmarks/internal/result"

func ruleSets(Config) ([]*result.Table, error) { return nil, nil }
