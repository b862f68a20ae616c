//go:build integration

package sharedlimit

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/rules"
)

const batchRules = `
nodes: 3
redis_timeout: 10s
limits:
  banning: {rate: 50/365days, ban: 1h, shared: true}
  plain:   {rate: 50/365days, shared: true}
`

func startBatchSet(t *testing.T, opts ...rules.Option) *rules.Set {
	t.Helper()
	config, err := rules.Parse("rules.yaml", []byte(batchRules))
	if err != nil {
		t.Fatal(err)
	}
	set, err := rules.New(config, append(opts, WithClient(redistest.Start(t).Client()))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = set.Close() })
	return set
}

func TestIntegrationBanDoesNotSplitABatch(t *testing.T) {
	t.Parallel()
	set := startBatchSet(t)
	var b limits.Batch
	for _, name := range []string{"plain", "banning", "plain"} {
		b.Claims = append(b.Claims, limits.Claim{Limiter: set.Limiter(name), Key: rules.Key("key"), Cost: 1})
	}
	b.TakeEach()
	if stats, _ := Stats(set.Limiter("plain")); stats.RedisCalls != 1 {
		t.Errorf("the batch made %d round trips", stats.RedisCalls)
	}
}

// A jumpingClock moves on an hour at one chosen reading.
type jumpingClock struct {
	*clock.Manual
	empty    clock.Cache
	readings atomic.Int64 // until the jump
}

func (c *jumpingClock) Cache() *clock.Cache { return &c.empty }

func (c *jumpingClock) Refresh() int64 {
	if c.readings.Add(-1) == 0 {
		c.Advance(time.Hour)
	}
	return c.NowNano()
}

func TestIntegrationBanThatEndsDuringADecisionGivesNoFreeCall(t *testing.T) {
	t.Parallel()
	clk := &jumpingClock{Manual: clock.NewManual(time.Now())}
	l := startBatchSet(t, rules.WithClock(clk)).Limiter("banning")
	for reading := int64(1); reading <= 5; reading++ {
		key := rules.Key(fmt.Sprint("key", reading))
		clk.readings.Store(0)
		if err := l.Ban(key, time.Minute); err != nil {
			t.Fatal(err)
		}
		clk.readings.Store(reading)
		b := limits.Batch{Claims: []limits.Claim{{Limiter: l, Key: key, Cost: 1}}}
		binding := b.TakeAll()
		if got, used := b.Results[binding].Allowed, l.Usage(key).Used; got != (used == 1) {
			t.Errorf("with the ban over at reading %d, Allowed is %t and %d units are used", reading, got, used)
		}
	}
}
