package fuzz_test

import (
	"cmp"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/fuzz/internal/model"
)

// A plan is a limit that comes with a call. ownLimit stands for none.
var ownLimit engine.Limit

// withPlan returns lim under a plan.
func withPlan(t rapid.TB, lim *engine.Limiter, plan engine.Limit) *engine.Limiter {
	if plan == ownLimit {
		return lim
	}
	under, err := lim.Under(plan)
	if err != nil {
		t.Errorf("Under(%+v): %v", plan, err)
	}
	return under
}

// caller returns the Limiter for k's next call.
func (s *lockstep) caller(k *twinKey) *engine.Limiter { return withPlan(s.t, k.owner.Limiter, k.plan) }

// callLimit returns the limit that k's next call is under.
func (s *lockstep) callLimit(k *twinKey) modelLimit {
	if k.plan == k.spentUnder {
		return k.limit
	}
	return s.modelLimit(cmp.Or(k.plan, k.owner.limit))
}

// changePlan picks the plan of a key's next calls.
func (s *lockstep) changePlan() {
	k := s.drawKey()
	switch drawIndex(s.t, "plan", 6) {
	case 0:
		k.plan = ownLimit
	case 1:
		k.plan, k.formerPlan = k.formerPlan, k.plan
	case 2:
		k.plan = k.owner.limit
	default:
		k.plan, k.formerPlan = s.drawSuccessor(k.owner.limit), k.plan
	}
	s.t.Logf("%v is now called under %+v", k, k.plan)
}

// spendUnder tells the model that a call under plan has tried to spend.
func (s *lockstep) spendUnder(k *twinKey, plan engine.Limit) {
	if now := s.clock.NowNano(); plan != k.spentUnder {
		k.switchTo(s.modelLimit(cmp.Or(plan, k.owner.limit)))
		k.spentUnder, k.switchedAt = plan, now
		k.switches++
		s.noteSaturation(k)
	} else if k.switches > 0 && isBucket(k.owner.limit.Algorithm) && k.limit.pace.Origin(now) != k.limit.pace.Origin(k.switchedAt) {
		k.switches++ // the engine starts the key's time afresh, as for a switch
	}
}

// drawSuccessor is the function of that name, with a calendar where one may be.
func (s *lockstep) drawSuccessor(old engine.Limit) engine.Limit {
	return s.withCalendar(drawSuccessor(s.t, old))
}

func (s *lockstep) withCalendar(limit engine.Limit) engine.Limit {
	if _, ok := modelPeriods[limit.Per]; ok && s.plans && limit.Algorithm == engine.FixedWindow && drawIndex(s.t, "has zone", 3) > 0 {
		if limit.Zone = drawOneOf(s.t, "zone", oddZones...); limit.Per == engine.Month {
			limit.Anchor = drawIndex(s.t, "anchor", 32)
		}
	}
	return limit
}

var modelPeriods = map[time.Duration]model.Period{engine.Day: model.Day, engine.Week: model.Week, engine.Month: model.Month, engine.Year: model.Year}

// usage compares what a key has used, which no plan changes.
func (s *lockstep) usage() {
	k := s.drawKey()
	got := s.caller(k).Usage(k.name)
	s.t.Logf("Usage(%v) = %+v", k, got)
	want := s.follow(k, model.Peek, 0, true)
	least, most := k.low.Used(), k.low.Used()
	if k.loose {
		most = k.high.Used()
	}
	if reset := int64(got.ResetAfter); got.Used < least || got.Used > most || got.Capacity != s.callLimit(k).exact.Capacity ||
		reset < want.low.ResetAfter || reset > want.high.ResetAfter {
		s.t.Fatalf("want from %d to %d used, and %+v", least, most, want)
	}
}

func TestModelAgreesUnderPlans(t *testing.T) {
	forEachAlgorithm(t, 80, func(t *rapid.T, a engine.Algorithm) { newLockstepWithPlans(t, a).run(60) })
}

// Random steps seldom line up a reservation, switches of plan, pauses and a refund.
func TestModelAgreesOnRefundsUnderPlans(t *testing.T) {
	forEachAlgorithm(t, 80, func(t *rapid.T, a engine.Algorithm) {
		s := newLockstepWithPlans(t, a)
		k := s.limiters[0].keys[0]
		switchPlan := func() {
			s.changePlan()
			s.compare(k, model.Take, 1, s.caller(k).Take(k.name, 1))
		}
		pause := func() {
			_, d := k.low.Do(model.Peek, 0)
			s.advance(d.ResetAfter / int64(1+drawIndex(t, "share", 5)))
		}
		for range 3 {
			s.reserveOn(k, 1+s.callLimit(k).exact.Capacity/int64(2+drawIndex(t, "share", 4)))
			for range drawIndex(t, "steps", 6) {
				drawOneOf(t, "meanwhile", switchPlan, switchPlan, switchPlan, pause, pause, pause, s.take, s.setLimit, s.restart)()
			}
			s.settle()
		}
	})
}

func TestModelAgreesOnPlaces(t *testing.T) {
	forEach(t, 150, []engine.Algorithm{engine.Concurrent}, func(t *rapid.T, a engine.Algorithm) { newLockstepWithPlans(t, a).run(60) })
}
