// Command emptyserver is the floor for the benchmarks of Envoy's rate limit service: grpc-go under
// the daemon's options, with a handler that decides nothing. Its argument is the address to listen at.
package main

import (
	"context"
	"log"
	"net"
	"os"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"

	"github.com/weir/weir/server/internal/front/envoy"
)

type empty struct{}

func (empty) ShouldRateLimit(context.Context, *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	return &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK}, nil
}

func main() {
	ln, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(envoy.Tuning()...)
	rls.RegisterRateLimitServiceServer(server, empty{})
	log.Fatal(server.Serve(ln))
}
