package service

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/descriptor"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
)

// Envoy is the service as Envoy's rate limit filter calls it. It is safe for concurrent use.
type Envoy struct {
	*Service
	// counts are by a rule's label, from the first request that meets it.
	counts *xsync.MapOf[string, *limits.Counters]
}

// NewEnvoy returns that side of the service, with no counts.
func (s *Service) NewEnvoy() *Envoy { return &Envoy{s, xsync.NewMapOf[string, *limits.Counters]()} }

// Counts yields the totals under each label that has any.
func (e *Envoy) Counts(yield func(label string, counts limits.Counts) bool) {
	e.counts.Range(func(label string, c *limits.Counters) bool { return yield(label, c.Read()) })
}

// Query is a request's descriptors, and then their answers. Its strings may be views of
// a reused buffer, and reusing it reuses its memory.
type Query struct {
	Domain      string
	Descriptors []Descriptor
	// Deadline, unless it is zero, is when the caller gives up.
	Deadline time.Time
	// UnknownDomain is set by Decide if no file has the domain, so that no limit applies.
	UnknownDomain bool

	keys, text []byte
	batch      limits.Batch
	verbs      []limits.Verb
	of         []*Descriptor // for each of the batch's claims, its descriptor
}

// Descriptor asks about one budget.
type Descriptor struct {
	Entries []descriptor.Entry
	// If Overridden is set, Override is the rate that applies whatever the files say.
	Override   descriptor.Rate
	Overridden bool
	// Hits is the cost. 0 asks whether the count is past the limit, and charges nothing.
	Hits uint64
	// OwnHits says that the hits are the descriptor's and not the request's, so that they may report work that is done.
	OwnHits bool
	Status

	rule    *descriptor.Rule
	limiter *limits.Limiter
	key     keys.Key
	cost    int64
	result  limits.Result
	decided bool // result has the verdict and the figures
}

// Status answers a Descriptor.
type Status struct {
	Over, Unlimited bool
	// Rate has no unit if no limit applies, and then the rest is zero too.
	Rate      descriptor.Rate
	Name      string
	Remaining uint32
	Reset     time.Duration
}

// neverFitting is above any rate, so a higher cost would mean no more.
const neverFitting = math.MaxUint32 + 2

// Decide answers each descriptor of q, and reports whether any is over its limit. Then none is
// charged, unless it reports work that is done. After an error nothing is.
func (e *Envoy) Decide(q *Query) (over bool, err error) {
	tree, registry := e.Set.Descriptors()
	if err := q.match(tree); err != nil {
		return false, err
	}
	if !registry.Senders.Empty() && e.refuseBanned(q, registry) {
		return true, nil
	}
	// Envoy lets a request pass if the answer is late, by default after 20 ms. So Redis
	// gets half of what is left, and then this node decides.
	if q.batch.Deadline = q.Deadline; !q.Deadline.IsZero() {
		q.batch.Deadline = q.Deadline.Add(-time.Until(q.Deadline) / 2)
	}
	q.keys = q.keys[:0]
	for i := range q.Descriptors {
		if d := &q.Descriptors[i]; d.Rate.Unit.Valid() {
			if err := q.aim(d, registry); err != nil {
				return false, fmt.Errorf("descriptors[%d].limit: %w", i, err)
			}
		}
	}
	return e.conclude(q, q.spend(), registry), nil
}

// match gives each descriptor its rule and rate, if it has any.
func (q *Query) match(tree *descriptor.Tree) error {
	if q.Domain == "" {
		return errors.New("the domain is empty")
	} else if len(q.Descriptors) == 0 {
		return errors.New("there are no descriptors")
	}
	root := tree.Domain(q.Domain)
	q.UnknownDomain = root == nil
	var replaced []string
	for i := range q.Descriptors {
		switch d := &q.Descriptors[i]; {
		case d.Hits > math.MaxInt64:
			return fmt.Errorf("descriptors[%d].hits_addend is a negative number in disguise, and nothing can be refunded", i)
		case d.Overridden && !d.Override.Valid():
			return fmt.Errorf("descriptors[%d].limit needs a known unit, and a period of at most 366 days", i)
		case q.UnknownDomain:
		case d.Overridden:
			d.rule, d.Rate = root.Rule, d.Override
		default:
			if d.rule = root.Match(d.Entries); d.rule != nil {
				d.Unlimited, d.Rate, d.Name = d.rule.Unlimited, d.rule.Rate, d.rule.Name
				replaced = append(replaced, d.rule.Replaces...)
			}
		}
	}
	slices.Sort(replaced)
	for i := 0; i < len(q.Descriptors) && len(replaced) > 0; i++ {
		if _, found := slices.BinarySearch(replaced, q.Descriptors[i].Name); found {
			q.Descriptors[i].Status = Status{}
		}
	}
	return nil
}

// aim finds the budget of a descriptor that has a rate.
func (q *Query) aim(d *Descriptor, registry *limits.Registry) (err error) {
	// If keys grows, the earlier ones stay valid in its old array.
	start := len(q.keys)
	q.keys = descriptor.AppendKey(q.keys, q.Domain, d.Entries, d.Rate)
	d.key = q.keys[start:]
	// The engine cannot be asked two things directly. Hits of 0 ask whether the count is past the limit,
	// which is whether 1 does not fit a limit higher by 1. A rate of 0 is a rate of 1 that the cost exceeds.
	count := int64(d.Rate.Count)
	switch d.cost = int64(min(d.Hits, neverFitting)); {
	case d.Hits == 0:
		count, d.cost = count+1, 1
	case count == 0:
		count, d.cost = 1, d.cost+1
	}
	// Overrides share one rule, so a call at the default cost says nothing of the others.
	if checks := d.Hits == 0 || d.Hits == 1 && !d.OwnHits && !d.Overridden; checks && !d.rule.Metered.Load() {
		d.rule.Metered.Store(true)
	}
	usual := !d.Overridden && d.Hits > 0
	if d.limiter = d.rule.Limiter.Load(); d.limiter != nil && usual {
		return nil
	}
	q.text = d.Rate.AppendWithCount(q.text[:0], count)
	d.limiter, err = registry.Find(d.Rate.LimitName()).Under(limits.Rate{Rate: view.String(q.text)})
	if usual {
		d.rule.Limiter.Store(d.limiter)
	}
	return err
}
