// Package httpd serves the routes of the HTTP front ends on a listener. It holds
// what they have in common: bounds, access, and the form of a refusal.
package httpd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/internal/listen"
)

const (
	maxHeaderBytes = 64 << 10 // twice what nginx accepts by default
	maxBodyBytes   = 1 << 20
	ioTimeout      = 10 * time.Second
	idleTimeout    = 5 * time.Minute // above the proxies' own, so that they close first
)

// Options describe a Server.
type Options struct {
	Name   string // of the listener
	Token  string // if set, Writers and Readers must send it
	Trusts func(proxy netip.Addr) bool
	Log    *slog.Logger
	Panics *atomic.Int64 // counts them
}

// Server answers HTTP/1 requests.
type Server struct{ *fasthttp.Server }

// New returns a server for the routes and /healthz. Routes are searched in order.
func New(o Options, routes ...[]Route) Server {
	return Server{NewFastHTTP(o.handler(append(slices.Concat(routes...), health)))}
}

// NewFastHTTP returns a fasthttp server with the daemon's settings. It has no
// timeouts, which the listener keeps.
func NewFastHTTP(handler fasthttp.RequestHandler) *fasthttp.Server {
	return &fasthttp.Server{
		Handler:      handler,
		ErrorHandler: refuseUnreadable,
		// What fasthttp logs is per request and can quote the request.
		Logger:                       log.New(io.Discard, "", 0),
		Concurrency:                  math.MaxInt32, // the listener bounds the connections
		ReadBufferSize:               maxHeaderBytes,
		WriteBufferSize:              16 << 10, // the answer to a batch of 100 in one write
		MaxRequestBodySize:           maxBodyBytes,
		DisablePreParseMultipartForm: true,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
		LazyRequestTime:              true,
		CloseOnShutdown:              true,
	}
}

func refuseUnreadable(ctx *fasthttp.RequestCtx, err error) {
	var small *fasthttp.ErrSmallBuffer
	var network net.Error
	switch {
	case errors.As(err, &small):
		refuse(ctx, fasthttp.StatusRequestHeaderFieldsTooLarge, fmt.Errorf("the request line and headers exceed %d bytes", maxHeaderBytes))
	case errors.Is(err, fasthttp.ErrBodyTooLarge):
		refuse(ctx, fasthttp.StatusRequestEntityTooLarge, fmt.Errorf("the body exceeds %d bytes", maxBodyBytes))
	case errors.Is(err, os.ErrDeadlineExceeded), errors.As(err, &network) && network.Timeout():
		refuse(ctx, fasthttp.StatusRequestTimeout, fmt.Errorf("the request did not arrive within %v", ioTimeout))
	default:
		refuse(ctx, fasthttp.StatusBadRequest, errors.New("the request is not valid HTTP/1.1"))
	}
	if c, ok := ctx.Conn().(*listen.Conn); ok {
		c.Linger()
	}
}

// Bound returns ln, held to HTTP's timeouts and to so many connections.
func (Server) Bound(ln net.Listener, conns int) *listen.Bounded {
	var resp fasthttp.Response
	problem{Message: fmt.Sprintf("the daemon is at its limit of %d connections", conns)}.write(&resp, fasthttp.StatusTooManyRequests)
	resp.SetConnectionClose()
	return &listen.Bounded{Listener: ln, Max: conns, Refusal: []byte(resp.String()), Timeouts: listen.Timeouts{IO: ioTimeout, Idle: idleTimeout}}
}

// Drain waits for the requests in flight, once the listener is closed.
func (s Server) Drain(ctx context.Context) error { return s.ShutdownWithContext(ctx) }
