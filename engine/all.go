package engine

import (
	"math"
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
// Limiter are summed.
//
// It returns the decision and index of the binding claim: the one with the
// longest RetryAfter, or else the least Remaining. The Delay is the longest of
// any claim. With no claims the call is allowed and the index is -1.
//
// It peeks at all claims, then takes each, and refunds them if a race has
// emptied one in between. So it never admits too much, but such a race can
// deny another caller for a moment.
func TakeAll(claims ...Claim) (Decision, int) { return ReserveAll(claims, nil, nil) }

// part is a claim in progress.
type part struct {
	key     Key
	cost    int64 // with those of its duplicates
	same    int   // the index of the first claim on this key
	at      place
	next    uint64
	verdict algorithms.Verdict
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
	// The stack is cleared before use, so take no more of it than is needed.
	var parts []part
	switch n := len(claims); {
	case n <= 3:
		parts = new([3]part)[:n]
	case n <= 16:
		parts = new([16]part)[:n]
	default:
		parts = make([]part, n)
	}
	gather(claims, parts)
	for trusted := trustedWait; !tryAll(parts, trusted) && peekAll(parts); {
		trusted = 0 // the cached time may be what denied it
	}

	var delay time.Duration
	for i := range parts {
		var own Decision
		own.set(parts[parts[i].same].verdict)
		if i == 0 || own.Tighter(&d) {
			binding = i
			d.set(parts[parts[i].same].verdict)
		}
		delay = max(delay, own.Delay)
		if each != nil {
			each[i].set(parts[parts[i].same].verdict)
		}
	}
	if d.Allowed {
		d.Delay = delay
	}
	for i := range min(len(holds), len(parts)) {
		holds[i] = Hold{}
		if d.Allowed {
			holds[i] = newHold(parts[i].key, &parts[parts[i].same].at, claims[i].Cost)
		}
	}
	return d, binding
}

// gather hashes the claims, and moves each duplicate's cost to the first of its kind.
func gather(claims []Claim, parts []part) {
	var seen map[Key]int
	if len(claims) > 64 {
		seen = make(map[Key]int, len(claims))
	}
	for i := range claims {
		c, p := &claims[i], &parts[i]
		p.key, p.same = c.Limiter.Key(c.Key), i
		if seen == nil {
			p.same = 0
			for parts[p.same].key != p.key {
				p.same++
			}
		} else if first, ok := seen[p.key]; ok {
			p.same = first
		} else {
			seen[p.key] = i
		}
		// A sum that overflows, or has a negative term, can never fit.
		if sum := &parts[p.same].cost; c.Cost < 0 || *sum+c.Cost < 0 {
			*sum = math.MaxInt64
		} else {
			*sum += c.Cost
		}
	}
}

// tryAll decides every part and takes them if all fit. It reports false if it
// took nothing, whether for a denial or for a lost race.
func tryAll(parts []part, trusted int64) bool {
	for i := range parts {
		p := &parts[i]
		if p.same != i {
			continue
		}
		p.at.trusted = trusted
		p.key.store.locate(&p.at, p.key.fp)
		// A Step on a plain word has no effect until it is committed, so the peek
		// can work out the take as well. One on a Heap must be done again.
		if p.at.table.Frame.heap == nil {
			p.next, p.verdict = p.at.step(p.cost, 0)
		} else {
			_, p.verdict = p.at.step(p.cost, algorithms.Peek)
			p.next = algorithms.Again
		}
		if p.verdict.RetryAfter != 0 {
			return false
		}
	}
	for i := range parts {
		p := &parts[i]
		if p.same != i || p.next != algorithms.Again && p.key.store.commit(&p.at, p.key.fp, p.next) {
			continue
		}
		if p.verdict = p.key.store.resolve(&p.at, p.key.fp, p.cost, 0); p.verdict.RetryAfter != 0 {
			rollBack(parts[:i])
			return false
		}
	}
	return true
}

func rollBack(parts []part) {
	for i := range parts {
		if p := &parts[i]; p.same == i {
			p.key.refund(p.at.receipt(), p.cost)
		}
	}
}

// peekAll gives every part the verdict of Peek, and reports whether all fit.
func peekAll(parts []part) bool {
	fits := true
	for i := range parts {
		if p := &parts[i]; p.same == i {
			p.verdict = p.key.store.resolve(&p.at, p.key.fp, p.cost, algorithms.Peek)
			fits = fits && p.verdict.RetryAfter == 0
		}
	}
	return fits
}
