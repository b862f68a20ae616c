package contestant

import (
	"context"
	"net"
	"strconv"
	"time"

	"github.com/puzpuzpuz/xsync/v3"
	"golang.org/x/time/rate"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/server/grpclimit"
)

// An Interceptor is a unary one with a limit by address, to be run InProcess or OverLoopback.
type Interceptor struct {
	result.Column
	build func(Setup) grpc.UnaryServerInterceptor
}

// BareGRPC passes every call on.
func BareGRPC(name string) Interceptor {
	return Interceptor{result.Column{Name: name, Role: result.Floor}, func(Setup) grpc.UnaryServerInterceptor {
		return func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			return next(ctx, request)
		}
	}}
}

// GRPCLimit is Weir's interceptor.
func GRPCLimit(name string, options ...grpclimit.Option) Interceptor {
	return Interceptor{result.Column{Name: name, Role: result.Weir}, func(s Setup) grpc.UnaryServerInterceptor {
		return grpclimit.PerIP(s.Rate, s.Per, options...).Unary
	}}
}

// rateLimiters returns a map of x/time/rate's limiters, each made when it is first asked for.
func rateLimiters(s Setup) func(key string) *rate.Limiter {
	limiters := xsync.NewMapOf[string, *rate.Limiter]()
	fresh := func() *rate.Limiter { return rate.NewLimiter(rate.Limit(float64(s.Rate)/s.Per.Seconds()), int(s.Rate)) }
	return func(key string) *rate.Limiter {
		l, _ := limiters.LoadOrCompute(key, fresh)
		return l
	}
}

// RateInterceptor is what one would write on x/time/rate: three trailers, and a RetryInfo in a denial.
func RateInterceptor(name string) Interceptor {
	return Interceptor{result.Column{Name: name, Role: result.Peer}, func(s Setup) grpc.UnaryServerInterceptor {
		limiterOf, limit := rateLimiters(s), strconv.FormatInt(s.Rate, 10)
		return func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			p, _ := peer.FromContext(ctx)
			l, now := limiterOf(string(p.Addr.(*net.TCPAddr).IP)), time.Now()
			allowed, left := l.AllowN(now, 1), l.TokensAt(now)
			until := func(units float64) time.Duration { return time.Duration((units - left) / float64(l.Limit()) * 1e9) }
			_ = grpc.SetTrailer(ctx, metadata.Pairs("x-ratelimit-limit", limit, "x-ratelimit-remaining", strconv.Itoa(int(left)),
				"x-ratelimit-reset", strconv.FormatInt(now.Add(until(float64(s.Rate))).Unix(), 10)))
			if allowed {
				return next(ctx, request)
			}
			denial, _ := status.New(codes.ResourceExhausted, "Rate limit exceeded.").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(until(1))})
			return nil, denial.Err()
		}
	}}
}

// noTransport drops a call's trailers.
type noTransport struct{ grpc.ServerTransportStream }

func (noTransport) SetTrailer(metadata.MD) error { return nil }

// InProcess calls the interceptor from each key, which is the four bytes of an address. It is for one goroutine.
func (i Interceptor) InProcess() Contestant {
	return define(i.Name, i.Role, func(s Setup) (Limiter, error) {
		intercept, from := i.build(s), &net.TCPAddr{IP: make(net.IP, 4), Port: 50000}
		ctx := metadata.NewIncomingContext(peer.NewContext(context.Background(), &peer.Peer{Addr: from}),
			metadata.Pairs(":authority", "api.example", "content-type", "application/grpc", "user-agent", "grpc-go"))
		ctx = grpc.NewContextWithServerTransportStream(ctx, noTransport{})
		info, handler := &grpc.UnaryServerInfo{FullMethod: "/shop.Orders/Create"}, func(context.Context, any) (any, error) { return nil, nil }
		return plain(func(keys []string) (admitted int) {
			for _, key := range keys {
				copy(from.IP, key)
				_, err := intercept(ctx, nil, info, handler)
				admitted += count(err == nil)
			}
			return admitted
		})
	})
}

type emptyService struct {
	pb.UnimplementedTestServiceServer
}

func (emptyService) EmptyCall(context.Context, *pb.Empty) (*pb.Empty, error) { return &pb.Empty{}, nil }

// OverLoopback makes a whole call for each key, one at a time, from one address.
func (i Interceptor) OverLoopback() Contestant {
	return define(i.Name, i.Role, func(s Setup) (Limiter, error) {
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return Limiter{}, err
		}
		server := grpc.NewServer(grpc.UnaryInterceptor(i.build(s)))
		pb.RegisterTestServiceServer(server, emptyService{})
		go func() { _ = server.Serve(ln) }() // calls that fail are not counted as admitted
		conn, err := grpc.NewClient(ln.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			server.Stop()
			return Limiter{}, err
		}
		client := pb.NewTestServiceClient(conn)
		return Limiter{Close: func() { conn.Close(); server.Stop() }, Loop: func(keys []string) (admitted int) {
			for range keys {
				_, err := client.EmptyCall(context.Background(), &pb.Empty{})
				admitted += count(err == nil)
			}
			return admitted
		}}, nil
	})
}
