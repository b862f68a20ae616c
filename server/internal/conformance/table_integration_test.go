//go:build integration && unix

package conformance

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/server/rules"
)

func TestIntegrationTheTableHoldsOnSharedLimits(t *testing.T) {
	redis := redistest.Start(t, "--databases", "1000")
	faces, database := slices.Clone(interfaces[:1]), 0
	for _, local := range interfaces {
		faces = append(faces, face{"shared " + local.name, func(t *testing.T, config *rules.Config, clk clock.Clock) func(request) answer {
			shared := allShared(config)
			database++
			shared.Redis, shared.RedisTimeout = fmt.Sprintf("redis://%s/%d", redis.Addr, database), 10*time.Second
			return local.open(t, shared, clk)
		}})
	}
	playTable(t, faces)
}
