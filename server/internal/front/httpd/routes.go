package httpd

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/traffic"
)

// Methods is the value of a route's Allow header.
type Methods string

// The sets of methods that a route can take.
const (
	Get       Methods = "GET, HEAD"
	Post      Methods = "POST"
	GetOrPost Methods = "GET, POST"
	AnyMethod Methods = ""
)

func (m Methods) permit(h *fasthttp.RequestHeader) bool {
	return m == AnyMethod || h.IsGet() && m != Post || h.IsHead() && m == Get || h.IsPost() && m != Get
}

// Handler answers a request, or returns why it will not. The status then follows
// from the error's service.Kind.
type Handler func(*fasthttp.RequestCtx) error

// Route is one path of a front end.
type Route struct {
	path    string
	prefix  bool
	methods Methods
	access  Access
	handle  Handler
	traffic *traffic.Route // set by New
}

// NewRoute returns the route at a path, which no other spelling reaches.
func NewRoute(path string, methods Methods, access Access, handle Handler) Route {
	return Route{path: path, methods: methods, access: access, handle: handle}
}

// NewPrefixRoute returns the route for every target that starts with a path and a slash.
// The target is taken as it was sent, so no dot segment in the rest leads to another route.
func NewPrefixRoute(path string, methods Methods, access Access, handle Handler) Route {
	return Route{path: path, prefix: true, methods: methods, access: access, handle: handle}
}

var health = NewRoute("/healthz", Get, Anyone, func(ctx *fasthttp.RequestCtx) error {
	ctx.SetContentType("text/plain")
	ctx.SetBodyString("ok\n")
	return nil
})

func notFound(listener string, routes []Route) problem {
	var paths []string
	for _, r := range routes {
		paths = append(paths, r.path)
	}
	return problem{Message: "no such route: this listener has " + strings.Join(paths, ", "), Listener: listener}
}

func (s *Server) route(ctx *fasthttp.RequestCtx) *Route {
	path := ctx.URI().PathOriginal()
	for i := range s.routes {
		if s.routes[i].path == string(path) {
			return &s.routes[i]
		}
	}
	target := view.String(ctx.Request.Header.RequestURI())
	for i := range s.routes {
		if r := &s.routes[i]; r.prefix && strings.HasPrefix(target, r.path) && strings.HasPrefix(target[len(r.path):], "/") {
			return r
		}
	}
	return nil
}

// Handler answers a request that has been read.
func (s *Server) Handler(ctx *fasthttp.RequestCtx) { s.handle(ctx, s.route(ctx)) }

// Traffic returns the figures of each route, and of the requests that had none or could not be read.
func (s *Server) Traffic() []*traffic.Route {
	all := []*traffic.Route{s.unrouted}
	for i := range s.routes {
		all = append(all, s.routes[i].traffic)
	}
	return all
}

func (s *Server) trafficOf(r *Route) *traffic.Route {
	if r == nil {
		return s.unrouted
	}
	return r.traffic
}

func (s *Server) handle(ctx *fasthttp.RequestCtx, r *Route) {
	defer s.options.survivePanic(ctx)
	if r != nil {
		s.options.serve(ctx, r)
	} else {
		s.notFound.write(&ctx.Response, fasthttp.StatusNotFound)
	}
}

// readsBody reports whether a handler will look at the request's body, which only
// those behind the token do.
func (s *Server) readsBody(ctx *fasthttp.RequestCtx) bool {
	r := s.route(ctx)
	return r != nil && (r.access == Writers || r.access == Readers) && s.options.admit(ctx, r.access) == nil
}

func (o *Options) serve(ctx *fasthttp.RequestCtx, r *Route) {
	switch err := o.admit(ctx, r.access); {
	case err != nil && errors.Is(err, errToken):
		refuse(ctx, fasthttp.StatusUnauthorized, err)
		ctx.Response.Header.Set("WWW-Authenticate", "Bearer")
	case err != nil:
		refuse(ctx, fasthttp.StatusForbidden, err)
	case !r.methods.permit(&ctx.Request.Header):
		refuse(ctx, fasthttp.StatusMethodNotAllowed, fmt.Errorf("%s takes %s", r.path, r.methods))
		ctx.Response.Header.Set("Allow", string(r.methods))
	default:
		if err := r.handle(ctx); err != nil {
			refuse(ctx, statusOf(err), err)
		}
	}
}

func (o *Options) survivePanic(ctx *fasthttp.RequestCtx) {
	if cause := recover(); cause != nil {
		o.Panics.Add(1)
		o.Log.Error("a handler panicked", "panic", cause, "stack", string(debug.Stack()))
		refuse(ctx, fasthttp.StatusInternalServerError, errors.New("the daemon failed on this request; its log has the cause"))
	}
}
