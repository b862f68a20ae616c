package match

import "net/netip"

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
	// Hold names the limits whose charges the caller will settle, or has "*" for all.
	Hold []string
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
	// Tier counts only with a Client. One that is not declared is anonymous.
	Tier string
	// Values supplies the keys written as value:NAME.
	Values map[string]string
}
