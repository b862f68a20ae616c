package match

import (
	"net/netip"
	"strings"

	"github.com/weir/weir/server/internal/address"
	"github.com/weir/weir/server/internal/rulefile"
)

const forwardedFor = "X-Forwarded-For"

// Missing is the UnreadHeader of a request whose trusted hop has not sent the plan's AddressHeader.
const Missing = "-"

// Trusts reports whether peer is a trusted proxy.
func (p *Matcher) Trusts(peer netip.Addr) bool {
	return (p.trustLocal && peer.IsLoopback()) || p.Trusted.Contains(peer)
}

// findAddr sets Addr, and reports whether the peer is a trusted proxy.
func (m *Match) findAddr(p *Matcher, req *Request) (trusted bool) {
	if m.Addr, m.innerAddr, m.UnreadHeader = req.Peer, (netip.Addr{}), ""; m.Addr.Is6() {
		m.Addr = m.Addr.Unmap().WithZone("")
	}
	if req.url != nil {
		return false
	}
	if m.Addr.IsValid() {
		trusted = p.Trusts(m.Addr)
	} else {
		trusted = req.Unix && (p.trustLocal || p.TrustUnix)
	}
	if p.AddressHeader != "" {
		m.readAddressHeader(p, req, trusted)
	} else if trusted || address.IsInternal(m.Addr) {
		lines := m.lines(req, forwardedFor)
		unread := len(lines) > 0
		if trusted {
			m.Addr, unread = address.Forwarded(m.Addr, lines, p.Trusted, false)
		}
		switch {
		case unread && address.IsInternal(m.Addr):
			m.UnreadHeader = forwardedFor
		case len(lines) > 0:
		case m.first(req, "Forwarded") != "":
			m.UnreadHeader = "Forwarded"
		case m.first(req, "X-Real-Ip") != "":
			m.UnreadHeader = "X-Real-IP"
		}
	}
	if m.Addr.Is6() {
		// Anyone can put a private address inside a tunnel's, so that must not earn an exemption.
		if inner, ok := address.Embedded(m.Addr); ok && !address.IsInternal(inner) {
			m.innerAddr = inner
		}
	}
	return trusted
}

// readAddressHeader believes that header only from a listed hop: the peer, or if that
// is a proxy asking about its own peer, the last that it has put in X-Forwarded-For.
func (m *Match) readAddressHeader(p *Matcher, req *Request, trustedPeer bool) {
	listed := p.Trusted.Contains(m.Addr) || !m.Addr.IsValid() && req.Unix && p.TrustUnix
	if lines := m.lines(req, forwardedFor); p.trustLocal && trustedPeer && len(lines) > 0 {
		hop, _ := address.Forwarded(netip.Addr{}, lines, nil, false)
		if listed = p.Trusted.Contains(hop) || !hop.IsValid() && p.TrustUnix; hop.IsValid() {
			m.Addr = hop
		}
	}
	if lines := m.lines(req, p.AddressHeader); listed && len(lines) == 0 {
		m.UnreadHeader = Missing
	} else if listed {
		m.Addr, _ = address.Forwarded(m.Addr, lines, p.Trusted, p.AddressHeader == "Forwarded")
	} else if len(lines) > 0 && address.IsInternal(m.Addr) {
		m.UnreadHeader = p.AddressHeader
	}
}

func (m *Match) lines(req *Request, name string) []string { return m.linesOf(req.Header, name) }

func (m *Match) linesOf(header HeaderSource, name string) []string {
	if header == nil || name == "" {
		return nil
	}
	return header.Lines(m.lineBuf[:0], name)
}

// first returns a header's first line, which is the one that frameworks give to handlers.
func (m *Match) first(req *Request, name string) string {
	if req.Header == nil || name == "" {
		return ""
	}
	return credential(name, req.Header.First(name))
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

func (m *Match) identify(p *Matcher, req *Request, trustedPeer bool) {
	d, id, tier := &p.Clients, req.Identity.Client, req.Identity.Tier
	if id == "" && req.url != nil {
		m.setHost(req.Host)
		id, tier = strings.TrimSuffix(strings.TrimPrefix(m.host, "["), "]"), rulefile.Anonymous
	}
	if id == "" && trustedPeer && d.IDHeader != "" {
		if id, tier = m.last(req, d.IDHeader), m.last(req, d.TierHeader); d.TierHeader == "" {
			tier = rulefile.Anonymous
		}
	}
	if id != "" {
		var defined bool
		m.Client.Tier, defined = d.Tier(tier)
		m.Client.ID, m.GivenTier, m.UndefinedTier = id, tier, !defined && p.usesTier
	} else if key := m.first(req, d.Header); key != "" {
		m.Client, m.clientKey = d.Identify(key)
	}
}
