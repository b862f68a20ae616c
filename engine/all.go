package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/algorithms"
)

// Claim is one limit's part in [TakeAll].
type Claim struct {
	Limiter *Limiter
	Key     string
	Cost    int64
}

// TakeAll takes every claim, or none. Claims on the same key of the same
// Limiter are summed, and decided under the rate of the first.
//
// It returns the decision and index of the binding claim: the one with the
// longest RetryAfter, or else the least Remaining. The Delay is the longest of
// any claim. With no claims the call is allowed and the index is -1.
//
// It peeks at all claims, then takes each, and refunds them if a race has
// emptied one in between. So it never admits too much, but such a race can
// deny another caller for a moment.
func TakeAll(claims ...Claim) (Decision, int) { return ReserveAll(claims, nil, nil) }

// claimState is the progress of one Claim. Of several claims on one key, only
// the first is decided, for their total cost.
type claimState struct {
	key     Key
	cost    int64 // in a key's first claim, the total of them all
	first   int   // the index of the first claim on this key
	lk      lookup
	next    uint64
	outcome algorithms.Outcome
	// On a bucket and on places, holds is how many Holds will share the charge. serial is as in a Hold.
	holds  int64
	serial uint64
}

// ReserveAll is TakeAll that also reports on each claim. Either of holds and
// each may be nil; one that is not must be as long as claims.
//
// holds[i] becomes a reservation of claims[i].Cost, or inert if the call is
// denied. each[i] becomes that claim's own decision. In a denied call it is
// what Peek would say, so the claims that fit are still Allowed.
func ReserveAll(claims []Claim, holds []Hold, each []Decision) (d Decision, binding int) {
	if holds != nil && len(holds) < len(claims) || each != nil && len(each) < len(claims) {
		panic("engine: ReserveAll needs holds and each to be nil or as long as claims")
	}
	if len(claims) == 0 {
		return Decision{Allowed: true}, -1
	}
	// These arrays stay on the stack. Go zeroes each in full, so use a small one
	// if it will do.
	var states []claimState
	switch n := len(claims); {
	case n <= 3:
		states = new([3]claimState)[:n]
	case n <= 16:
		states = new([16]claimState)[:n]
	default:
		states = make([]claimState, n)
	}
	mergeClaims(claims, states, holds != nil)
	var order []int
	for recheckUpTo := recheckWait; !tryAll(states, order, recheckUpTo) && peekAll(states); {
		// A race or a stale cached time caused the denial.
		if recheckUpTo = 0; order == nil {
			order = takingOrder(states)
		}
	}

	tightest, delay := &states[0].outcome, int64(0)
	for i := range states {
		out := &states[states[i].first].outcome
		if tighter(out, tightest) {
			tightest, binding = out, i
		}
		delay = max(delay, out.Delay)
		if each != nil {
			each[i].set(*out)
		}
	}
	if d.set(*tightest); d.Allowed {
		d.Delay = time.Duration(delay)
	}
	for i := range min(len(holds), len(states)) {
		holds[i] = Hold{}
		if d.Allowed {
			first := &states[states[i].first]
			holds[i].set(first.key, &first.lk, claims[i].Cost, first.serial)
		}
	}
	return d, binding
}

// mergeClaims hashes the keys, and sums the costs and the holds on each key in its
// first claim.
func mergeClaims(claims []Claim, states []claimState, holding bool) {
	var seen map[Key]int
	if len(claims) > 64 {
		seen = make(map[Key]int, len(claims))
	}
	for i := range claims {
		c, cs := &claims[i], &states[i]
		ks := c.Limiter.current()
		fp, n := ks.hasher.String(c.Key), 0
		cs.key = Key{ks, fp, c.Limiter.under}
		if seen == nil {
			for states[n].key.fp != fp || states[n].key.keyspace != ks {
				n++
			}
		} else if earlier, ok := seen[Key{ks, fp, nil}]; ok {
			n = earlier
		} else {
			seen[Key{ks, fp, nil}], n = i, i
		}
		first := &states[n]
		// A sum that overflows, or has a negative term, can never fit. Nor can places
		// that nothing would free.
		if cs.first, first.cost = n, first.cost+c.Cost; first.cost|c.Cost < 0 || ks.isPlaces && !holding && c.Cost > 0 {
			first.cost = math.MaxInt64
		}
		if holding && c.Cost > 0 && (ks.isBucket || ks.isPlaces) {
			first.holds++
		}
	}
}

// takingOrder returns the indexes of states in an order that all callers share.
// Callers that take keys in different orders can each hold what another needs,
// and all roll back for ever. In one order, a caller loses only to one that has
// got further. A first attempt seldom loses, and so skips the sort.
func takingOrder(states []claimState) []int {
	order := make([]int, len(states))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		a, b := states[i].key, states[j].key
		return cmp.Or(cmp.Compare(a.keyspace.id, b.keyspace.id), cmp.Compare(a.fp, b.fp))
	})
	return order
}

// nth returns the index of the claim that is taken nth. A nil order is the caller's.
func nth(order []int, n int) int {
	if order == nil {
		return n
	}
	return order[n]
}

// tryAll decides every claim and takes them if all fit. It reports false if it
// took nothing, whether for a denial or for a lost race.
func tryAll(states []claimState, order []int, recheckUpTo int64) bool {
	for i := range states {
		cs := &states[i]
		if cs.first != i {
			continue
		}
		cs.lk.recheckUpTo, cs.serial = recheckUpTo, cs.key.latestReset()
		cs.lk.prepare(cs.key.under, cs.cost, 0)
		cs.key.keyspace.find(&cs.lk, cs.key.fp)
		// A Step has no effect until its word is committed, so the word computed
		// here can be committed below. An Indirect Meter's Step does write, so it
		// only peeks here, and Conflict makes the loop below decide again. So does a
		// claim that must heed a ledger or a waiter.
		if ks := cs.key.keyspace; cs.lk.table.Meta.indirect == nil && cs.holds == 0 && !ks.waiters.mayHave(cs.key.fp) {
			cs.next, cs.outcome = cs.lk.step(cs.cost, 0)
		} else {
			_, cs.outcome = cs.lk.stepBehind(ks.waiters.firstCost(cs.key.fp), cs.cost, algorithms.Peek)
			cs.next = algorithms.Conflict
		}
		if cs.outcome.RetryAfter != 0 {
			return false
		}
	}
	for n := range states {
		i := nth(order, n)
		cs := &states[i]
		if cs.first != i || cs.next != algorithms.Conflict && cs.key.keyspace.commit(&cs.lk, cs.key.fp, cs.next) {
			continue
		}
		if cs.outcome, cs.serial = cs.key.reserve(&cs.lk, cs.cost, cs.holds); cs.outcome.RetryAfter != 0 {
			rollBack(states, order, n)
			return false
		}
	}
	return true
}

// rollBack refunds the claims that were taken.
func rollBack(states []claimState, order []int, taken int) {
	for n := range taken {
		i := nth(order, n)
		switch cs := &states[i]; {
		case cs.first != i || cs.cost == 0:
		case cs.key.keyspace.isPlaces:
			cs.key.freePlaces(algorithms.Generation(cs.lk.word), cs.cost)
		case !cs.key.keyspace.isBucket:
			cs.key.refund(new(cs.lk.receipt()), cs.serial, cs.cost)
		case cs.holds > 0:
			own := cs.lk.ownReceipt(cs.cost)
			cs.key.settleBucket(&own, cs.serial, cs.cost)
			for range cs.holds - 1 {
				cs.key.settleBucket(&own, cs.serial, 0)
			}
		default:
			cs.key.undoBucket(&cs.lk, cs.serial, cs.cost)
		}
	}
}

// peekAll gives every claim the outcome of Peek, and reports whether all fit. The
// claims did try to spend, so each key takes on its claim's rate.
func peekAll(states []claimState) bool {
	fits := true
	for i := range states {
		if cs := &states[i]; cs.first == i {
			cs.lk.prepare(cs.key.under, cs.cost, 0)
			cs.outcome = cs.key.keyspace.decideSlow(&cs.lk, cs.key.fp, cs.cost, algorithms.Peek)
			fits = fits && cs.outcome.RetryAfter == 0
		}
	}
	return fits
}
