package fuzz_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/fuzz/internal/model"
)

// run makes a random number of random steps, and then compares every key.
func (s *lockstep) run(most int) {
	steps := []func(){
		s.take, s.take, s.take, s.pause, s.pause, s.pause, s.pause,
		s.reserve, s.reserve, s.reserve, s.settle, s.settle, s.settle,
		s.allow, s.peek, s.charge, s.wait, s.takeBatch, s.takeAll, s.takeAll, s.trickle,
		s.setLimit, s.retry, s.restart, s.audit, s.usage,
		func() { drawOneOf(s.t, "rare step", s.reset, s.crowdIn)() },
	}
	if s.plans {
		steps = append(steps, s.changePlan, s.changePlan, s.changePlan, s.changePlan, s.changePlan)
	}
	for range 1 + drawIndex(s.t, "steps", most) {
		drawOneOf(s.t, "step", steps...)()
	}
	s.audit()
}

func (s *lockstep) pause() {
	k := s.drawKey()
	_, d := k.low.Do(model.Peek, 0)
	s.advance(drawPause(s.t, k.owner.limit, s.clock.NowNano(), d.ResetAfter))
}

func (s *lockstep) take() {
	k := s.drawKey()
	cost := s.drawCost(k)
	if drawIndex(s.t, "as bytes", 3) == 2 {
		s.compare(k, model.Take, cost, s.caller(k).Bytes([]byte(k.name)).Take(cost))
	} else {
		s.compare(k, model.Take, cost, s.caller(k).Take(k.name, cost))
	}
}

// trickle makes a run of small calls, so that a log's ring grows and wraps.
func (s *lockstep) trickle() {
	k := s.drawKey()
	gap := int64(k.owner.limit.Per) / int64(1+drawIndex(s.t, "calls a period", 20))
	for i := range int64(drawIndex(s.t, "calls", 24)) {
		s.compare(k, model.Take, 1+i%3, s.caller(k).Take(k.name, 1+i%3))
		s.advance(gap)
	}
}

func (s *lockstep) allow() {
	k := s.drawKey()
	allowed := s.caller(k).Allow(k.name)
	s.t.Logf("Allow(%v) = %t", k, allowed)
	s.follow(k, model.Allow, 1, allowed)
}

func (s *lockstep) peek() {
	k := s.drawKey()
	cost := s.drawCost(k)
	s.compare(k, model.Peek, cost, s.caller(k).Peek(k.name, cost))
}

func (s *lockstep) charge() {
	k := s.drawKey()
	cost := s.drawCost(k)
	if drawIndex(s.t, "to the ceiling", 8) == 7 {
		cost = k.limit.exact.Ceiling - k.low.Used() + drawOneOf[int64](s.t, "offset", 0, -1, 1)
	}
	s.compare(k, model.Charge, cost, s.caller(k).Charge(k.name, cost))
}

// wait calls Wait or Acquire where it has no reason to block.
func (s *lockstep) wait() {
	k := s.drawKey()
	cost := s.drawCost(k)
	acquires, verb := drawIndex(s.t, "acquire", 2) == 1, model.Allow
	if acquires && k.owner.limit.Algorithm == engine.Concurrent {
		verb = model.Reserve
	}
	var want error
	b := k.bracket
	b.switchTo(s.callLimit(k))
	if _, d := b.high.Do(verb, cost); d.RetryAfter == model.Never {
		want = engine.ErrNever
	} else if !d.Allowed {
		return
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), 10*time.Second)
	defer cancel()
	var h engine.Hold
	var err error
	if acquires {
		h, err = s.caller(k).Acquire(ctx, k.name, cost)
	} else {
		err = s.caller(k).Wait(ctx, k.name, cost)
	}
	if s.t.Logf("Wait(%v, %d) = %v", k, cost, err); !errors.Is(err, want) {
		s.t.Fatalf("want %v", want)
	}
	if err == nil {
		s.follow(k, verb, cost, true)
	}
	s.keep(k, h, cost, acquires && err == nil)
}

func (s *lockstep) reserve() {
	k := s.drawKey()
	s.reserveOn(k, s.drawCost(k))
}

func (s *lockstep) reserveOn(k *twinKey, cost int64) {
	h, d := s.caller(k).Reserve(k.name, cost)
	s.compare(k, model.Reserve, cost, d)
	s.keep(k, h, cost, d.Allowed)
}

func (s *lockstep) settle() {
	if len(s.holds) == 0 {
		s.reserve()
		return
	}
	i := drawIndex(s.t, "hold", len(s.holds))
	estimate := s.holds[i].twin.Estimate
	s.settleAt(i, drawOneOf(s.t, "actual", 0, 0, 0, estimate/2, estimate-1, estimate, estimate+1, s.drawCost(s.holds[i].key)))
}

func (s *lockstep) settleAt(i int, actual int64) {
	h, k := s.holds[i], s.holds[i].key
	s.holds = slices.Delete(s.holds, i, i+1)
	s.t.Logf("Settle(%d) the %d reserved on %v at %d", actual, h.twin.Estimate, k, h.twin.Made)
	if first, second := h.Settle(actual), h.Settle(0); !first || second {
		s.t.Fatalf("two Settles reported %t, %t", first, second)
	}
	if actual > h.twin.Estimate && k.owner.limit.Algorithm != engine.Concurrent {
		s.spendUnder(k, h.plan)
	}
	// Of a key's own rates, a bucket remembers exactly only the last two.
	k.settle(h.twin, actual, isBucket(k.owner.limit.Algorithm) && k.switches > h.switches+1)
	s.noteSaturation(k)
	s.compare(k, model.Peek, 1, s.caller(k).Peek(k.name, 1))
}

func (s *lockstep) reset() { s.resetKey(s.drawKey()) }

func (s *lockstep) resetKey(k *twinKey) {
	s.t.Logf("Reset(%v)", k)
	s.caller(k).Reset(k.name)
	k.reset()
}

func (s *lockstep) setLimit() {
	l := s.drawKey().owner
	limit := s.drawSuccessor(l.limit)
	s.t.Logf("SetLimit(%+v)", limit)
	s.must(l.SetLimit(limit))
	s.changeLimit(l, limit)
}

// crowdIn adds other keys until the table has been rebuilt.
func (s *lockstep) crowdIn() {
	l := s.limiters[0]
	s.t.Log("other keys arrive")
	for before := l.Stats().Rebuilds; l.Stats().Rebuilds == before && s.crowd < 500; s.crowd++ {
		l.Uint64(s.crowd).Allow()
	}
}

// restart moves a limiter's keys and reservations to a new one, after some
// downtime, and perhaps under another limit.
func (s *lockstep) restart() {
	l := s.drawKey().owner
	saved := map[*twinHold][]byte{}
	for _, h := range s.holds {
		if h.key.owner == l {
			data, err := h.MarshalBinary()
			s.must(err)
			saved[h] = data
		}
	}
	var snapshot bytes.Buffer
	s.t.Logf("Save the %v", l.limit.Algorithm)
	s.must(l.Save(&snapshot))
	s.must(l.Close())

	for _, k := range l.keys {
		if k.spentUnder == ownLimit {
			k.saturate(k.switches > 0)
			s.noteSaturation(k)
		}
	}
	limit := l.limit
	if drawIndex(s.t, "limit edited", 3) == 2 {
		limit = s.drawSuccessor(limit)
	}
	l.Limiter = s.newLimiter(limit)
	l.Charge(l.keys[1].name, 1) // Restore must replace this
	if drawIndex(s.t, "downtime", 2) == 1 {
		s.pause()
	}
	s.t.Log("Restore")
	s.must(l.Restore(&snapshot))
	s.changeLimit(l, limit)
	if drawIndex(s.t, "holds come late", 4) == 3 {
		s.pause()
	}
	for _, h := range rapid.Permutation(s.holds).Draw(s.t, "order of holds") {
		data, ok := saved[h]
		if !ok {
			continue
		}
		var err error
		h.Hold, err = l.RestoreHold(data)
		s.must(err)
	}
}

func (s *lockstep) takeBatch() {
	l := s.drawKey().owner
	cost := s.drawCost(l.keys[0])
	// The longest crosses the stride in which TakeBatch works.
	size, pattern := drawOneOf(s.t, "batch", 2, 0, 1, 3, 3, 5, 5, 5, 66), drawIndex(s.t, "pattern", 128)
	keys, names, out := make([]*twinKey, size), make([]string, size), make([]engine.Decision, size)
	for i := range keys {
		keys[i] = l.keys[pattern>>(i%7)&1]
		names[i] = keys[i].name
	}
	s.t.Logf("TakeBatch of %d:", size)
	l.keys[1].plan = l.keys[0].plan
	s.caller(l.keys[0]).TakeBatch(names, cost, out)
	for i, k := range keys {
		s.compare(k, model.Take, cost, out[i])
	}
}

// retry provokes a denial, and holds the engine to its own advice: the same
// call is denied 1 ns before RetryAfter, and allowed at it.
func (s *lockstep) retry() {
	k := s.drawKey()
	if k.owner.limit.Algorithm == engine.Concurrent {
		return // time frees no place
	}
	cost := drawUpTo(s.t, "cost", s.callLimit(k).exact.Capacity)
	take := func(cost int64) engine.Decision {
		d := s.caller(k).Take(k.name, cost)
		s.compare(k, model.Take, cost, d)
		return d
	}
	d := take(cost)
	if d.Allowed {
		take(max(d.Remaining-drawUpTo(s.t, "left over", cost)+1, 0))
		d = take(cost)
	}
	if d.Allowed || d.RetryAfter == engine.Never {
		s.t.Fatal("want a denial that time will lift")
	}
	if d.RetryAfter == 1<<62 || !s.advance(int64(d.RetryAfter)-1) { // the longest wait that is told
		return
	}
	if take(cost).RetryAfter != 1 {
		s.t.Fatal("1 ns before RetryAfter, want a denial for 1 ns")
	}
	if s.advance(1) && !take(cost).Allowed {
		s.t.Fatal("still denied at RetryAfter")
	}
}
