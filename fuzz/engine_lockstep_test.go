package fuzz_test

import (
	"fmt"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/fuzz/internal/model"
)

// lockstep makes the same random calls on the engine and on the model. It has
// one limiter under test, and a second so that TakeAll can span two.
type lockstep struct {
	t        *rapid.T
	clock    *clock.Manual
	limiters [2]*twinLimiter
	holds    []*twinHold // the open ones
	reserved int         // how many holds there have been
	crowd    uint64      // keys made only to fill the table
	plans    bool        // whether calls bring limits of their own, and windows have calendars
}

type twinLimiter struct {
	*engine.Limiter
	limit engine.Limit
	keys  []*twinKey
}

type twinKey struct {
	owner *twinLimiter
	name  string
	bracket
	// The plans of its next call, of earlier ones, and of the last that tried to spend.
	plan, formerPlan, spentUnder engine.Limit
	switches                     int // its changes of rate since its first plan
	switchedAt                   int64
}

type twinHold struct {
	engine.Hold
	key      *twinKey
	twin     model.Hold
	plan     engine.Limit
	switches int // its key's, when it was made
}

func newLockstep(t *rapid.T, a engine.Algorithm) *lockstep { return (&lockstep{t: t}).open(a) }

func newLockstepWithPlans(t *rapid.T, a engine.Algorithm) *lockstep {
	s := (&lockstep{t: t, plans: true}).open(a)
	drawOneOf(t, "first step", s.changePlan, s.take)()
	return s
}

func (s *lockstep) open(a engine.Algorithm) *lockstep {
	t := s.t
	s.clock = clock.NewManual(drawStart(t))
	for i, a := range []engine.Algorithm{a, drawOneOf(t, "second algorithm", engine.Algorithms()...)} {
		per := drawPeriod(t)
		if s.plans && a == engine.FixedWindow {
			per = drawOneOf(t, "calendar", per, engine.Day, engine.Week, engine.Month, engine.Month, engine.Year)
		}
		l := &twinLimiter{limit: s.withCalendar(drawLimit(t, a, per))}
		l.Limiter = s.newLimiter(l.limit)
		for _, name := range []string{"a", ""} {
			l.keys = append(l.keys, &twinKey{owner: l, name: name, bracket: newBracket(s.modelLimit(l.limit), s.clock.NowNano())})
		}
		s.limiters[i] = l
	}
	return s
}

func (s *lockstep) newLimiter(limit engine.Limit) *engine.Limiter {
	s.t.Logf("New(%+v) at %d", limit, s.clock.NowNano())
	lim := newSmallLimiter(s.t, limit, s.clock)
	s.t.Cleanup(func() { lim.Close() })
	return lim
}

func (s *lockstep) modelLimit(limit engine.Limit) modelLimit {
	m, err := newModelLimit(limit)
	s.must(err)
	return m
}

func (s *lockstep) must(err error) {
	if err != nil {
		s.t.Helper()
		s.t.Fatal(err)
	}
}

// drawKey mostly returns one key, so that its history grows long.
func (s *lockstep) drawKey() *twinKey {
	first, second := s.limiters[0].keys, s.limiters[1].keys
	return drawOneOf(s.t, "key", first[0], first[0], first[0], first[0], first[0], first[1], second[0])
}

func (s *lockstep) drawCost(k *twinKey) int64 {
	capacity := s.callLimit(k).exact.Capacity
	return drawCost(s.t, capacity, max(capacity-k.low.Used(), 0))
}

func (k *twinKey) String() string { return fmt.Sprintf("%v %q", k.owner.limit.Algorithm, k.name) }

// follow gives the model a call of which only the engine's answer is known.
func (s *lockstep) follow(k *twinKey, verb model.Verb, cost int64, allowed bool) answers {
	b := &k.bracket
	if verb != model.Peek && cost > 0 {
		s.spendUnder(k, k.plan)
	} else if k.plan != k.spentUnder {
		b = new(k.bracket) // the call sees the key under its plan, and leaves it as it is
		b.switchTo(s.callLimit(k))
	}
	want, err := b.follow(verb, cost, allowed)
	if err != nil {
		s.t.Fatalf("%s(%v, %d): Allowed is %t; %v", verb, k, cost, allowed, err)
	}
	s.noteSaturation(k)
	return want
}

// compare gives the model a call, and checks the engine's whole decision.
func (s *lockstep) compare(k *twinKey, verb model.Verb, cost int64, got engine.Decision) {
	s.t.Logf("%s(%v, %d) = %+v", verb, k, cost, modelDecision(got))
	s.must(s.follow(k, verb, cost, got.Allowed).check(got))
}

// audit compares every key as it stands.
func (s *lockstep) audit() {
	for _, l := range s.limiters {
		for _, k := range l.keys {
			s.compare(k, model.Peek, 1, s.caller(k).Peek(k.name, 1))
		}
	}
}

// advance moves time, and reports false if too little of it is left.
func (s *lockstep) advance(by int64) bool {
	if by > lastInstant-s.clock.NowNano() {
		return false
	}
	s.t.Logf("Advance(%d)", by)
	s.clock.Advance(time.Duration(by))
	for _, l := range s.limiters {
		for _, k := range l.keys {
			k.advance(s.clock.NowNano())
		}
	}
	return true
}

// changeLimit tells the model of a limit that the engine has taken on.
func (s *lockstep) changeLimit(l *twinLimiter, limit engine.Limit) {
	if got := l.Limit(); got != limit {
		s.t.Fatalf("Limit() = %+v, want %+v", got, limit)
	}
	if limit == l.limit {
		return
	}
	l.limit = limit
	m := s.modelLimit(limit)
	for _, k := range l.keys {
		if k.spentUnder == ownLimit {
			k.switchTo(m)
			k.saturate(k.switches > 0)
			k.switches += min(k.switches, 1)
			s.noteSaturation(k)
		} else if k.switchedAt == s.clock.NowNano() {
			k.switches++ // a refund cannot tell which came first
		}
	}
}

// noteSaturation abandons the holds of a bucket whose usage is inexact and has met
// the ceiling. That cuts the error out of the usage, but not out of the refunds,
// so the bracket would no longer bound them.
func (s *lockstep) noteSaturation(k *twinKey) {
	if (k.loose || k.carries > 0) && k.high.Used() >= k.limit.exact.Ceiling {
		s.holds = slices.DeleteFunc(s.holds, func(h *twinHold) bool { return h.key == k })
	}
}

// keep stores the Hold of a call that the model has just followed.
func (s *lockstep) keep(k *twinKey, h engine.Hold, estimate int64, allowed bool) {
	if allowed {
		s.reserved++
		s.holds = append(s.holds, &twinHold{h, k, k.hold(s.reserved, estimate), k.plan, k.switches})
	} else if h.Settle(1) {
		s.t.Fatal("the Hold of a denied call could be settled")
	}
}
