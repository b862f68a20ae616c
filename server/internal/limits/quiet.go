package limits

import (
	"slices"
	"time"

	"github.com/weir/weir/engine"
)

// A [Turn] may try many times. Its attempts are quiet, and only its outcome is counted.

// quiet returns the limit with the same usage and bans, but whose decisions are not counted or reported, and start no ban.
func (l *Limiter) quiet() *Limiter {
	if l.spec.Ban == 0 && l.counts == nil && l.options.OnDenial == nil {
		return l
	}
	quiet, spec, options := *l, *l.spec, *l.options
	spec.Ban, options.OnDenial = 0, nil
	quiet.spec, quiet.options, quiet.counts = &spec, &options, nil
	return &quiet
}

// takeQuietly is TakeAll under quiet limits. It denies a claim whose slot in a leaky bucket is further off than lead.
func (b *Batch) takeQuietly() (binding int) {
	loud := make([]*Limiter, 0, 8)
	for i := range b.Claims {
		c := &b.Claims[i]
		if loud = append(loud, c.Limiter); c.Shadow || !c.Limiter.terms.Limit.Algorithm.Delays() || c.Limiter.options.Shadow {
			continue
		}
		if r := c.Limiter.Peek(c.Key, c.Cost); r.Delay > lead && !slices.ContainsFunc(b.Claims, neverFits) {
			b.deny(i, r.Delay)
			b.Results[i].Delay = r.Delay
			return i
		}
	}
	for i := range b.Claims {
		if c := &b.Claims[i]; !c.Shadow { // a shadow claim is taken only once the others fit
			c.Limiter = c.Limiter.quiet()
		}
	}
	if c := &b.Claims[0]; len(b.Claims) == 1 && !c.Reserve && !c.Shadow { // the usual case
		b.Results, b.Holds = resize(b.Results, 1), resize(b.Holds, 1)
		c.Limiter.TakeInto(&b.Results[0], c.Key, c.Cost)
	} else {
		binding = b.TakeAll()
	}
	for i, l := range loud {
		b.Claims[i].Limiter, b.Results[i].Limiter, b.Holds[i].Limiter = l, l, l
	}
	return binding
}

func neverFits(c Claim) bool {
	return !c.Shadow && (c.Cost < 0 || !c.Limiter.Unlimited() && c.Cost > c.Limiter.Limit().Capacity())
}

// deny gives the batch the results of a call that one claim has denied, and that has taken nothing.
func (b *Batch) deny(claim int, wait time.Duration) {
	b.Results = resize(b.Results, len(b.Claims))
	clear(b.Results)
	b.Results[claim] = Result{Decision: engine.Decision{RetryAfter: wait}, Limiter: b.Claims[claim].Limiter, counted: denied}
}

// count counts and reports the results of a quiet attempt that turns out to be the last.
func (b *Batch) count(binding int) {
	for i := 0; i < len(b.Claims) && binding >= 0; i++ {
		c, r := &b.Claims[i], &b.Results[i]
		if c.Shadow {
			continue
		}
		if c.Limiter.counts.Add(r); c.Limiter.options.OnDenial != nil && (r.counted == denied || r.counted == shadowed) {
			c.Limiter.options.OnDenial(c.Limiter, c.Key, r.Shadowed)
		}
	}
}
