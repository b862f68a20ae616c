package service

import (
	"time"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/record"
	"github.com/weir/weir/server/rules"
)

// Every decision is noted here: a denial in the record, and a sample of the rest as spending.

// maxSpent bounds what one call adds to a key's spending, so that the sum cannot overflow.
const maxSpent = 1 << 32

// Judge decides a request that a proxy describes, in v.
func (s *Service) Judge(req *rules.Request, v *rules.Verdict) {
	s.Set.Decide(req, v)
	weight := s.spenders.Weight(1)
	m, b := v.Match(), v.Batch()
	if weight == 0 && v.Allowed && !v.Shadowed && !b.Shadowed && v.ShadowBlock == "" {
		return
	}
	e := record.Event{Rule: v.Rule, Client: m.Client.ID, Addr: m.Addr, Method: req.Method, Path: req.Target}
	if v.ShadowBlock != "" {
		wouldBlock := e
		wouldBlock.Rule, wouldBlock.Outcome = v.ShadowBlock, record.Shadowed
		s.Record.Add(&wouldBlock)
	}
	switch {
	case v.SenderBanned:
		who, _ := s.Set.Registry().Senders.Find(m.Addr, m.Client.ID)
		e.Outcome, e.Rule, e.RetryAfter = record.Banned, who.String(), v.RetryAfter
		s.Record.Add(&e)
	case len(b.Claims) > 0:
		for i := range b.Claims {
			e.Rule = m.Charges[i].Rule.Name
			s.note(&e, &b.Results[i], b.Claims[i].Key, b.Claims[i].Cost, weight)
		}
	case v.Unreadable, v.Blocked: // no budget had a part in it
		s.noteDenial(&e, &v.Result)
	case v.Limiter != nil:
		s.note(&e, &v.Result, m.Charges[0].Key, m.Charges[0].Rule.Cost, weight)
	}
}

// noteCall notes the answer to a call. weight is the sampler's.
func (s *Service) noteCall(c *Call, r *limits.Result, key keys.Key, weight int64) {
	s.note(&record.Event{Client: c.Client}, r, key, c.Cost, weight)
}

func (s *Service) noteBatch(b *Batch, calls []Call) {
	weight := s.spenders.Weight(len(calls))
	for i := range b.Results {
		if r := &b.Results[i]; weight > 0 || !limits.Spent(r) {
			s.noteClaim(&b.Claims[i], r, calls[i].Client, weight)
		}
	}
}

func (s *Service) noteClaim(c *limits.Claim, r *limits.Result, client string, weight int64) (repeat bool) {
	return s.note(&record.Event{Client: client}, r, c.Key, c.Cost, weight)
}

// note notes one limit's part in a decision. e describes the sender. repeat is that of [record.Record.Add].
func (s *Service) note(e *record.Event, r *limits.Result, key keys.Key, cost, weight int64) (repeat bool) {
	if limits.Spent(r) {
		if weight > 0 && cost > 0 {
			s.spent.Add(r.Limiter.Name(), key, weight*min(cost, maxSpent))
		}
	} else if _, _, counted := limits.Denial(r); counted {
		e.Key = view.String(key)
		return s.noteDenial(e, r)
	}
	return false
}

func (s *Service) noteDenial(e *record.Event, r *limits.Result) (repeat bool) {
	retryAfter, newBan, _ := limits.Denial(r)
	switch e.RetryAfter = retryAfter; {
	case r.Shadowed:
		e.Outcome = record.Shadowed
	case newBan:
		e.Outcome = record.NewBan
	case r.Banned:
		e.Outcome = record.Banned
	case r.Blocked:
		e.Outcome = record.Blocked
	default:
		e.Outcome = record.Denied
	}
	if r.Limiter != nil {
		e.Limit, e.Terms = r.Limiter.Name(), r.Limiter.Labels().Rate
	}
	return s.Record.Add(e)
}

// noteBan notes an operator's ban of a key under one limit.
func (s *Service) noteBan(limit string, key keys.Key, d time.Duration) {
	s.Record.Add(&record.Event{Outcome: record.NewBan, Limit: limit, Key: view.String(key), RetryAfter: d})
}
