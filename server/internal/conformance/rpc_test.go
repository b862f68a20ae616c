package conformance

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/valyala/fasthttp"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/server/fastlimit"
	"github.com/weir/weir/server/grpclimit"
	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/rules"
)

// trailerStream is the part of a gRPC server that takes a call's metadata.
type trailerStream struct {
	grpc.ServerTransportStream
	trailer metadata.MD
}

func (s *trailerStream) SetTrailer(md metadata.MD) error {
	s.trailer = metadata.Join(s.trailer, md)
	return nil
}

// The table's requests are all sent as POSTs here, since a gRPC call can be nothing else.
func TestTheInterceptorsAnswerAsTheMiddlewareDoes(t *testing.T) {
	for _, c := range table {
		config, clk := must(rules.Parse("rules.yaml", []byte(c.rules)))(t), clock.NewManual(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
		overHTTP, interceptors := openNetHTTP(t, config, clk), grpclimit.New(newSet(t, config, clk))
		for _, s := range c.steps {
			r, wait := parseStep(t, s.request)
			clk.Advance(wait)
			r.method = http.MethodPost
			want, stream, md := overHTTP(r), new(trailerStream), metadata.Pairs(":authority", r.host)
			for name, lines := range must(http.ReadRequest(r.wire()))(t).Header {
				md.Append(name, lines...)
			}
			ctx := grpc.NewContextWithServerTransportStream(metadata.NewIncomingContext(t.Context(), md), stream)
			ctx = peer.NewContext(ctx, &peer.Peer{Addr: net.TCPAddrFromAddrPort(netip.MustParseAddrPort(r.peer))})
			_, err := interceptors.Unary(ctx, nil, &grpc.UnaryServerInfo{FullMethod: r.target}, func(context.Context, any) (any, error) { return nil, nil })
			got := answerOf(map[codes.Code]int{codes.OK: 200, codes.ResourceExhausted: 429}[status.Code(err)],
				func(name string) string { return strings.Join(stream.trailer.Get(name), ",") }, status.Convert(err).Message())
			if got.status != want.status || got.headers != want.headers || !strings.Contains(want.body, got.body) {
				t.Errorf("%s: %s:\ngRPC: %+v\nHTTP: %+v", c.name, s.request, got, want)
			}
		}
	}
}

const rpcRules = `
limits: {a: 2/3s}
rules:
  - {path: /shop.Orders/Blocked, block: true}
  - {path: /shop.Orders/*, limit: a, key: global}`

// refusal is what an RPC client makes of an error.
type refusal struct {
	code               codes.Code
	message, remaining string
	delay              time.Duration
}

func refusalOverGRPC(t *testing.T, addr, method string) refusal {
	conn := must(grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	defer conn.Close()
	var trailer metadata.MD
	s := status.Convert(conn.Invoke(t.Context(), method, &emptypb.Empty{}, &emptypb.Empty{}, grpc.Trailer(&trailer)))
	r := refusal{code: s.Code(), message: s.Message(), remaining: strings.Join(trailer["x-ratelimit-remaining"], ",")}
	for _, detail := range s.Details() {
		r.delay = detail.(*errdetails.RetryInfo).GetRetryDelay().AsDuration()
	}
	return r
}

func refusalOverConnect(t *testing.T, transport *http.Transport, url string, streaming bool, opts []connect.ClientOption) refusal {
	client, request := connect.NewClient[emptypb.Empty, emptypb.Empty](&http.Client{Transport: transport}, url, opts...), connect.NewRequest(&emptypb.Empty{})
	var err error
	if streaming {
		stream := must(client.CallServerStream(t.Context(), request))(t)
		defer stream.Close()
		stream.Receive()
		err = stream.Err()
	} else {
		_, err = client.CallUnary(t.Context(), request)
	}
	e, ok := errors.AsType[*connect.Error](err)
	if !ok {
		t.Fatalf("%s: %v", url, err)
	}
	r := refusal{code: codes.Code(e.Code()), message: e.Message(), remaining: e.Meta().Get("X-RateLimit-Remaining")}
	for _, detail := range e.Details() {
		r.delay = must(detail.Value())(t).(*errdetails.RetryInfo).GetRetryDelay().AsDuration()
	}
	return r
}

func TestRPCClientsUnderstandTheMiddlewaresDenials(t *testing.T) {
	set := newSet(t, must(rules.Parse("rules.yaml", []byte(rpcRules)))(t), clock.NewManual(time.Unix(1893456000, 0)))
	spent, key, err := set.Budget("a", rules.Sender{})
	must(spent, err)(t).Take(key, 2)
	cost := func(path string) int64 { return 1 + 9*int64(strings.Count(path, "Huge")) }

	var http1, http2 http.Protocols
	http1.SetHTTP1(true)
	http2.SetUnencryptedHTTP2(true)
	standard := httptest.NewUnstartedServer(httplimit.New(set, httplimit.WithCost("a", func(r *http.Request) int64 { return cost(r.URL.Path) }))(http.NotFoundHandler()))
	standard.Config.Protocols = new(http2)
	standard.Config.Protocols.SetHTTP1(true)
	standard.Start()
	defer standard.Close()
	fast := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer fast.Close()
	fastCost := fastlimit.WithCost("a", func(ctx *fasthttp.RequestCtx) int64 { return cost(string(ctx.Path())) })
	go func() { _ = fasthttp.Serve(fast, fastlimit.New(set, fastCost)(func(*fasthttp.RequestCtx) {})) }()

	for method, expected := range map[string]refusal{
		"/shop.Orders/Create":  {codes.ResourceExhausted, "Rate limit a (2/3s) exceeded. Retry in 2 s.", "0", 1500 * time.Millisecond},
		"/shop.Orders/Huge":    {codes.ResourceExhausted, "The cost of this request can never fit in rate limit a (2/3s). Do not retry it.", "0", 0},
		"/shop.Orders/Blocked": {codes.PermissionDenied, "This request is blocked.", "", 0},
	} {
		want(t, "grpc-go", refusalOverGRPC(t, standard.Listener.Addr().String(), method), expected)
		for _, server := range []struct {
			name, url string
			protocols http.Protocols
		}{{"HTTP/2", standard.URL, http2}, {"HTTP/1.1", standard.URL, http1}, {"fasthttp", "http://" + fast.Addr().String(), http1}} {
			transport := &http.Transport{Protocols: &server.protocols}
			for name, opts := range map[string][]connect.ClientOption{
				"Connect": nil, "Connect in JSON": {connect.WithProtoJSON()},
				"Connect by GET": {connect.WithHTTPGet(), connect.WithIdempotency(connect.IdempotencyNoSideEffects)},
				"gRPC":           {connect.WithGRPC()}, "gRPC-Web": {connect.WithGRPCWeb()}, "gRPC-Web in JSON": {connect.WithGRPCWeb(), connect.WithProtoJSON()},
			} {
				for _, streaming := range []bool{false, true} {
					want(t, fmt.Sprintf("%s over %s, streaming %v", name, server.name, streaming), refusalOverConnect(t, transport, server.url+method, streaming, opts), expected)
				}
			}
			transport.CloseIdleConnections()
		}
	}
}

func TestOnlyAnRPCIsDeniedAsOne(t *testing.T) {
	eachMiddleware(t, onePerAddress, site{layers: [][]string{nil}, handle: granting}, func(t *testing.T, c client) {
		c("GET /")
		for _, plain := range [][]string{
			{"POST /", "Content-Type: application/json"}, {"POST /", "Content-Type: application/grpcish"},
			{"GET /", "Content-Type: application/grpc"}, {"GET /?reconnect=v1"},
		} {
			status, header := c(plain[0], plain[1:]...)
			want(t, fmt.Sprint(plain), fmt.Sprint(status, header["Content-Type"], header["Grpc-Status"]), "429 [application/json] []")
		}
		status, header := c("POST /", "Content-Type: Application/GRPC-Web-Text+proto, text/html", "Origin: https://app.example")
		want(t, "the answer to a page", fmt.Sprint(status, header["Content-Type"], header["Grpc-Status"]), "200 [application/grpc-web-text+proto] [8]")
		exposed := strings.Join(header["Access-Control-Expose-Headers"], ", ")
		want(t, exposed, strings.Contains(exposed, "Grpc-Status-Details-Bin") && strings.Contains(exposed, "Retry-After"), true)
	})
}
