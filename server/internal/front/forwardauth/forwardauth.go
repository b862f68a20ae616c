// Package forwardauth is the front end that a proxy asks about its clients' requests.
package forwardauth

import (
	"errors"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/fastwire"
	"github.com/weir/weir/server/internal/front/httpd"
	"github.com/weir/weir/server/internal/listen"
	"github.com/weir/weir/server/internal/respond"
	"github.com/weir/weir/server/internal/service"
	"github.com/weir/weir/server/rules"
)

// Routes returns a route for each proxy. They differ in how they describe a request, and how they deny.
func Routes(svc *service.Service) []httpd.Route {
	return []httpd.Route{
		httpd.NewRoute("/v1/auth/nginx", httpd.AnyMethod, httpd.Proxies, judge(svc, forwarded, denyForNginx)),
		httpd.NewRoute("/v1/auth/caddy", httpd.AnyMethod, httpd.Proxies, judge(svc, forwarded, fastwire.Deny)),
		httpd.NewRoute("/v1/auth/traefik", httpd.AnyMethod, httpd.Proxies, judge(svc, forwarded, fastwire.Deny)),
		httpd.NewPrefixRoute(envoyPrefix, httpd.AnyMethod, httpd.Proxies, judge(svc, prefixed, fastwire.Deny)),
	}
}

type scratch struct {
	request rules.Request
	verdict rules.Verdict
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// A describer sets the method, target, host and headers of the request that a proxy asks about.
type describer func(*rules.Request, *fasthttp.RequestHeader) error

var errNotForwarded = errors.New("the proxy must set X-Forwarded-Method and X-Forwarded-Uri")

// forwarded reads only headers that the proxy overwrites, and never its own query, which
// Caddy copies from the client. Requiring two of them also keeps other sites' pages out: a
// browser sets them only after a preflight, which is refused here.
func forwarded(req *rules.Request, h *fasthttp.RequestHeader) error {
	req.Method, req.Target = view.String(h.Peek("X-Forwarded-Method")), view.String(h.Peek("X-Forwarded-Uri"))
	if req.Method == "" || req.Target == "" {
		return errNotForwarded
	}
	req.Host, req.Header = view.String(h.Peek("X-Forwarded-Host")), fastwire.Header(h)
	return nil
}

// judge decides the request that a proxy describes.
func judge(svc *service.Service, describe describer, deny func(*fasthttp.RequestCtx, *rules.Result)) httpd.Handler {
	return func(ctx *fasthttp.RequestCtx) error {
		peer := listen.EndsOf(ctx.Conn()).Peer
		w := scratches.Get().(*scratch)
		w.request = rules.Request{Peer: peer, Unix: !peer.IsValid()} // the daemon has no other kind of listener
		if err := describe(&w.request, &ctx.Request.Header); err != nil {
			scratches.Put(w)
			return err
		}
		svc.Judge(&w.request, &w.verdict)
		httpd.Describe(ctx, &w.verdict.Result)
		if !w.verdict.Allowed {
			fastwire.AllowPage(ctx)
			deny(ctx, &w.verdict.Result)
		}
		scratches.Put(w)
		return nil
	}
}

// denyForNginx suits auth_request, which turns a 429 into a 500, relays no body
// and drops a connection that carries one. So the JSON travels in a header.
func denyForNginx(ctx *fasthttp.RequestCtx, res *rules.Result) {
	ctx.SetStatusCode(fasthttp.StatusForbidden)
	body := respond.AppendJSON(httpd.BodyBuffer(ctx), res)
	ctx.Response.Header.SetCanonical(nginxBodyHeader, body)
	ctx.Response.SwapBody(body[:0])
}

var nginxBodyHeader = []byte("X-RateLimit-Body")
