//go:build integration

package ledger

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/redistest"
)

// A rig runs the real scripts on one key, at times of the test's choosing. Those lie in the
// future, so that the key outlasts the test.
type rig struct {
	*testing.T
	client redis.UniversalClient
	ledger *Redis
	key    string
	params *Params
	now    time.Time
}

func newRig(t *testing.T, client redis.UniversalClient, limit engine.Limit) *rig {
	r := &rig{T: t, client: client, key: new(Namespace).Key(t.Name()), now: time.Now().Add(48 * time.Hour).Truncate(24 * time.Hour)}
	r.ledger = NewRedis(client, time.Minute)
	t.Cleanup(func() { _ = r.ledger.Close() })
	r.setLimit(limit)
	return r
}

func (r *rig) setLimit(limit engine.Limit) {
	params, err := NewParams(limit)
	if err != nil {
		r.Fatal(err)
	}
	params.script = newScript(strings.Replace(params.script.source,
		"redis.call('TIME')", "redis.call('HMGET', key .. ':clock', 's', 'us')", 1))
	r.params = params
}

func (r *rig) advance(d time.Duration) { r.now = r.now.Add(d) }

func (r *rig) run(c Call) Reply {
	r.Helper()
	if err := r.client.HSet(r.Context(), r.key+":clock", "s", r.now.Unix(), "us", r.now.Nanosecond()/1000).Err(); err != nil {
		r.Fatal(err)
	}
	c.Key, c.Params = r.key, r.params
	if r.ledger.Run(time.Now().Add(time.Minute), &c); c.Err != nil {
		r.Fatal(c.Err)
	}
	return c.Reply
}

func (r *rig) take(cost int64) Grant {
	r.Helper()
	reply := r.run(Call{Costs: []int64{cost}})
	if reply.Free < cost {
		r.Fatalf("%d was refused with %d free", cost, reply.Free)
	}
	return Grant{cost, reply.Receipt}
}

func (r *rig) wantFree(want int64, refunds ...Grant) {
	r.Helper()
	if got := r.run(Call{Refunds: refunds}).Free; got != want {
		r.Errorf("%d units are free, want %d", got, want)
	}
}

func TestIntegrationScripts(t *testing.T) {
	t.Run("single", func(t *testing.T) {
		t.Parallel()
		testScripts(t, redistest.Start(t).Client())
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{redistest.StartCluster(t)[0].Addr}})
		defer client.Close()
		testScripts(t, client)
	})
}

func testScripts(t *testing.T, client redis.UniversalClient) {
	const day = 24 * time.Hour
	for _, limit := range []engine.Limit{
		{Rate: 10, Per: 30 * time.Second}, {Rate: 700, Per: time.Minute, Burst: 3}, {Rate: 1, Per: 30 * day},
		{Rate: 600_000_000, Per: time.Second}, {Rate: 1e12, Per: day}, {Rate: 7, Per: 13 * time.Millisecond, Burst: 50},
		{Algorithm: engine.FixedWindow, Rate: 5, Per: 15 * time.Minute},
		{Algorithm: engine.FixedWindow, Rate: 1e12, Per: 366 * day},
		{Algorithm: engine.SlidingLog, Rate: 5, Per: 15 * time.Minute},
		{Algorithm: engine.SlidingLog, Rate: 1000, Per: 500 * time.Millisecond},
	} {
		t.Run(fmt.Sprint("agrees with the engine ", limit), func(t *testing.T) { agreeWithEngine(newRig(t, client, limit), limit) })
	}
	tenPerSecond := func(a engine.Algorithm) engine.Limit { return engine.Limit{Algorithm: a, Rate: 10, Per: time.Second} }
	t.Run("bucket refunds", func(t *testing.T) { refundAtRandom(newRig(t, client, tenPerSecond(engine.TokenBucket))) })
	for _, a := range []engine.Algorithm{engine.TokenBucket, engine.FixedWindow, engine.SlidingLog} {
		for name, test := range map[string]func(*rig){
			"refund": func(r *rig) {
				r.take(2)
				g := r.take(5)
				r.take(1)
				r.wantFree(5, Grant{3, g.Receipt})
				r.take(5)
				r.wantFree(0)
			},
			"late refund": func(r *rig) {
				g := r.take(10)
				r.advance(time.Second + time.Microsecond)
				r.take(10)
				r.wantFree(0, g)
			},
			"refund after a loss of data": func(r *rig) {
				g := r.take(10)
				client.Del(r.Context(), r.key)
				r.advance(time.Microsecond)
				r.take(10)
				r.wantFree(0, g)
			},
			"clock set back": func(r *rig) {
				r.take(10)
				r.advance(-time.Hour)
				r.wantFree(0)
				r.advance(time.Hour)
				r.wantFree(0)
				r.advance(time.Second)
				r.wantFree(10)
			},
			"changed rate": func(r *rig) {
				r.take(8)
				r.setLimit(engine.Limit{Algorithm: a, Rate: 97, Per: time.Second})
				r.wantFree(89)
				r.setLimit(engine.Limit{Algorithm: a, Rate: 3, Per: time.Second})
				r.wantFree(0)
				r.setLimit(tenPerSecond(a))
				r.wantFree(2)
			},
			"charge": func(r *rig) {
				r.take(8)
				if got := r.run(Call{Charge: 7}); got.Free != 0 || got.Wait < 600*time.Millisecond {
					r.Errorf("after a charge beyond the capacity: %+v", got)
				}
			},
			"several costs": func(r *rig) {
				costs := []int64{6, 7, 5, 3}
				got := r.run(Call{Costs: costs, Lease: LeaseRequest{Units: 1, Floor: 1}})
				if taken, waitsFor := got.Admit(costs); taken != 9 || waitsFor != 5 || got.Leased != 0 {
					r.Errorf("took %d, waits for %d: %+v", taken, waitsFor, got)
				}
				r.wantFree(1)
			},
			"peek and denial write nothing": func(r *rig) {
				r.run(Call{Costs: []int64{3}, Peek: true})
				if client.Exists(r.Context(), r.key).Val() != 0 {
					r.Error("a peek wrote the key")
				}
				r.take(9)
				before := client.Dump(r.Context(), r.key).Val()
				r.advance(time.Millisecond)
				r.run(Call{Costs: []int64{2}})
				if client.Dump(r.Context(), r.key).Val() != before {
					r.Error("a denial changed the key")
				}
			},
		} {
			t.Run(fmt.Sprint(a, " ", name), func(t *testing.T) { test(newRig(t, client, tenPerSecond(a))) })
		}
	}
}

// agreeWithEngine makes the same calls at the same times on a script and on a local limiter.
func agreeWithEngine(r *rig, limit engine.Limit) {
	manual := clock.NewManual(r.now)
	local, err := engine.New(limit, engine.WithClock(manual))
	if err != nil {
		r.Fatal(err)
	}
	defer local.Close()
	rng, denials := rand.New(rand.NewPCG(3, 4)), 0
	near := func(got, want time.Duration) bool { return (got - want).Abs() <= time.Microsecond+want/1_000_000 }
	for step := range 300 {
		d := time.Duration(1+rng.Int64N(max(1, min(limit.Per, 20*24*time.Hour).Microseconds()>>rng.IntN(12)))) * time.Microsecond
		r.advance(d)
		manual.Advance(d)
		cost := 1 + rng.Int64N(max(1, limit.Capacity()>>rng.IntN(5)))
		got, want := r.run(Call{Costs: []int64{cost}}), local.Take("key", cost)
		taken, _ := got.Admit([]int64{cost})
		if taken > 0 != want.Allowed || !near(got.Reset, want.ResetAfter) || !want.Allowed && !near(got.Wait, want.RetryAfter) ||
			max(got.Free-taken-want.Remaining, want.Remaining-got.Free+taken) > limit.Capacity()/1_000_000 {
			r.Fatalf("step %d, cost %d: script %+v, engine %+v", step, cost, got, want)
		}
		if !want.Allowed {
			denials++
			continue
		}
		expires, _ := r.client.Do(r.Context(), "pexpiretime", r.key).Int64()
		if late := time.UnixMilli(expires).Sub(r.now.Add(got.Reset)); late < 0 || late > time.Millisecond {
			r.Fatalf("step %d: the key expires %v after it has rested", step, late)
		}
	}
	if denials == 0 || denials == 300 {
		r.Errorf("%d of 300 calls were denied", denials)
	}
}

// refundAtRandom checks that a bucket of 10 a second never has more free than if the refunded
// units had not been taken at all.
func refundAtRandom(r *rig) {
	type event struct {
		at    time.Time
		grant Grant
		open  bool
	}
	var history []event
	rng, helped := rand.New(rand.NewPCG(5, 6)), 0
	for step := range 1500 {
		r.advance(time.Duration(rng.IntN(1+rng.IntN(150))) * time.Millisecond)
		free := r.run(Call{}).Free
		if i := len(history) - 1 - rng.IntN(6); i >= 0 && history[i].open {
			e := &history[i]
			units := 1 + rng.Int64N(e.grant.Units)
			after := r.run(Call{Refunds: []Grant{{units, e.grant.Receipt}}}).Free
			if e.grant.Units, e.open = e.grant.Units-units, false; after > free {
				helped++
			}
			free = after
		} else if free > 0 {
			g := r.take(1 + rng.Int64N(free))
			history, free = append(history, event{r.now, g, true}), free-g.Units
		}
		used, last := new(big.Rat), r.now
		for _, e := range append(history[max(0, len(history)-400):len(history):len(history)], event{at: r.now}) {
			if used.Sub(used, big.NewRat(max(0, e.at.Sub(last).Milliseconds()), 100)).Sign() < 0 {
				used.SetInt64(0)
			}
			used, last = used.Add(used, big.NewRat(e.grant.Units, 1)), e.at
		}
		if used.Cmp(big.NewRat(10-free, 1)) > 0 {
			r.Fatalf("step %d: %d units are free, yet %s are in use", step, free, used.FloatString(2))
		}
	}
	if helped < 100 {
		r.Errorf("only %d refunds gave anything back", helped)
	}
}
