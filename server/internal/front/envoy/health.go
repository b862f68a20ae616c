package envoy

import (
	"context"
	"slices"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

// health is gRPC's health service. Unlike grpc-go's own, it ends its watches as the daemon
// stops, which would otherwise wait for them, and keeps nothing for the names that it is asked.
type health struct {
	pb.UnimplementedHealthServer
	stopping <-chan struct{}
}

// healthNames has the whole server, the service, and the name that envoyproxy/ratelimit answers to.
var healthNames = []string{"", rls.RateLimitService_ServiceDesc.ServiceName, "ratelimit"}

func (h health) statusOf(name string) *pb.HealthCheckResponse {
	if !slices.Contains(healthNames, name) {
		return &pb.HealthCheckResponse{Status: pb.HealthCheckResponse_SERVICE_UNKNOWN}
	}
	select {
	case <-h.stopping:
		return &pb.HealthCheckResponse{Status: pb.HealthCheckResponse_NOT_SERVING}
	default:
		return &pb.HealthCheckResponse{Status: pb.HealthCheckResponse_SERVING}
	}
}

func (h health) Check(_ context.Context, req *pb.HealthCheckRequest) (*pb.HealthCheckResponse, error) {
	if !slices.Contains(healthNames, req.Service) {
		return nil, status.Error(codes.NotFound, "unknown service")
	}
	return h.statusOf(req.Service), nil
}

func (h health) List(context.Context, *pb.HealthListRequest) (*pb.HealthListResponse, error) {
	all := map[string]*pb.HealthCheckResponse{}
	for _, name := range healthNames {
		all[name] = h.statusOf(name)
	}
	return &pb.HealthListResponse{Statuses: all}, nil
}

func (h health) Watch(req *pb.HealthCheckRequest, stream pb.Health_WatchServer) error {
	if err := stream.Send(h.statusOf(req.Service)); err != nil {
		return err
	}
	select {
	case <-stream.Context().Done():
		return status.FromContextError(stream.Context().Err()).Err()
	case <-h.stopping:
		return stream.Send(h.statusOf(req.Service))
	}
}
