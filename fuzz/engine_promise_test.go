package fuzz_test

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
)

// These tests use no model. They record what a client was given, and hold that
// to the bound that each algorithm promises.

const promisePeriod = 10 * time.Second

// grant is one admission, at its final cost up to its estimate.
type grant struct {
	at, cost int64
	refilled int64 // the integral of the rate up to at, in units times nanoseconds a period
	limit    engine.Limit
}

type grantedHold struct {
	engine.Hold
	*grant
	plan engine.Limit
}

// greedyClient makes random calls on one key, and tries to bank credit.
type greedyClient struct {
	t        *testing.T
	random   *rand.Rand
	clock    *clock.Manual
	lim      *engine.Limiter
	refilled int64
	grants   []*grant // since the last reset
	holds    []grantedHold
	// The plans of its next call, and of the last.
	plan, spentUnder engine.Limit
}

func (c *greedyClient) drawLimit(a engine.Algorithm) engine.Limit {
	limit := engine.Limit{Algorithm: a, Rate: 7 + c.random.Int64N(14), Per: promisePeriod}
	if isBucket(a) {
		limit.Burst = 5 + c.random.Int64N(30)
	}
	return limit
}

func (c *greedyClient) must(err error) {
	if err != nil {
		c.t.Helper()
		c.t.Fatal(err)
	}
}

// caller returns the Limiter for a call that tries to spend.
func (c *greedyClient) caller() *engine.Limiter {
	c.spentUnder = c.plan
	return withPlan(c.t, c.lim, c.plan)
}

func (c *greedyClient) changePlan() {
	if c.plan = ownLimit; c.random.IntN(4) > 0 {
		c.plan = c.drawLimit(c.lim.Limit().Algorithm)
		c.plan.Rate = 1 + c.random.Int64N(1+c.random.Int64N(100))
	}
}

func (c *greedyClient) granted(cost int64) *grant {
	c.grants = append(c.grants, &grant{c.clock.NowNano(), cost, c.refilled, cmp.Or(c.plan, c.lim.Limit())})
	return c.grants[len(c.grants)-1]
}

func (c *greedyClient) pause() {
	d := time.Duration(c.random.Int64N(int64(2 * time.Second)))
	c.clock.Advance(d)
	c.refilled += int64(d) * cmp.Or(c.spentUnder, c.lim.Limit()).Rate
}

func (c *greedyClient) take(cost int64) {
	if cost > 0 && c.caller().Take("k", cost).Allowed {
		c.granted(cost)
	}
}

func (c *greedyClient) reserve(cost int64) {
	if h, d := c.caller().Reserve("k", cost); d.Allowed {
		c.holds = append(c.holds, grantedHold{h, c.granted(cost), c.plan})
	}
}

func (c *greedyClient) reserveTwo() {
	var holds [2]engine.Hold
	claims := []engine.Claim{{Limiter: c.caller(), Key: "k", Cost: 1}, {Limiter: c.caller(), Key: "k", Cost: 2}}
	if d, _ := engine.ReserveAll(claims, holds[:], nil); d.Allowed {
		c.holds = append(c.holds, grantedHold{holds[0], c.granted(1), c.plan}, grantedHold{holds[1], c.granted(2), c.plan})
	}
}

func (c *greedyClient) settle(i int, actual int64) {
	h := c.holds[i]
	c.holds = slices.Delete(c.holds, i, i+1)
	if h.Settle(actual); actual > h.cost {
		c.spentUnder = h.plan
	}
	h.cost = min(h.cost, actual)
}

// rollOver refunds every hold, oldest first, and after each calls again with its cost.
func (c *greedyClient) rollOver(again func(cost int64)) {
	for range len(c.holds) {
		cost := c.holds[0].cost
		c.settle(0, 0)
		again(cost)
	}
}

func (c *greedyClient) reset() {
	c.check()
	c.lim.Reset("k")
	c.grants = nil
}

func (c *greedyClient) restart() {
	c.random.Shuffle(len(c.holds), func(i, j int) { c.holds[i], c.holds[j] = c.holds[j], c.holds[i] })
	var saved [][]byte
	for _, h := range c.holds {
		data, err := h.MarshalBinary()
		c.must(err)
		saved = append(saved, data)
	}
	var snapshot bytes.Buffer
	c.must(c.lim.Save(&snapshot))
	c.pause()
	c.must(c.lim.Restore(&snapshot))
	// Now and then the client goes on before all its holds are back.
	holds, hasty := c.holds, c.random.IntN(4) == 0
	c.holds = nil
	for i, h := range holds {
		var err error
		h.Hold, err = c.lim.RestoreHold(saved[i])
		c.must(err)
		if c.holds = append(c.holds, h); hasty {
			c.rollOver(c.reserve)
		}
	}
}

func (c *greedyClient) step() {
	switch n := c.random.IntN(200); {
	case n < 50:
		c.pause()
	case n < 110:
		c.reserve(1 + c.random.Int64N(1+c.random.Int64N(5)))
	case n < 120:
		c.reserveTwo()
	case n < 135:
		c.take(1 + c.random.Int64N(3))
	case n < 155 && len(c.holds) > 0:
		c.settle(c.random.IntN(len(c.holds)), max(c.random.Int64N(8)-3, 0))
	case n < 185:
		c.rollOver(c.reserve)
	case n < 191:
		c.rollOver(func(int64) { c.take(withPlan(c.t, c.lim, c.plan).Peek("k", 0).Remaining) })
	case n < 195:
		c.must(c.lim.SetLimit(c.drawLimit(c.lim.Limit().Algorithm)))
	case n < 199:
		c.restart()
	default:
		c.reset()
	}
}

// check holds every run of grants to the limit under which its last was made.
func (c *greedyClient) check() {
	const per = int64(promisePeriod)
	for i, last := range c.grants {
		var sum int64 // in units times nanoseconds
		for _, g := range slices.Backward(c.grants[:i+1]) {
			weight, most := per, last.limit.Capacity()*per
			switch a, windows := last.limit.Algorithm, last.at/per-g.at/per; {
			case isBucket(a):
				most += last.refilled - g.refilled
			case a == engine.SlidingLog:
				if last.at-g.at >= per {
					weight = 0
				}
			case a == engine.SlidingCounter && windows == 1:
				weight = per - last.at%per
			case windows > 0:
				weight = 0
			}
			if sum += g.cost * weight; sum > most && last.cost > 0 {
				c.t.Fatalf("%d units went in %v; want at most %d", sum/per, time.Duration(last.at-g.at), most/per)
			}
		}
	}
}

func TestNoStretchOfTimeHoldsMoreThanPromised(t *testing.T) {
	for _, a := range engine.Algorithms() {
		t.Run(a.String(), func(t *testing.T) {
			for seed := range uint64(70) {
				c := &greedyClient{t: t, random: rand.New(rand.NewPCG(seed, uint64(a))), clock: clock.NewManual(savedAt)}
				c.lim = newSmallLimiter(t, c.drawLimit(a), c.clock)
				for range 200 {
					if c.step(); seed >= 40 && c.random.IntN(6) == 0 {
						c.changePlan()
					}
				}
				c.check()
				c.lim.Close()
			}
		})
	}
}
