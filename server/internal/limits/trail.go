package limits

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/bans"
)

// Trail is what one request has been charged on its way through a middleware,
// and through those around it. With it, nested middlewares on one Set charge a
// budget once, and a handler can settle a charge whichever of them made it.
type Trail struct {
	Outer *Trail
	// MaySettle names the limits that this middleware lets handlers settle; "*" is all.
	MaySettle []string
	// Identity is what this middleware knows of the sender, for those further in that share its Nesting.
	Identity    Identity
	HasCallback bool
	Nesting     *Nesting

	awaited bool // others may wait for its budgets; see [Batch.Awaited]
	kept    atomic.Pointer[Kept]
	charges []charge
	keys    []byte
	// first is where charges starts out. Under net/http each request has its own Trail.
	first [1]charge
}

// Identity is what the embedding program knows about a request. It overrides
// the API key and the proxy's headers.
type Identity struct {
	// Client is the id of an authenticated client, or empty. It is shown to
	// operators whole, so it must not be the credential.
	Client string
	// Tier counts only with a Client. One that is not declared is anonymous.
	Tier string
	// Values supplies the keys written as value:NAME.
	Values map[string]string
	// Rates change the limits that they name, for this request. The map is only read.
	Rates map[string]Rate
}

// Nesting is what the middlewares of one Set know of each other. Any may turn
// out to be inside another, which must then have held what the inner one settles.
type Nesting struct {
	handlers atomic.Int32 // that they wrap
	settles  atomic.Pointer[[]string]
}

// AddHandler notes that a middleware has been put around a handler.
func (n *Nesting) AddHandler() { n.handlers.Add(1) }

// MayNest reports whether a request could pass through more than one.
func (n *Nesting) MayNest() bool { return n.handlers.Load() > 1 }

// AddSettles adds to Settles. Its callers must take turns.
func (n *Nesting) AddSettles(names []string) {
	n.settles.Store(new(slices.Compact(slices.Sorted(slices.Values(slices.Concat(n.Settles(), names))))))
}

// Settles names the limits that any of the middlewares settles.
func (n *Nesting) Settles() []string {
	if names := n.settles.Load(); names != nil {
		return *names
	}
	return nil
}

type charge struct {
	Claim
	hold Hold
}

// budget identifies what a claim spends, across reloads: a limit keeps its bans.
type budget struct {
	limit  *bans.List
	shadow bool
	key    string
}

func (c *Claim) budget() budget { return budget{c.Limiter.bans, c.Shadow, view.String(c.Key)} }

// Covers reports whether a list of limits' names, in which "*" is all, has the given one.
func Covers(names []string, limit string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return name == "*" || name == limit })
}

// Reset empties the trail for another request.
func (t *Trail) Reset(outer *Trail, nesting *Nesting, maySettle []string) {
	if t.charges == nil {
		t.charges = t.first[:]
	}
	t.Outer, t.Nesting, t.MaySettle, t.charges, t.keys = outer, nesting, maySettle, t.charges[:0], t.keys[:0]
}

// Add notes holds that were made without the trail.
func (t *Trail) Add(holds []Hold) {
	for _, h := range holds {
		t.charges = append(t.charges, charge{Claim{Limiter: h.Limiter, Cost: h.Cost, Reserve: true}, h})
	}
}

// Holding reports whether this middleware has made a charge that can be settled.
func (t *Trail) Holding() bool {
	for i := range t.charges {
		if t.charges[i].Reserve {
			return true
		}
	}
	return false
}

// discount lowers the claims by what their budgets have been charged further out.
func (t *Trail) discount(claims []Claim) {
	if t.Outer == nil {
		return
	}
	charged := map[budget]Claim{}
	for outer := t.Outer; outer != nil; outer = outer.Outer {
		for i := range outer.charges {
			c := &outer.charges[i]
			sum := charged[c.budget()]
			charged[c.budget()] = Claim{Cost: sum.Cost + c.Cost, Computed: sum.Computed || c.Computed}
		}
	}
	for i := range claims {
		c := &claims[i]
		if sum, repeat := charged[c.budget()]; repeat && c.Cost >= 0 {
			if c.Cost, c.repeat = max(c.Cost-sum.Cost, 0), true; sum.Computed && !c.Computed {
				c.Cost = 0
			}
		}
	}
}

// Repeats reports whether the batch had claims, and the request had been charged to all their budgets before.
func (b *Batch) Repeats() bool {
	return len(b.Claims) > 0 && !slices.ContainsFunc(b.Claims, func(c Claim) bool { return !c.repeat })
}

// add notes the batch's charges: those that can be settled, and if a middleware further in or a
// waiting request may need to know their budgets, all, with their keys.
func (t *Trail) add(b *Batch) {
	all := t.awaited || t.Nesting.MayNest()
	for i := range b.Claims {
		if !all && !b.Claims[i].Reserve {
			continue
		}
		t.charges = slices.Grow(t.charges, 1)[:len(t.charges)+1]
		c := &t.charges[len(t.charges)-1]
		if c.Claim, c.Key = b.Claims[i], nil; all {
			// If keys grows, the earlier ones stay valid in its old array.
			start := len(t.keys)
			t.keys = append(t.keys, b.Claims[i].Key...)
			c.Key = t.keys[start:]
		}
		if c.Reserve {
			c.hold = b.Holds[i]
		}
	}
}

// ErrNotHeld is Settle's error when there is no charge to settle.
var ErrNotHeld = errors.New("the request has no open charge to this limit: the middleware lacks the option WithSettle for it, no rule charged it, or it is settled already")

// Settle gives the true cost of every charge to the limit. t may be nil.
func (t *Trail) Settle(limit string, cost int64) error {
	if cost < 0 {
		return fmt.Errorf("the cost %d is negative; 0 refunds the whole charge", cost)
	}
	permitted := false
	for outer := t; outer != nil; outer = outer.Outer {
		permitted = permitted || Covers(outer.MaySettle, limit)
	}
	err := ErrNotHeld
	for ; t != nil && permitted; t = t.Outer {
		for i := range t.charges {
			c := &t.charges[i]
			if !c.Reserve || c.Limiter.Name() != limit {
				continue
			}
			if c.repeat { // the first charge to the budget stands for the whole cost
				c.hold.Settle(0)
			} else if c.hold.Settle(cost) || c.Limiter.Unlimited() || c.Limiter.options.Shadow {
				err = nil
			}
			if t.awaited {
				c.wakeFirst()
			}
		}
	}
	return err
}

// Refund gives back what the Set's middlewares further out hold, for a request that this one has refused.
func (t *Trail) Refund() {
	for outer := t.Outer; outer != nil; outer = outer.Outer {
		for i := 0; i < len(outer.charges) && outer.Nesting == t.Nesting; i++ {
			if c := &outer.charges[i]; c.Reserve {
				c.hold.Settle(0)
			}
		}
	}
}

// End says that the handler has ended, and frees its places, unless it has kept them and
// did not panic. The other holds then count towards a ban, and unless something can still
// reach the trail to settle them they keep their charge. End reports whether nothing can.
func (t *Trail) End(reachable, panicked bool) (reusable bool) {
	kept := t.IsKept()
	for i := range t.charges {
		switch c := &t.charges[i]; {
		case !c.Reserve:
		case c.Limiter.CountsPlaces() && (!kept || panicked), !reachable && !kept:
			if c.hold.Keep(); t.awaited {
				c.wakeFirst()
			}
		default:
			c.hold.expire()
		}
	}
	return !reachable && !kept
}
