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
	// Shadow makes TakeAll count the claim in a budget of its own, and refuse nothing for it.
	Shadow bool
	// Computed says that the program worked the cost out, so no rule further in raises it.
	Computed bool
	// repeat says that the request has been charged to this budget already; see [Trail].
	repeat bool
}

// Set fills c in place, which is quicker than copying a Claim.
func (c *Claim) Set(l *Limiter, key keys.Key, cost int64, reserve, shadow bool) {
	c.Limiter, c.Key, c.Cost, c.Reserve, c.Shadow, c.Computed, c.repeat = l, key, cost, reserve, shadow, false, false
}

// Batch decides several claims. Reusing one reuses its memory.
type Batch struct {
	Claims []Claim
	// Results[i] answers Claims[i], and Holds[i] is its hold if it reserved and was taken.
	Results []Result
	Holds   []Hold
	// Trail, if set, is that of the request which TakeAll decides.
	Trail *Trail
	// Shadowed reports that TakeAll found a shadow claim that would have been denied.
	Shadowed bool

	local     []engine.Claim
	remote    []int // the claims reserved on other stores
	decisions []engine.Decision
	holds     []engine.Hold
	keys      []string
	shadowKey []byte
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// TakeEach decides each claim by itself, in order. It returns the binding one, as TakeAll does.
func (b *Batch) TakeEach() (binding int) {
	b.Results, b.Holds = resize(b.Results, len(b.Claims)), resize(b.Holds, len(b.Claims))
	for i := 0; i < len(b.Claims); i++ {
		switch c := &b.Claims[i]; {
		case c.Reserve:
			b.Holds[i], b.Results[i], _ = c.Limiter.Reserve(c.Key, c.Cost) // where it cannot, the claim is denied
		case c.Limiter.spec.Ban > 0 || !c.Limiter.bans.Empty():
			c.Limiter.TakeInto(&b.Results[i], c.Key, c.Cost)
		default:
			i += b.takeRun(b.Claims[i:], b.Results[i:]) - 1
		}
	}
	return b.binding()
}

// takeRun gives the store all the like claims at the start of claims in one
// call, in which it can overlap their cache misses. It returns their number.
func (b *Batch) takeRun(claims []Claim, out []Result) int {
	l, cost := claims[0].Limiter, claims[0].Cost
	b.keys = b.keys[:0]
	for i := 0; i < len(claims) && claims[i].Limiter == l && claims[i].Cost == cost && !claims[i].Reserve; i++ {
		b.keys = append(b.keys, view.String(claims[i].Key))
	}
	b.decisions = resize(b.decisions, len(b.keys))
	l.store.TakeBatch(b.keys, cost, b.decisions)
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

// TakeAll takes every claim, or none. It returns the binding claim, whose result
// is the answer and has the longest Delay of any; or -1 if no claim enforces.
//
// In a denied call the claims that would have fitted are still Allowed, though
// those of a shared limit may lack their figures.
func (b *Batch) TakeAll() (binding int) {
	b.Results, b.Holds = resize(b.Results, len(b.Claims)), resize(b.Holds, len(b.Claims))
	if b.Shadowed = false; b.Trail != nil {
		b.Trail.discount(b.Claims)
	}
	reserving := false
	for i := range b.Claims {
		if c := &b.Claims[i]; c.Reserve && !c.Shadow {
			b.Holds[i].open(c.Limiter, c.Key, c.Cost, b.Trail == nil)
			reserving = true
		}
	}
	var fits bool
	if b.gatherLocal() {
		fits = b.takeLocal(reserving)
	} else {
		fits = b.recall() && b.takeMixed(reserving)
	}
	for i := 0; i < len(b.Claims) && reserving && !fits; i++ {
		if b.Claims[i].Reserve {
			b.Holds[i].expire()
		}
	}
	var delay time.Duration
	for i := range b.Claims {
		switch c, r := &b.Claims[i], &b.Results[i]; {
		case c.Shadow:
			if *r, b.Holds[i] = (Result{Limiter: c.Limiter}), (Hold{Limiter: c.Limiter}); fits && (c.Cost > 0 || c.Reserve && !c.repeat) { // a denied request would not be charged if the claim enforced
				b.takeShadow(i)
			}
		case fits && c.repeat:
			r.Delay = 0 // the request has had its turn
		case fits || !r.Allowed:
			c.Limiter.record(r, c.Key, c.Cost)
			delay = max(delay, r.Delay)
		}
	}
	if binding = b.binding(); fits && binding >= 0 {
		b.Results[binding].Delay = delay
	}
	if fits && b.Trail != nil {
		b.Trail.add(b)
	} else if !fits && b.Results[binding].Shadowed {
		b.waive(binding)
	}
	return binding
}

// gatherLocal lists the claims that the engine can decide together. It reports
// whether that is all there is to decide: none is on another store, or banned.
func (b *Batch) gatherLocal() (all bool) {
	b.local, all = b.local[:0], true
	for i := range b.Claims {
		if c := &b.Claims[i]; !c.Shadow {
			local := c.Limiter.local
			if local != nil {
				b.local = append(b.local, engine.Claim{Limiter: local, Key: view.String(c.Key), Cost: c.Cost})
			}
			all = all && local != nil && c.Limiter.Banned(c.Key) == 0
		}
	}
	return all
}

// recall asks what is cheap to ask, so that a request which this process can
// refuse by itself spends nothing that it would have to give back.
func (b *Batch) recall() (fits bool) {
	fits = true
	for i, c := range b.Claims {
		if r := &b.Results[i]; !c.Shadow {
			if !c.Limiter.refuse(r, c.Key, c.Cost) {
				r.Decision = c.Limiter.store.Recall(view.String(c.Key), c.Cost)
			}
			fits = fits && r.Allowed
		}
	}
	return fits
}

// takeMixed reserves on the other stores one by one, then takes the local
// claims together. After a denial it gives the reservations back.
func (b *Batch) takeMixed(reserving bool) (fits bool) {
	b.remote, fits = b.remote[:0], true
	for i, c := range b.Claims {
		if fits && !c.Shadow && c.Limiter.local == nil {
			b.reserve(i, c.Key)
			b.remote, fits = append(b.remote, i), b.Results[i].Allowed
		}
	}
	fits = fits && b.takeLocal(reserving)
	for _, i := range b.remote {
		if !fits {
			b.Holds[i].Settle(0)
		} else if !b.Claims[i].Reserve {
			b.Holds[i].Keep()
		}
	}
	return fits
}

func (b *Batch) reserve(i int, key keys.Key) {
	c := &b.Claims[i]
	b.Holds[i] = Hold{Limiter: c.Limiter, Cost: c.Cost}
	b.Holds[i].Hold, b.Results[i].Decision = c.Limiter.store.Reserve(view.String(key), c.Cost)
}

func (b *Batch) takeLocal(reserving bool) (fits bool) {
	b.decisions = resize(b.decisions, len(b.local))
	var holds []engine.Hold
	if reserving {
		b.holds = resize(b.holds, len(b.local))
		holds = b.holds
	}
	d, _ := engine.ReserveAll(b.local, holds, b.decisions)
	n := 0
	for i := range b.Claims {
		c := &b.Claims[i]
		if c.Shadow || len(b.local) < len(b.Claims) && c.Limiter.local == nil {
			continue
		}
		b.Results[i] = Result{Decision: b.decisions[n], Limiter: c.Limiter}
		if c.Reserve {
			b.Holds[i].Hold = holds[n]
		} else if holds != nil {
			holds[n].Settle(c.Cost)
		}
		n++
	}
	return d.Allowed
}

func (b *Batch) takeShadow(i int) {
	c, r := &b.Claims[i], &b.Results[i]
	if b.shadowKey = keys.AppendShadow(b.shadowKey[:0], c.Key); c.Reserve {
		b.reserve(i, b.shadowKey)
	} else {
		r.Decision = c.Limiter.store.Take(view.String(b.shadowKey), c.Cost)
	}
	if r.counted = allowed; !r.Allowed {
		r.counted, r.Shadowed, b.Shadowed = shadowed, true, true
		if onDenial := c.Limiter.options.OnDenial; onDenial != nil {
			onDenial(c.Limiter, c.Key, true)
		}
	}
	c.Limiter.counts.Add(r)
}
