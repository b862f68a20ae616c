package server

import (
	"errors"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/internal/fastwire"
	"github.com/weir/weir/server/internal/listen"
	"github.com/weir/weir/server/rules"
)

type authWork struct {
	request rules.Request
	verdict rules.Verdict
}

var authPool = sync.Pool{New: func() any { return new(authWork) }}

var errNotForwarded = errors.New("the proxy must set X-Forwarded-Method and X-Forwarded-Uri")

// forwardAuth judges the request that a proxy describes. It reads only headers
// that the proxy overwrites, and never its own query, which Caddy copies from
// the client. Requiring two of them also keeps other sites' pages out: a
// browser sets them only after a preflight, which is refused here.
func (s *Server) forwardAuth(deny func(*fasthttp.RequestCtx, *rules.Result)) func(*fasthttp.RequestCtx) error {
	return func(ctx *fasthttp.RequestCtx) error {
		h := &ctx.Request.Header
		method, target := h.Peek("X-Forwarded-Method"), h.Peek("X-Forwarded-Uri")
		if len(method) == 0 || len(target) == 0 {
			return errNotForwarded
		}
		w := authPool.Get().(*authWork)
		w.request = rules.Request{
			Method: fastwire.String(method),
			Target: fastwire.String(target),
			Host:   fastwire.String(h.Peek("X-Forwarded-Host")),
			Peer:   listen.EndsOf(ctx.Conn()).Peer,
			Header: fastwire.Header(h),
		}
		s.set.Decide(&w.request, &w.verdict)
		fastwire.SetHeaders(&ctx.Response.Header, &w.verdict.Result)
		if !w.verdict.Allowed {
			deny(ctx, &w.verdict.Result)
		}
		authPool.Put(w)
		return nil
	}
}

// denyForNginx suits auth_request, which turns a 429 into a 500, relays no body
// and drops a connection that carries one. So the JSON travels in a header.
func denyForNginx(ctx *fasthttp.RequestCtx, res *rules.Result) {
	ctx.SetStatusCode(fasthttp.StatusForbidden)
	body := res.AppendJSON(takeBody(ctx))
	ctx.Response.Header.SetCanonical(nginxBodyHeader, body)
	ctx.Response.SwapBody(body[:0])
}

var nginxBodyHeader = []byte("X-RateLimit-Body")
