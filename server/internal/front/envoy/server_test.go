package envoy

import (
	"bytes"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

func TestAPanicIsCountedAndEveryCallGivesItsRoomBack(t *testing.T) {
	var panics atomic.Int64
	s, err := New(nil, Options{Log: slog.New(slog.DiscardHandler), Panics: &panics}) // with no service, each decision panics
	if err != nil {
		t.Fatal(err)
	}
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	bounded, served := s.Bound(ln, 10), make(chan struct{})
	go func() { s.Serve(); close(served) }()
	defer func() { _ = bounded.Close(); <-served; _ = s.Drain(t.Context()) }()
	conn, err := grpc.NewClient(ln.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	for size, want := range map[int]codes.Code{1: codes.Internal, 100_000: codes.Internal, 2 * maxMessageBytes: codes.ResourceExhausted} {
		req := &rls.RateLimitRequest{Domain: string(bytes.Repeat([]byte{'d'}, size)), Descriptors: []*common.RateLimitDescriptor{{}}}
		if _, err := rls.NewRateLimitServiceClient(conn).ShouldRateLimit(t.Context(), req); status.Code(err) != want {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
	if panics.Load() != 2 {
		t.Errorf("%d panics were counted", panics.Load())
	}
	awaitHeld := func(want int64) {
		for deadline := time.Now().Add(10 * time.Second); s.room.used.Load() != want; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%d bytes are held, want %d", s.room.used.Load(), want)
			}
		}
	}
	awaitHeld(0)
	if _, err := conn.NewStream(t.Context(), new(grpc.StreamDesc), s.calls.Name); err != nil {
		t.Fatal(err)
	}
	awaitHeld(streamBytes)
	_ = conn.Close()
	awaitHeld(0)
}
