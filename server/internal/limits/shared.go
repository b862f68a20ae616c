package limits

import (
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
)

// Shared is a Store whose usage is elsewhere, so that calls on it are best made together. Its
// methods and their types mirror those of package fleet, which this package must not import. The
// claims of one call may be on any stores from the same source.
type Shared interface {
	Store
	// Configure applies the settings that can change while a store is kept.
	Configure(*Spec)
	Decide(SharedClaim) SharedResult
	DecideEach(claims []SharedClaim, results []SharedResult)
	DecideAll(claims []SharedClaim, results []SharedResult, rest func() bool) bool
}

// Verb is what a SharedClaim does.
type Verb uint8

// The verbs.
const (
	Take Verb = iota
	Reserve
	Peek
	Charge
	Usage
	Glance // Peek for a banned key, which is seldom worth a round trip
	Recall // Peek from what this process knows; a call that it cannot judge is Allowed, with no figures
)

// SharedClaim is a call on a Shared store.
type SharedClaim struct {
	Store Shared
	Key   string
	Cost  int64
	Verb  Verb
	TTL   time.Duration // if not 0, Reserve gives a Ticket
	Ends  bool          // the caller of Reserve will settle, or call End
	// Deadline, unless it is zero, is when the store must decide by itself.
	Deadline time.Time
}

// SharedResult answers a SharedClaim.
type SharedResult struct {
	engine.Decision
	Confirmed bool // the whole budget confirms the denial, so it may earn a ban
	UntilMore time.Duration
	Hold      engine.Hold
	Ticket    string
	End       func()
	Usage     engine.Usage
}

// OnOutage is what a shared limit does without Redis, by its name in a rules file.
type OnOutage string

// The values of OnOutage.
const (
	OutageShare OnOutage = "share"
	OutageAllow OnOutage = "allow"
	OutageDeny  OnOutage = "deny"
)

func (l *Limiter) sharedClaim(verb Verb, key keys.Key, cost int64) SharedClaim {
	return SharedClaim{Store: l.shared, Key: view.String(key), Cost: cost, Verb: verb}
}

// askShared makes one call that needs no hold.
func (l *Limiter) askShared(r *Result, verb Verb, key keys.Key, cost int64) {
	answer := l.shared.Decide(l.sharedClaim(verb, key, cost))
	r.setShared(&answer)
}

func (r *Result) setShared(answer *SharedResult) {
	r.Decision, r.confirmed, r.untilMore = answer.Decision, answer.Confirmed, answer.UntilMore
}

func (h *Hold) setShared(answer *SharedResult) {
	if h.Hold, h.shared = answer.Hold, nil; answer.Ticket != "" || answer.End != nil {
		h.shared = &sharedHold{answer.Ticket, answer.End}
	}
}

type sharedHold struct {
	ticket string
	end    func()
}

// Ticket returns the text by which any node settles a hold whose claim had a TTL, or "" if the hold
// is this process's to settle.
func Ticket(h *Hold) string {
	if h.shared == nil {
		return ""
	}
	return h.shared.ticket
}

// A trip is the claims of a Batch that go to shared stores together.
type trip struct {
	of      []int // their places in the batch
	claims  []SharedClaim
	results []SharedResult
}

// board adds claim i to the batch's trip.
func (b *Batch) board(i int, verb Verb, key keys.Key) {
	c, t := &b.Claims[i], &b.trip
	claim := c.Limiter.sharedClaim(verb, key, c.Cost)
	claim.TTL, claim.Ends, claim.Deadline = c.TTL, b.Trail != nil, b.Deadline
	t.of, t.claims = append(t.of, i), append(t.claims, claim)
}

func (c *Claim) verb() Verb {
	if c.Reserve {
		return Reserve
	}
	return c.Verb
}

// sendEach has the trip's claims decided one by one.
func (b *Batch) sendEach() {
	if t := &b.trip; len(t.claims) > 0 {
		t.results = resize(t.results, len(t.claims))
		t.claims[0].Store.DecideEach(t.claims, t.results)
		b.unload()
	}
}

// sendAll has all of the trip's claims taken, and the rest too, or none.
func (b *Batch) sendAll(rest func() bool) (fits bool) {
	t := &b.trip
	if len(t.claims) == 0 {
		return rest()
	}
	t.results = resize(t.results, len(t.claims))
	fits = t.claims[0].Store.DecideAll(t.claims, t.results, rest)
	b.unload()
	return fits
}

// unload puts the trip's answers in the batch, and empties it.
func (b *Batch) unload() {
	t := &b.trip
	for n, i := range t.of {
		c, r := &b.Claims[i], &b.Results[i]
		*r = Result{Limiter: c.Limiter}
		switch r.setShared(&t.results[n]); t.claims[n].Verb {
		case Reserve:
			b.Holds[i] = Hold{Limiter: c.Limiter, Cost: c.Cost}
			b.Holds[i].setShared(&t.results[n])
		case Glance:
			r.banFor(max(c.Limiter.Banned(c.Key), 1))
		case Usage:
			r.Decision, b.Usages[i] = engine.Decision{Allowed: true}, t.results[n].Usage
		case Take, Peek, Charge, Recall:
		}
	}
	clear(t.claims)
	clear(t.results)
	t.of, t.claims = t.of[:0], t.claims[:0]
}

// boardUnlessBanned has claim i do the verb, or if its key is banned only find out its wait.
func (b *Batch) boardUnlessBanned(i int, verb Verb) (unbanned bool) {
	c := &b.Claims[i]
	if c.Limiter.Banned(c.Key) > 0 {
		verb = Glance
	}
	b.board(i, verb, c.Key)
	return verb != Glance
}

// takeEachShared is TakeEach for the claims on shared stores. They make one trip, unless one could
// miss the ban that an earlier one on its key has earned: it is smaller, or has a Verb.
func (b *Batch) takeEachShared() {
	var largest map[budget]int64
	from := 0
	sendUpTo := func(end int) {
		for b.sendEach(); from < end; from++ {
			if c := &b.Claims[from]; c.Limiter.shared != nil {
				c.conclude(&b.Results[from])
			}
		}
	}
	for i := range b.Claims {
		c := &b.Claims[i]
		if c.Limiter.shared == nil {
			continue
		}
		if c.Limiter.spec.Ban > 0 {
			if largest == nil {
				largest = map[budget]int64{}
			} else if taken := largest[c.budget()]; c.Cost < taken || taken > 0 && c.Verb != Take {
				sendUpTo(i)
				clear(largest)
			}
			if c.Verb == Take {
				largest[c.budget()] = c.Cost
			}
		}
		if c.Verb == Charge || c.Verb == Usage {
			b.board(i, c.Verb, c.Key)
		} else {
			b.boardUnlessBanned(i, c.verb())
		}
	}
	sendUpTo(len(b.Claims))
}

// conclude does to a shared store's answer what the Limiter's method for c's verb would.
func (c *Claim) conclude(r *Result) {
	switch l := c.Limiter; {
	case c.Verb == Take:
		l.record(r, c.Key, c.Cost)
	case c.Verb == Charge:
		l.recordCharge(r, c.Key, c.Cost)
	case l.options.Shadow:
		Waive(r)
	}
}
