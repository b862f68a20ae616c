package rules

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/address"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/match"
	"github.com/weir/weir/server/internal/respond"
)

type (
	// Request describes an HTTP request to the rules: its Method, Host, raw
	// Target, Peer (or Unix), Header, HasBody, Identity and Cost, and the limits whose charges to Hold.
	Request = match.Request
	// HeaderMap gives a Request its headers. An http.Header converts to it.
	HeaderMap = match.HeaderMap
	// Identity is what the embedding program has verified about a request: a
	// Client's id, its Tier, the Values for keys written as value:NAME, and Rates by the
	// names of limits. The id is shown to operators whole, so it must not be the credential.
	Identity = match.Identity
	// Result is a limit's engine.Decision, with the Limiter that made it and
	// whether the key is Banned. That of a request which is Blocked has no Limiter.
	Result = limits.Result
	// Hold is an engine.Hold on a Limiter, which charged a Cost.
	Hold = limits.Hold
	// Header is one of the response headers that describe a Result.
	Header = respond.Header
)

// The headers, in the order that [Verdict.Headers] counts them.
const (
	HeaderLimit      = respond.HeaderLimit      // X-RateLimit-Limit
	HeaderRemaining  = respond.HeaderRemaining  // X-RateLimit-Remaining
	HeaderReset      = respond.HeaderReset      // X-RateLimit-Reset
	HeaderRateLimit  = respond.HeaderRateLimit  // RateLimit
	HeaderPolicy     = respond.HeaderPolicy     // RateLimit-Policy
	HeaderRetryAfter = respond.HeaderRetryAfter // Retry-After
)

// ParseAddr reads a Request's Peer, with or without a port, brackets or a zone.
func ParseAddr(text string) (netip.Addr, bool) { return address.Parse(text) }

// Verdict is the answer to a request. The zero value is ready for [Set.Decide],
// which allocates nothing when it is given one that has been used before. A
// Verdict must not be copied; its Result may be.
type Verdict struct {
	// Result is that of the binding limit, which is never a shadow rule's. If no
	// limit applied, it is Allowed and has no Limiter.
	Result
	// Rule names the binding rule, or the one that exempts or blocks.
	Rule   string
	Exempt bool
	// SenderBanned reports that an operator has banned the address or the client, so no rule was tried.
	SenderBanned bool
	// ShadowBlock names a shadow rule that would have blocked an allowed request.
	ShadowBlock string
	// Holds are an allowed request's charges to the limits in Request.Hold, and its
	// places in flight, which the caller must settle. The next Decide overwrites the slice.
	Holds []Hold
	// Err is a mistake in the Identity's Rates. The request is then neither allowed nor charged.
	Err error

	// Preflight reports that rules have passed the request over as a CORS
	// preflight. Call NotGranted if the response does not grant it.
	Preflight bool

	generation *generation
	match      match.Match
	batch      limits.Batch
}

// Headers returns how many headers the response has, for a range loop.
func (v *Verdict) Headers() Header { return respond.Headers(&v.Result) }

// AppendHeader appends the value of one of those headers.
func (v *Verdict) AppendHeader(dst []byte, h Header) []byte {
	return respond.AppendHeader(dst, &v.Result, h)
}

// AppendJSON appends the response's JSON body.
func (v *Verdict) AppendJSON(dst []byte) []byte { return respond.AppendJSON(dst, &v.Result) }

// Decide charges the request to the limit of every rule that it meets, or, if
// any of them denies it, to none. The caller must wait out the verdict's Delay.
func (s *Set) Decide(req *Request, v *Verdict) {
	g, m := s.current.Load(), &v.match
	m.Identify = !g.limits.Senders.Empty()
	if g.matcher.Match(req, m); m.UnreadHeader != "" || m.UndefinedTier {
		s.warn(m)
	}
	if len(req.Identity.Rates) > 0 {
		s.warnOfRates(g, req.Identity.Rates)
	}
	v.generation, v.Preflight, v.Err, v.batch.Claims = g, false, nil, v.batch.Claims[:0]
	v.Result = Result{Decision: engine.Decision{Allowed: true}}
	v.Rule, v.Exempt, v.SenderBanned, v.Holds = "", m.Exempt != nil, false, v.Holds[:0]
	switch {
	case m.Identify && g.limits.RefuseBanned(&v.Result, m.Addr, m.Client.ID):
		v.Exempt, v.SenderBanned = false, true
	case v.Exempt:
		v.Rule = m.Exempt.Name
		g.ruleCounts[m.Exempt.Index].Add(&limits.Exempted)
	case m.Block != nil:
		v.Rule, v.Result = m.Block.Name, limits.Blocked
		g.ruleCounts[m.Block.Index].Add(&v.Result)
	case m.Unreadable != nil:
		v.Rule = m.Unreadable.Name
		v.Result = Result{Decision: engine.Decision{RetryAfter: engine.Never}, Limiter: g.limits.All[m.Unreadable.Limit], Unreadable: true}
		if s.options.Shadow {
			limits.Waive(&v.Result)
		}
	case len(m.Rules) == 1 && len(m.Charges) == 1 && len(req.Hold) == 0 && req.Trail == nil && req.Cost == nil && v.takeOne(req):
	case len(m.Rules) > 0:
		v.enforce(req)
	}
	if v.ShadowBlock = ""; m.ShadowBlock != nil && v.Allowed {
		v.ShadowBlock = m.ShadowBlock.Name
		g.ruleCounts[m.ShadowBlock.Index].Add(&limits.WouldBlock)
	}
	if v.Err != nil {
		if v.Result = (Result{}); s.warnedRates.first(v.Err.Error()) {
			s.options.Logger().Error("a request was refused for a mistake in its Identity", "client", fmt.Sprintf("%.64s", m.Client.ID), "error", v.Err)
		}
	}
}

// takeOne decides the usual case, which needs no batch, and reports whether this was it.
func (v *Verdict) takeOne(req *Request) bool {
	r, g := v.match.Rules[0], v.generation
	l := g.limits.All[r.Limit]
	if r.Shadow || l.CountsPlaces() {
		return false
	}
	if r.Rated || len(req.Identity.Rates) > 0 {
		if l, v.Err = v.limiter(r, req); v.Err != nil {
			return true
		}
	}
	if v.Rule = r.Name; !v.batch.Waits() {
		l.TakeInto(&v.Result, v.match.Charges[0].Key, r.Cost)
	} else if !limits.TakeAtOnce(l, &v.Result, v.match.Charges[0].Key, r.Cost) {
		return false
	}
	g.ruleCounts[r.Index].Add(&v.Result)
	return true
}

func (v *Verdict) enforce(req *Request) {
	m, b := &v.match, &v.batch
	n := len(m.Charges) - m.Spared
	// A ban holds for a preflight too, even under a rule that passes it over.
	if m.Spared > 0 && slices.ContainsFunc(m.Charges[n:], func(c match.Charge) bool {
		return !c.Rule.Shadow && v.generation.limits.All[c.Rule.Limit].Banned(c.Key) > 0
	}) {
		n = len(m.Charges)
	}
	if binding := v.take(0, n, req); v.Err != nil {
		return
	} else if binding >= 0 {
		v.Result, v.Rule = b.Results[binding], m.Charges[binding].Rule.Name
	}
	for i := range b.Claims {
		if v.Allowed && b.Claims[i].Reserve {
			v.Holds = append(v.Holds, b.Holds[i])
		}
	}
	// Of nested middlewares, the one that charged for the preflight sees to the rest.
	v.Preflight = v.Allowed && n < len(m.Charges) && !b.Repeats()
}

// NotGranted charges a Preflight to the rules that passed it over. Otherwise a
// client could dress any OPTIONS request as one, and be spared those rules. This
// one has been served, so if they deny it, the address's next preflights are
// refused in its place, for a minute at most.
func (v *Verdict) NotGranted() {
	if !v.Preflight {
		return
	}
	v.Preflight = false
	m, own := &v.match, v.generation.matcher.Preflight
	if binding := v.take(len(m.Charges)-m.Spared, len(m.Charges), new(Request)); binding >= 0 && !v.batch.Results[binding].Allowed && !v.generation.limits.Shadow {
		key := m.Charges[m.ChargeOf[slices.Index(m.Rules, own)]].Key
		limits.Pause(v.generation.limits.All[own.Limit], key, min(v.batch.Results[binding].RetryAfter, time.Minute))
	}
	for i, c := range v.batch.Claims {
		if c.Reserve {
			v.batch.Holds[i].Keep() // the request is over, so it needs no place
		}
	}
}

// take makes the charges from one index up to another, all or none, and returns the batch's binding claim.
func (v *Verdict) take(from, to int, req *Request) (binding int) {
	g, m, b := v.generation, &v.match, &v.batch
	b.Claims, b.Trail = slices.Grow(b.Claims[:0], to-from)[:to-from], req.Trail
	for i := range b.Claims {
		c := &m.Charges[from+i]
		l := g.limits.All[c.Rule.Limit]
		if c.Rule.Rated || len(req.Identity.Rates) > 0 {
			if l, v.Err = v.limiter(c.Rule, req); v.Err != nil {
				return -1
			}
		}
		b.Claims[i].Set(l, c.Key, c.Rule.Cost, l.CountsPlaces() || limits.Covers(req.Hold, l.Name()), c.Rule.Shadow)
		if req.Cost != nil {
			computeCost(&b.Claims[i], b.Claims[:i], req.Cost)
		}
	}
	binding = b.TakeAll()
	for i := 0; i < len(m.Rules) && g.limits.Counting; i++ {
		if r := m.Rules[i]; r != g.matcher.Preflight {
			g.ruleCounts[r.Index].AddAsOne(b.Results, m.ChargesOf(i), from)
		}
	}
	return binding
}

// computeCost asks the program once for each limit, since it may read the request's body.
func computeCost(c *limits.Claim, earlier []limits.Claim, source match.CostSource) {
	for i := range earlier {
		if other := &earlier[i]; other.Computed && other.Limiter.Name() == c.Limiter.Name() {
			c.Cost, c.Computed = other.Cost, true
			return
		}
	}
	if cost, ok := source.Cost(c.Limiter.Name()); ok {
		// An estimate of 0 would pass a spent budget, and then be settled at any cost.
		if c.Cost, c.Computed = cost, true; cost == 0 && c.Reserve && !c.Limiter.CountsPlaces() {
			c.Cost = 1
		}
	}
}
