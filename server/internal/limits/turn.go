package limits

import (
	"context"
	"hash/maphash"
	"slices"
	"time"

	"github.com/weir/weir/engine"
)

const (
	// recheckEvery is how soon the first in a line learns of a reload, a reset or a lifted ban.
	recheckEvery = time.Second
	// sharedPlacesEvery is how soon it learns that another node has freed a place.
	sharedPlacesEvery = 100 * time.Millisecond
	// lead is how early a turn takes its slot in a leaky bucket. A slot cannot be given back once others
	// follow it, so the waiting is done in line; but a timer that fires late must not cost the slot.
	lead = 8 * time.Millisecond
)

// A Turn is a request that waits until its claims fit. It spends nothing meanwhile, earns no ban, and is
// counted once. Turns that need the same budget get it in order of arrival. The zero value is ready.
type Turn struct {
	ticket uint64
	spots  []*spot
	woken  chan struct{}
}

func (t *Turn) wake() {
	select {
	case t.woken <- struct{}{}:
	default:
	}
}

// End takes the turn out of its lines.
func (t *Turn) End() {
	if len(t.spots) > 0 {
		lines.Lock()
		defer lines.Unlock()
		t.leave(func(*spot) bool { return false })
	}
}

// TakeAtOnce is the first attempt of a request that would wait. It reports false, and has taken and counted nothing,
// unless the claims fit and nobody waits for any budget. That spares most requests a [Turn].
func (b *Batch) TakeAtOnce() (binding int, taken bool) {
	if lines.count.Load() != 0 {
		return -1, false
	}
	if binding = b.takeQuietly(); binding >= 0 && !b.Results[binding].Allowed {
		return binding, false
	}
	b.count(binding)
	return binding, true
}

// Try is [Batch.TakeAll] if it is t's turn and the claims fit or never will. Otherwise it waits for a while,
// and reports that it should be called again, with claims that are up to date.
//
// If ctx ends, or would before the claims fit, the binding claim is denied, with the error of ctx or with
// context.DeadlineExceeded.
func (t *Turn) Try(ctx context.Context, b *Batch) (binding int, again bool, err error) {
	if t.ticket == 0 {
		t.ticket = lines.tickets.Add(1)
	}
	binding, wait := t.standBehindOthers(b)
	var first *spot
	known := wait > 0
	if binding < 0 {
		if binding = b.takeQuietly(); binding < 0 || b.Results[binding].Allowed || b.Results[binding].RetryAfter == engine.Never {
			b.count(binding)
			return binding, false, nil
		}
		first, wait = t.standFirst(b, binding)
		known = b.Results[binding].Banned || !b.Claims[binding].Limiter.CountsPlaces() // nothing says when a place will be free
	} else {
		b.deny(binding, wait)
	}
	if deadline, ok := ctx.Deadline(); ok && known && b.Results[binding].RetryAfter >= time.Until(deadline) {
		err = context.DeadlineExceeded
	} else {
		err = t.sleep(ctx, b.Claims[binding].Limiter, first, wait)
	}
	if err != nil {
		b.count(binding)
	}
	return binding, err == nil, err
}

// standBehindOthers finds a budget that an older turn waits for, and joins its line. Of several it takes that
// with the longest wait. It returns the claim and that wait, or -1.
func (t *Turn) standBehindOthers(b *Batch) (claim int, wait time.Duration) {
	if claim = -1; lines.count.Load() == 0 || slices.ContainsFunc(b.Claims, neverFits) {
		return claim, 0
	}
	lines.Lock()
	defer lines.Unlock()
	var behind *spot
	for i := range b.Claims {
		c := &b.Claims[i]
		if l := lines.of[c.budget()]; l != nil && l.spots[0].turn.ticket < t.ticket && c.Cost > 0 && !c.Limiter.Unlimited() {
			s, _ := t.join(c, b.kind())
			if least := s.leastWait(c.Limiter.Limit(), c.Limiter.options.Clock.NowNano()); claim < 0 || least > wait {
				claim, wait, behind = i, least, s
			}
		}
	}
	if behind != nil {
		t.leave(func(s *spot) bool { return s == behind })
	}
	return claim, wait
}

// standFirst joins the line of the claim that was denied, and returns how long to sleep.
//
// Were a turn to stay in every line that it has stood in, a slow budget would hold up those who do not
// need it. Were it to stay in none, it might never find two busy budgets free at once. So it holds a line
// up for no longer than it has itself waited there.
func (t *Turn) standFirst(b *Batch, denied int) (*spot, time.Duration) {
	c, r := &b.Claims[denied], &b.Results[denied]
	lines.Lock()
	defer lines.Unlock()
	first, joined := t.join(c, b.kind())
	t.leave(func(s *spot) bool { return s == first || s.credit >= r.RetryAfter })
	l, now := first.line, c.Limiter.options.Clock.NowNano()
	wait := min(r.RetryAfter, recheckEvery)
	switch l.due, l.ready, l.banned = now+int64(min(r.RetryAfter, MaxBan)), c.Cost, r.Banned; {
	case r.Banned:
		l.ready = c.Limiter.Limit().Capacity()
	case c.Limiter.CountsPlaces():
		if l.due = 0; joined { // a place may have been freed since the denial, with nobody in line to tell
			t.wake()
		} else if c.Limiter.shared != nil {
			wait = sharedPlacesEvery
		}
	case r.Delay > 0: // waking well within the lead allows for a cached clock
		wait = min(r.Delay-lead/2, recheckEvery)
	}
	return first, wait
}

// sleep returns once t is woken, or if it is first in a line, after wait.
func (t *Turn) sleep(ctx context.Context, l *Limiter, first *spot, wait time.Duration) error {
	clk := l.options.Clock
	start := clk.NowNano()
	if first != nil {
		defer clk.At(start+int64(wait), t.wake)()
	}
	select {
	case <-t.woken:
	case <-ctx.Done():
	}
	slept := time.Duration(clk.NowNano() - start)
	for _, s := range t.spots {
		if s == first {
			s.credit += slept
		} else if first != nil {
			s.credit -= slept
		}
	}
	return ctx.Err()
}

var kindSeed = maphash.MakeSeed()

// kind is the same for batches that need the same budgets.
func (b *Batch) kind() (sum uint64) {
	for i := range b.Claims {
		sum += maphash.Comparable(kindSeed, b.Claims[i].budget())
	}
	return sum
}

// WakeWaiters follows a release or a refund of the batch's holds. It has the first in line for each try again.
func (b *Batch) WakeWaiters() {
	if lines.count.Load() == 0 {
		return
	}
	lines.Lock()
	defer lines.Unlock()
	for i := range b.Claims {
		if l := lines.of[b.Claims[i].budget()]; l != nil && b.Claims[i].Reserve {
			l.spots[0].turn.wake()
		}
	}
}
