// Package envoy is the front end that speaks Envoy's rate limit service.
package envoy

import (
	"context"
	"log/slog"
	"net"
	"sync/atomic"

	"github.com/weir/weir/server/internal/listen"
	"github.com/weir/weir/server/internal/service"
	"github.com/weir/weir/server/internal/traffic"
)

// Options describe a Server.
type Options struct {
	Token, Cert, Key, ClientCA string
	Log                        *slog.Logger
	Panics                     *atomic.Int64
}

// Server does not answer anything yet.
type Server struct{}

func New(*service.Service, Options) (*Server, error) { return new(Server), nil }
func (*Server) Bound(ln net.Listener, conns int) *listen.Bounded {
	return &listen.Bounded{Listener: ln, Max: conns}
}
func (*Server) Serve()                      {}
func (*Server) Drain(context.Context) error { return nil }
func (*Server) Held() int64                 { return 0 }
func (*Server) Traffic() []*traffic.Route   { return nil }
