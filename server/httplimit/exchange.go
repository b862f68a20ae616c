package httplimit

import (
	"context"
	"net/http"

	"github.com/weir/weir/server/internal/adapter"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/respond"
	"github.com/weir/weir/server/rules"
)

// exchange is an adapter.Exchange.
type exchange struct {
	*middleware
	w    http.ResponseWriter
	r    *http.Request
	next http.Handler
}

// carrier is a request's context, with its trail.
type carrier struct {
	context.Context
	trail  *limits.Trail
	target string
}

type carrierKey struct{}

func (c *carrier) Value(key any) any {
	if key == (carrierKey{}) {
		return c
	}
	return c.Context.Value(key)
}

var noCarrier carrier

func carriedBy(ctx context.Context) *carrier {
	if c, ok := ctx.Value(carrierKey{}).(*carrier); ok {
		return c
	}
	return &noCarrier
}

// Outer is nil for a request that a handler has made with its own request's
// context, as a batch endpoint does. That is another request, and pays for itself.
func (x exchange) Outer() *limits.Trail {
	if c := carriedBy(x.r.Context()); c.target == x.r.RequestURI {
		return c.trail
	}
	return nil
}

func (x exchange) Describe(r *rules.Result, slab *adapter.Slab) {
	slab.SetHeaders(x.w.Header(), adapter.HeaderNames, r, &x.Middleware)
}

func (x exchange) Deny(r *rules.Result, slab *adapter.Slab) {
	header := x.w.Header()
	if x.r.Header["Origin"] != nil && header[respond.AllowOrigin] == nil {
		header.Set(respond.AllowOrigin, "*")
		header.Set(respond.ExposeHeaders, respond.Exposed)
	}
	if x.deny != nil && !r.Blocked {
		x.deny(x.w, x.r, *r)
		return
	}
	var status int
	var body []byte
	if rpc, ok := respond.RPCOf(x.r.Method, target(x.r), rules.HeaderMap(x.r.Header)); ok {
		status, body = rpc.Deny(r, header.Set, header.Add)
	} else {
		header["Content-Type"] = slab.Line("application/json")
		status, body = respond.Status(r), slab.JSON(r)
	}
	if x.w.WriteHeader(status); len(body) > 0 {
		_, _ = x.w.Write(body) // the client may have gone
	}
}

func (x exchange) Fail() { http.Error(x.w, adapter.Failure, http.StatusInternalServerError) }

func (x exchange) Wait(r *rules.Result) bool {
	err := r.Wait(x.r.Context())
	if err != nil {
		http.Error(x.w, "The request ended while it waited for its turn.", http.StatusServiceUnavailable)
	}
	return err == nil
}

// Proceed is never done with the trail, since a request's context outlives its handler.
func (x exchange) Proceed(v *rules.Verdict, trail *limits.Trail) (done bool) {
	if trail != nil {
		x.r = x.r.WithContext(&carrier{x.r.Context(), trail, x.r.RequestURI})
	}
	if !v.Preflight {
		x.next.ServeHTTP(x.w, x.r)
		return false
	}
	w := &statusWriter{ResponseWriter: x.w}
	if x.next.ServeHTTP(w, x.r); w.status >= 300 || x.w.Header()[respond.AllowOrigin] == nil {
		v.NotGranted()
	}
	return false
}

// statusWriter notes the status of the answer to a preflight.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap serves http.ResponseController.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// costs gives the rules a request's costs.
type costs struct {
	m *middleware
	r *http.Request
}

func (c *costs) Cost(limit string) (int64, bool) {
	if f := c.m.costs[limit]; f != nil {
		return f(c.r), true
	}
	return 0, false
}
