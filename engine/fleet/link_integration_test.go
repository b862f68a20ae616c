//go:build integration

package fleet_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/internal/logtest"
	"github.com/weir/weir/internal/redistest"
)

const (
	defaultTimeout = 150 * time.Millisecond
	rejoinWithin   = 5 * time.Second
	linkedRate     = 30
)

// A linked is one limiter on one of three nodes. Its limit is too small for leases, so every
// admission asks Redis.
type linked struct {
	*fleet.Limiter
	t    *testing.T
	log  logtest.Buffer
	keys atomic.Int64
}

// join takes over the client, and waits until the node shares.
func join(t *testing.T, client redis.UniversalClient, timeout time.Duration) *linked {
	t.Helper()
	l := startLinked(t, client, timeout)
	l.awaitSharing()
	return l
}

func startLinked(t *testing.T, client redis.UniversalClient, timeout time.Duration) *linked {
	t.Cleanup(func() { _ = client.Close() })
	l := &linked{t: t}
	l.Limiter = newLimiter(t, newNode(t, client, fleet.WithTimeout(timeout), logTo(&l.log)), engine.Limit{Rate: linkedRate, Per: year})
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%+v; the node logged:\n%s", l.Stats(), l.log.String())
		}
	})
	return l
}

func (l *linked) newKey() string { return "key" + strconv.FormatInt(l.keys.Add(1), 10) }

// shares spends one unit of a new key, and reports whether the answer came from Redis.
func (l *linked) shares(key string) bool { return l.Take(key, 1).Remaining == linkedRate-1 }

// awaitSharing returns how long it took until 20 new keys at once were all decided by Redis. On a
// Cluster they reach every shard.
func (l *linked) awaitSharing() time.Duration {
	l.t.Helper()
	start := time.Now()
	eventually(l.t, "the node shares", func() bool { return l.countShared(20) == 20 && !l.Stats().Degraded })
	return time.Since(start)
}

func (l *linked) countShared(callers int) int {
	var shared atomic.Int64
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			if l.shares(l.newKey()) {
				shared.Add(1)
			}
		})
	}
	wg.Wait()
	return int(shared.Load())
}

func (l *linked) awaitOutage() {
	l.t.Helper()
	eventually(l.t, "the node sees an outage", func() bool { l.countShared(20); return l.Stats().Degraded })
}

func (l *linked) wantRejoin() {
	l.t.Helper()
	took := l.awaitSharing()
	if l.t.Logf("rejoined in %v", took.Round(time.Millisecond)); took > rejoinWithin {
		l.t.Errorf("that is beyond %v", rejoinWithin)
	}
}

func (l *linked) wantOutages(want int64) {
	l.t.Helper()
	if got := l.Stats().Outages; got != want {
		l.t.Errorf("%d outages, want %d", got, want)
	}
}

func (l *linked) awaitLog(text string) {
	l.t.Helper()
	eventually(l.t, "the log says "+text, func() bool { l.countShared(1); return strings.Contains(l.log.String(), text) })
}

func clientBehind(relay *redistest.Relay, server *redistest.Server) *redis.Client {
	o := server.Options()
	o.Addr = relay.Addr
	return redis.NewClient(o)
}

func TestIntegrationHealthyRedisIsNoOutage(t *testing.T) {
	for name, setup := range map[string]func(testing.TB) redistest.Setup{
		"plain":  func(testing.TB) redistest.Setup { return redistest.Setup{} },
		"TLS":    func(t testing.TB) redistest.Setup { return redistest.Setup{TLS: redistest.NewAuthority(t)} },
		"Valkey": redistest.Valkey,
	} {
		for _, distance := range []time.Duration{0, 5 * time.Millisecond, 100 * time.Millisecond} {
			if name != "plain" && distance == 5*time.Millisecond {
				continue
			}
			t.Run(name+" at "+distance.String(), func(t *testing.T) {
				server := setup(t).Start(t)
				l := join(t, clientBehind(redistest.StartRelay(t, server.Addr, distance), server), defaultTimeout)
				var calls, shared atomic.Int64
				var wg sync.WaitGroup
				end := time.Now().Add(1500 * time.Millisecond) // longer than lateness must last to be an outage
				for range 1000 {
					wg.Go(func() {
						for time.Now().Before(end) {
							if calls.Add(1); l.shares(l.newKey()) {
								shared.Add(1)
							}
						}
					})
				}
				wg.Wait()
				l.wantOutages(0)
				// A starved machine makes some calls late, which is no fault.
				if t.Logf("Redis decided %d of %d calls", shared.Load(), calls.Load()); shared.Load() < calls.Load()/2 {
					t.Error("that is under half")
				}
			})
		}
	}
}

func TestIntegrationDistantRedisIsJoined(t *testing.T) {
	t.Parallel()
	server := redistest.Setup{TLS: redistest.NewAuthority(t)}.Start(t)
	o := server.Options()
	// One round trip is most of the timeout, and the handshake takes six.
	o.Addr, o.DB = redistest.StartRelay(t, server.Addr, 280*time.Millisecond).Addr, 1
	join(t, redis.NewClient(o), 400*time.Millisecond).wantOutages(0)
}

func TestIntegrationClosedConnectionsAreNoOutage(t *testing.T) {
	t.Parallel()
	server := redistest.Setup{TLS: redistest.NewAuthority(t)}.Start(t, "--timeout", "1")
	l := join(t, server.Client(), 5*time.Second)
	time.Sleep(3 * time.Second)
	server.Await("age=3", "client", "list") // heartbeats have kept it open
	for range 5 {
		server.Await("", "client", "kill", "type", "normal")
		time.Sleep(100 * time.Millisecond)
		if got := l.countShared(20); got != 20 {
			t.Errorf("Redis decided %d of 20 calls", got)
		}
	}
	l.wantOutages(0)
}

func TestIntegrationSlowCallsBecomeAnOutageOnlyIfTheyLast(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	relay := redistest.StartRelay(t, server.Addr, 0)
	l := join(t, clientBehind(relay, server), defaultTimeout)
	relay.Freeze()
	d := l.Take("slow", 1)
	relay.Thaw()
	if !d.Allowed || d.Remaining != linkedRate/3-1 {
		t.Errorf("a slow call got %+v, and not the node's share", d)
	}
	time.Sleep(1500 * time.Millisecond)
	l.wantOutages(0)

	relay.SetRoundTrip(220 * time.Millisecond)
	l.awaitOutage()
	time.Sleep(1500 * time.Millisecond)
	relay.SetRoundTrip(0)
	l.wantRejoin()
	l.wantOutages(1)
}

// lossyConn hangs up instead of delivering the reply to the next script, once lose is set.
type lossyConn struct {
	net.Conn
	lose   *atomic.Bool
	losing atomic.Bool
}

func (c *lossyConn) Write(p []byte) (int, error) {
	if strings.Contains(strings.ToUpper(string(p)), "WEIR:{") && c.lose.Swap(false) {
		c.losing.Store(true)
	}
	return c.Conn.Write(p)
}

func (c *lossyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.losing.Load() {
		return 0, errors.Join(io.EOF, c.Close())
	}
	return n, err
}

// hidden is a user's type that shows no options, so that calls go through it.
type hidden struct{ redis.UniversalClient }

func TestIntegrationLostReplyIsNotRetried(t *testing.T) {
	t.Parallel()
	var lose atomic.Bool
	dial := func(_ context.Context, network, addr string) (net.Conn, error) {
		conn, err := net.Dial(network, addr)
		return &lossyConn{Conn: conn, lose: &lose}, err
	}
	for _, wrap := range []func(*redis.Options) redis.UniversalClient{
		func(o *redis.Options) redis.UniversalClient { return redis.NewClient(o) },
		func(o *redis.Options) redis.UniversalClient { return hidden{redis.NewClient(o)} },
		func(o *redis.Options) redis.UniversalClient {
			return redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"one": o.Addr}, Dialer: o.Dialer})
		},
	} {
		client := wrap(&redis.Options{Addr: redistest.Start(t).Addr, Dialer: dial})
		l := join(t, client, 5*time.Second)
		lose.Store(true)
		if l.shares("key") {
			t.Fatalf("%T: no reply was lost", client)
		}
		time.Sleep(600 * time.Millisecond)
		if used := linkedRate - l.Peek("key", 1).Remaining; used != 1 {
			t.Errorf("%T: Redis counts %d units", client, used)
		}
		l.wantOutages(0)
	}
}
