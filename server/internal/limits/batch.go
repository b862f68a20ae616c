package limits

import (
	"slices"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
)

// Claim is one limit's part in a [Batch].
type Claim struct {
	Limiter *Limiter
	Key     keys.Key
	Cost    int64
	// Reserve asks for a Hold by which to correct the cost.
	Reserve bool
	// TTL, on a shared limit, makes that a hold which any node can settle for so long; see [Ticket].
	TTL time.Duration
	// Shadow makes TakeAll count the claim in a budget of its own, and refuse nothing for it.
	Shadow bool
	// Computed says that the program worked the cost out, so no rule further in raises it.
	Computed bool
	// Verb has TakeEach do a Peek, a Charge or a Usage in place of a Take.
	Verb Verb
	// repeat says that the request has been charged to this budget already; see [Trail].
	repeat bool
}

// Set fills c in place, which is quicker than copying a Claim.
func (c *Claim) Set(l *Limiter, key keys.Key, cost int64, reserve, shadow bool) {
	c.Limiter, c.Key, c.Cost, c.Reserve, c.Shadow, c.Computed, c.Verb, c.repeat, c.TTL = l, key, cost, reserve, shadow, false, Take, false, 0
}

// Batch decides several claims. Reusing one reuses its memory.
type Batch struct {
	Claims []Claim
	// Results[i] answers Claims[i], and Holds[i] is its hold if it reserved and was taken.
	Results []Result
	Holds   []Hold
	// Usages[i] answers Claims[i] if its Verb is Usage. Its result is then only Allowed.
	Usages []engine.Usage
	// Trail, if set, is that of the request which TakeAll decides.
	Trail *Trail
	// Deadline, unless it is zero, ends the wait for Redis if it comes before the timeout.
	Deadline time.Time
	// Shadowed reports that TakeAll found a shadow claim that would have been denied.
	Shadowed bool

	local      []engine.Claim
	trip       trip
	decisions  []engine.Decision
	holds      []engine.Hold
	keys       []string
	shadowKeys []byte
	turn       turn
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// TakeEach decides each claim by itself, in order. It returns the binding one, as TakeAll does.
func (b *Batch) TakeEach() (binding int) {
	b.Results, b.Holds = resize(b.Results, len(b.Claims)), resize(b.Holds, len(b.Claims))
	b.Usages = resize(b.Usages, len(b.Claims))
	anyShared := false
	for i := 0; i < len(b.Claims); i++ {
		switch c := &b.Claims[i]; {
		case c.Limiter.shared != nil:
			anyShared = true
		case c.Verb != Take:
			b.doVerb(i)
		case c.Reserve:
			b.Holds[i], b.Results[i] = ReserveFor(c.Limiter, c.Key, c.Cost, 0)
		case c.Limiter.spec.Ban > 0 || c.Limiter.mayBan():
			c.Limiter.TakeInto(&b.Results[i], c.Key, c.Cost)
		default:
			i += b.takeRun(b.Claims[i:], b.Results[i:]) - 1
		}
	}
	if anyShared {
		b.takeEachShared()
	}
	return b.binding()
}

// doVerb answers claim i, which has a Verb and is not shared.
func (b *Batch) doVerb(i int) {
	switch c, r := &b.Claims[i], &b.Results[i]; c.Verb {
	case Peek:
		*r = c.Limiter.Peek(c.Key, c.Cost)
	case Charge:
		*r, _ = c.Limiter.Charge(c.Key, c.Cost) // it never fails
	default:
		*r, b.Usages[i] = Result{Decision: engine.Decision{Allowed: true}, Limiter: c.Limiter}, c.Limiter.Usage(c.Key)
	}
}

// takeRun gives the store all the like claims at the start of claims in one
// call, in which it can overlap their cache misses. It returns their number.
func (b *Batch) takeRun(claims []Claim, out []Result) int {
	l, cost := claims[0].Limiter, claims[0].Cost
	b.keys = b.keys[:0]
	for i := 0; i < len(claims) && claims[i].Limiter == l && claims[i].Cost == cost && !claims[i].Reserve && claims[i].Verb == Take; i++ {
		b.keys = append(b.keys, view.String(claims[i].Key))
	}
	b.decisions = resize(b.decisions, len(b.keys))
	l.decider.TakeBatch(b.keys, cost, b.decisions)
	for i := range b.decisions {
		out[i] = Result{Decision: b.decisions[i], Limiter: l}
		l.record(&out[i], claims[i].Key, cost)
	}
	return len(b.keys)
}

// binding returns the claim with the tightest result, or -1 if none enforces.
func (b *Batch) binding() int {
	binding := -1
	for i := range b.Results {
		if !b.Claims[i].Shadow && (binding < 0 || b.Results[i].binds(&b.Results[binding])) {
			binding = i
		}
	}
	if binding >= 0 {
		b.Results[binding].complete(b.Claims[binding].Key)
	}
	return binding
}
