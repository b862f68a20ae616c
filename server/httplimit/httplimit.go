// Package httplimit is rate-limiting middleware for net/http, and for any router
// built on it.
//
// One limit by address takes one line:
//
//	http.ListenAndServe(":8080", httplimit.PerIP(100, time.Minute)(mux))
//
// [New] applies a rules file instead: tiers, API keys, several limits, bans and
// trusted proxies. Every response under a limit has the rate-limit headers, and
// a denial is a 429 with Retry-After and a JSON body.
package httplimit

import (
	"context"
	"net/http"
	"time"

	"github.com/weir/weir/server/internal/adapter"
	"github.com/weir/weir/server/internal/respond"
	"github.com/weir/weir/server/rules"
)

// Option adjusts a middleware.
type Option func(*middleware)

type middleware struct {
	adapter.Middleware
	identify func(*http.Request) rules.Identity
	deny     func(http.ResponseWriter, *http.Request, rules.Result)
}

// WithIdentity lets the program say who sent a request, once it has verified
// that. The zero Identity leaves it to the rules' API keys.
func WithIdentity(f func(*http.Request) rules.Identity) Option {
	return func(m *middleware) { m.identify = f }
}

// WithDenial replaces the 429 and its JSON. The rate-limit headers and
// Retry-After are set already; f must write the status.
func WithDenial(f func(http.ResponseWriter, *http.Request, rules.Result)) Option {
	return func(m *middleware) { m.deny = f }
}

// WithSettle lets handlers [Settle] the named limits, or with no names all. Only
// requests charged to one of them pay for carrying the charge in their context.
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
func PerIP(rate int64, per time.Duration, opts ...Option) func(http.Handler) http.Handler {
	return New(adapter.PerIP(rate, per), opts...)
}

// New returns middleware that applies the rules, and follows their reloads.
// Paths are matched as the client sent them, before any prefix is stripped.
//
// It waits out a leaky bucket's delay. If the request's context ends first,
// the answer is 503.
func New(set *rules.Set, opts ...Option) func(http.Handler) http.Handler {
	m := &middleware{Middleware: adapter.Middleware{Set: set}, deny: deny}
	for _, opt := range opts {
		opt(m)
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { m.serve(w, r, next) })
	}
}

func (m *middleware) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	req := rules.Request{Method: r.Method, Host: r.Host, Target: r.RequestURI, Header: rules.HeaderMap(r.Header)}
	req.Peer, _ = rules.ParseAddr(r.RemoteAddr)
	if req.Target == "" && r.URL != nil { // the request was built by hand
		req.Target = r.URL.RequestURI()
	}
	if m.identify != nil {
		req.Identity = m.identify(r)
	}
	adapter.Serve(&m.Middleware, &req, exchange{m, w, r, next})
}

// exchange is an adapter.Exchange.
type exchange struct {
	*middleware
	w    http.ResponseWriter
	r    *http.Request
	next http.Handler
}

func (x exchange) Describe(r *rules.Result, slab *adapter.Slab) {
	slab.SetHeaders(x.w.Header(), r, &x.Middleware)
}

func (x exchange) Deny(r *rules.Result) { x.deny(x.w, x.r, *r) }

func (x exchange) Wait(r *rules.Result) bool {
	err := r.Wait(x.r.Context())
	if err != nil {
		http.Error(x.w, "The request ended while it waited for its turn.", http.StatusServiceUnavailable)
	}
	return err == nil
}

// Proceed is never done with the holds, since a request's context outlives its handler.
func (x exchange) Proceed(_ *rules.Result, holds *adapter.Holds) (done bool) {
	if holds != nil {
		holds.Outer = holdsOf(x.r)
		x.r = x.r.WithContext(context.WithValue(x.r.Context(), holdsKey{}, holds))
	}
	x.next.ServeHTTP(x.w, x.r)
	return false
}

func deny(w http.ResponseWriter, _ *http.Request, r rules.Result) {
	w.Header()["Content-Type"] = []string{"application/json"}
	w.WriteHeader(http.StatusTooManyRequests)
	_, _ = w.Write(append(respond.AppendJSON(make([]byte, 0, 256), &r), '\n')) // the client may have gone
}

type holdsKey struct{}

func holdsOf(r *http.Request) *adapter.Holds {
	holds, _ := r.Context().Value(holdsKey{}).(*adapter.Holds)
	return holds
}

// ErrNotHeld is [Settle]'s error when the request has no open charge to the
// limit: [WithSettle] does not cover it, no rule charged it, or it is settled already.
var ErrNotHeld = adapter.ErrNotHeld

// Settle corrects what the request was charged to the limit, which [WithSettle]
// must cover. A cost of 0 refunds it, as for a login that succeeded; a cost above
// the rule's is charged even into debt. It may be called after the handler has
// returned. The error is [ErrNotHeld], rules.ErrShared, or a negative cost.
func Settle(r *http.Request, limit string, cost int64) error { return holdsOf(r).Settle(limit, cost) }
