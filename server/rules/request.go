package rules

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/weir/weir/server/rules/internal/address"
	"github.com/weir/weir/server/rules/internal/keys"
	"github.com/weir/weir/server/rules/internal/route"
)

// Request describes an HTTP request to the rules. Its strings are read only
// during the call that it is passed to, so they may be views of a reused buffer.
type Request struct {
	Method string
	Host   string
	// Target is the path and query as the client sent them, not decoded or cleaned.
	Target string
	// Peer is the other end of the connection. The zero Addr is a Unix socket.
	Peer netip.Addr
	// Header gives the request's headers. It may be nil.
	Header HeaderSource
	// Identity is what the embedding program has verified.
	Identity Identity
	// Hold names the limits whose charges the caller will settle, or has "*" for
	// all; see [Verdict].
	Hold []string
}

func (r *Request) holds(l *Limiter) bool {
	return slices.ContainsFunc(r.Hold, func(name string) bool { return name == "*" || name == l.Name() })
}

// HeaderSource gives the rules the headers that they ask for: X-Forwarded-For,
// and those that the configuration names.
type HeaderSource interface {
	// Lines returns the value of each line of the header, in order. The name is
	// in canonical form. Lines may append to scratch, or return a slice of its own.
	Lines(scratch []string, name string) []string
}

// HeaderMap is a HeaderSource with canonical names. An http.Header converts to it.
type HeaderMap map[string][]string

// Lines implements [HeaderSource].
func (h HeaderMap) Lines(_ []string, name string) []string { return h[name] }

// Identity is what the embedding program knows about a request. It overrides
// the API key and the proxy's headers.
type Identity struct {
	// Client is the id of an authenticated client, or empty. It is shown to
	// operators whole, so it must not be the credential.
	Client string
	// Tier counts only with a Client. One that is not declared is [Anonymous].
	Tier string
	// Values supplies the keys written as value:NAME.
	Values map[string]string
}

// match is what a plan makes of a request. It doubles as scratch space: once
// its buffers have grown, matching allocates nothing.
type match struct {
	addr   netip.Addr
	client client
	exempt *rule
	rules  []*rule // the limiting rules met, in file order
	// strayProxy is set when addr looks like a proxy that is not trusted.
	strayProxy bool

	method, host string
	path         route.Path
	groups       []*group
	chargeOf     []int // for each of rules, its place in Verdict.charges
	hostBuf      []byte
	lineBuf      [8]string
}

const forwardedFor = "X-Forwarded-For"

func (p *plan) trusts(peer netip.Addr, local bool) bool {
	if !peer.IsValid() {
		return local || p.trustUnix
	}
	return (local && peer.IsLoopback()) || p.trusted.Contains(peer)
}

// bare strips what does not identify a peer.
func bare(peer netip.Addr) netip.Addr {
	if peer.Is6() {
		return peer.Unmap().WithZone("")
	}
	return peer
}

// find fills m. local makes peers on this machine trusted.
func (m *match) find(p *plan, req *Request, local bool) {
	m.exempt, m.rules, m.method = nil, m.rules[:0], req.Method
	m.addr = bare(req.Peer)
	trusted := p.trusts(m.addr, local)
	if trusted {
		var more bool
		m.addr, more = address.Forwarded(m.addr, m.lines(req, forwardedFor), p.trusted)
		m.strayProxy = more && isInternal(m.addr)
	} else {
		m.strayProxy = isInternal(m.addr) && len(m.lines(req, forwardedFor)) > 0
	}
	if m.client = (client{}); p.usesClient {
		m.client = m.identify(&p.clients, req, trusted)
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
}

func isInternal(addr netip.Addr) bool {
	return !addr.IsValid() || addr.IsPrivate() || addr.IsLoopback()
}

func (m *match) lines(req *Request, name string) []string {
	if req.Header == nil || name == "" {
		return nil
	}
	return req.Header.Lines(m.lineBuf[:0], name)
}

// first returns a header's first line, which is the one that frameworks give to handlers.
func (m *match) first(req *Request, name string) string {
	if lines := m.lines(req, name); len(lines) > 0 {
		return credential(name, lines[0])
	}
	return ""
}

// last returns a header's last line, which is the proxy's if it added one to the client's.
func (m *match) last(req *Request, name string) string {
	if lines := m.lines(req, name); len(lines) > 0 {
		return lines[len(lines)-1]
	}
	return ""
}

func (m *match) identify(d *directory, req *Request, trustedPeer bool) client {
	if req.Identity.Client != "" {
		return client{req.Identity.Client, d.tiers[req.Identity.Tier]}
	}
	if trustedPeer && d.idHeader != "" {
		if id := m.last(req, d.idHeader); id != "" {
			return client{id, d.tiers[m.last(req, d.tierHeader)]}
		}
	}
	if key := m.first(req, d.header); key != "" {
		return d.verify(key)
	}
	return client{}
}

// setHost drops the port and a final dot, and lowers the case.
func (m *match) setHost(host string) {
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
	m.host = keys.View(m.hostBuf)
}

// appendKey appends the key under which r charges the request. The address
// stands in for any part that the request lacks.
func (m *match) appendKey(key []byte, p *plan, r *rule, req *Request) []byte {
	key = append(key, keys.Marker)
	byAddr := false
	for _, part := range r.parts {
		var value string
		switch part.Kind {
		case keys.Global:
			return part.Append(key, "")
		case keys.Client:
			value = m.client.id
		case keys.Path:
			value = m.path.Key(r.patterns())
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
		key = keys.AppendAddr(key, m.addr, p.ipv6Bits)
	}
	return key
}
