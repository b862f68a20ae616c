package limits

import (
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
)

// TakeAll takes every claim, or none. It returns the binding claim, whose result
// is the answer and has the longest Delay of any; or -1 if no claim enforces.
//
// In a denied call the claims that would have fitted are still Allowed, though
// those of a shared limit may lack their figures. Within [Batch.Await] it may wait.
func (b *Batch) TakeAll() (binding int) {
	if b.Waits() {
		return b.takeInTurn()
	}
	return b.takeAll()
}

func (b *Batch) takeAll() (binding int) {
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
		fits = b.takeMixed(reserving)
	}
	for i := 0; i < len(b.Claims) && reserving && !fits; i++ {
		if b.Claims[i].Reserve {
			b.Holds[i].expire()
		}
	}
	var delay time.Duration
	shadows := false
	for i := range b.Claims {
		switch c, r := &b.Claims[i], &b.Results[i]; {
		case c.Shadow:
			*r, b.Holds[i], shadows = Result{Limiter: c.Limiter}, Hold{Limiter: c.Limiter}, true
		case fits && c.repeat:
			r.Delay = 0 // the request has had its turn
		case !fits && b.Waits(): // only the last attempt is counted, by countDenials
			if c.Limiter.options.Shadow {
				Waive(r)
			}
		case fits || !r.Allowed:
			c.Limiter.record(r, c.Key, c.Cost)
			delay = max(delay, r.Delay)
		}
	}
	if fits && shadows { // a denied request would not be charged if the claims enforced
		b.takeShadows()
	}
	if binding = b.binding(); fits && binding >= 0 {
		b.Results[binding].Delay = delay
	}
	if fits && b.Trail != nil {
		b.Trail.add(b)
	} else if !fits && b.Results[binding].Shadowed {
		b.waive()
	}
	return binding
}

// PeekAllowed follows a TakeAll that was denied. It gives the claims that would have fitted their
// figures as they stand.
func (b *Batch) PeekAllowed() {
	for i := range b.Claims {
		switch c := &b.Claims[i]; {
		case !b.Results[i].Allowed || b.Results[i].Shadowed:
		case c.Limiter.shared != nil:
			b.boardUnlessBanned(i, Peek)
		default:
			b.Results[i] = c.Limiter.Peek(c.Key, c.Cost)
		}
	}
	b.sendEach()
}

// gatherLocal lists the claims that the engine can decide together. It reports
// whether that is all there is to decide: none is on another store, or banned.
func (b *Batch) gatherLocal() (all bool) {
	b.local, all = b.local[:0], true
	for i := range b.Claims {
		if c := &b.Claims[i]; !c.Shadow {
			local := c.Limiter.local
			if local != nil {
				b.local = append(b.local, engine.Claim{})
				own := &b.local[len(b.local)-1] // filled in place, for the reason in setDecision
				own.Limiter, own.Key, own.Cost = local, view.String(c.Key), c.Cost
			}
			all = all && local != nil && (!c.Limiter.mayBan() || c.Limiter.Banned(c.Key) == 0)
		}
	}
	return all
}

// takeMixed takes the shared claims together, and then the local ones. A request that this
// process can refuse by itself spends nothing that it would have to give back.
func (b *Batch) takeMixed(reserving bool) (fits bool) {
	fits = true
	for i := range b.Claims {
		switch c, r := &b.Claims[i], &b.Results[i]; {
		case c.Shadow:
		case c.Limiter.shared != nil:
			fits = b.boardUnlessBanned(i, c.verb()) && fits
		case c.Limiter.refuse(r, c.Key, c.Cost):
			fits = false
		default:
			// An unlimited claim gets no more than this.
			b.Holds[i].Hold, r.Decision = engine.Hold{}, c.Limiter.decider.Peek(view.String(c.Key), c.Cost)
			fits = fits && r.Allowed
		}
	}
	if fits {
		return b.sendAll(func() bool { return b.takeLocal(reserving) })
	}
	// The bans are not read again: had one just ended, no result would deny the request.
	for n := range b.trip.claims {
		if c := &b.trip.claims[n]; c.Verb != Glance {
			c.Verb = Recall
		}
	}
	b.sendEach()
	return false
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
		b.Results[i] = Result{Limiter: c.Limiter}
		b.Results[i].setDecision(&b.decisions[n])
		if c.Reserve {
			b.Holds[i].Hold = holds[n]
		} else if holds != nil {
			holds[n].Settle(c.Cost)
		}
		n++
	}
	return d.Allowed
}

// takeShadows counts each shadow claim in a budget of its own.
func (b *Batch) takeShadows() {
	charged := func(c *Claim) bool { return c.Shadow && (c.Cost > 0 || c.Reserve && !c.repeat) }
	b.shadowKeys = b.shadowKeys[:0]
	for i := range b.Claims {
		c, r := &b.Claims[i], &b.Results[i]
		if !charged(c) {
			continue
		}
		// If shadowKeys grows, the earlier ones stay valid in its old array.
		start := len(b.shadowKeys)
		b.shadowKeys = keys.AppendShadow(b.shadowKeys, c.Key)
		switch key := b.shadowKeys[start:]; {
		case c.Limiter.shared != nil:
			b.board(i, c.verb(), key)
		case c.Reserve:
			b.Holds[i].Cost = c.Cost
			b.Holds[i].Hold, r.Decision = c.Limiter.decider.Reserve(view.String(key), c.Cost)
		default:
			r.Decision = c.Limiter.decider.Take(view.String(key), c.Cost)
		}
	}
	b.sendEach()
	for i := range b.Claims {
		c, r := &b.Claims[i], &b.Results[i]
		if !charged(c) {
			continue
		}
		if r.counted = allowed; !r.Allowed {
			r.counted, r.Shadowed, b.Shadowed = shadowed, true, true
			if onDenial := c.Limiter.options.OnDenial; onDenial != nil {
				onDenial(c.Limiter, c.Key, true)
			}
		}
		c.Limiter.counts.Add(r)
	}
}
