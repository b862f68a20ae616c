// Package resp is the front end that speaks the Redis protocol, versions 2 and 3. It
// answers redis-cell's CL.THROTTLE, commands on the named limits, and what clients
// send on connecting.
package resp

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir/weir/server/internal/listen"
	"github.com/weir/weir/server/internal/service"
	"github.com/weir/weir/server/internal/traffic"
)

const (
	ioTimeout = 10 * time.Second
	readAhead = 32 << 20
	// Redis never closes an idle connection, so some pools neither check theirs nor
	// retry on them. TCP's keep-alive finds the peers that are gone.
	idleTimeout = 100 * 365 * 24 * time.Hour
)

// Options describe a Server.
type Options struct {
	Token   string // if set, clients must give it as their password
	Version string // the program's
	Log     *slog.Logger
	Panics  *atomic.Int64 // counts them
}

// Server answers the Redis protocol on one listener.
type Server struct {
	options  Options
	svc      *service.Service
	commands []command
	routes   []*traffic.Route
	other    *traffic.Route // for all but the commands on limits
	listener *listen.Bounded
	serving  atomic.Int64 // connections with something left to answer
	queued   atomic.Int64 // bytes of commands that await EXEC
}

// New returns a server for a service that has the limit of CL.THROTTLE.
func New(svc *service.Service, o Options) *Server {
	s := &Server{options: o, svc: svc, commands: commands(), other: traffic.NewRoute("other", false)}
	s.routes = append(s.routes, s.other)
	for i := range s.commands {
		c := &s.commands[i]
		c.upper = strings.ToUpper(c.name)
		if c.route = s.other; c.onLimits() {
			c.route = traffic.NewRoute(c.name, true)
			s.routes = append(s.routes, c.route)
		}
	}
	return s
}

// Bound returns ln, held to the protocol's timeouts and to so many connections.
func (s *Server) Bound(ln net.Listener, conns int) *listen.Bounded {
	s.listener = &listen.Bounded{
		Listener: ln, Max: conns, ReadAhead: readAhead, Timeouts: listen.Timeouts{IO: ioTimeout, Idle: idleTimeout},
		Refusal: []byte("-ERR max number of clients reached\r\n"), // clients know Redis's words
	}
	return s.listener
}

// Serve answers the connections of the listener from Bound until it is closed.
func (s *Server) Serve() {
	var id int64
	for c, err := s.listener.Accept(); err == nil; c, err = s.listener.Accept() {
		id++
		s.serving.Add(1)
		go (&conn{Conn: c.(*listen.Conn), server: s, id: id, authenticated: s.options.Token == ""}).serve()
	}
}

// Drain waits for the commands in flight, once the listener is closed.
func (s *Server) Drain(ctx context.Context) error {
	for s.serving.Load() > 0 && ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
	}
	return ctx.Err()
}

// Held returns roughly how many bytes the clients are tying up.
func (s *Server) Held() int64 {
	return s.queued.Load() + s.listener.Ahead() + s.serving.Load()*bufferSize
}

// Traffic returns the figures of each command on limits, and of all the others together.
func (s *Server) Traffic() []*traffic.Route { return s.routes }
