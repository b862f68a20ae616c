package fuzz_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/fuzz/internal/model"
)

// historyClient makes random calls, one at a time.
type historyClient struct {
	t        *testing.T
	id       int
	random   *rand.Rand
	plans    []historyPlan // to choose from
	hold     *engine.Hold
	holdKey  int
	holdPlan historyPlan
	resets   *[historyKeys]resetCounts // shared by all clients
}

// historyPlan is a limit that comes with a call, or the zero one for none.
type historyPlan struct {
	limit engine.Limit
	model model.Limit
}

type resetCounts struct{ begun, ended atomic.Int64 }

// under returns key i as a call under plan sees it.
func (s *historyState) under(i int, plan historyPlan) model.Key {
	if plan.limit == ownLimit {
		return s.keys[i].Switch(s.own)
	}
	return s.keys[i].Switch(plan.model)
}

// do makes a call. Unless that is a Peek, the key takes on the plan.
func (s *historyState) do(i int, plan historyPlan, verb model.Verb, cost int64) model.Decision {
	k, d := s.under(i, plan).Do(verb, cost)
	if verb != model.Peek {
		s.keys[i], s.spentUnder[i] = k, plan.limit
	}
	return d
}

func (c *historyClient) call(lim *engine.Limiter) (string, func(*historyState) bool) {
	i, cost, plan := c.random.IntN(historyKeys), 1+c.random.Int64N(3), c.plans[c.random.IntN(len(c.plans))]
	key, a := withPlan(c.t, lim, plan.limit).Key(strconv.Itoa(i)), lim.Limit().Algorithm
	decided := func(verb model.Verb, got engine.Decision) (string, func(*historyState) bool) {
		return fmt.Sprintf("%s(%d, %d) = %+v under %+v", verb, i, cost, got, plan.limit), func(s *historyState) bool {
			return s.do(i, plan, verb, cost) == modelDecision(got)
		}
	}
	choice := c.random.IntN(17)
	if a == engine.Concurrent && choice < 3 {
		choice = 16 // a Take is always denied
	}
	switch {
	case choice < 4:
		return decided(model.Take, key.Take(cost))
	case choice < 6:
		return decided(model.Peek, key.Peek(cost))
	case choice < 7:
		return decided(model.Charge, key.Charge(cost))
	case choice < 9:
		got := key.Allow()
		return fmt.Sprintf("Allow(%d) = %t under %+v", i, got, plan.limit), func(s *historyState) bool {
			return s.do(i, plan, model.Allow, 1).Allowed == got
		}
	case choice < 10:
		c.resets[i].begun.Add(1)
		key.Reset()
		c.resets[i].ended.Add(1)
		return fmt.Sprintf("Reset(%d)", i), func(s *historyState) bool {
			s.keys[i] = s.keys[i].Reset()
			return true
		}
	case choice < 11:
		got := key.Usage()
		return fmt.Sprintf("Usage(%d) = %+v under %+v", i, got, plan.limit), func(s *historyState) bool {
			return got.Used == s.keys[i].Used() && int64(got.ResetAfter) == s.do(i, plan, model.Peek, 0).ResetAfter
		}
	case c.hold != nil:
		return c.settle(a)
	}
	ended := c.resets[i].ended.Load()
	hold, got := key.Reserve(cost)
	inDoubt := c.resets[i].begun.Load() > ended && !isBucket(a) && a != engine.Concurrent
	if got.Allowed {
		c.hold, c.holdKey, c.holdPlan = &hold, i, plan
	}
	text, reserve := decided(model.Reserve, got)
	return text, func(s *historyState) bool {
		ok := reserve(s)
		if got.Allowed {
			s.keys[i], s.holds[c.id] = s.keys[i].Hold(c.id+1, cost)
			if inDoubt {
				s.inDoubt = c
			}
		}
		return ok
	}
}

func (c *historyClient) settle(a engine.Algorithm) (string, func(*historyState) bool) {
	i, plan, actual := c.holdKey, c.holdPlan, max(c.random.Int64N(8)-3, 0)
	counted := c.hold.Settle(actual)
	c.hold = nil
	return fmt.Sprintf("Settle(%d) on %d", actual, i), func(s *historyState) bool {
		if actual > s.holds[c.id].Estimate && a != engine.Concurrent {
			s.keys[i], s.spentUnder[i] = s.under(i, plan), plan.limit
		}
		s.keys[i] = s.keys[i].SettleCautiously(s.holds[c.id], actual)
		delete(s.holds, c.id)
		return counted
	}
}
