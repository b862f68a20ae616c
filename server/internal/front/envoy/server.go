// Package envoy is the front end that speaks Envoy's rate limit service, version 3, with gRPC's
// health and reflection.
package envoy

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/server/internal/listen"
	"github.com/weir/weir/server/internal/service"
	"github.com/weir/weir/server/internal/traffic"
)

const (
	maxMessageBytes = 1 << 20
	maxHeaderBytes  = 16 << 10
	maxStreams      = 256 // on a connection; Envoy opens another for more
	ioTimeout       = 10 * time.Second
	idleTimeout     = 5 * time.Minute
	// workers keep the stacks that they have grown, which a goroutine for each call would grow afresh.
	workers = 64
)

// Options describe a Server.
type Options struct {
	// Token, if set, must come with every call but those of health, unless the client has a certificate.
	Token string
	// Cert and Key are the PEM files for TLS. With ClientCA, only the clients that it has signed can connect.
	Cert, Key, ClientCA string
	Log                 *slog.Logger
	Panics              *atomic.Int64 // counts them
}

// Server answers gRPC calls on one listener.
type Server struct {
	svc          *service.Envoy
	options      Options
	credentials  credentials.TransportCredentials
	calls, other *traffic.Route
	listener     *listen.Bounded
	room         room
	grpc         *grpc.Server
	reflecting   chan struct{} // has an element for each call of reflection
	large        chan struct{} // and for each request with many descriptors
	stopping     chan struct{}

	handshakes, strangers, mistakes, unknownDomains complaint
}

// New reads the files for TLS, and starts nothing.
func New(svc *service.Envoy, o Options) (*Server, error) {
	const refused = "refused a client of Envoy's rate limit service"
	s := &Server{
		svc: svc, options: o, credentials: insecure.NewCredentials(),
		handshakes:     complaint{logger: o.Log, message: refused},
		strangers:      complaint{logger: o.Log, message: refused},
		mistakes:       complaint{logger: o.Log, message: refused},
		unknownDomains: complaint{logger: o.Log, message: "a call to Envoy's rate limit service limits nothing"},
	}
	if o.Cert != "" {
		config, err := renewing(&s.options)
		if err != nil {
			return nil, err
		}
		s.credentials = credentials.NewTLS(config)
	}
	return s, nil
}

// Bound returns ln, held to so many connections. One that there is no room for is closed.
func (s *Server) Bound(ln net.Listener, conns int) *listen.Bounded {
	s.calls, s.other = traffic.NewRoute(rls.RateLimitService_ShouldRateLimit_FullMethodName, true), traffic.NewRoute("other", false)
	s.room.size = max(minRoom, int64(conns)*roomPerConn)
	s.listener = &listen.Bounded{Listener: ln, Max: conns, Timeouts: listen.Timeouts{IO: ioTimeout}}
	return s.listener
}

// Tuning returns the options of the gRPC server that do not depend on the service.
func Tuning() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxMessageBytes), grpc.MaxHeaderListSize(maxHeaderBytes), grpc.MaxConcurrentStreams(maxStreams),
		grpc.ConnectionTimeout(ioTimeout), grpc.NumStreamWorkers(workers), grpc.ReadBufferSize(8 << 10),
		// Windows that grow would cost a ping for each burst of calls.
		grpc.StaticStreamWindowSize(64 << 10), grpc.StaticConnWindowSize(1 << 20),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout, Time: time.Minute, Timeout: ioTimeout}),
		// gRPC's default would hang up on an Envoy that has connection_keepalive.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 100 * time.Millisecond, PermitWithoutStream: true}),
	}
}

// Serve answers the connections of the listener from Bound until it is closed.
func (s *Server) Serve() {
	s.reflecting, s.large, s.stopping = make(chan struct{}, maxReflecting), make(chan struct{}, maxLarge), make(chan struct{})
	s.grpc = grpc.NewServer(append(Tuning(), grpc.Creds(handshaker{s.credentials, s.options.ClientCA != "", &s.handshakes}), grpc.InTapHandle(s.admit),
		grpc.StreamInterceptor(s.boundReflection), grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(proto.Name)}))...)
	s.register(s.grpc)
	grpc_health_v1.RegisterHealthServer(s.grpc, health{stopping: s.stopping})
	reflection.Register(s.grpc)
	_ = s.grpc.Serve(acceptor{s.listener, &s.room}) // it ends only with the listener
}

// Drain tells the clients to go elsewhere, and waits for the calls in flight.
func (s *Server) Drain(ctx context.Context) error {
	close(s.stopping)
	defer context.AfterFunc(ctx, s.room.hangUp)()
	s.grpc.GracefulStop()
	return ctx.Err()
}

// Held returns roughly how many bytes the clients are tying up.
func (s *Server) Held() int64 { return s.room.used.Load() + s.listener.Open()*connBytes }

// Traffic returns the figures of ShouldRateLimit, and the refusals of other calls. Each is counted
// under the HTTP status that means the same, which for OVER_LIMIT is 429.
func (s *Server) Traffic() []*traffic.Route { return []*traffic.Route{s.other, s.calls} }

// countUnread counts a call whose message did not arrive.
func (s *Server) countUnread(err error) {
	outcome := http.StatusBadRequest
	if status.Code(err) == codes.ResourceExhausted {
		outcome = http.StatusRequestEntityTooLarge
	}
	s.calls.End(traffic.Timing{}, outcome)
}
