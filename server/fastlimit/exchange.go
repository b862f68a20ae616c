package fastlimit

import (
	"context"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/adapter"
	"github.com/weir/weir/server/internal/fastwire"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/respond"
	"github.com/weir/weir/server/rules"
)

// exchange is an adapter.Exchange. It sets the headers last.
type exchange struct {
	*middleware
	ctx  *fasthttp.RequestCtx
	next fasthttp.RequestHandler
}

func (x exchange) Outer() *limits.Trail { return trailOf(x.ctx) }

func (exchange) Describe(*rules.Result, *adapter.Slab) {}

func (x exchange) Deny(r *rules.Result, _ *adapter.Slab) {
	if x.deny != nil && !r.Blocked {
		x.deny(x.ctx, *r)
		fastwire.AllowPage(x.ctx)
	} else {
		fastwire.AllowPage(x.ctx)
		deny(x.ctx, r)
	}
	x.setHeaders(x.ctx, r)
}

func deny(ctx *fasthttp.RequestCtx, r *rules.Result) {
	h := &ctx.Request.Header
	rpc, ok := respond.RPCOf(view.String(h.Method()), view.String(h.RequestURI()), fastwire.Header(h))
	if !ok {
		fastwire.Deny(ctx, r)
		return
	}
	status, body := rpc.Deny(r, ctx.Response.Header.Set, ctx.Response.Header.Add)
	ctx.SetStatusCode(status)
	ctx.SetBody(body)
}

func (x exchange) Fail() { x.ctx.Error(adapter.Failure, fasthttp.StatusInternalServerError) }

// Wait cannot be cut short: fasthttp does not say when a client has gone.
func (exchange) Wait(r *rules.Result) bool { return r.Wait(context.Background()) == nil }

func (x exchange) Proceed(v *rules.Verdict, trail *limits.Trail) (done bool) {
	if trail != nil {
		x.ctx.SetUserValue(trailKey{}, trail)
	}
	x.next(x.ctx)
	if x.ctx.LastTimeoutErrorResponse() != nil { // the handler is still running, and owns the response
		v.NotGranted()
		return false
	}
	if trail != nil {
		x.ctx.SetUserValue(trailKey{}, trail.Outer)
		switch {
		case !x.ctx.Hijacked() || !trail.IsKept():
		case x.ctx.Request.ConnectionClose() || x.ctx.Response.ConnectionClose():
			trail.Keep().Release() // fasthttp will neither call the hijacker nor close the user values
		default:
			x.ctx.SetUserValue(hijackKey{trail}, releaser{trail.Keep()})
		}
	}
	if resp := &x.ctx.Response; v.Preflight && (resp.StatusCode() >= 300 || resp.Header.Peek(respond.AllowOrigin) == nil) {
		v.NotGranted()
	}
	x.setHeaders(x.ctx, &v.Result)
	return true
}

func (m *middleware) setHeaders(ctx *fasthttp.RequestCtx, r *rules.Result) {
	header := &ctx.Response.Header
	if r.Allowed && m.described(header) {
		return
	}
	fastwire.SetSome(header, r, adapter.HeaderNames, m.Writes())
}

// described reports whether something further in has set the rate-limit headers.
func (m *middleware) described(header *fasthttp.ResponseHeader) bool {
	for h := range rules.HeaderRetryAfter {
		if m.Writes().Has(h) {
			return header.PeekCanonical(view.Bytes(adapter.HeaderNames[h])) != nil
		}
	}
	return false
}

// releaser frees the places of a hijacked request once fasthttp has done with it, which
// closes its user values.
type releaser struct{ *rules.Kept }

func (r releaser) Close() error {
	r.Release()
	return nil
}

type hijackKey struct{ trail *limits.Trail }

type trailKey struct{}

func trailOf(ctx *fasthttp.RequestCtx) *limits.Trail {
	trail, _ := ctx.UserValue(trailKey{}).(*limits.Trail)
	return trail
}

// costs gives the rules a request's costs.
type costs struct {
	m   *middleware
	ctx *fasthttp.RequestCtx
}

func (c *costs) Cost(limit string) (int64, bool) {
	if f := c.m.costs[limit]; f != nil {
		return f(c.ctx), true
	}
	return 0, false
}

var spareCosts = sync.Pool{New: func() any { return new(costs) }}
