package grpclimit_test

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/server/rules"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newSet(t *testing.T, text string, opts ...rules.Option) (*rules.Set, *clock.Manual) {
	clk := clock.NewManual(time.Unix(1893456000, 0))
	opts = append([]rules.Option{rules.WithClock(clk), rules.WithLogger(slog.New(slog.DiscardHandler))}, opts...)
	set := must(rules.New(must(rules.Parse("rules.yaml", []byte(text))), opts...))
	t.Cleanup(func() { set.Close() })
	return set, clk
}

// service runs handle, if there is one, in each call. A stream then echoes until its client ends it.
type service struct {
	pb.UnimplementedTestServiceServer
	handle func(context.Context) error
}

func (s service) UnaryCall(ctx context.Context, _ *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	if s.handle == nil {
		return &pb.SimpleResponse{}, nil
	}
	return &pb.SimpleResponse{}, s.handle(ctx)
}

func (s service) FullDuplexCall(stream pb.TestService_FullDuplexCallServer) error {
	_, err := s.UnaryCall(stream.Context(), nil)
	for err == nil {
		if _, ended := stream.Recv(); ended != nil {
			break
		}
		err = stream.Send(&pb.StreamingOutputCallResponse{})
	}
	return err
}

type client struct {
	pb.TestServiceClient
	health grpc_health_v1.HealthClient
}

func serve(t *testing.T, handle func(context.Context) error, opts []grpc.ServerOption, dial ...grpc.DialOption) client {
	ln, server := must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer(opts...)
	pb.RegisterTestServiceServer(server, service{handle: handle})
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(ln) }()
	conn := must(grpc.NewClient(ln.Addr().String(), append(dial, grpc.WithTransportCredentials(insecure.NewCredentials()))...))
	t.Cleanup(func() {
		conn.Close()
		server.Stop()
	})
	return client{pb.NewTestServiceClient(conn), grpc_health_v1.NewHealthClient(conn)}
}

func (c client) call(ctx context.Context, opts ...grpc.CallOption) error {
	_, err := c.UnaryCall(ctx, &pb.SimpleRequest{}, opts...)
	return err
}

// open returns a stream whose handler is running, or the error that ended it.
func (c client) open(ctx context.Context) (pb.TestService_FullDuplexCallClient, error) {
	stream := must(c.FullDuplexCall(ctx))
	_ = stream.Send(&pb.StreamingOutputCallRequest{}) // Recv has the cause of any failure
	_, err := stream.Recv()
	return stream, err
}

// wantStatus checks the code, and the delay of the RetryInfo, which is 0 for none.
func wantStatus(t *testing.T, err error, code codes.Code, delay time.Duration) {
	t.Helper()
	var got time.Duration
	for _, detail := range status.Convert(err).Details() {
		got = detail.(*errdetails.RetryInfo).GetRetryDelay().AsDuration()
	}
	if status.Code(err) != code || got != delay {
		t.Errorf("got %v with a delay of %v, want %v with %v", err, got, code, delay)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}
