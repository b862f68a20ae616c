package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir/internal/endpoint"
	"github.com/weir/weir/server/internal/front/adminapi"
	"github.com/weir/weir/server/internal/front/envoy"
	"github.com/weir/weir/server/internal/front/forwardauth"
	"github.com/weir/weir/server/internal/front/httpapi"
	"github.com/weir/weir/server/internal/front/httpd"
	"github.com/weir/weir/server/internal/front/resp"
	"github.com/weir/weir/server/internal/listen"
	"github.com/weir/weir/server/internal/traffic"
)

// The listeners' names, as in the log and the metrics.
const (
	decisionListener = "decision"
	adminListener    = "admin"
	respListener     = "resp"
	envoyListener    = "envoy"
)

const maxAdminConns = 1000

// frontEnd speaks one protocol on a listener.
type frontEnd interface {
	// Bound returns the listener, held to the protocol's timeouts and to so many connections.
	Bound(ln net.Listener, conns int) *listen.Bounded
	// Serve answers connections until that listener is closed.
	Serve()
	// Drain then waits for the requests in flight, or returns ctx's error.
	Drain(ctx context.Context) error
	// Held returns roughly how many bytes the clients are tying up.
	Held() int64
	// Traffic returns the counts of its requests.
	Traffic() []*traffic.Route
}

// openListeners has a line for each protocol.
func (s *Server) openListeners() error {
	http := func(name string, routes ...[]httpd.Route) frontEnd {
		trusts := func(proxy netip.Addr) bool { return s.svc.Set.Trusts(proxy) }
		return httpd.New(httpd.Options{
			Name: name, Token: s.cfg.Token, Trusts: trusts, Log: s.log, Panics: &s.metrics.Panics, Timed: name == decisionListener,
		}, routes...)
	}
	// Out of descriptors, the daemon would leave a proxy unanswered, which is an outage to it.
	files := listen.MaxFiles()
	deciding := len(slices.DeleteFunc([]string{s.cfg.Listen, s.cfg.RESP, s.cfg.Envoy}, func(addr string) bool { return addr == Off }))
	conns := min(s.cfg.MaxConns, files/2/max(deciding, 1))
	if conns < s.cfg.MaxConns {
		s.log.Warn("the limit on open files lowers the cap on connections", "files", files, "connections", conns)
	}
	tls := s.cfg.EnvoyTLS
	s.metrics.Envoy = s.svc.NewEnvoy()
	if hasFiles := s.svc.Set.Matcher().Envoy != nil; hasFiles != (s.cfg.Envoy != Off) {
		s.log.Warn("Envoy's rate limit service limits nothing without both --envoy and envoy: in the rules file", "listener", s.cfg.Envoy, "files", hasFiles)
	}
	rls, err := envoy.New(s.metrics.Envoy, envoy.Options{
		Token: s.cfg.Token, Cert: tls.Cert, Key: tls.Key, ClientCA: tls.ClientCA, Log: s.log, Panics: &s.metrics.Panics,
	})
	if err != nil {
		return fmt.Errorf("%s listener: %w", envoyListener, err)
	}
	return cmp.Or(
		s.listen(decisionListener, s.cfg.Listen, conns, http(decisionListener, httpapi.Routes(s.svc), forwardauth.Routes(s.svc))),
		s.listen(adminListener, s.cfg.Admin, min(conns, maxAdminConns, files/16),
			http(adminListener, adminapi.Routes(s.svc, s.Reload, s.metrics.Registry()))),
		s.listen(respListener, s.cfg.RESP, conns,
			resp.New(s.svc, resp.Options{Token: s.cfg.Token, Version: s.cfg.Version, Log: s.log, Panics: &s.metrics.Panics})),
		s.listen(envoyListener, s.cfg.Envoy, conns, rls),
	)
}

type listener struct {
	*listen.Bounded
	name  string
	front frontEnd
}

func (s *Server) listen(name, addr string, conns int, front frontEnd) error {
	if addr == Off && name != decisionListener {
		return nil
	}
	at, err := endpoint.Parse(addr)
	if err != nil {
		return fmt.Errorf("%s listener: %w", name, err)
	}
	certified := name == envoyListener && s.cfg.EnvoyTLS.ClientCA != ""
	if at.Network == "tcp" && s.cfg.Token == "" && !certified {
		// What was checked is what gets bound, whatever a second lookup would say.
		if resolved, err := net.ResolveTCPAddr(at.Network, at.Address); err == nil {
			if !resolved.IP.IsLoopback() {
				return fmt.Errorf("%s is not a loopback address, so it needs a token: set WEIR_TOKEN or --token-file", addr)
			}
			at.Address = resolved.String()
		}
	}
	ln, err := listen.Open(at, s.cfg.SocketMode)
	if err != nil {
		return fmt.Errorf("%s listener: %w", name, err)
	}
	var logged time.Time
	bounded := front.Bound(ln, conns)
	bounded.OnError = func(err error) {
		if time.Since(logged) > time.Minute {
			logged = time.Now()
			s.log.Error("cannot accept connections", "listener", name, "err", err)
		}
	}
	s.listeners[name], s.metrics.Listeners[name] = &listener{bounded, name, front}, bounded
	s.metrics.Routes[name] = front.Traffic()
	return nil
}

// serve accepts connections until ctx is done, then waits for requests in flight.
func (l *listener) serve(ctx context.Context, log *slog.Logger) {
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	l.front.Serve()
	grace, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	if errors.Is(l.front.Drain(grace), context.DeadlineExceeded) {
		log.Warn("gave up waiting for slow clients", "listener", l.name, "connections", l.Open())
	}
}

func (s *Server) held() (bytes int64) {
	for _, l := range s.listeners {
		bytes += l.front.Held()
	}
	return bytes
}

// Addr returns the address of the decision routes, with the port that was bound.
func (s *Server) Addr() string { return s.addr(decisionListener) }

// AdminAddr returns the address of the admin routes, or [Off].
func (s *Server) AdminAddr() string { return s.addr(adminListener) }

// RESPAddr returns the address of the Redis protocol, or [Off].
func (s *Server) RESPAddr() string { return s.addr(respListener) }

// EnvoyAddr returns the address of Envoy's rate limit service, or [Off].
func (s *Server) EnvoyAddr() string { return s.addr(envoyListener) }

func (s *Server) addr(name string) string {
	if l := s.listeners[name]; l != nil {
		return endpoint.Format(l.Addr())
	}
	return Off
}
