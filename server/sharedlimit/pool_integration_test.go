//go:build integration

package sharedlimit

import (
	"testing"
	"time"

	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/server/rules"
)

func TestIntegrationHoldsOutlastAChangeOfNodes(t *testing.T) {
	t.Parallel()
	config := &rules.Config{Redis: "redis://" + redistest.Start(t).Addr, Nodes: 2, RedisTimeout: 10 * time.Second, Limits: map[string]rules.Limit{
		"tokens": {Rate: "50/365d", Shared: true}, "streams": {Concurrent: 2, Shared: true},
	}}
	set, err := rules.New(config, Dial())
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	key := rules.PlainKey([]byte("alice"))
	tokens, _, _ := set.Limiter("tokens").Reserve(key, 40)
	place, _, _ := set.Limiter("streams").Reserve(key, 1)

	config.Nodes = 3
	if err := set.Reload(config); err != nil {
		t.Fatal(err)
	}
	used := func(limit string) int64 { return set.Limiter(limit).Usage(key).Used }
	if used("tokens") != 40 || used("streams") != 1 {
		t.Errorf("after the reload %d tokens and %d places are used", used("tokens"), used("streams"))
	}
	tokens.Settle(7)
	if place.Keep(); used("tokens") != 7 || used("streams") != 0 {
		t.Errorf("after settling, %d tokens and %d places are used", used("tokens"), used("streams"))
	}
}
