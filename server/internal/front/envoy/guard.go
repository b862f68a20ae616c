package envoy

import (
	"context"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/weir/weir/server/internal/token"
	"github.com/weir/weir/server/internal/traffic"
)

const healthMethods = "/grpc.health.v1.Health/"

var errToken = status.Error(codes.Unauthenticated, "this call needs the daemon's token: send the metadata authorization: Bearer TOKEN")

// admit checks the caller before any of its message is read. A caller that passes is not displaced at
// the cap on connections; a health check proves nothing. No web page can make a gRPC call.
func (s *Server) admit(ctx context.Context, call *tap.Info) (context.Context, error) {
	if strings.HasPrefix(call.FullMethodName, healthMethods) {
		return ctx, nil
	}
	caller, _ := peer.FromContext(ctx)
	if s.options.Token != "" && s.options.ClientCA == "" && !token.InHeader(strings.Join(call.Header["authorization"], ","), s.options.Token) {
		route := s.other
		if call.FullMethodName == s.calls.Name {
			route = s.calls
		}
		route.End(traffic.Timing{}, http.StatusUnauthorized)
		s.strangers.log(caller.Addr, errToken)
		return ctx, errToken
	}
	caller.AuthInfo.(*conn).admit()
	return ctx, nil
}

// maxReflecting bounds the calls of reflection, whose answers are far longer than their questions.
const maxReflecting = 32

func (s *Server) boundReflection(srv any, stream grpc.ServerStream, call *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	if strings.HasPrefix(call.FullMethod, healthMethods) {
		return handle(srv, stream)
	}
	select {
	case s.reflecting <- struct{}{}:
		defer func() { <-s.reflecting }()
		return handle(srv, stream)
	default:
		s.other.End(traffic.Timing{}, http.StatusTooManyRequests)
		return status.Errorf(codes.ResourceExhausted, "%d calls of reflection are open already", maxReflecting)
	}
}
