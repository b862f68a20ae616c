//go:build integration

package sharedlimit

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/internal/testproc"
)

const planRules = `redis: %q
nodes: 3
%s
limits:
  tokens:  {rate: 1/day, burst: 20000, shared: true}
  login:   {rate: 5/15min, algorithm: sliding-log, ban: 1h, shared: true}
  monthly: {rate: 1200/month, shared: true}
  streams: {concurrent: 4, shared: true}
`

// A balancer sends each call to the next of three daemons, and on to another if that one is dead.
type balancer struct {
	*testing.T
	daemons []*testproc.Daemon
	client  *http.Client
	next    atomic.Int64
}

func newBalancer(t *testing.T, url, settings string) *balancer {
	b := &balancer{T: t, client: &http.Client{Timeout: testproc.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
	t.Cleanup(b.client.CloseIdleConnections)
	file := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(file, fmt.Appendf(nil, planRules, url, settings), 0o600); err != nil {
		t.Fatal(err)
	}
	for range 3 {
		b.daemons = append(b.daemons, testproc.Serve(t, "--config", file, "--state", "off"))
	}
	return b
}

type reply struct {
	status int
	lost   int64 // earlier tries that a daemon may have acted on

	ID, Message      string
	Allowed, Settled bool
	Used, RetryAfter int64
}

// banned tells a ban of an hour from a wait of at most 15 minutes.
func (r reply) banned() bool { return r.RetryAfter > 20*60 }

// call fails the test on any answer but a verdict.
func (b *balancer) call(format string, args ...any) (r reply) {
	for try, first := int64(0), b.next.Add(1); try < 3; try++ {
		resp, err := b.client.Post(fmt.Sprintf("http://%s/v1/", b.daemons[(first+try)%3].Addr)+fmt.Sprintf(format, args...), "", nil)
		if err == nil {
			r.status, err = resp.StatusCode, json.NewDecoder(resp.Body).Decode(&r)
			_ = resp.Body.Close()
		}
		if err == nil {
			break
		} else if !strings.Contains(err.Error(), "connection refused") {
			r.lost++
		}
	}
	if r.status != http.StatusOK && r.status != http.StatusTooManyRequests {
		b.Errorf("%s: %+v", fmt.Sprintf(format, args...), r)
	}
	return r
}

// login reserves a try, and gives it back if the password was right.
func (b *balancer) login(user string, failures int) reply {
	r := b.call("reserve?limit=login&key=%s", user)
	if r.Allowed {
		b.call("settle?id=%s&cost=%d", r.ID, failures)
	}
	return r
}

func TestIntegrationUnlimitedReservationSettlesAnywhere(t *testing.T) {
	b := newBalancer(t, "redis://"+redistest.Start(t).Addr, "redis_timeout: 10s")
	id := b.call("reserve?limit=monthly&key=k&cost=5000&rate=unlimited").ID
	b.call("renew?id=%s&ttl=1h", id)
	if r := b.call("settle?id=%s&cost=9000", id); !r.Settled {
		t.Errorf("another daemon answered %+v", r)
	}
}

func TestIntegrationPlansBehindABalancer(t *testing.T) {
	b := newBalancer(t, "redis://"+redistest.Start(t).Addr, "redis_timeout: 10s")
	abandoned, renewed := b.call("reserve?limit=streams&key=idle&cost=3&ttl=2s"), b.call("reserve?limit=streams&key=idle&ttl=2s")
	b.call("renew?id=%s&ttl=1h", renewed.ID)

	// Each job has eight workers, who do a quarter of it before a daemon is killed.
	var begun, done sync.WaitGroup
	job := func(rounds int, work func(*rand.Rand)) {
		for seed := range uint64(8) {
			begun.Add(1)
			done.Go(func() {
				rng := rand.New(rand.NewPCG(seed, 1))
				for i := range rounds {
					if work(rng); i == rounds/4 {
						begun.Done()
					}
				}
			})
		}
	}
	var tokens, lostEstimates, quota, lostQuota, inFlight, mostInFlight, streams, logins atomic.Int64
	job(100, func(rng *rand.Rand) {
		r := b.call("reserve?limit=tokens&key=acme&cost=400")
		if lostEstimates.Add(400 * r.lost); r.Allowed {
			cost := 1 + rng.Int64N(100)
			tokens.Add(cost)
			if first, again := b.call("settle?id=%s&cost=%d", r.ID, cost), b.call("settle?id=%s&cost=0", r.ID); !first.Settled && first.lost == 0 || again.Settled {
				t.Errorf("settling got %+v, and then %+v", first, again)
			}
		}
	})
	job(200, func(*rand.Rand) {
		r := b.call("take?limit=monthly&key=acme")
		if lostQuota.Add(r.lost); r.Allowed {
			quota.Add(1)
		}
	})
	job(100, func(*rand.Rand) {
		if r := b.call("reserve?limit=streams&key=acme&ttl=1min"); r.Allowed {
			streams.Add(1)
			if n := inFlight.Add(1); n > mostInFlight.Load() {
				mostInFlight.Store(n)
			}
			time.Sleep(5 * time.Millisecond)
			inFlight.Add(-1)
			b.call("settle?id=%s", r.ID)
		}
	})
	job(100, func(*rand.Rand) {
		if r := b.login("alice", 0); r.banned() {
			t.Errorf("correct logins were banned: %+v", r)
		} else if r.Allowed {
			logins.Add(1)
		}
	})
	begun.Wait()
	b.daemons[0].Kill()
	done.Wait()

	// The bucket refills less than a unit meanwhile.
	used, spent, lost := b.call("usage?limit=tokens&key=acme").Used, tokens.Load(), lostEstimates.Load()
	if used < spent || used > spent+lost || used > 20_000 || used < 20_000-8*400 {
		t.Errorf("%d tokens were spent and %d lost, and %d are counted", spent, lost, used)
	}
	// The dead daemon's lease is lost. The others' go back within a second and a quarter.
	for deadline := time.Now().Add(2500 * time.Millisecond); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if b.call("take?limit=monthly&key=acme").Allowed {
			quota.Add(1)
		}
	}
	if got := quota.Load(); got > 1200 || got < 1200-1200/6-lostQuota.Load() {
		t.Errorf("a quota of 1200 admitted %d", got)
	}
	if mostInFlight.Load() > 4 || streams.Load() < 8 || logins.Load() < 20 {
		t.Errorf("%d of %d streams were in flight at once, and %d logins passed", mostInFlight.Load(), streams.Load(), logins.Load())
	}
	if got := b.call("usage?limit=streams&key=idle").Used; !abandoned.Allowed || got != 1 {
		t.Errorf("%d places are held, want only the one that was renewed", got)
	}

	for i := range 6 {
		if r := b.login("mallory", 1); r.Allowed != (i < 5) || r.banned() != (i == 5) {
			t.Errorf("failure %d got %+v", i+1, r)
		}
	}
	for _, d := range b.daemons[1:] {
		d.Await("the ban to arrive", func() bool { return d.Metric("weir_banned_keys", `limit="login"`) == 1 })
	}
	t.Logf("tokens: %d counted, %d spent; quota: %d; streams: %d, at most %d at once; logins: %d", used, spent, quota.Load(), streams.Load(), mostInFlight.Load(), logins.Load())
}

func TestIntegrationPlansWhileRedisFails(t *testing.T) {
	type fault struct {
		url        string
		begin, end func()
	}
	single := func(begin, end func(*redistest.Server)) func(*testing.T) fault {
		return func(t *testing.T) fault {
			s := redistest.Start(t)
			return fault{"redis://" + s.Addr, func() { begin(s) }, func() { end(s) }}
		}
	}
	maxMemory := func(value string) func(*redistest.Server) {
		return func(s *redistest.Server) { s.Await("OK", "config", "set", "maxmemory", value) }
	}
	for name, start := range map[string]func(*testing.T) fault{
		"killed": single((*redistest.Server).Kill, (*redistest.Server).Restart),
		"frozen": single((*redistest.Server).Pause, (*redistest.Server).Resume),
		"full":   single(maxMemory("1"), maxMemory("0")),
		"failed over": func(t *testing.T) fault {
			w := redistest.Setup{}.StartSentinels(t)
			return fault{"redis://" + w.Sentinels[0].Addr + "?master_name=main", w.Primary.Kill, func() {}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t)
			b := newBalancer(t, f.url, "")
			b.awaitShared()
			for range 3 {
				b.call("charge?limit=monthly&key=spent&cost=1200")
			}
			time.Sleep(1500 * time.Millisecond) // long enough for the nodes to drop the key's entry

			var failing atomic.Bool
			failing.Store(true)
			var wg sync.WaitGroup
			repeat := func(f func()) {
				wg.Go(func() {
					for ; failing.Load(); time.Sleep(10 * time.Millisecond) {
						f()
					}
				})
			}
			var pardons, bans atomic.Int64
			repeat(func() {
				if b.call("take?limit=monthly&key=spent").Allowed {
					pardons.Add(1)
				}
			})
			for range 3 {
				repeat(func() {
					if b.login("alice", 0).banned() {
						bans.Add(1)
					}
				})
			}
			repeat(func() {
				if r := b.call("reserve?limit=streams&key=acme&ttl=1s"); r.Allowed {
					b.call("renew?id=%s&ttl=1s", r.ID)
				}
			})
			f.begin()
			time.Sleep(2500 * time.Millisecond)
			pardoned := pardons.Load() // an empty Redis, once it is back, knows no better
			f.end()
			b.awaitShared()
			time.Sleep(time.Second)
			failing.Store(false)
			if wg.Wait(); pardoned+bans.Load() > 0 {
				t.Errorf("a spent key passed %d times, and correct logins were banned %d times", pardoned, bans.Load())
			}
		})
	}
}

// awaitShared returns once every daemon decides by Redis.
func (b *balancer) awaitShared() {
	local := func() (sum float64) {
		for _, d := range b.daemons {
			sum += d.Metric("weir_shared_local_decisions_total", `limit="tokens"`)
		}
		return sum
	}
	b.daemons[0].Await("the daemons to share their limits", func() bool {
		before := local()
		for range 12 {
			b.call("charge?limit=tokens&key=probe")
		}
		return local() == before
	})
}
