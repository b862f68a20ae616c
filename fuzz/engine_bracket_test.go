package fuzz_test

import (
	"cmp"
	"fmt"
	"math"
	"math/big"

	"github.com/weir/weir/algorithms"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/fuzz/internal/model"
)

// modelLimit is a limit as the model takes it. The engine is asked for only the
// things that the contract leaves to it: where debt saturates, whether the rate
// could be held exactly, and when a key under a plan starts its time afresh.
type modelLimit struct {
	exact   model.Limit
	slowest model.Limit // exact, less one part in a million of a rounded rate
	rounded bool
	pace    algorithms.Pace // a bucket's
}

func newModelLimit(l engine.Limit) (modelLimit, error) {
	compiled, err := map[engine.Algorithm]func(algorithms.Limit) (algorithms.CompiledLimit, error){
		engine.TokenBucket:    algorithms.NewTokenBucket,
		engine.LeakyBucket:    algorithms.NewLeakyBucket,
		engine.FixedWindow:    algorithms.NewFixedWindow,
		engine.SlidingLog:     algorithms.NewSlidingLog,
		engine.SlidingCounter: algorithms.NewSlidingCounter,
		engine.Concurrent:     algorithms.NewPlaces,
	}[l.Algorithm](algorithms.Limit{Rate: l.Rate, Per: int64(l.Per), Burst: l.Burst})
	if err != nil {
		return modelLimit{}, err
	}
	traits := compiled.Traits()
	exact := model.Limit{
		Algorithm: model.Algorithm(l.Algorithm.String()),
		Capacity:  cmp.Or(l.Burst, l.Rate),
		Ceiling:   traits.Ceiling,
		Refill:    big.NewRat(l.Rate, max(int64(l.Per), 1)),
		Period:    int64(l.Per),
	}
	if l.IsCalendar() {
		if exact.Calendar, err = modelCalendar(l); err != nil {
			return modelLimit{}, err
		}
	}
	m := modelLimit{exact: exact, slowest: exact, rounded: traits.Rounded}
	if bucket := algorithms.AsBucket(compiled); bucket != nil {
		m.pace = bucket.Pace
	}
	switch {
	case exact.Ceiling < 2*exact.Capacity && l.Algorithm != engine.Concurrent:
		return m, fmt.Errorf("%+v saturates at %d units, under twice its capacity", l, exact.Ceiling)
	case m.rounded && (!isBucket(l.Algorithm) || l.Rate < 1e9 && exact.Capacity < 1e18/exact.Period):
		return m, fmt.Errorf("%+v is rounded, with no need", l)
	case m.rounded:
		m.slowest.Refill = new(big.Rat).Mul(exact.Refill, big.NewRat(999_999, 1_000_000))
	}
	return m, nil
}

func millionths(n int64) *big.Rat { return big.NewRat(n, 1_000_000) }

// bracket is the least and the most usage that the engine may hold for a key.
//
// low is the exact model. high differs from it only for a bucket: it refills at
// the slowest rate allowed, refunds cautiously, and when it is carried to another
// limit gains a millionth of a unit for its usage and one for its refunds. One
// such carry is rounded too finely to be seen, so until a second, or a refund, the
// engine must still equal low.
type bracket struct {
	low, high model.Key
	limit     modelLimit
	carries   int  // since the key was last rested
	loose     bool // the engine may be anywhere from low to high
}

func newBracket(limit modelLimit, now int64) bracket {
	return bracket{low: model.New(limit.exact, now), high: model.New(limit.slowest, now), limit: limit, loose: limit.rounded}
}

// tighten demands exact answers again once every error has drained away.
func (b *bracket) tighten() {
	if b.high.Used() == 0 {
		b.carries, b.loose = 0, b.limit.rounded
	}
}

func (b *bracket) advance(now int64) {
	b.low, b.high = b.low.At(now), b.high.At(now)
	b.tighten()
}

func (b *bracket) reset() {
	b.low, b.high = b.low.Reset(), b.high.Reset()
	b.tighten()
}

// saturate cuts the usage to the ceiling, as a change of the Limiter's own limit does.
// A key that has ever switched may keep it all.
func (b *bracket) saturate(switched bool) {
	if b.low = b.low.Under(b.limit.exact); !switched {
		b.high = b.high.Under(b.limit.slowest)
	}
	b.loose = b.loose || b.high.Used() > b.limit.exact.Ceiling
}

func (b *bracket) switchTo(limit modelLimit) {
	b.low, b.high, b.limit = b.low.Switch(limit.exact), b.high.Switch(limit.slowest), limit
	if limit.exact.Algorithm.IsBucket() && b.high.Used() > 0 {
		boundless := limit.slowest
		boundless.Ceiling = math.MaxInt64
		b.high = b.high.Switch(boundless).Pour(millionths(2)).Switch(limit.slowest)
		b.carries++
		b.loose = b.loose || limit.rounded || b.carries > 1
	}
	b.tighten()
}

// answers is the range of right decisions: from the most lenient to the strictest.
type answers struct{ low, high model.Decision }

// follow applies a call with the engine's answer, which must be a possible one.
func (b *bracket) follow(verb model.Verb, cost int64, allowed bool) (answers, error) {
	if allowed != b.low.Admits(verb, cost) && (allowed || !b.loose || b.high.Admits(verb, cost)) {
		_, want := b.low.Do(verb, cost)
		return answers{}, fmt.Errorf("want %+v", want)
	}
	var want answers
	b.low, want.low = b.low.Answer(verb, cost, allowed)
	if b.high, want.high = b.high.Answer(verb, cost, allowed); !b.loose {
		want.high = want.low
	}
	return want, nil
}

func (a answers) check(d engine.Decision) error {
	got := modelDecision(d)
	within := func(low, n, high int64) bool { return low <= n && n <= high }
	switch {
	case got.Allowed == (got.RetryAfter == 0) &&
		within(a.high.Remaining, got.Remaining, a.low.Remaining) &&
		within(a.low.RetryAfter, got.RetryAfter, a.high.RetryAfter) &&
		within(a.low.ResetAfter, got.ResetAfter, a.high.ResetAfter) &&
		within(a.low.Delay, got.Delay, a.high.Delay):
		return nil
	case a.low == a.high:
		return fmt.Errorf("want %+v", a.low)
	}
	return fmt.Errorf("want from %+v to %+v", a.low, a.high)
}

func modelDecision(d engine.Decision) model.Decision {
	return model.Decision{
		Allowed:    d.Allowed,
		Remaining:  d.Remaining,
		RetryAfter: int64(d.RetryAfter),
		ResetAfter: int64(d.ResetAfter),
		Delay:      int64(d.Delay),
	}
}

// hold makes a reservation of units that b has just been given.
func (b *bracket) hold(id int, estimate int64) (h model.Hold) {
	b.low, h = b.low.Hold(id, estimate)
	b.high, _ = b.high.Hold(id, estimate)
	return h
}

// settle corrects a hold. One that is in doubt may refund nothing.
func (b *bracket) settle(h model.Hold, actual int64, inDoubt bool) {
	most := actual
	if inDoubt {
		most = max(actual, h.Estimate)
	}
	b.low, b.high = b.low.Settle(h, actual), b.high.SettleCautiously(h, most)
	if max(actual, 0) < h.Estimate {
		b.loose = b.loose || b.carries > 0 || !b.low.Equal(b.high)
	}
	b.tighten()
}
