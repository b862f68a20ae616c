//go:build integration

package fleet_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/internal/view"
)

func clusterClient(t *testing.T, servers []*redistest.Server) *redis.ClusterClient {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{servers[0].Addr}})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// A trio is one limit on three nodes.
type trio []*fleet.Limiter

func newTrio(t *testing.T, client redis.UniversalClient, limit engine.Limit, opts ...fleet.Option) (nodes trio) {
	for range 3 {
		nodes = append(nodes, newLimiter(t, newNode(t, client, opts...), limit))
	}
	return nodes
}

func (nodes trio) redisCalls() (sum int64) {
	for _, l := range nodes {
		sum += l.Stats().RedisCalls
	}
	return sum
}

func spend(t *testing.T, l *fleet.Limiter, key string, calls int) {
	t.Helper()
	for i := range calls {
		if !l.Allow(key) {
			t.Fatalf("call %d of %d was denied", i+1, calls)
		}
	}
}

// lease spends on the key until the first node holds a lease, and returns what it spent.
func (nodes trio) lease(t *testing.T, key string) (spent int64) {
	t.Helper()
	capacity := nodes[0].Limit().Capacity()
	for spent == 0 || nodes[1].Peek(key, 1).Remaining > capacity-spent-10 {
		spend(t, nodes[0], key, 10)
		spent += 10
	}
	return spent
}

func TestIntegrationSharing(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]func(*testing.T) redis.UniversalClient{
		"single":  func(t *testing.T) redis.UniversalClient { return redistest.Start(t).Client() },
		"cluster": func(t *testing.T) redis.UniversalClient { return clusterClient(t, redistest.StartCluster(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := connect(t)
			run := func(name string, limit engine.Limit, test func(*testing.T, trio)) {
				t.Run(fmt.Sprint(limit.Algorithm, " ", name), func(t *testing.T) { test(t, newTrio(t, client, limit)) })
			}
			for _, a := range sharedAlgorithms {
				small, large := engine.Limit{Algorithm: a, Rate: 5, Per: year}, engine.Limit{Algorithm: a, Rate: 6000, Per: year}
				run("small limits are exact", small, smallLimitsAreExact)
				run("decisions", small, decisionsMatchTheEngine)
				run("receipts and resets", small, receiptsAndResets)
				run("a key seen once", large, oneRoundTripForAKeySeenOnce)
				run("nothing is lost or minted", large, budgetIsConserved)
				if a != engine.SlidingLog {
					run("leases go back", large, leasesGoBack)
					run("a changed limit", large, limitChangesUnderALease)
				}
			}
			run("leases end with the window", engine.Limit{Algorithm: engine.FixedWindow, Rate: 6000, Per: 200 * time.Millisecond}, leasesEndWithTheWindow)
			run("abuse", engine.Limit{Rate: 1000, Per: time.Second}, abuseIsCheap)
		})
	}
}

func smallLimitsAreExact(t *testing.T, nodes trio) {
	const keys, callers = 20, 150
	for i := range keys {
		if got := race(callers, strconv.Itoa(i), nodes...); got != 5 {
			t.Fatalf("admitted %d of 5", got)
		}
	}
	if got := nodes.redisCalls(); got > keys*callers/5 {
		t.Errorf("%d callers made %d calls to Redis", keys*callers, got)
	}
}

func decisionsMatchTheEngine(t *testing.T, nodes trio) {
	local, err := engine.New(nodes[0].Limit())
	if err != nil {
		t.Fatal(err)
	}
	defer local.Close()
	key := strings.Repeat("long", 100)
	for i, cost := range []int64{6, 0, 2, -1, 2, 2, 3, 1, 1, 1, 1, 4, 0} {
		for _, verb := range []struct {
			shared, local func(string, int64) engine.Decision
		}{{nodes[0].Peek, local.Peek}, {nodes[0].Take, local.Take}} {
			got, want := verb.shared(key, cost), verb.local(key, cost)
			if got.Allowed != want.Allowed || got.Remaining != want.Remaining ||
				(got.RetryAfter-want.RetryAfter).Abs() > time.Minute || (got.ResetAfter-want.ResetAfter).Abs() > time.Minute {
				t.Errorf("call %d, cost %d: got %+v, want %+v", i, cost, got, want)
			}
		}
	}
	buffer := []byte("aaaa")
	reused := view.String(buffer)
	nodes[0].Take(reused, 5)
	copy(buffer, "bbbb")
	if !nodes[0].Allow(reused) || nodes[0].Allow("aaaa") || !nodes[0].Allow("") {
		t.Error("keys were confused")
	}
}

func receiptsAndResets(t *testing.T, nodes trio) {
	hold, _ := nodes[0].TakeRefundable("key", 3)
	spend(t, nodes[1], "key", 2)
	inert, d := nodes[0].TakeRefundable("key", 1)
	if inert.Settle(0); d.Allowed {
		t.Fatal("a sixth unit was admitted")
	}
	if _, denied := nodes[2].Recall("key", 1); denied {
		t.Error("a node recalls a key that it has not seen")
	}
	eventually(t, "the denial is recalled", func() bool {
		nodes[0].Allow("key")
		d, denied := nodes[0].Recall("key", 1)
		return denied && d.RetryAfter > 0
	})
	hold.Settle(0)
	hold.Settle(0)
	if got := race(10, "key", nodes[0], nodes[2]); got != 3 {
		t.Errorf("admitted %d after a refund of 3", got)
	}
	if err := nodes[0].Reset("key"); err != nil {
		t.Fatal(err)
	}
	spend(t, nodes[0], "key", 1)
	eventually(t, "the other node forgets its denial", func() bool { return nodes[2].Take("key", 4).Allowed })
}

func oneRoundTripForAKeySeenOnce(t *testing.T, nodes trio) {
	l := nodes[0]
	for i := range 500 {
		spend(t, l, strconv.Itoa(i), 1)
	}
	eventually(t, "the keys are dropped", func() bool { return l.Stats().Keys == 0 })
	if got := l.Stats().RedisCalls; got != 500 {
		t.Errorf("500 keys cost %d calls", got)
	}
}

func budgetIsConserved(t *testing.T, nodes trio) {
	var kept atomic.Int64
	var wg sync.WaitGroup
	for g := range 12 {
		wg.Go(func() {
			for i := range 150 {
				cost := int64(1 + (g+i)%3)
				hold, d := nodes[g%3].TakeRefundable("key", cost)
				if !d.Allowed {
					continue
				}
				if kept.Add(cost); i%4 == 0 {
					hold.Settle(0)
					kept.Add(-cost)
				}
			}
		})
	}
	wg.Wait()
	for _, l := range nodes {
		_ = l.Close()
	}
	// A closed limiter holds no lease, so this is Redis's own count. A bucket keeps back what it
	// cannot prove is unrefilled, a fraction of a unit for each refund.
	if got, want := nodes[0].Peek("key", 1).Remaining, 6000-kept.Load(); got > want || got < want-1 {
		t.Errorf("%d units remain, want %d", got, want)
	}
}

func leasesGoBack(t *testing.T, nodes trio) {
	free := func(key string) int64 { return nodes[1].Peek(key, 1).Remaining }
	lapsing := nodes.lease(t, "lapses")
	eventually(t, "the lease goes back", func() bool { return free("lapses") == 6000-lapsing })

	spent := nodes.lease(t, "closes")
	_ = nodes[0].Close()
	if got := free("closes"); got != 6000-spent {
		t.Errorf("%d units remain after Close, want %d", got, 6000-spent)
	}
}

// Callers queue behind a key's round trip, and are answered from its lease just as Close looks for it.
func TestIntegrationCloseAmongCallersLosesNothing(t *testing.T) {
	t.Parallel()
	node := newNode(t, redistest.Start(t).Client())
	limit := engine.Limit{Algorithm: engine.FixedWindow, Rate: 1_000_000, Per: year}
	for round := range 500 {
		l, key := newLimiter(t, node, limit), strconv.Itoa(round)
		var spent atomic.Int64
		var closing atomic.Bool
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				for !closing.Load() && l.Allow(key) {
					if spent.Add(1) == int64(20+round%50) {
						closing.Store(true)
						_ = l.Close()
					}
				}
			})
		}
		wg.Wait()
		if got, want := l.Peek(key, 1).Remaining, limit.Rate-spent.Load(); got != want {
			t.Fatalf("round %d: %d units remain, want %d", round, got, want)
		}
	}
}

func limitChangesUnderALease(t *testing.T, nodes trio) {
	spent := nodes.lease(t, "key")
	limit := nodes[0].Limit()
	limit.Rate = spent
	if err := nodes[0].SetLimit(limit); err != nil {
		t.Fatal(err)
	}
	if nodes[0].Allow("key") {
		t.Error("the lease outlived the limit")
	}
	limit.Rate = 100_000
	if err := nodes[0].SetLimit(limit); err != nil {
		t.Fatal(err)
	}
	if d := nodes[0].Take("key", 1); !d.Allowed || d.Remaining != limit.Rate-spent-1 {
		t.Errorf("after %d units and a raise: %+v", spent, d)
	}
}

// Redis shares this machine's clock, so a call that starts and ends in one window was decided in it.
func leasesEndWithTheWindow(t *testing.T, nodes trio) {
	limit := nodes[0].Limit()
	window := func() int64 { return time.Now().UnixNano() / int64(limit.Per) }
	admitted, full := map[int64]int64{}, 0
	for first := window(); full < 3 && window() < first+100; {
		// The first node ends each window with a lease; the second spends all that Redis has.
		w := window()
		for i := range 1000 {
			if nodes[0].Allow("key") && window() == w {
				admitted[w]++
			}
			if i == 500 && w%2 == 0 {
				time.Sleep(limit.Per - time.Duration(time.Now().UnixNano()%int64(limit.Per)))
				w = window()
			}
		}
		for window() == w {
			if nodes[1].Allow("key") && window() == w {
				admitted[w]++
			}
			if nodes[0].Allow("key") && window() == w {
				admitted[w]++
			}
		}
		if admitted[w] > limit.Rate {
			t.Fatalf("a window admitted %d", admitted[w])
		} else if admitted[w] == limit.Rate {
			full++
		}
	}
	if full < 3 {
		t.Errorf("too few windows were filled: %v", admitted)
	}
}

func abuseIsCheap(t *testing.T, nodes trio) {
	var calls, admitted int64
	start := time.Now()
	for ; time.Since(start) < time.Second || calls < 200_000; calls++ {
		d := nodes[calls%3].Take("key", 1)
		if d.Allowed {
			admitted++
		} else if d.RetryAfter <= 0 || d.RetryAfter > 100*time.Millisecond || d.Remaining != 0 {
			t.Fatalf("denied with %+v", d)
		}
	}
	if most := 1000 + time.Since(start).Milliseconds(); admitted > most || admitted <= 1000 {
		t.Errorf("admitted %d, want more than the burst and at most %d", admitted, most)
	}
	if got, most := nodes.redisCalls(), 100+time.Since(start).Milliseconds()/5; got > most {
		t.Errorf("%d decisions cost %d calls to Redis, want at most %d", calls, got, most)
	}
}
