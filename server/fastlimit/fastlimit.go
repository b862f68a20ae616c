// Package fastlimit is rate-limiting middleware for fasthttp. It allocates
// nothing for a request.
//
// One limit by address takes one line:
//
//	fasthttp.ListenAndServe(":8080", fastlimit.PerIP(100, time.Minute)(handler))
//
// [New] applies a rules file instead: tiers, API keys, several limits, bans and
// trusted proxies. Every response under a limit has the rate-limit headers, and
// a denial is a 429 with Retry-After and a JSON body.
package fastlimit

import (
	"bytes"
	"context"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/adapter"
	"github.com/weir/weir/server/internal/fastwire"
	"github.com/weir/weir/server/internal/respond"
	"github.com/weir/weir/server/rules"
)

// Option adjusts a middleware.
type Option func(*middleware)

type middleware struct {
	adapter.Middleware
	identify func(*fasthttp.RequestCtx) rules.Identity
	deny     func(*fasthttp.RequestCtx, rules.Result)
}

// WithIdentity lets the program say who sent a request, once it has verified
// that. The zero Identity leaves it to the rules' API keys.
func WithIdentity(f func(*fasthttp.RequestCtx) rules.Identity) Option {
	return func(m *middleware) { m.identify = f }
}

// WithDenial replaces the 429 and its JSON; f must set the status. The
// rate-limit headers and Retry-After are added afterwards.
func WithDenial(f func(*fasthttp.RequestCtx, rules.Result)) Option {
	return func(m *middleware) { m.deny = f }
}

// WithSettle lets handlers [Settle] the named limits, or with no names all.
func WithSettle(limits ...string) Option {
	return func(m *middleware) { m.AllowSettle(limits) }
}

// WithHeaders writes only these of the rate-limit headers, in place of all.
// A denial has Retry-After regardless.
func WithHeaders(headers ...rules.Header) Option {
	return func(m *middleware) { m.WriteOnly(headers) }
}

// PerIP returns middleware that allows each address, or IPv6 /64, rate requests
// in every per, as a token bucket named "default". The handlers that it wraps
// share those budgets. It trusts no proxy; behind one, use [New]. It panics if
// the limit is out of range.
func PerIP(rate int64, per time.Duration, opts ...Option) func(fasthttp.RequestHandler) fasthttp.RequestHandler {
	return New(adapter.PerIP(rate, per), opts...)
}

// New returns middleware that applies the rules, and follows their reloads. It
// waits out a leaky bucket's delay.
//
// The headers are set when the handler returns, since RequestCtx.Error would
// wipe them. Of nested middlewares the innermost sets them.
func New(set *rules.Set, opts ...Option) func(fasthttp.RequestHandler) fasthttp.RequestHandler {
	m := &middleware{Middleware: adapter.Middleware{Set: set}, deny: func(ctx *fasthttp.RequestCtx, r rules.Result) { fastwire.Deny(ctx, &r) }}
	for _, opt := range opts {
		opt(m)
	}
	return func(next fasthttp.RequestHandler) fasthttp.RequestHandler {
		return func(ctx *fasthttp.RequestCtx) { m.serve(ctx, next) }
	}
}

func (m *middleware) serve(ctx *fasthttp.RequestCtx, next fasthttp.RequestHandler) {
	req := rules.Request{Peer: fastwire.Peer(ctx), Header: fastwire.Header(&ctx.Request.Header)}
	if m.identify != nil {
		req.Identity = m.identify(ctx)
	}
	target, host := ctx.Request.Header.RequestURI(), ctx.Request.Header.Host()
	if !bytes.HasPrefix(target, []byte("/")) { // an absolute URL overrides the Host header
		host = ctx.Host()
	}
	req.Method, req.Host, req.Target = view.String(ctx.Method()), view.String(host), view.String(target)
	adapter.Serve(&m.Middleware, &req, exchange{m, ctx, next})
}

// exchange is an adapter.Exchange. It sets the headers last.
type exchange struct {
	*middleware
	ctx  *fasthttp.RequestCtx
	next fasthttp.RequestHandler
}

func (exchange) Describe(*rules.Result, *adapter.Slab) {}

func (x exchange) Deny(r *rules.Result) {
	x.deny(x.ctx, *r)
	x.setHeaders(x.ctx, r)
}

// Wait cannot be cut short: fasthttp does not say when a client has gone.
func (exchange) Wait(r *rules.Result) bool { return r.Wait(context.Background()) == nil }

func (x exchange) Proceed(r *rules.Result, holds *adapter.Holds) (done bool) {
	if holds != nil {
		holds.Outer = holdsOf(x.ctx)
		x.ctx.SetUserValue(holdsKey{}, holds)
	}
	x.next(x.ctx)
	if x.ctx.LastTimeoutErrorResponse() != nil { // the handler is still running, and owns the response
		return false
	}
	if holds != nil {
		x.ctx.SetUserValue(holdsKey{}, holds.Outer)
	}
	x.setHeaders(x.ctx, r)
	return true
}

func (m *middleware) setHeaders(ctx *fasthttp.RequestCtx, r *rules.Result) {
	header := &ctx.Response.Header
	if r.Allowed && m.described(header) {
		return
	}
	var buf [128]byte
	for h := range respond.Headers(r) {
		if m.Writes(h) {
			header.SetCanonical(view.Bytes(adapter.HeaderNames[h]), respond.AppendHeader(buf[:0], r, h))
		}
	}
}

// described reports whether something further in has set the rate-limit headers.
func (m *middleware) described(header *fasthttp.ResponseHeader) bool {
	for h := range rules.HeaderRetryAfter {
		if m.Writes(h) {
			return header.PeekCanonical(view.Bytes(adapter.HeaderNames[h])) != nil
		}
	}
	return false
}

type holdsKey struct{}

func holdsOf(ctx *fasthttp.RequestCtx) *adapter.Holds {
	holds, _ := ctx.UserValue(holdsKey{}).(*adapter.Holds)
	return holds
}

// ErrNotHeld is [Settle]'s error when the request has no open charge to the
// limit: [WithSettle] does not cover it, no rule charged it, or it is settled already.
var ErrNotHeld = adapter.ErrNotHeld

// Settle corrects what the request was charged to the limit, which [WithSettle]
// must cover. A cost of 0 refunds it, as for a login that succeeded; a cost above
// the rule's is charged even into debt. Call it before the handler returns. The
// error is [ErrNotHeld], rules.ErrShared, or a negative cost.
func Settle(ctx *fasthttp.RequestCtx, limit string, cost int64) error {
	return holdsOf(ctx).Settle(limit, cost)
}
