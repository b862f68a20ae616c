package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/internal/fastwire"
	"github.com/weir/weir/server/internal/guard"
	"github.com/weir/weir/server/internal/listen"
)

// access is who may call a route.
type access int

const (
	writers access = iota // the token's holders, or without one local programs
	readers               // the same, and an address typed into a local browser
	proxies               // trusted proxies
	anyone
)

// methods is the value of a route's Allow header.
type methods string

const (
	get       methods = "GET, HEAD"
	post      methods = "POST"
	getOrPost methods = "GET, POST"
	anyMethod methods = ""
)

func (m methods) permit(h *fasthttp.RequestHeader) bool {
	switch m {
	case get:
		return h.IsGet() || h.IsHead()
	case post:
		return h.IsPost()
	case getOrPost:
		return h.IsGet() || h.IsPost()
	}
	return true
}

// A route's handler answers, or returns why it will not; see withStatus.
type route struct {
	path    string
	methods methods
	access  access
	handle  func(*fasthttp.RequestCtx) error
}

// routes are searched in order, so the busiest come first.
type routes []route

func (s *Server) decisionRoutes() routes {
	return routes{
		{"/v1/take", getOrPost, writers, s.take},
		{"/v1/auth/nginx", anyMethod, proxies, s.forwardAuth(denyForNginx)},
		{"/v1/auth/caddy", anyMethod, proxies, s.forwardAuth(fastwire.Deny)},
		{"/v1/auth/traefik", anyMethod, proxies, s.forwardAuth(fastwire.Deny)},
		{"/v1/batch", post, writers, s.batch},
		{"/v1/peek", getOrPost, readers, s.peek},
		{"/v1/reserve", post, writers, s.reserve},
		{"/v1/settle", post, writers, s.settle},
		{"/v1/charge", post, writers, s.charge},
		health,
	}
}

var health = route{"/healthz", get, anyone, func(ctx *fasthttp.RequestCtx) error {
	ctx.SetContentType("text/plain")
	ctx.SetBodyString("ok\n")
	return nil
}}

func (s *Server) handler(table routes) fasthttp.RequestHandler {
	paths := make([]string, len(table))
	for i, r := range table {
		paths[i] = r.path
	}
	notFound := fmt.Errorf("no such route: this listener has %s", strings.Join(paths, ", "))
	return func(ctx *fasthttp.RequestCtx) {
		defer s.survivePanic(ctx)
		// The raw path: no other spelling reaches a route.
		path := ctx.URI().PathOriginal()
		for i := range table {
			if table[i].path == string(path) {
				s.serve(ctx, &table[i])
				return
			}
		}
		refuse(ctx, fasthttp.StatusNotFound, notFound)
	}
}

func (s *Server) serve(ctx *fasthttp.RequestCtx, r *route) {
	switch err := s.admit(ctx, r.access); {
	case err == nil:
	case errors.Is(err, guard.ErrToken):
		refuse(ctx, fasthttp.StatusUnauthorized, err)
		ctx.Response.Header.Set("WWW-Authenticate", "Bearer")
		return
	default:
		refuse(ctx, fasthttp.StatusForbidden, err)
		return
	}
	if !r.methods.permit(&ctx.Request.Header) {
		refuse(ctx, fasthttp.StatusMethodNotAllowed, fmt.Errorf("%s takes %s", r.path, r.methods))
		ctx.Response.Header.Set("Allow", string(r.methods))
		return
	}
	if err := r.handle(ctx); err != nil {
		status := fasthttp.StatusBadRequest
		if e, ok := errors.AsType[statusError](err); ok {
			status = e.status
		}
		refuse(ctx, status, err)
	}
}

var errUntrusted = errors.New("only a proxy on loopback, on a Unix socket or in trusted_proxies may call this route")

func (s *Server) admit(ctx *fasthttp.RequestCtx, who access) error {
	ends, header := listen.EndsOf(ctx.Conn()), &ctx.Request.Header
	switch {
	case who == anyone:
		return nil
	case who == proxies && !s.set.Trusts(ends.Peer):
		return errUntrusted
	case who == proxies:
		return guard.NoRebinding(header, ends)
	case len(s.token) > 0:
		return guard.Token(header, s.token)
	case ends.Peer.IsValid():
		return guard.NoPage(header, who == readers)
	}
	return nil // a Unix socket, which no page can reach and its mode guards
}

func (s *Server) survivePanic(ctx *fasthttp.RequestCtx) {
	if cause := recover(); cause != nil {
		s.panics.Add(1)
		s.log.Error("a handler panicked", "panic", cause, "stack", string(debug.Stack()))
		refuse(ctx, fasthttp.StatusInternalServerError, errors.New("the daemon failed on this request; its log has the cause"))
	}
}

type statusError struct {
	error
	status int
}

// withStatus gives a handler's error a status other than 400.
func withStatus(status int, err error) error { return statusError{err, status} }

func refuse(ctx *fasthttp.RequestCtx, status int, cause error) {
	ctx.Response.Reset()
	writeError(&ctx.Response, status, cause)
}

func writeError(resp *fasthttp.Response, status int, cause error) {
	body := struct {
		Error      string `json:"error"`
		Message    string `json:"message"`
		RetryAfter int    `json:"retryAfter,omitempty"`
	}{Error: fasthttp.StatusMessage(status), Message: cause.Error()}
	if status == fasthttp.StatusTooManyRequests {
		body.RetryAfter = 1
		resp.Header.Set("Retry-After", "1")
	}
	resp.SetStatusCode(status)
	_ = writeJSON(resp, body)
}

const jsonType = "application/json"

// writeJSON is for the routes where speed does not matter.
func writeJSON[T any](resp *fasthttp.Response, body T) error {
	resp.Header.SetContentType(jsonType)
	return json.NewEncoder(resp.BodyWriter()).Encode(body)
}

// takeBody lends out the response's buffer, emptied, to append an answer to.
func takeBody(ctx *fasthttp.RequestCtx) []byte { return ctx.Response.SwapBody(nil)[:0] }

// sendBody hands back the buffer from takeBody, now holding JSON.
func sendBody(ctx *fasthttp.RequestCtx, body []byte) {
	ctx.SetContentType(jsonType)
	ctx.Response.SwapBody(append(body, '\n'))
}
