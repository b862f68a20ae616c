package rules

import (
	"slices"
	"sync"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/rules/internal/keys"
)

// Claim is one limit's part in [TakeAll].
type Claim struct {
	Limiter *Limiter
	Key     Key
	Cost    int64
	// Reserve asks for a Hold by which to correct the cost.
	Reserve bool
}

var joints = sync.Pool{New: func() any { return new(joint) }}

// TakeAll takes every claim, or none. each[i] becomes that claim's own result:
// in a denied call, the claims that would have fitted are still Allowed. holds[i]
// becomes its Hold if it reserves; holds may be nil if no claim does.
//
// It returns the index of the binding claim, whose result is the verdict: the
// one with the longest RetryAfter, or else the least Remaining. With no claims
// that is -1. The error is [ErrShared], and then nothing is taken.
func TakeAll(claims []Claim, each []Result, holds []engine.Hold) (binding int, err error) {
	for _, c := range claims {
		if c.Reserve && c.Limiter.shared != nil {
			return -1, ErrShared
		}
	}
	if len(claims) == 0 {
		return -1, nil
	}
	j := joints.Get().(*joint)
	defer joints.Put(j)
	binding = j.takeAll(claims, each[:len(claims)], holds)
	for i, c := range claims {
		if !each[binding].Allowed && each[i].Allowed && c.Limiter.shared != nil {
			each[i] = c.Limiter.Peek(c.Key, c.Cost)
		}
	}
	return binding, nil
}

// joint is the scratch space of an all-or-none decision.
type joint struct {
	claims    []engine.Claim // the local ones
	decisions []engine.Decision
	holds     []engine.Hold
	refunds   []Refunder
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// takeAll decides, records the outcome, and returns the binding claim. In a
// denied call, a shared claim that did not deny has no figures worth showing.
func (j *joint) takeAll(claims []Claim, each []Result, holds []engine.Hold) (binding int) {
	clear(holds[:min(len(holds), len(claims))])
	var anyShared, anyBanned bool
	for i := range claims {
		c := &claims[i]
		anyShared = anyShared || c.Limiter.shared != nil
		anyBanned = anyBanned || c.Limiter.Banned(c.Key) > 0
	}
	// What is cheap to ask is asked first, so that a request which this node can
	// refuse by itself spends nothing that it would have to give back.
	fits := (!anyShared && !anyBanned) || peekLocal(claims, each)
	if fits && anyShared {
		fits = j.takeShared(claims, each)
	}
	fits = fits && j.takeLocal(claims, each, holds)
	for i, refund := range j.refunds {
		if !fits && refund != nil {
			refund.Refund(claims[i].Cost)
		}
	}
	clear(j.refunds)
	j.refunds = j.refunds[:0]

	delay := each[0].Delay
	for i := range each {
		r := &each[i]
		if fits || !r.Allowed {
			r.Limiter.record(r, claims[i].Key)
		}
		if b := &each[binding]; r.RetryAfter > b.RetryAfter || (r.RetryAfter == b.RetryAfter && r.Remaining < b.Remaining) {
			binding = i
		}
		delay = max(delay, r.Delay)
	}
	if fits {
		each[binding].Delay = delay
	}
	return binding
}

// peekLocal checks every ban, every local limit, and the denials that shared ones remember.
func peekLocal(claims []Claim, each []Result) (fits bool) {
	fits = true
	for i, c := range claims {
		l := c.Limiter
		if l.local != nil {
			each[i] = l.Peek(c.Key, c.Cost)
		} else if left := l.Banned(c.Key); left > 0 {
			each[i] = l.refuse(c.Key, c.Cost, left)
		} else if d, denied := l.shared.Recall(keys.View(c.Key), c.Cost); denied {
			each[i] = Result{Decision: d, Limiter: l}
		} else {
			each[i] = Result{Decision: engine.Decision{Allowed: true}, Limiter: l}
		}
		fits = fits && each[i].Allowed
	}
	return fits
}

// takeShared stops at the first denial, and leaves in j.refunds what it took.
func (j *joint) takeShared(claims []Claim, each []Result) (fits bool) {
	j.refunds = resize(j.refunds, len(claims))
	for i, c := range claims {
		if c.Limiter.shared != nil {
			if each[i].Decision, j.refunds[i] = c.Limiter.shared.Take(keys.View(c.Key), c.Cost); !each[i].Allowed {
				return false
			}
		}
	}
	return true
}

func (j *joint) takeLocal(claims []Claim, each []Result, holds []engine.Hold) (fits bool) {
	j.claims = j.claims[:0]
	reserving := false
	for i := range claims {
		if c := &claims[i]; c.Limiter.local != nil {
			j.claims = append(j.claims, engine.Claim{Limiter: c.Limiter.local, Key: keys.View(c.Key), Cost: c.Cost})
			reserving = reserving || c.Reserve
		}
	}
	j.decisions = resize(j.decisions, len(j.claims))
	var taken []engine.Hold
	if reserving {
		j.holds = resize(j.holds, len(j.claims))
		taken = j.holds
	}
	verdict, _ := engine.ReserveAll(j.claims, taken, j.decisions)
	n := 0
	for i := range claims {
		c := &claims[i]
		if c.Limiter.local == nil {
			continue
		}
		each[i] = Result{Decision: j.decisions[n], Limiter: c.Limiter}
		if c.Reserve {
			holds[i] = taken[n]
		} else if reserving {
			taken[n].Settle(c.Cost)
		}
		n++
	}
	return verdict.Allowed
}
