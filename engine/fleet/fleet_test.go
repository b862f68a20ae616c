package fleet_test

import (
	"errors"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/internal/logtest"
)

// silentServer returns the address of a socket that takes connections and never answers.
func silentServer(t *testing.T) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l.Addr().String()
}

func loneNode(t *testing.T, opts ...fleet.Option) *fleet.Node {
	t.Helper()
	client := redis.NewClient(&redis.Options{Network: "unix", Addr: t.TempDir() + "/absent"})
	t.Cleanup(func() { _ = client.Close() })
	return newNode(t, client, opts...)
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one about %q", err, text)
	}
}

func TestNewRefuses(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: silentServer(t)})
	defer client.Close()
	_, err := fleet.NewNode(nil, 3)
	wantError(t, err, "client is nil")
	_, err = fleet.NewNode(client, 0)
	wantError(t, err, "number of nodes")
	_, err = fleet.NewNode(client, 3, fleet.WithTimeout(0))
	wantError(t, err, "timeout")

	node := loneNode(t)
	for text, limit := range map[string]engine.Limit{
		"whole microseconds": {Algorithm: engine.FixedWindow, Rate: 1, Per: time.Second / 3},
		"10^9":               {Rate: 999_999_999_989, Per: time.Hour},
		"Rate is 0":          {Per: time.Second},
	} {
		_, err := node.NewLimiter("api", limit)
		wantError(t, err, text)
	}
	_, err = node.NewLimiter("api", engine.Limit{Rate: 1, Per: time.Second}, fleet.WithMaxKeys(-1))
	wantError(t, err, "-1")

	l := newLimiter(t, node, engine.Limit{Algorithm: engine.FixedWindow, Rate: 1, Per: time.Second})
	for _, limit := range []engine.Limit{{Rate: 1, Per: time.Second}, {Algorithm: engine.FixedWindow, Rate: 1, Per: time.Hour}} {
		if err := l.SetLimit(limit); !errors.Is(err, engine.ErrIncompatible) {
			t.Errorf("SetLimit(%v) = %v", limit, err)
		}
	}
	_ = node.Close()
	_, err = node.NewLimiter("api", engine.Limit{Rate: 1, Per: time.Second})
	wantError(t, err, "closed")
}

// The clients here would wait for ever, so a test that ends has shown that the timeout holds.
func TestSilentRedisMeansTheShare(t *testing.T) {
	addr := silentServer(t)
	for name, client := range map[string]redis.UniversalClient{
		"plain":   redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: -1}),
		"cluster": redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{addr}, ReadTimeout: -1}),
	} {
		t.Run(name, func(t *testing.T) {
			defer client.Close()
			var log logtest.Buffer
			node := newNode(t, client, fleet.WithTimeout(10*time.Millisecond), logTo(&log))
			for _, a := range sharedAlgorithms {
				l := newLimiter(t, node, engine.Limit{Algorithm: a, Rate: 10, Per: year})
				if got := race(64, "key", l); got != 4 {
					t.Errorf("%v: admitted %d, want a third of 10 rounded up", a, got)
				}
				eventually(t, "the silence is an outage", func() bool { return l.Stats().Degraded })
				before := l.Stats()
				race(100, "other", l)
				after := l.Stats()
				if !after.Degraded || after.Outages != 1 || after.LocalDecisions != 164 || after.RedisCalls != before.RedisCalls {
					t.Errorf("%v: %+v, then %+v", a, before, after)
				}
			}
			if got := strings.Count(log.String(), "\n"); got != 1 {
				t.Errorf("%d lines were logged", got)
			}
		})
	}
}

func TestVerbsDuringAnOutage(t *testing.T) {
	l := newLimiter(t, loneNode(t), engine.Limit{Rate: 30, Per: year})
	hold, d := l.TakeRefundable("key", 4)
	if !d.Allowed || d.Remaining != 6 {
		t.Errorf("first call: %+v", d)
	}
	hold.Settle(1)
	hold.Settle(0)
	if d := l.Peek("key", 9); !d.Allowed || d.Remaining != 9 {
		t.Errorf("after a refund and its repeat: %+v", d)
	}
	if d := l.Take("key", 11); d.Allowed || d.RetryAfter > year/10 {
		t.Errorf("a cost above the share, on a key that is not idle: %+v", d)
	}
	for _, cost := range []int64{-1, 31} {
		if d := l.Take("key", cost); d.Allowed || d.RetryAfter != engine.Never || d.Remaining != 9 {
			t.Errorf("cost %d: %+v", cost, d)
		}
	}
	wantError(t, l.Reset("key"), "Redis is unavailable")
	if err := l.SetLimit(engine.Limit{Rate: 60, Per: year}); err != nil {
		t.Fatal(err)
	}
	if d := l.Take("key", 0); !d.Allowed || d.Remaining != 19 {
		t.Errorf("after doubling the limit: %+v", d)
	}
}

func TestFloodDuringAnOutageIsBounded(t *testing.T) {
	l := newLimiter(t, loneNode(t), engine.Limit{Rate: 9, Per: year}, fleet.WithMaxKeys(1000))
	race(3, "offender", l)
	for i := range 20_000 {
		l.Allow(strconv.Itoa(i))
	}
	if l.Allow("offender") || l.Stats().Keys != 1000 {
		t.Errorf("the flood pardoned the offender or was not capped: %+v", l.Stats())
	}
}

func TestOnlyUsersOfSharedLimitsCompileRedis(t *testing.T) {
	const module = "github.com/weir/weir/"
	for pkg, want := range map[string]struct{ redis, fasthttp bool }{
		"engine":             {},
		"server/rules":       {},
		"server/httplimit":   {},
		"server/fastlimit":   {fasthttp: true},
		"server/sharedlimit": {redis: true},
	} {
		out, err := exec.Command("go", "list", "-deps", module+pkg).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		if strings.Contains(string(out), "redis") != want.redis || strings.Contains(string(out), "fasthttp") != want.fasthttp {
			t.Errorf("%s should compile %+v, but depends on:\n%s", pkg, want, out)
		}
	}
}
