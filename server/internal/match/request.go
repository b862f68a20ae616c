package match

import (
	"net/netip"
	"net/url"

	"github.com/weir/weir/server/internal/limits"
)

// Request describes an HTTP request to the rules. Its strings are read only
// during the call that it is passed to, so they may be views of a reused buffer.
type Request struct {
	Method string
	Host   string
	// Target is the path and query as the client sent them, not decoded or cleaned.
	Target string
	// Peer is the other end of the connection. Without one the peer is unknown,
	// and never trusted, unless Unix says that it is on a Unix socket.
	Peer netip.Addr
	Unix bool
	// HasBody tells a request with a body from a CORS preflight.
	HasBody bool
	// Header gives the request's headers. It may be nil.
	Header HeaderSource
	// Identity is what the embedding program has verified.
	Identity Identity
	// HasCallback says that the program gives other requests an Identity, if not this one.
	HasCallback bool
	// Cost may be nil.
	Cost CostSource
	// Hold names the limits whose charges the caller will settle, or has "*" for all.
	Hold []string
	// Trail, if set, has what the request has been charged already, and is told what it is charged now.
	Trail *limits.Trail

	url *url.URL // of an outgoing request
}

// Outgoing makes req one that this program sends to u. It comes from no address, is never a preflight, and has its
// host for a client unless it is given an Identity. Its target is worked out only if some rule looks at it.
func Outgoing(req *Request, u *url.URL) {
	req.url, req.Host, req.Peer, req.HasBody = u, u.Host, netip.IPv4Unspecified(), true
}

func (r *Request) target() string {
	if r.url != nil {
		return r.url.RequestURI()
	}
	return r.Target
}

// HeaderSource gives the rules the headers that they ask for: X-Forwarded-For,
// and those that the configuration names.
type HeaderSource interface {
	// Lines returns the value of each line of the header, in order. The name is
	// in canonical form. Lines may append to scratch, or return a slice of its own.
	Lines(scratch []string, name string) []string
	// First returns the first of those lines, or "".
	First(name string) string
}

// HeaderMap is a HeaderSource with canonical names. An http.Header converts to it.
type HeaderMap map[string][]string

// Lines implements [HeaderSource].
func (h HeaderMap) Lines(_ []string, name string) []string { return h[name] }

// First implements [HeaderSource].
func (h HeaderMap) First(name string) string {
	if lines := h[name]; len(lines) > 0 {
		return lines[0]
	}
	return ""
}

// Identity is what the embedding program knows about a request.
type Identity = limits.Identity

// CostSource works out what a request costs.
type CostSource interface {
	// Cost returns the cost under a limit that the request meets, or false to leave it to the rules.
	Cost(limit string) (cost int64, ok bool)
}
