package fleet_test

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/internal/logtest"
)

func TestMain(m *testing.M) {
	logging.Disable()
	goleak.VerifyTestMain(m)
}

var sharedAlgorithms = []engine.Algorithm{engine.TokenBucket, engine.FixedWindow, engine.SlidingLog, engine.SlidingCounter}

// year is a period whose window is all but certain not to turn during a test.
const year = 365 * 24 * time.Hour

// newNode returns one of three nodes. Unless opts say otherwise it is silent, and so patient that
// a busy machine does not look like an outage.
func newNode(t testing.TB, client redis.UniversalClient, opts ...fleet.Option) *fleet.Node {
	t.Helper()
	defaults := []fleet.Option{fleet.WithTimeout(30 * time.Second), fleet.WithLogger(slog.New(slog.DiscardHandler))}
	node, err := fleet.NewNode(client, 3, append(defaults, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = node.Close() })
	return node
}

func newLimiter(t testing.TB, node *fleet.Node, limit engine.Limit, opts ...fleet.LimiterOption) *fleet.Limiter {
	t.Helper()
	l, err := node.NewLimiter(t.Name(), limit, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// race makes each call from its own goroutine, going round the limiters, and counts admissions.
func race(calls int, key string, limiters ...*fleet.Limiter) int64 {
	var allowed atomic.Int64
	var wg sync.WaitGroup
	start := make(chan struct{})
	for i := range calls {
		wg.Go(func() {
			<-start
			if limiters[i%len(limiters)].Allow(key) {
				allowed.Add(1)
			}
		})
	}
	close(start)
	wg.Wait()
	return allowed.Load()
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func logTo(log *logtest.Buffer) fleet.Option {
	return fleet.WithLogger(slog.New(slog.NewTextHandler(log, nil)))
}
