// Package match works out what a request must be charged: which rules it meets,
// and under which keys. It is a pure function of a plan and the request.
package match

import (
	"bytes"
	"net/netip"
	"strings"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/address"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/route"
	"github.com/weir/weir/server/internal/rulefile"
)

// Matcher is a plan, indexed for matching. It never changes.
type Matcher struct {
	*rulefile.Plan
	index      route.Tree[group]
	trustLocal bool
	// What some rule looks at; a request is spared the rest.
	usesPath, usesHost, usesClient bool
}

// New indexes a plan. trustLocal makes peers on this machine trusted proxies.
func New(plan *rulefile.Plan, trustLocal bool) *Matcher {
	p := &Matcher{Plan: plan, trustLocal: trustLocal}
	for _, r := range plan.Rules {
		p.usesPath = p.usesPath || len(r.Paths) > 0 || r.KeyedBy(keys.Path)
		p.usesHost = p.usesHost || len(r.Hosts) > 0
		p.usesClient = p.usesClient || len(r.Tiers) > 0 || r.KeyedBy(keys.Client)
		for _, pattern := range r.Patterns() {
			g := p.index.At(&pattern)
			g.rules = append(g.rules, r)
		}
	}
	for _, g := range p.index.All() {
		g.build()
	}
	return p
}

// Match is what a plan makes of a request. Reusing one reuses its memory, so
// that matching allocates nothing.
type Match struct {
	Addr netip.Addr // the client's, behind any trusted proxies
	// Client is looked for only if some rule depends on it, or Identify is set.
	Client   rulefile.Client
	Identify bool
	// StrayProxy is set when Addr looks like a proxy that is not trusted.
	StrayProxy bool

	// Exempt is the rule that frees the request. If it is nil, Rules are the
	// limiting rules met, in file order, and Rules[i] is part of Charges[ChargeOf[i]].
	Exempt   *rulefile.PlanRule
	Rules    []*rulefile.PlanRule
	ChargeOf []int
	Charges  []Charge

	method, host    string
	path            route.Path
	groups          []*group
	hostBuf, keyBuf []byte
	lineBuf         [8]string
}

// Charge is one budget's part in a request. The rules that name one limit and
// yield one key make one charge, which is that of the costliest.
type Charge struct {
	Rule *rulefile.PlanRule
	Key  keys.Key
}

const forwardedFor = "X-Forwarded-For"

// Trusts reports whether peer is a trusted proxy. The zero Addr is a Unix socket.
func (p *Matcher) Trusts(peer netip.Addr) bool {
	if !peer.IsValid() {
		return p.trustLocal || p.TrustUnix
	}
	return (p.trustLocal && peer.IsLoopback()) || p.Trusted.Contains(peer)
}

// Match fills m.
func (p *Matcher) Match(req *Request, m *Match) {
	m.Exempt, m.Rules, m.method, m.Addr = nil, m.Rules[:0], req.Method, req.Peer
	if m.Addr.Is6() {
		m.Addr = m.Addr.Unmap().WithZone("")
	}
	trusted := p.Trusts(m.Addr)
	if trusted {
		var more bool
		m.Addr, more = address.Forwarded(m.Addr, m.lines(req, forwardedFor), p.Trusted)
		m.StrayProxy = more && isInternal(m.Addr)
	} else {
		m.StrayProxy = isInternal(m.Addr) && len(m.lines(req, forwardedFor)) > 0
	}
	if m.Client = (rulefile.Client{}); p.usesClient || m.Identify {
		m.Client = m.identify(&p.Clients, req, trusted)
	}
	if p.usesHost {
		m.setHost(req.Host)
	}
	groups := p.index.All()
	if p.usesPath {
		m.path.Set(req.Target)
		m.groups = p.index.Match(m.groups[:0], &m.path)
		groups = m.groups
	}
	for _, g := range groups {
		g.collect(m)
	}
	if m.Exempt != nil {
		m.Rules = m.Rules[:0]
	}
	m.gather(p, req)
}

// gather turns the rules that were met into charges.
func (m *Match) gather(p *Matcher, req *Request) {
	m.Charges, m.keyBuf, m.ChargeOf = m.Charges[:0], m.keyBuf[:0], m.ChargeOf[:0]
	for _, r := range m.Rules {
		// If keyBuf grows, the earlier keys stay valid in its old array.
		start := len(m.keyBuf)
		m.keyBuf = m.appendKey(m.keyBuf, p, r, req)
		key, at := m.keyBuf[start:], 0
		for ; at < len(m.Charges); at++ {
			if c := &m.Charges[at]; c.Rule.Limit == r.Limit && c.Rule.Shadow == r.Shadow && bytes.Equal(c.Key, key) {
				break
			}
		}
		if at == len(m.Charges) {
			m.Charges = append(m.Charges, Charge{r, key})
		} else if r.Cost > m.Charges[at].Rule.Cost {
			m.Charges[at].Rule = r
		}
		m.ChargeOf = append(m.ChargeOf, at)
	}
}

func isInternal(addr netip.Addr) bool {
	return !addr.IsValid() || addr.IsPrivate() || addr.IsLoopback()
}

func (m *Match) lines(req *Request, name string) []string {
	if req.Header == nil || name == "" {
		return nil
	}
	return req.Header.Lines(m.lineBuf[:0], name)
}

// first returns a header's first line, which is the one that frameworks give to handlers.
func (m *Match) first(req *Request, name string) string {
	if lines := m.lines(req, name); len(lines) > 0 {
		return credential(name, lines[0])
	}
	return ""
}

// credential strips the scheme from a bearer token.
func credential(header, value string) string {
	const scheme = "Bearer "
	if header == "Authorization" && len(value) >= len(scheme) && strings.EqualFold(value[:len(scheme)], scheme) {
		return strings.TrimLeft(value[len(scheme):], " \t")
	}
	return value
}

// last returns a header's last line, which is the proxy's if it added one to the client's.
func (m *Match) last(req *Request, name string) string {
	if lines := m.lines(req, name); len(lines) > 0 {
		return lines[len(lines)-1]
	}
	return ""
}

func (m *Match) identify(d *rulefile.Directory, req *Request, trustedPeer bool) rulefile.Client {
	if req.Identity.Client != "" {
		tier, _ := d.Tier(req.Identity.Tier)
		return rulefile.Client{ID: req.Identity.Client, Tier: tier}
	}
	if trustedPeer && d.IDHeader != "" {
		if id := m.last(req, d.IDHeader); id != "" {
			tier, _ := d.Tier(m.last(req, d.TierHeader))
			return rulefile.Client{ID: id, Tier: tier}
		}
	}
	if key := m.first(req, d.Header); key != "" {
		return d.Verify(key)
	}
	return rulefile.Client{}
}

// setHost drops the port and a final dot, and lowers the case.
func (m *Match) setHost(host string) {
	end := strings.IndexByte(host, ']') + 1
	if colon := strings.IndexByte(host[end:], ':'); colon >= 0 {
		host = host[:end+colon]
	}
	m.hostBuf = append(m.hostBuf[:0], strings.TrimSuffix(host, ".")...)
	for i, c := range m.hostBuf {
		if c-'A' <= 'Z'-'A' {
			m.hostBuf[i] = c + 'a' - 'A'
		}
	}
	m.host = view.String(m.hostBuf)
}

// appendKey appends the key under which r charges the request. The address
// stands in for any part that the request lacks.
func (m *Match) appendKey(key []byte, p *Matcher, r *rulefile.PlanRule, req *Request) []byte {
	key = append(key, keys.Marker)
	byAddr := false
	for _, part := range r.Parts {
		var value string
		switch part.Kind {
		case keys.Global:
			return part.Append(key, "")
		case keys.Client:
			value = m.Client.ID
		case keys.Path:
			value = m.path.Key(r.Patterns())
		case keys.Header:
			value = m.first(req, part.Name)
		case keys.Value:
			value = req.Identity.Values[part.Name]
		}
		if value == "" {
			byAddr = true
		} else {
			key = part.Append(key, value)
		}
	}
	if byAddr {
		key = keys.AppendAddr(key, m.Addr, p.IPv6Bits)
	}
	return key
}
