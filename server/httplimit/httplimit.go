// Package httplimit is rate-limiting middleware for net/http, and for any router
// built on it.
//
// One limit by address takes one line:
//
//	http.ListenAndServe(":8080", httplimit.PerIP(100, time.Minute)(mux))
//
// [New] applies a rules file instead: tiers, API keys, several limits, bans and
// trusted proxies. Every response under a limit has the rate-limit headers, and
// a denial is a 429 with Retry-After and a JSON body. A gRPC, gRPC-Web or Connect
// call is denied in its own protocol, with ResourceExhausted and RetryInfo.
//
// [PerHost] and [Transport] limit the requests that a program sends.
package httplimit

import (
	"context"
	"maps"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/adapter"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/rules"
)

// Option adjusts a middleware.
type Option func(*middleware)

type middleware struct {
	adapter.Middleware
	identify func(*http.Request) rules.Identity
	costs    map[string]func(*http.Request) int64
	deny     func(http.ResponseWriter, *http.Request, rules.Result)
}

// WithIdentity lets the program say who sent a request, once it has verified
// that. The zero Identity leaves it to the rules' API keys.
func WithIdentity(f func(*http.Request) rules.Identity) Option {
	return func(m *middleware) { m.identify = f }
}

// WithDenial replaces the 429 and its JSON, and the answer to a gRPC or Connect call.
// The rate-limit headers and Retry-After are set already; f must write the status.
func WithDenial(f func(http.ResponseWriter, *http.Request, rules.Result)) Option {
	return func(m *middleware) { m.deny = f }
}

// WithSettle lets handlers [Settle] the named limits, or with no names all. Only
// requests charged to one of them pay for carrying the charge in their context.
func WithSettle(names ...string) Option {
	return func(m *middleware) { m.AllowSettle(names) }
}

// WithCost has f work out what a request costs under a limit, in place of the rules' cost.
// f is called only for a request that meets a rule on that limit. A cost of 0 is free, and
// one that is negative or above the capacity can never fit: the answer is then 422.
func WithCost(limit string, f func(*http.Request) int64) Option {
	return func(m *middleware) {
		if m.costs == nil {
			m.costs = map[string]func(*http.Request) int64{}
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
func PerIP(rate int64, per time.Duration, opts ...Option) func(http.Handler) http.Handler {
	return oneLimit(adapter.OneLimit("PerIP", engine.TokenBucket, rate, per, "ip"), nil, opts)
}

// PerKey is PerIP with a budget for each value of key, or where that is empty, for the
// address. A client that can choose its key can choose a new budget, so verify it first.
func PerKey(rate int64, per time.Duration, key func(*http.Request) string, opts ...Option) func(http.Handler) http.Handler {
	identify := func(r *http.Request) rules.Identity { return rules.Identity{Client: key(r)} }
	return oneLimit(adapter.OneLimit("PerKey", engine.TokenBucket, rate, per, "client"), identify, opts)
}

func oneLimit(set *rules.Set, identify func(*http.Request) rules.Identity, opts []Option) func(http.Handler) http.Handler {
	return New(set, append(slices.Clip(opts), func(m *middleware) {
		if m.identify != nil {
			panic(adapter.IgnoredIdentity)
		}
		m.identify = identify
	})...)
}

// New returns middleware that applies the rules, and follows their reloads.
// Paths are matched as the client sent them, before any prefix is stripped.
//
// It waits out a leaky bucket's delay. If the request's context ends first,
// the answer is 503.
//
// It panics if [WithSettle] or [WithCost] names a limit that the rules lack, or if they have a
// value: key and there is no [WithIdentity].
func New(set *rules.Set, opts ...Option) func(http.Handler) http.Handler {
	m := &middleware{Middleware: adapter.Middleware{Set: set}}
	for _, opt := range opts {
		opt(m)
	}
	m.Start(m.identify != nil, maps.Keys(m.costs))
	return func(next http.Handler) http.Handler {
		m.Wrap()
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { m.serve(w, r, next) })
	}
}

func (m *middleware) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	var req rules.Request // filled in place, which is quicker than copying one
	req.Method, req.Host, req.Target, req.Header, req.HasBody = r.Method, r.Host, target(r), rules.HeaderMap(r.Header), r.ContentLength != 0
	if req.Peer, _ = rules.ParseAddr(r.RemoteAddr); !req.Peer.IsValid() {
		_, req.Unix = r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr)
		req.Unix = req.Unix || r.RemoteAddr == "@" // Linux's name for a Unix peer that has none
	}
	if m.identify != nil {
		req.Identity = m.identify(r)
	}
	if m.costs != nil {
		req.Cost = &costs{m, r}
	}
	adapter.Serve(&m.Middleware, &req, exchange{m, w, r, next})
}

// target returns the path and query as they were sent, or will be.
func target(r *http.Request) string {
	if r.RequestURI == "" && r.URL != nil {
		return r.URL.RequestURI()
	}
	return r.RequestURI
}

// ErrNotHeld is [Settle]'s error when the request has no open charge to the
// limit: [WithSettle] does not cover it, no rule charged it, or it is settled already.
var ErrNotHeld = limits.ErrNotHeld

// Settle corrects what the request was charged to the limit, which [WithSettle]
// must cover. A cost of 0 refunds it, as for a login that succeeded; a cost above
// the rule's is charged even into debt. It may be called after the handler has
// returned. The error is [ErrNotHeld], or a negative cost.
func Settle(r *http.Request, limit string, cost int64) error {
	return SettleContext(r.Context(), limit, cost)
}

// SettleContext is [Settle] for a handler that is given only its request's context, as Connect's are.
func SettleContext(ctx context.Context, limit string, cost int64) error {
	return carriedBy(ctx).trail.Settle(limit, cost)
}

// Keep is for work that outlasts its handler, such as a stream or a hijacked connection.
// The request's places in flight are then held until Release, unless the handler panics,
// and its charges can be settled through the result. Call it before the handler returns.
func Keep(r *http.Request) *rules.Kept { return carriedBy(r.Context()).trail.Keep() }
