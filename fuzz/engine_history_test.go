package fuzz_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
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
	keys  [historyKeys]model.Key
	holds map[int]model.Hold // by client, which has at most one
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

func historyModel(first model.Key) porcupine.Model {
	m := porcupine.NondeterministicModel{
		Init: func() []any {
			return []any{historyState{keys: [historyKeys]model.Key{first, first}, holds: map[int]model.Hold{}}}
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
			return maps.Equal(a.holds, b.holds) &&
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

// historyClient makes random calls, one at a time.
type historyClient struct {
	id      int
	random  *rand.Rand
	hold    *engine.Hold
	holdKey int
	resets  *[historyKeys]resetCounts // shared by all clients
}

type resetCounts struct{ begun, ended atomic.Int64 }

func (c *historyClient) call(lim *engine.Limiter) (string, func(*historyState) bool) {
	i, cost := c.random.IntN(historyKeys), 1+c.random.Int64N(3)
	key := lim.Key(strconv.Itoa(i))
	decided := func(verb model.Verb, got engine.Decision) (string, func(*historyState) bool) {
		return fmt.Sprintf("%s(%d, %d) = %+v", verb, i, cost, got), func(s *historyState) bool {
			var want model.Decision
			s.keys[i], want = s.keys[i].Do(verb, cost)
			return want == modelDecision(got)
		}
	}
	switch choice := c.random.IntN(16); {
	case choice < 4:
		return decided(model.Take, key.Take(cost))
	case choice < 6:
		return decided(model.Peek, key.Peek(cost))
	case choice < 7:
		return decided(model.Charge, key.Charge(cost))
	case choice < 9:
		got := key.Allow()
		return fmt.Sprintf("Allow(%d) = %t", i, got), func(s *historyState) bool {
			var want model.Decision
			s.keys[i], want = s.keys[i].Do(model.Allow, 1)
			return want.Allowed == got
		}
	case choice < 10:
		c.resets[i].begun.Add(1)
		key.Reset()
		c.resets[i].ended.Add(1)
		return fmt.Sprintf("Reset(%d)", i), func(s *historyState) bool {
			s.keys[i] = s.keys[i].Reset()
			return true
		}
	case c.hold == nil:
		ended := c.resets[i].ended.Load()
		hold, got := key.Reserve(cost)
		inDoubt := c.resets[i].begun.Load() > ended && !isBucket(lim.Limit().Algorithm)
		if got.Allowed {
			c.hold, c.holdKey = &hold, i
		}
		text, take := decided(model.Take, got)
		return "Reserve as " + text, func(s *historyState) bool {
			ok := take(s)
			if got.Allowed {
				s.keys[i], s.holds[c.id] = s.keys[i].Hold(c.id+1, cost)
				if inDoubt {
					s.inDoubt = c
				}
			}
			return ok
		}
	}
	i, actual := c.holdKey, max(c.random.Int64N(8)-3, 0)
	counted := c.hold.Settle(actual)
	c.hold = nil
	return fmt.Sprintf("Settle(%d) on %d", actual, i), func(s *historyState) bool {
		s.keys[i] = s.keys[i].SettleCautiously(s.holds[c.id], actual)
		delete(s.holds, c.id)
		return counted
	}
}

// historyLimit returns one of a few limits between which usage is carried with
// no rounding, at the instants that a history visits.
func historyLimit(t *testing.T, a engine.Algorithm, random *rand.Rand) (engine.Limit, model.Limit) {
	limit := engine.Limit{Algorithm: a, Rate: []int64{4, 10, 20}[random.IntN(3)], Per: time.Second}
	if isBucket(a) {
		limit.Burst = 6 + 7*random.Int64N(3)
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
func checkHistory(t *testing.T, a engine.Algorithm, seed uint64) (overlaps int, grown int64) {
	random := rand.New(rand.NewPCG(seed, uint64(a)))
	limit, first := historyLimit(t, a, random)
	h := &historian{clock: newYieldingClock(seed%2 == 0)}
	h.lim = newSmallLimiter(t, limit, h.clock)
	defer h.lim.Close()
	spec := historyModel(model.New(first, h.clock.NowNano()))

	clients, resets := make([]*historyClient, 4), new([historyKeys]resetCounts)
	for id := range clients {
		clients[id] = &historyClient{id: id, resets: resets, random: rand.New(rand.NewPCG(seed, random.Uint64()))}
	}
	for phase := range uint64(4) {
		var wg sync.WaitGroup
		before, changes := h.lim.Stats().Rebuilds, random.IntN(2)*3
		for _, c := range clients {
			wg.Go(func() {
				for range 5 {
					h.record(c.id, func() (string, func(*historyState) bool) { return c.call(h.lim) })
				}
			})
		}
		for crowd := range uint64(4) {
			wg.Go(func() {
				for i := range uint64(5) {
					h.lim.Uint64(phase<<16 | crowd<<8 | i).Allow()
				}
			})
		}
		for range changes {
			limit, next := historyLimit(t, a, random)
			h.record(len(clients), func() (string, func(*historyState) bool) {
				err := h.lim.SetLimit(limit)
				return fmt.Sprintf("SetLimit(%+v) = %v", limit, err), func(s *historyState) bool {
					*s = s.transform(func(k model.Key) model.Key { return k.Under(next) })
					return err == nil
				}
			})
		}
		wg.Wait()
		if changes == 0 && phase > 0 {
			grown += h.lim.Stats().Rebuilds - before
		}
		h.clock.Advance(time.Duration(random.IntN(16)) * 50 * time.Millisecond)
	}
	if !porcupine.CheckOperations(spec, h.calls) {
		t.Fatalf("seed %d, from %+v: no order of these calls explains their answers\n%v", seed, limit, h)
	}
	return h.overlaps(), grown
}

func TestHistoriesAreLinearizable(t *testing.T) {
	const histories = 60
	for _, a := range engine.Algorithms() {
		t.Run(a.String(), func(t *testing.T) {
			var overlaps, grown int64
			for seed := range uint64(histories) {
				o, g := checkHistory(t, a, seed)
				overlaps, grown = overlaps+int64(o), grown+g
			}
			if t.Logf("%d calls overlapped, and tables grew %d times", overlaps, grown); overlaps < histories || grown < histories/2 {
				t.Error("that is too little of a race")
			}
		})
	}
}
