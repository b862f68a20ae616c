package limits

import (
	"context"
	"hash/maphash"
	"slices"
	"time"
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

// A turn is the state of a request in [Batch.Await].
type turn struct {
	ctx   context.Context // nil outside Await
	again bool            // the last attempt has decided nothing
	err   error

	ticket uint64
	spots  []*spot
	woken  signal
}

type signal chan struct{}

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (t *turn) leaveAll() {
	if len(t.spots) > 0 {
		lines.Lock()
		defer lines.Unlock()
		t.leave(func(*spot) bool { return false })
	}
}

// standBehindOthers finds a budget that an older turn waits for, and joins its line. Of several it takes that
// with the longest wait. It returns the claim and that wait, or -1.
func (t *turn) standBehindOthers(b *Batch) (claim int, wait time.Duration) {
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
			if least := s.leastWait(c); claim < 0 || least > wait {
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
func (t *turn) standFirst(b *Batch, denied int) (*spot, time.Duration) {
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
	case c.Limiter.CountsPlaces() && c.Limiter.shared != nil:
		wait = sharedPlacesEvery
	case r.Delay > 0: // waking well within the lead allows for a cached clock
		wait = min(r.Delay-lead/2, recheckEvery)
	}
	if c.Reserve && joined { // a hold may have been given back since the denial, with nobody in line to tell
		t.woken.send()
	}
	return first, wait
}

// sleep returns once t is woken, or if it is first in a line, after wait.
func (t *turn) sleep(l *Limiter, first *spot, wait time.Duration) error {
	clk := l.options.Clock
	start := clk.NowNano()
	if first != nil {
		defer clk.At(start+int64(wait), t.woken.send)() // bound to this channel, so a late timer cannot wake the next request to use t
	}
	select {
	case <-t.woken:
	case <-t.ctx.Done():
	}
	slept := time.Duration(clk.NowNano() - start)
	for _, s := range t.spots {
		if s == first {
			s.credit += slept
		} else if first != nil {
			s.credit -= slept
		}
	}
	return t.ctx.Err()
}

var kindSeed = maphash.MakeSeed()

// kind is the same for batches that need the same budgets.
func (b *Batch) kind() (sum uint64) {
	for i := range b.Claims {
		sum += maphash.Comparable(kindSeed, b.Claims[i].budget())
	}
	return sum
}

// wakeFirst follows a release or a refund of c's hold. It has the first in line for that budget try again.
func (c *Claim) wakeFirst() {
	if lines.count.Load() == 0 {
		return
	}
	lines.Lock()
	defer lines.Unlock()
	if l := lines.of[c.budget()]; l != nil {
		l.spots[0].turn.woken.send()
	}
}
