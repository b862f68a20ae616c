package match

import (
	"slices"
	"sync"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/rulefile"
)

// Charge is one budget's part in a request. The rules that name one limit and
// yield one key make one charge, which is that of the costliest.
type Charge struct {
	Rule *rulefile.PlanRule
	Key  keys.Key
}

// fewRules is how many rules are quicker to compare than to index.
const fewRules = 8

// index serves a request that meets more than a few rules. It finds a charge by
// its budget, and has each part of a key encoded once, as that may take a digest
// of a long header.
type index struct {
	budgets map[budget]int
	parts   map[keys.Part][]byte
}

type budget struct {
	limit  int
	shadow bool
	key    string
}

func (c *Charge) budget() budget { return budget{c.Rule.Limit, c.Rule.Shadow, view.String(c.Key)} }

var indexes = sync.Pool{New: func() any { return &index{budgets: map[budget]int{}, parts: map[keys.Part][]byte{}} }}

// gather turns the rules that were met into charges. Those from enforced on pass over a preflight.
func (m *Match) gather(p *Matcher, req *Request, enforced int) {
	m.Charges, m.keyBuf, m.ChargeOf, m.Spared = m.Charges[:0], m.keyBuf[:0], m.ChargeOf[:0], 0
	m.repeated, m.repeatedBuf = m.repeated[:0], m.repeatedBuf[:0]
	if len(m.Rules) == 1 && enforced == 1 && !m.Rules[0].Repeats { // the usual case
		m.Charges, m.ChargeOf = append(m.Charges, Charge{}), append(m.ChargeOf, 0)
		c := &m.Charges[0] // filled in place, since copying what was just written would stall the processor
		c.Rule, c.Key = m.Rules[0], m.key(p, m.Rules[0], req, 0)
		return
	}
	if len(m.Rules) > fewRules {
		m.index = indexes.Get().(*index)
	}
	for i, r := range m.Rules {
		count := 1
		if r.Repeats {
			if count = m.countKeys(p, r, req); count > maxKeys && !r.Shadow && m.Unreadable == nil {
				m.Unreadable = r
			}
		}
		m.ChargeOf = append(m.ChargeOf, m.charge(p, r, req, 0, i >= enforced))
		if count > 1 {
			m.chargeAgain(p, i, req, min(count, maxKeys), i >= enforced)
		}
	}
	if m.index != nil {
		m.releaseIndex()
	}
	if m.Unreadable != nil {
		m.Rules, m.Charges, m.ChargeOf, m.Spared = m.Rules[:0], m.Charges[:0], m.ChargeOf[:0], 0
	}
}

// chargeAgain adds the charges of Rules[i] beyond its first, up to count in all.
func (m *Match) chargeAgain(p *Matcher, i int, req *Request, count int, spared bool) {
	start := len(m.repeatedBuf)
	m.repeatedBuf = append(m.repeatedBuf, m.ChargeOf[i])
	for n := 1; n < count; n++ {
		m.repeatedBuf = append(m.repeatedBuf, m.charge(p, m.Rules[i], req, n, spared))
	}
	for len(m.repeated) < i {
		m.repeated = append(m.repeated, nil)
	}
	m.repeated = append(m.repeated, m.repeatedBuf[start:])
}

// ChargesOf returns where in Charges those of Rules[i] are. It has several if the request repeats a value in its key.
func (m *Match) ChargesOf(i int) []int {
	if i < len(m.repeated) && m.repeated[i] != nil {
		return m.repeated[i]
	}
	return m.ChargeOf[i : i+1]
}

// charge adds r's nth key to the charges, and returns the index of its charge.
func (m *Match) charge(p *Matcher, r *rulefile.PlanRule, req *Request, n int, spared bool) (at int) {
	c := Charge{r, m.key(p, r, req, n)}
	if at = len(m.Charges); at > 0 || m.index != nil {
		at = m.findCharge(c.budget())
	}
	switch {
	case at == len(m.Charges):
		if m.Charges = append(m.Charges, c); spared {
			m.Spared++
		}
	case r.Cost > m.Charges[at].Rule.Cost && (!spared || at >= len(m.Charges)-m.Spared):
		m.Charges[at].Rule = r
	}
	return at
}

// findCharge returns the index that the budget's charge has, or must be given.
func (m *Match) findCharge(b budget) (at int) {
	if m.index == nil {
		for at < len(m.Charges) && (m.Charges[at].Rule.Limit != b.limit || m.Charges[at].budget() != b) {
			at++
		}
		return at
	}
	at, found := m.index.budgets[b]
	if !found {
		at = len(m.Charges)
		m.index.budgets[b] = at
	}
	return at
}

func (m *Match) releaseIndex() {
	// Clearing a map takes as long as its largest size, which no later request should pay for.
	if len(m.Rules) <= maxGuessed {
		clear(m.index.budgets)
		clear(m.index.parts)
		indexes.Put(m.index)
	}
	m.index = nil
}

var globalKey = slices.Clip(keys.Part{Kind: keys.Global}.Append([]byte{keys.Marker}, ""))

// key returns the nth key under which r charges the request. The commonest ones need no building.
func (m *Match) key(p *Matcher, r *rulefile.PlanRule, req *Request, n int) keys.Key {
	if len(r.Parts) == 1 {
		if kind := r.Parts[0].Kind; kind == keys.Client && m.clientKey != nil {
			return m.clientKey
		} else if kind == keys.Global {
			return globalKey
		}
	}
	// If keyBuf grows, the earlier keys stay valid in its old array.
	start := len(m.keyBuf)
	m.keyBuf = m.appendKey(m.keyBuf, p, r, req, n)
	return m.keyBuf[start:]
}

// appendKey appends the nth key under which r charges the request, from the values in
// m.several. The address stands in for any part that the request lacks.
func (m *Match) appendKey(key []byte, p *Matcher, r *rulefile.PlanRule, req *Request, n int) []byte {
	key = append(key, keys.Marker)
	byAddr, several := false, m.several
	for _, part := range r.Parts {
		start := len(key)
		switch part.Kind {
		case keys.Global:
			return part.Append(key, "")
		case keys.IP:
		case keys.Network:
			key = keys.AppendNetwork(key, m.Addr)
		case keys.Param, keys.Query, keys.Cookie:
			if list := several[0]; len(list) > 0 {
				key, n = part.Append(key, list[n%len(list)]), n/len(list)
			}
			several = several[1:]
		case keys.Path:
			// Only the canonical form is the same for every rule.
			if value := m.path.Key(r.Patterns()); value != m.path.Canonical() {
				key = part.Append(key, value)
			} else {
				key = m.appendPart(key, part, req)
			}
		default:
			key = m.appendPart(key, part, req)
		}
		byAddr = byAddr || len(key) == start
	}
	if byAddr {
		key = keys.AppendAddr(key, m.Addr, p.IPv6Bits)
	}
	return key
}

// appendPart appends nothing if the request lacks the part.
func (m *Match) appendPart(key []byte, part keys.Part, req *Request) []byte {
	if m.index != nil {
		if encoded, known := m.index.parts[part]; known {
			return append(key, encoded...)
		}
	}
	var value string
	switch part.Kind {
	case keys.Client:
		value = m.Client.ID
	case keys.Path:
		value = m.path.Canonical()
	case keys.Header:
		value = m.first(req, part.Name)
	case keys.Host:
		value = m.host
	case keys.Value:
		value = req.Identity.Values[part.Name]
	}
	start := len(key)
	if value != "" {
		key = part.Append(key, value)
	}
	if m.index != nil {
		m.index.parts[part] = key[start:]
	}
	return key
}
