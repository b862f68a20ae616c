package fuzz_test

import (
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/fuzz/internal/model"
)

func TestModelAgrees(t *testing.T) {
	forEachAlgorithm(t, 200, func(t *rapid.T, a engine.Algorithm) { newLockstep(t, a).run(60) })
}

func TestModelAgreesAfterTenYears(t *testing.T) {
	forEachAlgorithm(t, 40, func(t *rapid.T, a engine.Algorithm) {
		s := newLockstep(t, a)
		for range 10 {
			s.take()
			s.advance(tenYears / 10)
		}
		s.run(40)
	})
}

func TestModelAgreesOnRetryAfter(t *testing.T) {
	forEachAlgorithm(t, 60, func(t *rapid.T, a engine.Algorithm) {
		s := newLockstep(t, a)
		s.run(10)
		for range 5 {
			s.retry()
		}
	})
}

// Random steps seldom line up a reservation, a pause, a change and a refund.
func TestModelAgreesOnRefunds(t *testing.T) {
	forEachAlgorithm(t, 100, func(t *rapid.T, a engine.Algorithm) {
		s := newLockstep(t, a)
		for range 3 {
			s.reserve()
			s.pause()
			drawOneOf(t, "meanwhile", s.take, s.setLimit, s.restart, s.reserve)()
			drawOneOf(t, "then", s.take, s.pause, s.setLimit)()
			s.settle()
		}
	})
}

// With no other calls between them, the model's two bounds meet, so every refund
// must be that of the exact replay.
func TestModelAgreesOnOverlappingHolds(t *testing.T) {
	forEachAlgorithm(t, 60, func(t *rapid.T, a engine.Algorithm) {
		s := newLockstep(t, a)
		k := s.limiters[0].keys[0]
		reserve := func() { s.reserveOn(k, 1+k.limit.exact.Capacity/int64(2+drawIndex(t, "share", 8))) }
		pause := func() {
			_, d := k.low.Do(model.Peek, 0)
			s.advance(d.ResetAfter / int64(2+drawIndex(t, "share", 4)))
		}
		settle := func() {
			if len(s.holds) > 0 {
				s.settle()
			}
		}
		for range 40 {
			drawOneOf(t, "step", reserve, reserve, reserve, pause, pause, settle, settle)()
			if !k.limit.rounded && !k.low.Equal(k.high) {
				t.Fatal("a cautious refund differs from the replay")
			}
		}
	})
}

// After a change of rate, a bucket's usage and a reservation that it has drifted
// from are each rounded. The refund must not come out a tick too large.
func TestModelAgreesOnARefundAcrossAChange(t *testing.T) {
	forEachAlgorithm(t, 40, func(t *rapid.T, a engine.Algorithm) {
		s := newLockstep(t, a)
		k := s.limiters[0].keys[0]
		atRate := func() {
			limit := engine.Limit{Algorithm: a, Rate: 20 + drawUpTo(t, "rate", 80), Per: k.owner.limit.Per}
			s.must(k.owner.SetLimit(limit))
			s.changeLimit(k.owner, limit)
		}
		briefly := func() { s.advance(int64(drawIndex(t, "pause", 5000))) }
		atRate()
		s.reserveOn(k, 5)
		briefly()
		s.resetKey(k)
		s.reserveOn(k, 10)
		briefly()
		atRate()
		s.settleAt(0, 0)
	})
}

func FuzzTokenBucket(f *testing.F)    { fuzzAgainstModel(f, engine.TokenBucket) }
func FuzzLeakyBucket(f *testing.F)    { fuzzAgainstModel(f, engine.LeakyBucket) }
func FuzzFixedWindow(f *testing.F)    { fuzzAgainstModel(f, engine.FixedWindow) }
func FuzzSlidingLog(f *testing.F)     { fuzzAgainstModel(f, engine.SlidingLog) }
func FuzzSlidingCounter(f *testing.F) { fuzzAgainstModel(f, engine.SlidingCounter) }
func FuzzConcurrent(f *testing.F)     { fuzzAgainstModel(f, engine.Concurrent) }

// fuzzAgainstModel lets the fuzzer's bytes stand in for every random draw.
func fuzzAgainstModel(f *testing.F, a engine.Algorithm) {
	for seed := range byte(8) {
		draws := make([]byte, 6<<10)
		_, _ = rand.NewChaCha8([32]byte{seed, byte(a)}).Read(draws) // never fails
		f.Add(draws)
	}
	f.Fuzz(rapid.MakeFuzz(func(t *rapid.T) { drawOneOf(t, "plans", newLockstep, newLockstepWithPlans)(t, a).run(40) }))
}
