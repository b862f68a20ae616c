package forwardauth

import (
	"errors"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/fastwire"
	"github.com/weir/weir/server/rules"
)

const (
	// envoyPrefix is the path_prefix of Envoy's ext_authz filter, which puts it before the client's target.
	envoyPrefix = "/v1/auth/envoy"
	// envoyChain stands in for X-Forwarded-For, to which some versions of Envoy add their own address as they ask.
	envoyChain = "X-Weir-Forwarded-For"
)

var errNotPrefixed = errors.New("the proxy must put the client's path after " + envoyPrefix + ", and set " + envoyChain + " to the X-Forwarded-For that ends in its peer")

// prefixed reads a request that has the client's own method and Host. Requiring envoyChain keeps other
// sites' pages out, since a browser's preflight lacks it. It also keeps a mistaken Envoy file from
// giving all clients one budget.
func prefixed(req *rules.Request, h *fasthttp.RequestHeader) error {
	target, lines := view.String(h.RequestURI()), h.PeekAll(envoyChain)
	if len(target) <= len(envoyPrefix) || target[len(envoyPrefix)] != '/' || len(lines) == 0 || len(lines[len(lines)-1]) == 0 {
		return errNotPrefixed
	}
	chain := lines[len(lines)-1] // Envoy's, if it has added to a client's
	h.Del("X-Forwarded-For")
	h.SetBytesV("X-Forwarded-For", chain)
	req.Method, req.Target, req.Host = view.String(h.Method()), target[len(envoyPrefix):], view.String(h.Host())
	req.Header = fastwire.Header(h)
	return nil
}
