package grpclimit_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/server/grpclimit"
	"github.com/weir/weir/server/rules"
)

func used(set *rules.Set, limit string) int64 {
	l, key, err := set.Budget(limit, rules.Sender{Addr: netip.MustParseAddr("127.0.0.1")})
	return must(l, err).Usage(key).Used
}

func wantMetadata(t *testing.T, md metadata.MD, want map[string]string) {
	t.Helper()
	for key, value := range want {
		if got := fmt.Sprint(md[key]); got != "["+value+"]" {
			t.Errorf("%s is %s, want %q", key, got, value)
		}
	}
}

func TestADenialHasRetryInfoAndMetadata(t *testing.T) {
	set, clk := newSet(t, "limits: {a: 2/min}\nrules: [{header: {User-Role: bot}, block: true}, {path: /grpc.testing.TestService/*, limit: a}]")
	c := serve(t, nil, grpclimit.New(set).ServerOptions())
	var trailer metadata.MD
	wantStatus(t, c.call(t.Context(), grpc.Trailer(&trailer)), codes.OK, 0)
	wantMetadata(t, trailer, map[string]string{"ratelimit": `"a";r=1;t=30`, "x-ratelimit-limit": "2", "retry-after": "", "grpc-retry-pushback-ms": ""})
	must(c.open(t.Context()))

	clk.Advance(500 * time.Millisecond)
	denied := map[string]string{"x-ratelimit-remaining": "0", "retry-after": "30", "grpc-retry-pushback-ms": "29500"}
	wantStatus(t, c.call(t.Context(), grpc.Trailer(&trailer)), codes.ResourceExhausted, 29500*time.Millisecond)
	wantMetadata(t, trailer, denied)
	stream, err := c.open(t.Context())
	wantStatus(t, err, codes.ResourceExhausted, 29500*time.Millisecond)
	wantMetadata(t, stream.Trailer(), denied)

	wantStatus(t, c.call(metadata.AppendToOutgoingContext(t.Context(), "user-role", "bot")), codes.PermissionDenied, 0)
}

func TestAClientsRetryPolicyStillWorks(t *testing.T) {
	const policy = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 3, "initialBackoff": "0.001s", "maxBackoff": "0.001s",
		"backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED"]}}]}`
	set, _ := newSet(t, "limits: {a: 1/100ms}\nrules: [{limit: a}]", rules.WithClock(clock.NewCoarse()))
	var calls atomic.Int32
	failOnce := func(context.Context) error {
		if calls.Add(1) == 1 {
			return status.Error(codes.Unavailable, "try again")
		}
		return nil
	}
	// The second attempt is denied, and the third fits only if it waits as it was told to.
	wantStatus(t, serve(t, failOnce, grpclimit.New(set).ServerOptions(), grpc.WithDefaultServiceConfig(policy)).call(t.Context()), codes.OK, 0)
}

func TestHealthChecksPassUnlessAskedFor(t *testing.T) {
	for want, opts := range map[codes.Code][]grpclimit.Option{codes.OK: nil, codes.ResourceExhausted: {grpclimit.WithHealthChecks()}} {
		c := serve(t, nil, grpclimit.PerIP(1, time.Hour, opts...).ServerOptions())
		wantStatus(t, c.call(t.Context()), codes.OK, 0)
		_, checked := c.health.Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
		_, watched := must(c.health.Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{})).Recv()
		if status.Code(checked) != want || status.Code(watched) != want {
			t.Errorf("got %v and %v, want %v", checked, watched, want)
		}
	}
}

func TestAStreamHoldsItsPlaceHoweverItEnds(t *testing.T) {
	set, _ := newSet(t, "limits: {streams: {concurrent: 1}}\nrules: [{limit: streams, key: ip}]")
	survive := grpc.ChainStreamInterceptor(func(srv any, s grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) (err error) {
		defer func() {
			if recover() != nil {
				err = status.Error(codes.Internal, "panic")
			}
		}()
		return next(srv, s)
	})
	kept := make(chan *rules.Kept, 1)
	c := serve(t, func(ctx context.Context) error {
		switch fmt.Sprint(metadata.ValueFromIncomingContext(ctx, "end")) {
		case "[panic]":
			panic("in a handler")
		case "[error]":
			return status.Error(codes.Aborted, "")
		case "[keep]":
			kept <- grpclimit.Keep(ctx)
		}
		return nil
	}, append([]grpc.ServerOption{survive}, grpclimit.New(set).ServerOptions()...))

	for end, code := range map[string]codes.Code{"close": codes.OK, "cancel": codes.OK, "panic": codes.Internal, "error": codes.Aborted} {
		ctx, cancel := context.WithCancel(metadata.AppendToOutgoingContext(t.Context(), "end", end))
		stream, err := c.open(ctx)
		if wantStatus(t, err, code, 0); err == nil {
			wantStatus(t, c.call(t.Context()), codes.ResourceExhausted, time.Second)
		}
		if end == "cancel" {
			cancel()
		} else {
			_ = stream.CloseSend()
		}
		eventually(t, "the place after "+end, func() bool { return used(set, "streams") == 0 })
		cancel()
	}
	wantStatus(t, c.call(metadata.AppendToOutgoingContext(t.Context(), "end", "keep")), codes.OK, 0)
	wantStatus(t, c.call(t.Context()), codes.ResourceExhausted, time.Second)
	(<-kept).Release()
	wantStatus(t, c.call(t.Context()), codes.OK, 0)
}

func TestACostIsWorkedOutAndSettled(t *testing.T) {
	set, _ := newSet(t, "limits: {tokens: 100/min}\nrules: [{limit: tokens, key: ip}]")
	cost := grpclimit.WithCost("tokens", func(_ context.Context, c grpclimit.Call) int64 {
		if request, ok := c.Request.(*pb.SimpleRequest); ok {
			return int64(request.GetResponseSize())
		}
		return 50
	})
	c := serve(t, func(ctx context.Context) error { return grpclimit.Settle(ctx, "tokens", 7) },
		grpclimit.New(set, cost, grpclimit.WithSettle("tokens")).ServerOptions())
	must(c.UnaryCall(t.Context(), &pb.SimpleRequest{ResponseSize: 90}))
	must(c.open(t.Context()))
	if got := used(set, "tokens"); got != 14 {
		t.Errorf("%d tokens are used", got)
	}
	_, err := c.UnaryCall(t.Context(), &pb.SimpleRequest{ResponseSize: 90})
	wantStatus(t, err, codes.ResourceExhausted, 2400*time.Millisecond)
	var trailer metadata.MD
	_, err = c.UnaryCall(t.Context(), &pb.SimpleRequest{ResponseSize: 101}, grpc.Trailer(&trailer))
	wantStatus(t, err, codes.ResourceExhausted, 0)
	wantMetadata(t, trailer, map[string]string{"grpc-retry-pushback-ms": "-1", "retry-after": ""})
	if err := grpclimit.Settle(t.Context(), "tokens", 1); !errors.Is(err, grpclimit.ErrNotHeld) {
		t.Errorf("outside a call, Settle gave %v", err)
	}
}

func TestNestedInterceptorsChargeOnceAndTheInnermostDescribes(t *testing.T) {
	set, _ := newSet(t, "limits: {a: 5/min}\nrules: [{limit: a, key: ip}]")
	other, _ := newSet(t, "limits: {b: 9/min}\nrules: [{limit: b, key: ip}]")
	twice := grpclimit.New(other).ServerOptions()
	c := serve(t, func(ctx context.Context) error { return grpclimit.Settle(ctx, "a", 2) },
		slices.Concat(grpclimit.New(set).ServerOptions(), grpclimit.New(set, grpclimit.WithSettle("a")).ServerOptions(), twice, twice))
	var trailer metadata.MD
	wantStatus(t, c.call(t.Context(), grpc.Trailer(&trailer)), codes.OK, 0)
	wantMetadata(t, trailer, map[string]string{"x-ratelimit-limit": "9"})
	if a, b := used(set, "a"), used(other, "b"); a != 2 || b != 1 {
		t.Errorf("the call has used %d and %d", a, b)
	}
}

func TestALeakyBucketDelaysACallUntilItsTurnOrItsEnd(t *testing.T) {
	set, clk := newSet(t, "limits: {a: {rate: 1/min, burst: 5, algorithm: leaky-bucket}}\nrules: [{limit: a, key: ip}]")
	var served atomic.Int32
	c := serve(t, func(context.Context) error { served.Add(1); return nil }, grpclimit.New(set).ServerOptions())
	wantStatus(t, c.call(t.Context()), codes.OK, 0)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- c.call(ctx) }()
	eventually(t, "the call to queue", func() bool { return used(set, "a") == 2 })
	cancel()
	wantStatus(t, <-ended, codes.Canceled, 0)
	go func() { ended <- c.call(t.Context()) }()
	eventually(t, "the call to queue", func() bool { return used(set, "a") == 3 })
	if served.Load() != 1 {
		t.Error("a call was served before its turn")
	}
	eventually(t, "its turn", func() bool { clk.Advance(time.Second); return len(ended) > 0 })
	wantStatus(t, <-ended, codes.OK, 0)
}

func TestOptions(t *testing.T) {
	const one = "limits: {a: 1/min}\nrules: [{limit: a}]"
	second := func(i *grpclimit.Interceptors) (trailer metadata.MD, err error) {
		c := serve(t, nil, i.ServerOptions())
		_ = c.call(t.Context())
		err = c.call(t.Context(), grpc.Trailer(&trailer))
		return trailer, err
	}
	set, _ := newSet(t, one, rules.WithShadow())
	trailer, err := second(grpclimit.New(set))
	wantStatus(t, err, codes.OK, 0)
	wantMetadata(t, trailer, map[string]string{"ratelimit": ""})

	set, _ = newSet(t, one)
	trailer, err = second(grpclimit.New(set, grpclimit.WithHeaders(),
		grpclimit.WithDenial(func(context.Context, rules.Result) error { return status.Error(codes.Unavailable, "") })))
	wantStatus(t, err, codes.Unavailable, 0)
	wantMetadata(t, trailer, map[string]string{"ratelimit": "", "retry-after": "60"})

	_, err = second(grpclimit.New(set, grpclimit.WithDenial(func(context.Context, rules.Result) error { return nil })))
	wantStatus(t, err, codes.ResourceExhausted, time.Minute)

	_, err = second(grpclimit.New(set, grpclimit.WithIdentity(func(context.Context, grpclimit.Call) rules.Identity {
		return rules.Identity{Client: "acme", Rates: map[string]rules.Rate{"a": {Rate: "fast"}}}
	})))
	wantStatus(t, err, codes.Internal, 0)

	var keys atomic.Int32
	_, err = second(grpclimit.PerKey(1, time.Hour, func(context.Context, grpclimit.Call) string { return fmt.Sprint(keys.Add(1)) }))
	wantStatus(t, err, codes.OK, 0)
}
