//go:build integration

package fleet_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/internal/redistest"
)

func TestIntegrationBusyKeysStayLocal(t *testing.T) {
	l := newLimiter(t, newNode(t, redistest.Start(t).Client()), engine.Limit{Rate: 1e9, Per: time.Second})
	for _, key := range []string{"short", strings.Repeat("long", 100)} {
		spend(t, l, key, 200_000)
		if got := testing.AllocsPerRun(20_000, func() { l.Take(key, 1) }); got != 0 {
			t.Errorf("%v allocations a call", got)
		}
	}
	if got := l.Stats().RedisCalls; got > 440_000/100 {
		t.Errorf("440,000 decisions cost %d calls to Redis", got)
	}
}

func TestIntegrationKeysInRedis(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	for _, a := range sharedAlgorithms {
		limit := engine.Limit{Algorithm: a, Rate: 5, Per: year}
		l := newLimiter(t, newNode(t, client), limit, fleet.WithMaxKeys(16))
		for i := range 100 {
			if got := race(8, "alice"+strconv.Itoa(i), l); got != 5 || l.Stats().Keys > 16 {
				t.Fatalf("%v, key %d: admitted %d of 5; %+v", a, i, got, l.Stats())
			}
		}
		spend(t, newLimiter(t, newNode(t, client, fleet.WithSecret("apart")), limit), "alice0", 5)
	}
	ctx := t.Context()
	keys := client.Keys(ctx, "*}").Val()
	if len(keys) != 404 {
		t.Errorf("Redis holds %d keys, want 404", len(keys))
	}
	for _, key := range keys {
		if client.PTTL(ctx, key).Val() <= 0 || strings.Contains(key+client.Dump(ctx, key).Val(), "alice") {
			t.Errorf("%q does not expire, or holds the client's key", key)
		}
		if n := client.ZCard(ctx, key).Val(); n > 5 {
			t.Errorf("a log of 5 has %d members", n)
		}
	}
}
