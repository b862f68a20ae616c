package conformance

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/server/grpclimit"
	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/rules"
)

func TestNoClientIsToldToRetryAfterItsDeadline(t *testing.T) {
	config, clk := must(rules.Parse("rules.yaml", []byte("limits: {a: 1/2min}\nrules: [{limit: a, key: global}]")))(t), clock.NewManual(time.Unix(1893456000, 0))
	set := newSet(t, config, clk)
	spent, key, err := set.Budget("a", rules.Sender{})
	must(spent, err)(t).Take(key, 1)

	standard := httptest.NewUnstartedServer(httplimit.New(set)(http.NotFoundHandler()))
	standard.Config.Protocols = new(http.Protocols)
	standard.Config.Protocols.SetUnencryptedHTTP2(true)
	standard.Start()
	defer standard.Close()
	ln := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	native := grpc.NewServer(append(grpclimit.New(set).ServerOptions(), grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return nil }))...)
	go func() { _ = native.Serve(ln) }()
	defer native.Stop()

	for _, addr := range []net.Addr{standard.Listener.Addr(), ln.Addr()} {
		conn := must(grpc.NewClient(addr.String(), grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
		pushback := func(ctx context.Context) string {
			var trailer metadata.MD
			_ = conn.Invoke(ctx, "/shop.Orders/Create", &emptypb.Empty{}, &emptypb.Empty{}, grpc.Trailer(&trailer))
			return fmt.Sprint(trailer["grpc-retry-pushback-ms"])
		}
		want(t, "with no deadline", pushback(t.Context()), "[-1]")
		// The client writes these in different units.
		for timeout, expected := range map[time.Duration]string{90 * time.Second: "[-1]", 3 * time.Minute: "[120000]", 99 * time.Hour: "[120000]"} {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			want(t, timeout.String(), pushback(ctx), expected)
			cancel()
		}
		conn.Close()
	}
}

func TestAConnectHandlerSettlesThroughItsContext(t *testing.T) {
	set := newSet(t, must(rules.Parse("rules.yaml", []byte("limits: {a: 9/min}\nrules: [{limit: a, key: global}]")))(t), clock.NewManual(time.Unix(1893456000, 0)))
	const method = "/shop.Orders/Create"
	server := httptest.NewServer(httplimit.New(set, httplimit.WithSettle("a"))(
		connect.NewUnaryHandlerSimple(method, func(ctx context.Context, e *emptypb.Empty) (*emptypb.Empty, error) {
			return e, httplimit.SettleContext(ctx, "a", 7)
		})))
	defer server.Close()
	must(connect.NewClient[emptypb.Empty, emptypb.Empty](server.Client(), server.URL+method).CallUnary(t.Context(), connect.NewRequest(&emptypb.Empty{})))(t)
	l, key, err := set.Budget("a", rules.Sender{})
	want(t, "used", must(l, err)(t).Usage(key).Used, 7)
}

func TestTheDefaultRulesFreeOnlyTheHealthServicesOwnMethods(t *testing.T) {
	for method, exempt := range map[string]bool{"Check": true, "Watch": true, "List": true, "Other": false, "Check/more": false} {
		met := must(rules.Default().Explain(&rules.Request{Method: "POST", Target: "/grpc.health.v1.Health/" + method}))(t)
		want(t, method, met.Rules[0].Exempt, exempt)
	}
}
