package fleet

import (
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/engine/fleet/internal/ledger"
)

// A Verb is what a [Claim] does: the [Limiter] method of the same name.
type Verb uint8

// The verbs.
const (
	Take Verb = iota
	Reserve
	Peek
	Charge
	Usage
	Glance
	Recall // a call that it cannot judge is Allowed, with no figures
)

// A Claim is one call in [Decide], [DecideEach] or [DecideAll].
type Claim struct {
	Limiter *Limiter
	Key     string
	Cost    int64
	Verb    Verb
	// TTL, if positive, has Reserve give a Ticket that lasts so long.
	TTL time.Duration
	// Ends promises that the caller of Reserve will settle, or call the Result's End. Without it
	// a hold is taken to be under way for ten seconds.
	Ends bool
	// Deadline, unless it is zero, ends the wait for Redis if it comes before the node's timeout.
	// The node then decides by itself. Claims that travel together go by the earliest.
	Deadline time.Time
}

// A Result answers a [Claim].
type Result struct {
	engine.Decision
	// Confirmed reports that the whole budget denies the call, even without the units that may yet
	// come back: leases, holds under way, and what was reported after an outage. Only such a denial
	// is safe to punish. It needs [Limiter.SetConfirming].
	Confirmed bool
	// Local reports that Redis did not answer, so that the figures are only this node's view.
	Local bool
	// UntilMore is how long until an allowed key has one more unit, if Redis has just said so; else 0.
	UntilMore time.Duration

	Usage engine.Usage // answers the verb Usage

	// An admitted Reserve has a Ticket for [Node.Settle] if it asked for one, and else a Hold. So it
	// has, too, if the node has given 100,000 tickets that Redis has yet to hear of.
	Hold   engine.Hold
	Ticket string
	// End, unless it is nil, says that the Hold's request is no longer under way. It can still be settled.
	End func()
}

var ledgerVerbs = [...]ledger.Verb{Take: ledger.Take, Reserve: ledger.Take, Peek: ledger.Peek, Charge: ledger.Tell, Usage: ledger.Peek, Glance: ledger.Peek}

func (c *Claim) newHold() *hold {
	h := &hold{units: c.Cost, reserves: c.Verb == Reserve, endsLater: c.Ends}
	if h.reserves {
		h.ttl = min(max(c.TTL, 0), century)
	}
	return h
}

// Decide answers one claim.
func Decide(c Claim) (result Result) {
	if !c.answerAtOnce(&result) {
		r := c.newRequest()
		decide([]*request{r})
		c.conclude(r, &result)
	}
	return result
}

// DecideEach decides each claim by itself, in order, in one round trip at most. results must be as
// long as claims.
func DecideEach(claims []Claim, results []Result) {
	requests, of := make([]*request, 0, len(claims)), make([]*request, len(claims))
	for i := range claims {
		// A lease must not answer ahead of an earlier claim on its key.
		c := &claims[i]
		if results[i] = (Result{}); c.Verb == Take && len(requests) > 0 || !c.answerAtOnce(&results[i]) {
			of[i] = c.newRequest()
			requests = append(requests, of[i])
		}
	}
	decide(requests)
	for i, r := range of {
		if r != nil {
			claims[i].conclude(r, &results[i])
		}
	}
}

// answerAtOnce answers the claims that need no request, without allocating.
func (c *Claim) answerAtOnce(result *Result) (ok bool) {
	switch l := c.Limiter; c.Verb {
	case Take:
		ok = l.takeFromLease(&result.Decision, c.Key, c.Cost)
	case Glance:
		result.Decision, ok = l.recallGlance(c.Key, c.Cost)
	case Recall:
		result.Decision, ok = l.Recall(c.Key, c.Cost)
		result.Allowed, ok = !ok, true
	case Reserve, Peek, Charge, Usage:
	}
	return ok
}

func (c *Claim) newRequest() *request {
	r := &request{verb: ledgerVerbs[c.Verb], cost: c.Cost}
	if c.Verb == Reserve {
		r.holds = []*hold{c.newHold()}
	}
	if c.Verb == Usage {
		r.cost = 0
	}
	r.aim(c.Limiter, c.Key)
	r.hurry(c.Deadline)
	return r
}

func (c *Claim) conclude(r *request, result *Result) {
	switch *result = r.result; {
	case r.holds != nil:
		r.holds[0].deliver(result)
	case c.Verb == Glance:
		r.entry.current().glance.Store(&glance{r.policy, c.Cost, result.Decision, r.arrived})
	case c.Verb == Usage:
		result.Usage = engine.Usage{Used: r.used, Capacity: r.policy.capacity, ResetAfter: result.ResetAfter}
		if result.Local {
			result.Usage.Capacity = r.policy.share.Capacity()
		}
	}
	r.debtor.stowIfClosed()
}

// TakeBatch is Take for each key in order, in one round trip. out must be as long as keys.
func (l *Limiter) TakeBatch(keys []string, cost int64, out []engine.Decision) {
	claims, results := make([]Claim, len(keys)), make([]Result, len(keys))
	for i, key := range keys {
		claims[i] = Claim{Limiter: l, Key: key, Cost: cost}
	}
	DecideEach(claims, results)
	for i := range results {
		out[i] = results[i].Decision
	}
}
