package service

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/address"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/record"
)

// spend decides the descriptors that have a budget, in up to three steps of one trip each: the
// checks, all the charges or none, and what depends on that verdict. Most requests have only
// the second. It reports whether the charges were made.
func (q *Query) spend() (admitted bool) {
	q.step(func(d *Descriptor) {
		if d.Hits == 0 {
			q.add(d, limits.Peek, d.cost)
		}
	})
	admitted = !slices.ContainsFunc(q.of, func(d *Descriptor) bool { return !d.result.Allowed && !d.rule.Shadow }) && q.takeAll()
	crossing := !admitted && q.crossesLimit()
	q.step(func(d *Descriptor) {
		owed := d.OwnHits && d.Hits > 0 && (admitted || crossing || d.rule.Metered.Load())
		switch {
		case d.decided:
		case admitted && !d.OwnHits: // a shadow rule's
			q.add(d, limits.Take, d.cost)
		default:
			q.add(d, limits.Peek, d.cost)
		}
		if owed && !limits.Spent(&d.result) {
			q.add(d, limits.Charge, int64(min(d.Hits, neverFitting)))
		}
	})
	return admitted
}

// crossesLimit reports whether a request was denied only because descriptors' own hits are more
// than what is left of their windows.
//
// Envoy reports a finished request's cost in such hits and ignores the verdict, but nothing tells
// a report from a request. If a report that does not fit went uncounted, the limit would never be
// reached. If every denial were counted, a client that retries would drain its other budgets. So
// the one that crosses the limit is counted, and later ones only if their rule is Metered. A bucket
// is left out: it would be crossed again as it refills, and the client would never get through.
func (q *Query) crossesLimit() bool {
	return !slices.ContainsFunc(q.of, func(d *Descriptor) bool {
		r := &d.result
		crosses := d.OwnHits && d.Hits > 0 && d.Rate.Count > 0 && r.Remaining > 0 && !d.Rate.Multiplied()
		return (!r.Allowed || r.Shadowed) && !crosses
	})
}

// step lets each descriptor that has a budget add its calls, and then makes them.
func (q *Query) step(choose func(*Descriptor)) {
	q.batch.Claims, q.verbs, q.of = q.batch.Claims[:0], q.verbs[:0], q.of[:0]
	for i := range q.Descriptors {
		if d := &q.Descriptors[i]; d.limiter != nil {
			choose(d)
		}
	}
	q.batch.DoEach(q.verbs)
	for i, d := range q.of {
		if r := &q.batch.Results[i]; q.verbs[i] != limits.Charge {
			d.result, d.decided = *r, true
		} else if !d.result.Banned {
			d.result.Remaining, d.result.ResetAfter = r.Remaining, r.ResetAfter
		}
	}
}

func (q *Query) add(d *Descriptor, verb limits.Verb, cost int64) {
	q.batch.Claims = append(q.batch.Claims, limits.Claim{Limiter: d.limiter, Key: d.key, Cost: cost})
	q.verbs, q.of = append(q.verbs, verb), append(q.of, d)
}

// takeAll charges every descriptor that enforces a limit, or none.
func (q *Query) takeAll() (taken bool) {
	q.batch.Claims, q.of = q.batch.Claims[:0], q.of[:0]
	for i := range q.Descriptors {
		if d := &q.Descriptors[i]; d.limiter != nil && d.Hits > 0 && !d.rule.Shadow {
			q.of = append(q.of, d)
		}
	}
	// Claims on one key are summed under the rate of the first, which must be the lowest.
	slices.SortStableFunc(q.of, func(a, b *Descriptor) int { return cmp.Compare(a.Rate.Count, b.Rate.Count) })
	for _, d := range q.of {
		q.batch.Claims = append(q.batch.Claims, limits.Claim{Limiter: d.limiter, Key: d.key, Cost: d.cost})
	}
	q.batch.TakeAll()
	taken = true
	for i, d := range q.of {
		r := &q.batch.Results[i]
		spent := limits.Spent(r)
		// In a denied batch a shared limit may allow a claim and give no figures. A claim that
		// would have fitted has something left, so with nothing left it is to be asked again.
		d.result, d.decided = *r, spent || !r.Allowed || r.Shadowed || r.Remaining > 0
		taken = taken && spent
	}
	return taken
}

// conclude counts and notes each decision, and fills in its status.
func (e *Envoy) conclude(q *Query, admitted bool, registry *limits.Registry) (over bool) {
	weight := e.spenders.Weight(len(q.Descriptors))
	now := time.Duration(clock.Recent(e.cfg.Clock) + clock.Offset(e.cfg.Clock))
	for i := range q.Descriptors {
		d := &q.Descriptors[i]
		if d.limiter == nil {
			continue
		}
		r, period := &d.result, d.Rate.Period()
		if d.Reset = r.ResetAfter; !d.Rate.Multiplied() && !r.Banned {
			d.Reset = cmp.Or(d.Reset, period-now%period)
		} else if r.RetryAfter != 0 && r.RetryAfter != engine.Never {
			d.Reset = r.RetryAfter
		}
		if r.RetryAfter == engine.Never { // here that is a denial like any other
			d.Reset = cmp.Or(d.Reset, period)
			r.RetryAfter = d.Reset
		}
		if _, _, denied := limits.Denial(r); !denied && !limits.Spent(r) && (admitted || !r.Allowed) {
			limits.Count(r, d.key, d.rule.Shadow)
		}
		e.noteDescriptor(q, d, weight, registry)
		left := r.Remaining
		if d.Hits == 0 {
			left-- // see aim
		}
		d.Over, d.Remaining = !r.Allowed, uint32(min(max(left, 0), int64(d.Rate.Count)))
		if over = over || d.Over; e.cfg.Shadow && !d.Over {
			d.Status = Status{} // in shadow mode nobody sees a limit's figures
		}
	}
	return over
}

func (e *Envoy) noteDescriptor(q *Query, d *Descriptor, weight int64, registry *limits.Registry) {
	r := &d.result
	counts, known := e.counts.Load(d.rule.Label)
	if !known {
		counts, _ = e.counts.LoadOrStore(d.rule.Label, registry.NewCounters())
	}
	counts.Add(r)
	retryAfter, _, denied := limits.Denial(r)
	if !denied {
		if weight > 0 {
			e.note(nil, r, d.key, int64(d.Hits), weight)
		}
		return
	}
	event := record.Event{Outcome: record.Denied, Rule: d.rule.Label, Limit: d.limiter.Name(), Terms: d.limiter.Labels().Rate, Key: view.String(d.key), RetryAfter: retryAfter}
	if d.Hits == 0 || d.Rate.Count == 0 { // the limiter has another rate
		event.Terms = units.FormatRate(int64(d.Rate.Count), d.Rate.Period())
	}
	if r.Shadowed {
		event.Outcome = record.Shadowed
	} else if r.Banned {
		event.Outcome = record.Banned
	}
	for _, event.Addr = range q.addresses { // the first, if any
		break
	}
	e.Record.Add(&event)
}

// addresses yields each address from Envoy's remote_address action, with its descriptor.
func (q *Query) addresses(yield func(*Descriptor, netip.Addr) bool) {
	for i := range q.Descriptors {
		for _, entry := range q.Descriptors[i].Entries {
			if entry.Key != "remote_address" {
				continue
			}
			if addr, ok := address.Parse(entry.Value); ok && !yield(&q.Descriptors[i], addr) {
				return
			}
		}
	}
}

// refuseBanned answers a request from an address that an operator has banned from everything.
func (e *Envoy) refuseBanned(q *Query, registry *limits.Registry) (banned bool) {
	for d, addr := range q.addresses {
		if who, left := registry.Senders.Find(addr, ""); left > 0 {
			for i := range q.Descriptors {
				q.Descriptors[i].Status = Status{}
			}
			d.Over = true
			e.Record.Add(&record.Event{Outcome: record.Banned, Rule: who.String(), Addr: addr, RetryAfter: left})
			return true
		}
	}
	return false
}
