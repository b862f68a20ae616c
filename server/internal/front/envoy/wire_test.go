package envoy_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/weir/weir/server"
)

const method = rls.RateLimitService_ShouldRateLimit_FullMethodName

// raw is a message of any bytes at all.
func raw(message []byte) proto.Message {
	m := new(emptypb.Empty)
	m.ProtoReflect().SetUnknown(message)
	return m
}

func (c client) sendRaw(message []byte) string {
	var resp rls.RateLimitResponse
	if err := c.Invoke(c.ctx, method, raw(message), &resp); err != nil {
		return status.Code(err).String()
	}
	return describe(&resp)
}

func encode(request string) []byte { return must(proto.Marshal(parse(request))) }

func TestMessagesThatNoGeneratedClientSends(t *testing.T) {
	c := dial(t, start(t, server.Config{}).EnvoyAddr())
	notText := bytes.Replace(encode("user=ZZ"), []byte("ZZ"), []byte{0xFF, 0xFE}, 1)
	for i, step := range []struct {
		message []byte
		want    string
	}{
		{notText, "OK"},
		{notText, "OVER"},
		{encode("user=a")[:10], "InvalidArgument"},
		{append(encode("user=a"), bytes.Repeat([]byte{9<<3 | 3}, 500_000)...), "InvalidArgument"},      // groups within groups
		{binary.AppendUvarint(append(encode("user=a"), 3<<3), 1<<64-1), "InvalidArgument"},             // hits_addend: -1
		{append(encode("user=a"), bytes.Repeat([]byte{2<<3 | 2, 0}, 500_000)...), "ResourceExhausted"}, // empty descriptors
		{encode("user=" + strings.Repeat("v", 1<<20)), "ResourceExhausted"},
		{append(encode("user=a"), 9<<3, 1), "OK: ok 0 of 1/minute"}, // a field of some later version
	} {
		if got := c.sendRaw(step.message); !strings.HasPrefix(got, step.want) {
			t.Errorf("message %d: got %s, want %s", i, got, step.want)
		}
	}
}

func TestStoppingAnswersTheCallsInFlight(t *testing.T) {
	d := start(t, server.Config{})
	c := dial(t, d.EnvoyAddr())
	watch := must(health.NewHealthClient(c).Watch(c.ctx, new(health.HealthCheckRequest)))
	must(watch.Recv())
	call := must(c.NewStream(c.ctx, new(grpc.StreamDesc), method))
	c.want("tokens=a", "OK") // so the call before it has arrived too
	silent := must(net.Dial("tcp", d.EnvoyAddr()))
	defer silent.Close()
	must(silent.Read(make([]byte, 1)))

	stopped := make(chan error)
	go func() { stopped <- d.stop() }()
	if got := must(watch.Recv()).Status; got != health.HealthCheckResponse_NOT_SERVING {
		t.Errorf("a watch was told %v", got)
	}
	must(io.Copy(io.Discard, silent))
	time.Sleep(100 * time.Millisecond) // past the listener's deadline for reads
	var resp rls.RateLimitResponse
	check(t, call.SendMsg(parse("tokens=a")))
	check(t, call.RecvMsg(&resp))
	wantText(t, describe(&resp), "OK: ok 98")
	if check(t, <-stopped); strings.Contains(d.logs.String(), "gave up") {
		t.Error("the daemon waited in vain")
	}
}
