package rules

import (
	"bytes"
	"context"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/rules/internal/keys"
)

// Verdict is the answer to a request. The zero value is ready for [Set.Decide],
// which allocates nothing when it is given one that has been used before. A
// Verdict must not be copied; its Result may be.
type Verdict struct {
	// Result is that of the binding limit, which is never a shadow rule's. If no
	// limit applied, it is Allowed and has no Limiter.
	Result
	// Rule names the binding rule, or the exempt one.
	Rule   string
	Exempt bool
	// Holds are an allowed request's charges to the limits in Request.Hold.
	// The next Decide overwrites the slice.
	Holds []Hold

	match   match
	charges []charge
	keyBuf  []byte
	claims  []Claim
	each    []Result
	holds   []engine.Hold
	joint   joint
}

// Hold is a charge to a limit, to be settled at its true cost. On a shared
// limit it is inert.
type Hold struct {
	engine.Hold
	Limiter *Limiter
	Cost    int64 // what was charged
}

// charge is one budget's part in a request. The rules that name one limit and
// yield one key make one charge, at the highest of their costs.
type charge struct {
	rule    *rule // the one with that cost
	key     Key
	outcome event
	counted bool // false if the request was denied by others alone
	newBan  bool
}

// shadowPart ends a shadow rule's keys, which keeps its budgets apart.
var shadowPart = keys.Part{Kind: keys.Shadow}

// Decide charges the request to the limit of every rule that it meets, or, if
// any of them denies it, to none. The caller must wait out the verdict's Delay.
func (s *Set) Decide(req *Request, v *Verdict) {
	g, m := s.current.Load(), &v.match
	m.find(g.plan, req, s.behindProxy)
	if m.strayProxy && !s.warnedProxy.Load() {
		s.warnOfProxy(m)
	}
	v.Result = Result{Decision: engine.Decision{Allowed: true}}
	v.Rule, v.Exempt, v.Holds = "", m.exempt != nil, v.Holds[:0]
	switch {
	case v.Exempt:
		v.Rule = m.exempt.name
		g.ruleCounts[m.exempt.index].add(allowed)
	case len(m.rules) == 1 && !m.rules[0].shadow && len(req.Hold) == 0:
		r := m.rules[0]
		v.Rule, v.keyBuf = r.name, m.appendKey(v.keyBuf[:0], g.plan, r, req)
		g.limiters[r.limit].takeInto(&v.Result, v.keyBuf, r.cost)
		if s.counting {
			var c charge
			c.note(&v.Result)
			c.count(g.ruleCounts[r.index])
		}
	case len(m.rules) > 0:
		v.gather(g.plan, req)
		v.enforce(g, req)
		if v.Allowed {
			v.observe(g, req)
		}
		if s.counting {
			for i, r := range m.rules {
				v.charges[m.chargeOf[i]].count(g.ruleCounts[r.index])
			}
		}
	}
}

func (s *Set) warnOfProxy(m *match) {
	if !s.warnedProxy.Swap(true) {
		proxy := "unix"
		if m.addr.IsValid() {
			proxy = m.addr.String()
		}
		s.logger().Warn("X-Forwarded-For came from a peer that is not trusted, so all its clients share one budget; "+
			"if it is your proxy, add it to trusted_proxies", "peer", proxy)
	}
}

// gather turns the rules that were met into charges.
func (v *Verdict) gather(p *plan, req *Request) {
	m := &v.match
	v.charges, v.keyBuf, m.chargeOf = v.charges[:0], v.keyBuf[:0], m.chargeOf[:0]
	for _, r := range m.rules {
		// If keyBuf grows, the earlier keys stay valid in its old array.
		start := len(v.keyBuf)
		if v.keyBuf = m.appendKey(v.keyBuf, p, r, req); r.shadow {
			v.keyBuf = shadowPart.Append(v.keyBuf, "")
		}
		key, at := v.keyBuf[start:], 0
		for at < len(v.charges) && (v.charges[at].rule.limit != r.limit || !bytes.Equal(v.charges[at].key, key)) {
			at++
		}
		if at == len(v.charges) {
			v.charges = append(v.charges, charge{rule: r, key: key})
		} else if r.cost > v.charges[at].rule.cost {
			v.charges[at].rule = r
		}
		m.chargeOf = append(m.chargeOf, at)
	}
}

// enforce makes the charges of the enforcing rules, all or none.
func (v *Verdict) enforce(g *generation, req *Request) {
	v.claims = v.claims[:0]
	for i := range v.charges {
		if c := &v.charges[i]; !c.rule.shadow {
			l := g.limiters[c.rule.limit]
			v.claims = append(v.claims, Claim{l, c.key, c.rule.cost, l.local != nil && req.holds(l)})
		}
	}
	if len(v.claims) == 0 {
		return
	}
	v.each, v.holds = resize(v.each, len(v.claims)), v.holds[:0]
	if len(req.Hold) > 0 {
		v.holds = resize(v.holds, len(v.claims))
	}
	binding := v.joint.takeAll(v.claims, v.each, v.holds)
	v.Result = v.each[binding]
	n := 0
	for i := range v.charges {
		c := &v.charges[i]
		if c.rule.shadow {
			continue
		}
		r := &v.each[n]
		if v.Allowed || !r.Allowed {
			c.note(r)
		}
		if v.Allowed && req.holds(r.Limiter) {
			v.Holds = append(v.Holds, Hold{v.holds[n], r.Limiter, c.rule.cost})
		}
		if n == binding {
			v.Rule = c.rule.name
		}
		n++
	}
}

// observe makes the charges of the shadow rules, each by itself. They follow
// the verdict because a denied request would not be charged if they enforced.
func (v *Verdict) observe(g *generation, req *Request) {
	for i := range v.charges {
		c := &v.charges[i]
		if !c.rule.shadow {
			continue
		}
		l, held := g.limiters[c.rule.limit], false
		var (
			hold engine.Hold
			d    engine.Decision
		)
		if held = req.holds(l); held && l.local != nil {
			hold, d = l.local.Reserve(keys.View(c.key), c.rule.cost)
		} else {
			d = l.take(c.key, c.rule.cost)
		}
		if held {
			v.Holds = append(v.Holds, Hold{hold, l, c.rule.cost})
		}
		if c.counted = true; !d.Allowed {
			c.outcome = shadowed
			if l.set.onDenial != nil {
				l.set.onDenial(l, c.enforcingKey(), true)
			}
		}
		l.counts.add(c.outcome)
	}
}

// enforcingKey returns the key that the rule would have if it were not a shadow.
func (c *charge) enforcingKey() Key {
	if c.rule.shadow {
		return c.key[:len(c.key)-len(shadowPart.Append(make([]byte, 0, 8), ""))]
	}
	return c.key
}

func (c *charge) note(r *Result) {
	if c.counted, c.newBan = true, r.newBan; !r.Allowed {
		c.outcome = denied
	}
}

func (c *charge) count(rule *counters) {
	if c.counted {
		rule.add(c.outcome)
	}
	if c.newBan {
		rule.add(banned)
	}
}

// Wait waits out the Delay of a leaky bucket, or returns ctx's error. The
// request keeps its place in the queue either way.
func (r *Result) Wait(ctx context.Context) error {
	if r.Delay <= 0 || r.Limiter == nil {
		return nil
	}
	clk, due := r.Limiter.set.clock, make(chan struct{})
	defer clk.At(clk.NowNano()+int64(r.Delay), func() { close(due) })()
	select {
	case <-due:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
