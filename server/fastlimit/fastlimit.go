// Package fastlimit is rate-limiting middleware for fasthttp. It allocates
// nothing for a request.
//
// One limit by address takes one line:
//
//	fasthttp.ListenAndServe(":8080", fastlimit.PerIP(100, time.Minute)(handler))
//
// [New] applies a rules file instead: tiers, API keys, several limits, bans and
// trusted proxies. Every response under a limit has the rate-limit headers, and
// a denial is a 429 with Retry-After and a JSON body. A gRPC-Web or Connect call is
// denied in its own protocol, with ResourceExhausted and RetryInfo.
package fastlimit

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/adapter"
	"github.com/weir/weir/server/internal/address"
	"github.com/weir/weir/server/internal/fastwire"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/rules"
)

// Option adjusts a middleware.
type Option func(*middleware)

type middleware struct {
	adapter.Middleware
	identify func(*fasthttp.RequestCtx) rules.Identity
	costs    map[string]func(*fasthttp.RequestCtx) int64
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
func WithSettle(names ...string) Option {
	return func(m *middleware) { m.AllowSettle(names) }
}

// WithCost has f work out what a request costs under a limit, in place of the rules' cost.
// f is called only for a request that meets a rule on that limit. A cost of 0 is free, and
// one that is negative or above the capacity can never fit: the answer is then 422.
func WithCost(limit string, f func(*fasthttp.RequestCtx) int64) Option {
	return func(m *middleware) {
		if m.costs == nil {
			m.costs = map[string]func(*fasthttp.RequestCtx) int64{}
		}
		m.costs[limit] = f
	}
}

// WithHeaders writes only these of the rate-limit headers, in place of all.
// A denial has Retry-After regardless.
func WithHeaders(headers ...rules.Header) Option {
	return func(m *middleware) { m.WriteOnly(headers) }
}

// PerIP returns middleware that allows each address, or IPv6 /64, rate requests
// in every per, as a token bucket named "default". The handlers that it wraps
// share those budgets. It trusts no proxy; behind one, use [New]. It panics if
// the limit is out of range, or is given [WithIdentity].
func PerIP(rate int64, per time.Duration, opts ...Option) func(fasthttp.RequestHandler) fasthttp.RequestHandler {
	return oneLimit(adapter.OneLimit("PerIP", engine.TokenBucket, rate, per, "ip"), nil, opts)
}

// PerKey is PerIP with a budget for each value of key, or where that is empty, for the
// address. A client that can choose its key can choose a new budget, so verify it first.
func PerKey(rate int64, per time.Duration, key func(*fasthttp.RequestCtx) string, opts ...Option) func(fasthttp.RequestHandler) fasthttp.RequestHandler {
	identify := func(ctx *fasthttp.RequestCtx) rules.Identity { return rules.Identity{Client: key(ctx)} }
	return oneLimit(adapter.OneLimit("PerKey", engine.TokenBucket, rate, per, "client"), identify, opts)
}

func oneLimit(set *rules.Set, identify func(*fasthttp.RequestCtx) rules.Identity, opts []Option) func(fasthttp.RequestHandler) fasthttp.RequestHandler {
	return New(set, append(slices.Clip(opts), func(m *middleware) {
		if m.identify != nil {
			panic(adapter.IgnoredIdentity)
		}
		m.identify = identify
	})...)
}

// New returns middleware that applies the rules, and follows their reloads. It
// waits out a leaky bucket's delay.
//
// The headers are set when the handler returns, since RequestCtx.Error would
// wipe them. Of nested middlewares the innermost sets them.
//
// It panics if [WithSettle] or [WithCost] names a limit that the rules lack, or if they have a
// value: key and there is no [WithIdentity].
func New(set *rules.Set, opts ...Option) func(fasthttp.RequestHandler) fasthttp.RequestHandler {
	m := &middleware{Middleware: adapter.Middleware{Set: set}}
	for _, opt := range opts {
		opt(m)
	}
	m.Start(m.identify != nil, maps.Keys(m.costs))
	return func(next fasthttp.RequestHandler) fasthttp.RequestHandler {
		m.Wrap()
		return func(ctx *fasthttp.RequestCtx) { m.serve(ctx, next) }
	}
}

func (m *middleware) serve(ctx *fasthttp.RequestCtx, next fasthttp.RequestHandler) {
	req := rules.Request{Header: fastwire.Header(&ctx.Request.Header)}
	req.Peer, req.Unix = address.OfPeer(ctx.RemoteAddr())
	length := ctx.Request.Header.ContentLength()
	req.HasBody = length > 0 || length == -1 // chunked
	if m.identify != nil {
		req.Identity = m.identify(ctx)
	}
	target, host := ctx.Request.Header.RequestURI(), ctx.Request.Header.Host()
	if !bytes.HasPrefix(target, []byte("/")) { // an absolute URL overrides the Host header
		host = ctx.Host()
	}
	req.Method, req.Host, req.Target = view.String(ctx.Method()), view.String(host), view.String(target)
	if m.costs == nil {
		adapter.Serve(&m.Middleware, &req, exchange{m, ctx, next})
		return
	}
	c := spareCosts.Get().(*costs)
	*c, req.Cost = costs{m, ctx}, c
	adapter.Serve(&m.Middleware, &req, exchange{m, ctx, next})
	*c = costs{}
	spareCosts.Put(c)
}

// ErrNotHeld is [Settle]'s error when the request has no open charge to the
// limit: [WithSettle] does not cover it, no rule charged it, or it is settled already.
var ErrNotHeld = limits.ErrNotHeld

// Settle corrects what the request was charged to the limit, which [WithSettle]
// must cover. A cost of 0 refunds it, as for a login that succeeded; a cost above
// the rule's is charged even into debt. Call it before the handler returns, or see
// [Keep]. The error is [ErrNotHeld], or a negative cost.
func Settle(ctx *fasthttp.RequestCtx, limit string, cost int64) error {
	return trailOf(ctx).Settle(limit, cost)
}

// Keep is for work that outlasts its handler, such as a stream or a hijacked connection.
// The request's places in flight are then held until Release, unless the handler panics,
// and its charges can be settled through the result. Call it before the handler returns.
func Keep(ctx *fasthttp.RequestCtx) *rules.Kept { return trailOf(ctx).Keep() }
