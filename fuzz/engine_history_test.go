package fuzz_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/fuzz/internal/model"
)

const historyKeys = 2

// historyState is the model of a limiter and its open reservations.
type historyState struct {
	keys       [historyKeys]model.Key
	holds      map[int]model.Hold // by client, which has at most one
	own        model.Limit
	spentUnder [historyKeys]engine.Limit // the plan of each key's last call that tried to spend
	// inDoubt is set by a Reserve that may have lost its refund to a Reset, to its client.
	inDoubt *historyClient
}

// transform returns s with every key changed, and its own copy of the holds.
func (s historyState) transform(change func(model.Key) model.Key) historyState {
	for i := range s.keys {
		s.keys[i] = change(s.keys[i])
	}
	s.holds = maps.Clone(s.holds)
	return s
}

// historyCall is one finished call. replay makes it on a copy of the model's
// state, and reports whether the model answers as the engine did.
type historyCall struct {
	text   string
	now    int64
	replay func(*historyState) bool
}

func historyModel(own model.Limit, now int64) porcupine.Model {
	first := model.New(own, now)
	m := porcupine.NondeterministicModel{
		Init: func() []any {
			return []any{historyState{keys: [historyKeys]model.Key{first, first}, holds: map[int]model.Hold{}, own: own}}
		},
		Step: func(state, input, _ any) []any {
			call := input.(historyCall)
			next := state.(historyState).transform(func(k model.Key) model.Key { return k.At(call.now) })
			if next.inDoubt = nil; !call.replay(&next) {
				return nil
			}
			if next.inDoubt == nil {
				return []any{next}
			}
			lost := next
			lost.holds = maps.Clone(next.holds)
			lost.holds[next.inDoubt.id] = next.holds[next.inDoubt.id].Void()
			return []any{next, lost}
		},
		// The same calls leave the same limit and instant.
		Equal: func(x, y any) bool {
			a, b := x.(historyState), y.(historyState)
			return maps.Equal(a.holds, b.holds) && a.spentUnder == b.spentUnder &&
				slices.EqualFunc(a.keys[:], b.keys[:], func(j, k model.Key) bool { return j.Equal(k) && j.SameRefunds(k) })
		},
	}
	return m.ToModel()
}

// historian records the calls that several clients make on one limiter.
type historian struct {
	lim   *engine.Limiter
	clock *yieldingClock
	ticks atomic.Int64 // orders calls and returns
	mu    sync.Mutex
	calls []porcupine.Operation
}

func (h *historian) record(client int, do func() (string, func(*historyState) bool)) {
	called := h.ticks.Add(1)
	text, replay := do()
	returned := h.ticks.Add(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	call := historyCall{text, h.clock.Manual.NowNano(), replay}
	h.calls = append(h.calls, porcupine.Operation{ClientId: client, Input: call, Call: called, Return: returned})
}

// overlaps counts the calls during which another began or ended.
func (h *historian) overlaps() (n int) {
	for _, c := range h.calls {
		if c.Return > c.Call+1 {
			n++
		}
	}
	return n
}

func (h *historian) String() string {
	var b strings.Builder
	for _, c := range h.calls {
		call := c.Input.(historyCall)
		fmt.Fprintf(&b, "%3d..%3d client %d at %d: %s\n", c.Call, c.Return, c.ClientId, call.now, call.text)
	}
	return b.String()
}

// historyLimit returns one of a few limits between which usage is carried with
// no rounding, at the instants that a history visits.
func historyLimit(t *testing.T, a engine.Algorithm, per time.Duration, random *rand.Rand) (engine.Limit, model.Limit) {
	limit := engine.Limit{Algorithm: a, Rate: []int64{4, 10, 20}[random.IntN(3)], Per: per}
	switch {
	case isBucket(a):
		limit.Burst = 6 + 7*random.Int64N(3)
	case a == engine.Concurrent:
		limit.Rate, limit.Per = 2+random.Int64N(4), 0
	case per == engine.Day:
		limit.Zone = []string{"", "Asia/Kathmandu", "America/Santiago"}[random.IntN(3)]
	}
	m, err := newModelLimit(limit)
	if err != nil {
		t.Fatal(err)
	}
	return limit, m.exact
}

// checkHistory runs phases of concurrent calls, with the clock moving between
// them. It returns how many calls overlapped, and how many rebuilds the arrival
// of other keys caused in the phases that had no SetLimit.
func checkHistory(t *testing.T, a engine.Algorithm, seed uint64, withPlans bool) (overlaps int, grown int64) {
	per := time.Second
	if withPlans && a == engine.FixedWindow {
		per = engine.Day
	}
	random := rand.New(rand.NewPCG(seed, uint64(a)))
	limit, first := historyLimit(t, a, per, random)
	h := &historian{clock: newYieldingClock(seed%2 == 0)}
	h.lim = newSmallLimiter(t, limit, h.clock)
	defer h.lim.Close()
	spec := historyModel(first, h.clock.NowNano())
	plans := make([]historyPlan, 1)
	for withPlans && len(plans) < 3 {
		limit, m := historyLimit(t, a, per, random)
		plans = append(plans, historyPlan{limit, m})
	}

	clients, resets := make([]*historyClient, 4), new([historyKeys]resetCounts)
	for id := range clients {
		clients[id] = &historyClient{t: t, id: id, plans: plans, resets: resets, random: rand.New(rand.NewPCG(seed, random.Uint64()))}
	}
	// Small tables grow threefold, so the crowd that makes them grow must too.
	for phase, others := range []uint64{2, 6, 18, 54} {
		var wg sync.WaitGroup
		before, changes := h.lim.Stats().Rebuilds, random.IntN(2)*3
		for _, c := range clients {
			wg.Go(func() {
				for range 5 {
					h.record(c.id, func() (string, func(*historyState) bool) { return c.call(h.lim) })
				}
				// After time and two switches, a bucket may refund less than the model does.
				if withPlans && isBucket(a) && c.hold != nil {
					h.record(c.id, func() (string, func(*historyState) bool) { return c.settle(a) })
				}
			})
		}
		for other := range others {
			wg.Go(func() {
				for i := range uint64(5) {
					h.lim.Uint64(others<<16 | other<<8 | i).Reserve(1)
				}
			})
		}
		for range changes {
			limit, next := historyLimit(t, a, per, random)
			h.record(len(clients), func() (string, func(*historyState) bool) {
				err := h.lim.SetLimit(limit)
				return fmt.Sprintf("SetLimit(%+v) = %v", limit, err), func(s *historyState) bool {
					s.own = next
					for i, k := range s.keys {
						if s.spentUnder[i] == ownLimit {
							s.keys[i] = k.Under(next)
						}
					}
					return err == nil
				}
			})
		}
		wg.Wait()
		if changes == 0 && phase > 0 {
			grown += h.lim.Stats().Rebuilds - before
		}
		h.clock.Advance(time.Duration(random.IntN(16)) * per / 20)
	}
	if !porcupine.CheckOperations(spec, h.calls) {
		t.Fatalf("seed %d, from %+v: no order of these calls explains their answers\n%v", seed, limit, h)
	}
	return h.overlaps(), grown
}

func TestHistoriesAreLinearizable(t *testing.T) { checkHistories(t, 60, false, engine.Algorithms()) }

func TestHistoriesUnderPlansAreLinearizable(t *testing.T) {
	checkHistories(t, 20, true, append(engine.Algorithms(), engine.Concurrent))
}

func checkHistories(t *testing.T, histories int64, withPlans bool, algorithms []engine.Algorithm) {
	for _, a := range algorithms {
		t.Run(a.String(), func(t *testing.T) {
			var overlaps, grown int64
			for seed := range uint64(histories) {
				o, g := checkHistory(t, a, seed, withPlans)
				overlaps, grown = overlaps+int64(o), grown+g
			}
			if t.Logf("%d calls overlapped, and tables grew %d times", overlaps, grown); overlaps < histories || grown < histories/2 {
				t.Error("that is too little of a race")
			}
		})
	}
}
