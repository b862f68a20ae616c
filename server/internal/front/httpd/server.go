// Package httpd serves the routes of the HTTP front ends on a listener. It holds
// what they have in common: bounds, access, and the form of a refusal.
//
// fasthttp parses the requests and formats the answers, but the connections are
// served here. Its own loop allots a body's declared length before anyone has
// looked at the token, and leaves each connection the largest buffers that it
// ever needed, so that clients would choose the daemon's size.
package httpd

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/internal/listen"
	"github.com/weir/weir/server/internal/traffic"
)

const (
	maxHeaderBytes = 64 << 10 // twice what nginx accepts by default
	maxHeaderLines = 1000     // a parsed line takes a hundred bytes, however short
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
	Timed  bool          // the routes make decisions, whose durations are wanted
}

// Server answers HTTP/1 requests on one listener.
type Server struct {
	options  Options
	routes   []Route
	notFound problem
	unrouted *traffic.Route
	listener *listen.Bounded
	room     room
	serving  atomic.Int64 // connections with something left to answer
}

// New returns a server for the routes and /healthz. Routes are searched in order.
func New(o Options, routes ...[]Route) *Server {
	all := append(slices.Concat(routes...), health)
	for i := range all {
		all[i].traffic = traffic.NewRoute(all[i].path, o.Timed && all[i].path != health.path)
	}
	return &Server{options: o, routes: all, notFound: notFound(o.Name, all), unrouted: traffic.NewRoute("other", false)}
}

// Bound returns ln, held to HTTP's timeouts and to so many connections.
func (s *Server) Bound(ln net.Listener, conns int) *listen.Bounded {
	var resp fasthttp.Response
	problem{Message: fmt.Sprintf("the daemon is at its limit of %d connections", conns)}.write(&resp, fasthttp.StatusTooManyRequests)
	resp.Header.Set("Cache-Control", "no-store")
	resp.SetConnectionClose()
	s.room.size = max(minRoom, int64(conns)*roomPerConn)
	s.listener = &listen.Bounded{Listener: ln, Max: conns, Refusal: []byte(resp.String()), Timeouts: listen.Timeouts{IO: ioTimeout, Idle: idleTimeout}}
	return s.listener
}

// Serve answers the connections of the listener from Bound until it is closed.
func (s *Server) Serve() {
	for c, err := s.listener.Accept(); err == nil; c, err = s.listener.Accept() {
		s.serving.Add(1)
		go (&conn{Conn: c.(*listen.Conn), server: s}).serve()
	}
}

// Drain waits for the requests in flight, once the listener is closed.
func (s *Server) Drain(ctx context.Context) error {
	for s.serving.Load() > 0 && ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
	}
	return ctx.Err()
}

// Held returns roughly how many bytes the clients are tying up.
func (s *Server) Held() int64 { return s.room.used.Load() + s.serving.Load()*2*smallBuffer }
