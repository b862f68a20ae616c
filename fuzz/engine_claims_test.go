package fuzz_test

import (
	"math"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/fuzz/internal/model"
)

// drawClaims returns claims, each one's key, and the summed cost on each key.
// A sum that overflows or has a negative term stands as one that never fits.
func (s *lockstep) drawClaims() (claims []engine.Claim, keys []*twinKey, sums map[*twinKey]int64) {
	sums = map[*twinKey]int64{}
	size := drawOneOf(s.t, "claims", 2, 1, 2, 2, 3, 3, 3, 4, 17, 65)
	for i := range size {
		k := drawOneOf(s.t, "claim key", s.limiters[i%2].keys...)
		cost := int64(i / max(size-2, 1)) // long lists are mostly free, so that some fit
		if i < 3 {
			cost = drawOneOf(s.t, "claim cost", 1, s.drawCost(k))
		}
		claims, keys = append(claims, engine.Claim{Limiter: s.caller(k), Key: k.name, Cost: cost}), append(keys, k)
		if cost < 0 || cost > math.MaxInt64-sums[k] {
			sums[k] = math.MaxInt64
		} else {
			sums[k] += cost
		}
	}
	return claims, keys, sums
}

// takeAll calls TakeAll or ReserveAll.
func (s *lockstep) takeAll() {
	claims, keys, sums := s.drawClaims()
	var holds []engine.Hold
	var each []engine.Decision
	var got engine.Decision
	var binding int
	verb := model.Take
	if drawIndex(s.t, "reserve", 2) == 1 {
		verb = model.Reserve
		holds, each = make([]engine.Hold, len(claims)), make([]engine.Decision, len(claims))
		got, binding = engine.ReserveAll(claims, holds, each)
	} else {
		got, binding = engine.TakeAll(claims...)
	}
	s.t.Logf("TakeAll(%v) on %v = %+v, %d", sums, keys, modelDecision(got), binding)

	wants := map[*twinKey]answers{}
	var leastDelay, mostDelay int64
	for _, k := range keys {
		if _, seen := wants[k]; seen {
			continue
		}
		if k.owner.limit.Algorithm == engine.Concurrent && verb == model.Take && sums[k] > 0 {
			sums[k] = math.MaxInt64
		}
		if sums[k] > 0 {
			s.spendUnder(k, k.plan)
		}
		if got.Allowed {
			wants[k] = s.follow(k, verb, sums[k], true)
			leastDelay, mostDelay = max(leastDelay, wants[k].low.Delay), max(mostDelay, wants[k].high.Delay)
		} else {
			wants[k] = s.follow(k, model.Peek, sums[k], s.caller(k).Peek(k.name, sums[k]).Allowed)
		}
		if w := wants[k].low; w.RetryAfter > int64(got.RetryAfter) || got.Allowed && w.Remaining < got.Remaining {
			s.t.Fatalf("%v binds more, with %+v", k, w)
		}
	}
	want := wants[keys[binding]]
	want.low.Delay, want.high.Delay = leastDelay, mostDelay
	s.must(want.check(got))
	for i, h := range holds {
		s.must(wants[keys[i]].check(each[i]))
		if i < 4 || keys[i].owner.limit.Algorithm == engine.Concurrent && claims[i].Cost > 0 { // the rest keep their charge
			s.keep(keys[i], h, claims[i].Cost, got.Allowed)
		}
	}
}
