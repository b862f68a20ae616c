//go:build explore

package explore

import (
	"cmp"
	"math/big"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/fuzz/internal/model"
)

// A history is linearizable if each call can be given one instant between its
// start and its end, at which the model answers as the engine did.
//
// A call that takes nothing is judged at the clock's time at that instant. One
// that changes a key read the clock some steps before its write, so it may use any
// time that the clock showed during the call up to then, but none before the
// key's last change.

const maxHolds = 8

// state is the model of a limiter. It is a value: its slices are copied to be changed.
type state struct {
	now        int   // an index into the instants
	rate       int64 // the limiter's own
	keys       []keyState
	checkpoint []keyState
}

type keyState struct {
	model.Key
	changed int                  // the index of the Key's own instant
	holds   [maxHolds]model.Hold // zero unless open
	rate    int64                // that its last spending call brought, or 0
}

// operation is a call, with what follows from its place in the history.
type operation struct {
	*call
	began int // the index of the clock's instant at its start
	// shadowed says that it may see too much usage, though never too little: a claim
	// that a TakeAll goes on to refund, units kept for a waiter, or usage that had
	// yet to go at a stale reading of the clock.
	shadowed bool
	// mayLoseRefund marks a Reserve on a window or a log that overlaps a Reset.
	mayLoseRefund bool
}

// specification says what the calls of one history may do.
type specification struct {
	limit    engine.Limit
	instants []int64 // each time that the clock showed
}

// maxJointKeys is the most keys that are checked together. The search is
// exponential in their number.
const maxJointKeys = 2

// linearizable checks each key by itself, which is enough unless a call changes all
// keys at one instant.
func (h *history) linearizable() bool {
	keys := h.keys()
	if len(keys) <= maxJointKeys && slices.ContainsFunc(h.calls, func(c call) bool { return c.verb == verbSetRate || c.verb == verbRestore }) {
		return h.linearizableJointly()
	}
	return !slices.ContainsFunc(keys, func(k key) bool { return !h.only(k).linearizableJointly() })
}

// only returns the history of one key, as if it were the key a.
func (h *history) only(k key) *history {
	part := &history{limit: h.limit}
	for _, c := range h.calls {
		if c.key == k || !c.verb.hasKey() {
			c.key = a
			part.calls = append(part.calls, c)
		}
	}
	return part
}

func (h *history) linearizableJointly() bool {
	spec := &specification{h.limit, []int64{start.UnixNano()}}
	var operations []porcupine.Operation
	for i := range h.calls {
		op := operation{call: &h.calls[i]}
		op.mayLoseRefund = op.verb == verbReserve && !h.limit.Algorithm.IsBucket() && h.limit.Algorithm != engine.Concurrent && h.overlapsReset(op.call)
		if op.verb.movesClock() {
			spec.instants = append(spec.instants, spec.instants[len(spec.instants)-1]+op.cost)
		}
		for j := range h.calls {
			other := &h.calls[j]
			switch {
			case i == j || op.precedes(other):
			case other.verb == verbLag && spec.mayUseCache(op.call):
				op.shadowed = true
			case other.verb.movesClock() && other.precedes(op.call):
				op.began++
			case other.key == op.key && h.mayStayCharged(other):
				op.shadowed = true
			case (other.verb == verbClaim || other.verb == verbWait) && other.key == op.key && !other.precedes(op.call):
				op.shadowed = true
			}
		}
		operations = append(operations, porcupine.Operation{Input: op, Call: 2 * int64(op.span.First), Return: 2*int64(op.span.Last) + 1})
	}
	first := state{rate: h.limit.Rate, keys: slices.Repeat([]keyState{{Key: model.New(spec.modelLimit(h.limit.Rate), spec.instants[0])}}, int(slices.Max(append(h.keys(), 0)))+1)}
	m := porcupine.NondeterministicModel{
		Init: func() []any { return []any{first} },
		Step: func(s, op, _ any) (next []any) {
			for _, s := range spec.step(s.(state), op.(operation)) {
				next = append(next, s)
			}
			return next
		},
		Equal: func(x, y any) bool { return slices.EqualFunc(x.(state).keys, y.(state).keys, keyState.equal) },
	}
	return porcupine.CheckOperations(m.ToModel(), operations)
}

// mayStayCharged reports whether c is a claim that a Reset may have kept from being
// refunded.
func (h *history) mayStayCharged(c *call) bool {
	return c.verb == verbClaim && !c.got.Allowed && h.overlapsReset(c)
}

// overlapsReset reports whether c cannot tell if it came before a Reset of its key.
func (h *history) overlapsReset(c *call) bool {
	return slices.ContainsFunc(h.calls, func(other call) bool {
		return other.verb == verbReset && other.key == c.key && !c.precedes(&other) && !other.precedes(c)
	})
}

// mayUseCache reports whether the call's answer may rest on a cached reading.
func (spec *specification) mayUseCache(c *call) bool {
	precise := spec.limit.Algorithm == engine.LeakyBucket || spec.limit.Algorithm == engine.SlidingLog
	rechecked := c.got.RetryAfter > 0 && c.got.RetryAfter <= time.Second
	return (!precise || !c.got.Allowed) && !rechecked && c.verb != verbSettle && c.span.First < afterRace
}

func (spec *specification) modelLimit(rate int64) model.Limit {
	return model.Limit{Algorithm: model.Algorithm(spec.limit.Algorithm.String()), Capacity: rate, Ceiling: 1 << 27, Refill: big.NewRat(rate, int64(period)), Period: int64(period)}
}

// step returns each state that op may leave, and none if it cannot come now.
func (spec *specification) step(s state, op operation) (next []state) {
	switch op.verb {
	case verbTick, verbLag:
		s.now++
	case verbCheckpoint:
		s.checkpoint = s.keys
	case verbRestore:
		s.keys = s.checkpoint
	case verbSaved:
		_, want := s.keys[op.key].At(spec.instants[len(spec.instants)-1]).Under(spec.modelLimit(spec.limit.Rate)).Do(model.Peek, op.cost)
		if want != modelDecision(op.got) {
			return nil
		}
	case verbSetRate:
		return spec.setRate(s, op)
	default:
		before := s.keys[op.key]
		for t := max(op.began, before.changed); t <= s.now; t++ {
			if after, ok := spec.answer(before, s.rate, op, t); ok && (t == s.now || op.writes() || after.rate != before.rate) {
				changed := s
				changed.keys = slices.Clone(s.keys)
				changed.keys[op.key] = after
				next = append(next, changed)
				if op.mayLoseRefund && op.writes() {
					changed.keys = slices.Clone(changed.keys)
					changed.keys[op.key].holds[op.hold] = after.holds[op.hold].Void()
					next = append(next, changed)
				}
			}
		}
		return next
	}
	return []state{s}
}

func (op operation) writes() bool { return op.got.Allowed && op.verb != verbPeek }

func (spec *specification) setRate(s state, op operation) (next []state) {
	earliest, limit := op.began, spec.modelLimit(op.cost)
	for _, k := range s.keys {
		if k.rate == 0 {
			earliest = max(earliest, k.changed)
		}
	}
	for t := earliest; t <= s.now; t++ {
		changed := s
		changed.keys = slices.Clone(s.keys)
		changed.rate = op.cost
		for i, k := range s.keys {
			if k.rate == 0 {
				changed.keys[i] = keyState{k.At(spec.instants[t]).Under(limit), t, k.holds, 0}
			}
		}
		next = append(next, changed)
	}
	return next
}

var modelVerbs = map[verb]model.Verb{
	verbTake: model.Take, verbReserve: model.Reserve, verbClaim: model.Take,
	verbAllow: model.Allow, verbWait: model.Allow, verbPeek: model.Peek, verbCharge: model.Charge,
}

// answer makes a call on one key at the instant with index t, and reports whether
// the model answers as the engine did. own is the limiter's rate.
func (spec *specification) answer(before keyState, own int64, op operation, t int) (keyState, bool) {
	k := keyState{before.At(spec.instants[t]), t, before.holds, before.rate}
	isExcess := op.verb == verbSettle && op.cost > k.holds[op.hold].Estimate && op.got.Allowed
	if modelVerbs[op.verb] != "" || isExcess {
		k.Key, k.rate = k.Switch(spec.modelLimit(cmp.Or(op.rate, own))), op.rate
	}
	if k.rate != before.rate && op.verb != verbPeek && !isExcess && op.cost > 0 {
		before = k // the key takes on the rate, even if the call is denied
	}
	switch op.verb {
	case verbReset:
		before.Key = before.Reset()
		return before, true
	case verbSettle:
		h := k.holds[op.hold]
		if h.ID == 0 || !op.got.Allowed {
			// A second Settle may return before the first has had its effect.
			return before, !op.got.Allowed
		}
		actual := op.cost
		if actual == h.Estimate || k.SettleCautiously(h, actual).Equal(k.Key) {
			k = before // nothing is written, so a stalled call may still use an earlier time
			actual = h.Estimate
		}
		k.Key, k.holds[op.hold] = k.SettleCautiously(h, actual), model.Hold{}
		return k, true
	}
	v, brief := modelVerbs[op.verb], op.verb == verbAllow || op.verb == verbWait || op.verb == verbClaim
	if !op.got.Allowed && (op.shadowed || op.verb == verbClaim || op.verb == verbWait) {
		return before, true
	}
	var want model.Decision
	if brief || op.shadowed {
		if want.Allowed = k.Admits(v, op.cost); want.Allowed != op.got.Allowed {
			return before, false
		}
		k.Key, _ = k.Do(v, op.cost)
	} else if k.Key, want = k.Do(v, op.cost); want != modelDecision(op.got) {
		return before, false
	}
	if !op.writes() {
		return before, true
	}
	if op.verb == verbReserve {
		k.Key, k.holds[op.hold] = k.Hold(op.hold+1, op.cost)
	}
	return k, true
}

func (k keyState) equal(other keyState) bool {
	return k.changed == other.changed && k.rate == other.rate && k.holds == other.holds && k.Equal(other.Key) && k.SameRefunds(other.Key)
}

func modelDecision(d engine.Decision) model.Decision {
	return model.Decision{Allowed: d.Allowed, Remaining: d.Remaining, RetryAfter: int64(d.RetryAfter), ResetAfter: int64(d.ResetAfter), Delay: int64(d.Delay)}
}
