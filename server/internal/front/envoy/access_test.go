package envoy_test

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/server"
)

func (c client) with(authorization string) client {
	c.ctx = metadata.AppendToOutgoingContext(c.ctx, "authorization", authorization)
	return c
}

// reflect leaves its call open.
func (c client) reflect() codes.Code {
	stream := must(reflection.NewServerReflectionClient(c).ServerReflectionInfo(c.ctx))
	_ = stream.Send(&reflection.ServerReflectionRequest{MessageRequest: &reflection.ServerReflectionRequest_ListServices{}})
	_, err := stream.Recv()
	return status.Code(err)
}

func TestAllButHealthNeedsTheToken(t *testing.T) {
	d := start(t, server.Config{Token: "secret"})
	c := dial(t, d.EnvoyAddr())
	for _, stranger := range []client{c, c.with("Bearer secre"), c.with("Basic secret"), c.with("secret")} {
		if stranger.want("user=a", "Unauthenticated"); stranger.reflect() != codes.Unauthenticated {
			t.Error("reflection is open")
		}
	}
	c.with("bearer secret").want("user=a", "OK")
	for name, want := range map[string]codes.Code{"": codes.OK, "ratelimit": codes.OK, "other": codes.NotFound, strings.Repeat("x", 4<<10): codes.Internal} {
		resp, err := health.NewHealthClient(c).Check(c.ctx, &health.HealthCheckRequest{Service: name})
		if status.Code(err) != want || err == nil && resp.Status != health.HealthCheckResponse_SERVING {
			t.Errorf("the health of %.20q: %v, %v", name, resp, err)
		}
	}
	wantText(t, d.metrics(t), `ShouldRateLimit",status="401"} 4`)
	if logs := d.logs.String(); strings.Count(logs, "needs the daemon's token") != 1 {
		t.Errorf("the refusals must be logged once:\n%s", logs)
	}
	for i := range 33 {
		if got := c.with("Bearer secret").reflect(); (got == codes.OK) != (i < 32) {
			t.Fatalf("call %d of reflection: %v", i, got)
		}
	}
}

func TestStrangersMakeWayAtTheCap(t *testing.T) {
	d := start(t, server.Config{MaxConns: 3})
	first := dial(t, d.EnvoyAddr())
	first.want("tokens=a", "OK")
	var strangers []net.Conn
	for range 6 {
		conn := must(net.Dial("tcp", d.EnvoyAddr()))
		defer conn.Close()
		strangers = append(strangers, conn)
	}
	dial(t, d.EnvoyAddr()).want("tokens=a", "OK")
	first.want("tokens=a", "OK: ok 97")
	for _, conn := range strangers[:5] {
		check(t, conn.SetReadDeadline(time.Now().Add(5*time.Second)))
		if _, err := io.Copy(io.Discard, conn); err != nil {
			t.Fatalf("a stranger kept its connection: %v", err)
		}
	}
	wantText(t, d.metrics(t), `weir_connections_refused_total{listener="envoy"} 5`)
}
