//go:build integration

package fuzz_test

import (
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/fuzz/internal/model"
	"github.com/weir/weir/internal/redistest"
)

// A sharedHistory makes random calls on one key through two nodes, and on the model.
type sharedHistory struct {
	*testing.T
	rng    *rand.Rand
	clock  *clock.Manual
	nodes  []*fleet.Node
	rates  []engine.Limit
	views  [][]*fleet.Limiter // by node and rate
	key    model.Key
	open   []sharedHold
	serial int

	denials, refunds int
}

type sharedHold struct {
	fleet.Result
	model model.Hold
	rate  int
}

func TestIntegrationSharedAgreesWithTheModel(t *testing.T) {
	cluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{redistest.StartCluster(t)[0].Addr}})
	defer cluster.Close()
	single := redistest.Start(t).Client()

	// The rates of a bucket have ticks of one size, since a switch between others rounds up.
	const day = 24 * time.Hour
	var cases [][]engine.Limit
	for _, a := range []engine.Algorithm{engine.TokenBucket, engine.LeakyBucket} {
		cases = append(cases,
			[]engine.Limit{{Algorithm: a, Rate: 10, Per: time.Second}, {Algorithm: a, Rate: 30, Per: time.Second, Burst: 7}, {Algorithm: a, Rate: 70, Per: time.Second}},
			[]engine.Limit{{Algorithm: a, Rate: 60_000, Per: time.Minute}},
			[]engine.Limit{{Algorithm: a, Rate: 7, Per: 13 * time.Millisecond, Burst: 50}},
			[]engine.Limit{{Algorithm: a, Rate: 3, Per: 30 * day}})
	}
	for _, a := range []engine.Algorithm{engine.FixedWindow, engine.SlidingLog, engine.SlidingCounter} {
		cases = append(cases,
			[]engine.Limit{{Algorithm: a, Rate: 5, Per: 15 * time.Minute}, {Algorithm: a, Rate: 40, Per: 15 * time.Minute}},
			[]engine.Limit{{Algorithm: a, Rate: 1000, Per: 500 * time.Millisecond}},
			[]engine.Limit{{Algorithm: a, Rate: 49_999_991, Per: 366 * day}})
	}
	for i, rates := range cases {
		for seed, client := range []redis.UniversalClient{single, cluster} {
			t.Run(fmt.Sprint(rates[0], " seed ", seed), func(t *testing.T) {
				h := newSharedHistory(t, client, rates, rand.New(rand.NewPCG(uint64(i), uint64(seed))))
				for step := range 600 {
					h.step(step)
				}
				if h.denials < 10 || h.refunds < 5 {
					t.Errorf("only %d denials and %d refunds", h.denials, h.refunds)
				}
			})
		}
	}
}

func newSharedHistory(t *testing.T, client redis.UniversalClient, rates []engine.Limit, rng *rand.Rand) *sharedHistory {
	h := &sharedHistory{T: t, rng: rng, rates: rates, clock: clock.NewManual(time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC))}
	for range 2 {
		node, err := fleet.NewNode(client, 2, fleet.WithTestClock(h.clock), fleet.WithTimeout(time.Minute))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = node.Close() })
		l, err := node.NewLimiter(t.Name(), rates[0])
		if err != nil {
			t.Fatal(err)
		}
		_ = l.Close() // so that it takes no lease, and the scripts decide every call
		var views []*fleet.Limiter
		for _, rate := range rates {
			view, err := l.Under(rate)
			if err != nil {
				t.Fatal(err)
			}
			views = append(views, view)
		}
		h.nodes, h.views = append(h.nodes, node), append(h.views, views)
	}
	h.key = model.New(h.limit(0), h.clock.NowNano())
	return h
}

func (h *sharedHistory) limit(rate int) model.Limit {
	l := h.rates[rate]
	return model.Limit{
		Algorithm: model.Algorithm(l.Algorithm.String()), Capacity: l.Capacity(), Ceiling: 1<<28 - 1,
		Refill: big.NewRat(l.Rate, int64(l.Per)), Period: int64(l.Per),
	}
}

// upTo favours small numbers.
func (h *sharedHistory) upTo(n int64) int64 { return 1 + h.rng.Int64N(max(1, n>>h.rng.IntN(5))) }

func (h *sharedHistory) step(step int) {
	if h.rng.IntN(3) > 0 {
		h.clock.Advance(time.Duration(h.upTo(h.rates[0].Per.Microseconds()>>h.rng.IntN(6))) * time.Microsecond)
	}
	h.key = h.key.At(h.clock.NowNano())
	node, rate := h.rng.IntN(2), h.rng.IntN(len(h.rates))
	l, under := h.views[node][rate], h.key.Under(h.limit(rate))
	cost := h.upTo(l.Limit().Capacity())
	if h.rng.IntN(20) == 0 {
		cost = []int64{0, -1, l.Limit().Capacity() + 1}[h.rng.IntN(3)]
	}

	var got engine.Decision
	var reserved fleet.Result
	verb := model.Take
	switch n := h.rng.IntN(100); {
	case n < 30 && len(h.open) > 0:
		h.settle(node)
		return
	case n < 55:
		results := make([]fleet.Result, 1)
		const century = 100 * 365 * 24 * time.Hour
		fleet.DecideEach([]fleet.Claim{{Limiter: l, Key: "key", Cost: cost, Verb: fleet.Reserve, TTL: century * time.Duration(n%2)}}, results)
		got, reserved = results[0].Decision, results[0]
	case n < 75:
		got = l.Take("key", cost)
	case n < 82:
		verb, got = model.Peek, l.Peek("key", cost)
	case n < 86:
		verb, got = model.Charge, l.Charge("key", cost)
	case n < 92:
		verb, cost, got.Allowed = model.Allow, 1, l.Allow("key")
	case n < 99:
		if used := l.Usage("key").Used; used != under.Used() {
			h.Fatalf("step %d: %d units are used, want %d", step, used, under.Used())
		}
		return
	default:
		if err := l.Reset("key"); err != nil {
			h.Fatal(err)
		}
		h.clock.Advance(time.Microsecond) // a log tells its entries apart only by their times
		h.key = h.key.Reset()
		return
	}

	next, want := under.Do(verb, cost)
	inMicroseconds := func(ns int64) time.Duration {
		if ns == model.Never {
			return engine.Never
		}
		return (time.Duration(ns) + time.Microsecond - 1).Truncate(time.Microsecond)
	}
	rounded := engine.Decision{
		Allowed: want.Allowed, Remaining: want.Remaining,
		RetryAfter: inMicroseconds(want.RetryAfter), ResetAfter: inMicroseconds(want.ResetAfter), Delay: inMicroseconds(want.Delay),
	}
	if got.Allowed != want.Allowed || verb != model.Allow && got != rounded {
		h.Fatalf("step %d: %s %d under %v: got %+v, want %+v", step, verb, cost, l.Limit(), got, rounded)
	}
	if verb != model.Peek && cost > 0 && want.RetryAfter != model.Never {
		h.key = next
	}
	if !got.Allowed {
		h.denials++
	} else if reserved.Allowed {
		hold := sharedHold{Result: reserved, rate: rate}
		h.serial++
		h.key, hold.model = h.key.Hold(h.serial, cost)
		h.open = append(h.open, hold)
	}
}

func (h *sharedHistory) settle(node int) {
	i := len(h.open) - 1 - h.rng.IntN(min(len(h.open), 5))
	hold := h.open[i]
	h.open = append(h.open[:i], h.open[i+1:]...)
	actual := h.rng.Int64N(hold.model.Estimate*5/4 + 2)
	if hold.Ticket == "" {
		hold.Hold.Settle(actual)
	} else if first, again := h.nodes[node].Settle(hold.Ticket, actual), h.nodes[1-node].Settle(hold.Ticket, 0); first != nil || !errors.Is(again, fleet.ErrSettled) {
		h.Fatalf("settling gave %v, and then %v", first, again)
	}
	if actual > hold.model.Estimate {
		h.key = h.key.Under(h.limit(hold.rate))
	}
	before := h.key.Used()
	if h.key = h.key.Settle(hold.model, actual); h.key.Used() < before {
		h.refunds++
	}
}
