// Package grpclimit has rate-limiting interceptors for grpc-go servers.
//
// One limit by address takes one line:
//
//	server := grpc.NewServer(grpclimit.PerIP(100, time.Minute).ServerOptions()...)
//
// [New] applies a rules file instead. The rules see a call as a POST to its full method
// name, such as /shop.Orders/Create, with its metadata for headers. A stream is one call.
//
// A denial is ResourceExhausted with a RetryInfo, and a block is PermissionDenied. Every
// call under a limit has the rate-limit headers in its trailing metadata.
package grpclimit

import (
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/adapter"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/rules"
)

// Interceptors apply one set of rules to a server's calls.
type Interceptors struct {
	middleware   adapter.Middleware
	identify     func(context.Context, Call) rules.Identity
	costs        map[string]func(context.Context, Call) int64
	deny         func(context.Context, rules.Result) error
	limitsHealth bool
}

// Call is what a callback is told besides the call's context.
type Call struct {
	// Method is the full name, such as "/shop.Orders/Create".
	Method string
	// Request is the message of a unary call, and nil for a stream.
	Request any
}

// Option adjusts the interceptors.
type Option func(*Interceptors)

// WithIdentity lets the program say who made a call, once it has verified
// that. The zero Identity leaves it to the rules' API keys.
func WithIdentity(f func(context.Context, Call) rules.Identity) Option {
	return func(i *Interceptors) { i.identify = f }
}

// WithDenial replaces the error of a denial, but not that of a block. The
// metadata is set already. If f returns nil, the usual error stands.
func WithDenial(f func(context.Context, rules.Result) error) Option {
	return func(i *Interceptors) { i.deny = f }
}

// WithSettle lets handlers [Settle] the named limits, or with no names all.
func WithSettle(names ...string) Option {
	return func(i *Interceptors) { i.middleware.AllowSettle(names) }
}

// WithCost has f work out what a call costs under a limit, in place of the rules' cost.
// f is called only for a call that meets a rule on that limit. A cost of 0 is free, and
// one that is negative or above the capacity can never fit: its denial has no RetryInfo.
func WithCost(limit string, f func(context.Context, Call) int64) Option {
	return func(i *Interceptors) {
		if i.costs == nil {
			i.costs = map[string]func(context.Context, Call) int64{}
		}
		i.costs[limit] = f
	}
}

// WithHeaders writes only these of the rate-limit headers as metadata, in place of all.
// A denial has retry-after regardless.
func WithHeaders(headers ...rules.Header) Option {
	return func(i *Interceptors) { i.middleware.WriteOnly(headers) }
}

// WithHealthChecks applies the rules to the service grpc.health.v1.Health too. Without it those
// calls always pass, since a busy server that denied its probes would be restarted.
func WithHealthChecks() Option { return func(i *Interceptors) { i.limitsHealth = true } }

// PerIP returns interceptors that allow each address, or IPv6 /64, rate calls in
// every per, as a token bucket named "default". They trust no proxy; behind one, use
// [New]. It panics if the limit is out of range, or is given [WithIdentity].
func PerIP(rate int64, per time.Duration, opts ...Option) *Interceptors {
	return oneLimit(adapter.OneLimit("PerIP", engine.TokenBucket, rate, per, "ip"), nil, opts)
}

// PerKey is PerIP with a budget for each value of key, or where that is empty, for the
// address. A client that can choose its key can choose a new budget, so verify it first.
func PerKey(rate int64, per time.Duration, key func(context.Context, Call) string, opts ...Option) *Interceptors {
	identify := func(ctx context.Context, c Call) rules.Identity { return rules.Identity{Client: key(ctx, c)} }
	return oneLimit(adapter.OneLimit("PerKey", engine.TokenBucket, rate, per, "client"), identify, opts)
}

func oneLimit(set *rules.Set, identify func(context.Context, Call) rules.Identity, opts []Option) *Interceptors {
	return New(set, append(slices.Clip(opts), func(i *Interceptors) {
		if i.identify != nil {
			panic(adapter.IgnoredIdentity)
		}
		i.identify = identify
	})...)
}

// New returns interceptors that apply the rules, and follow their reloads. They
// wait out a leaky bucket's delay, or until the call's context ends.
//
// It panics if [WithSettle] or [WithCost] names a limit that the rules lack, or if they have a
// value: key and there is no [WithIdentity].
func New(set *rules.Set, opts ...Option) *Interceptors {
	i := &Interceptors{middleware: adapter.Middleware{Set: set}}
	for _, opt := range opts {
		opt(i)
	}
	i.middleware.Start(i.identify != nil, maps.Keys(i.costs))
	i.middleware.Wrap()
	return i
}

// ServerOptions returns the options for grpc.NewServer that chain both interceptors.
func (i *Interceptors) ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(i.Unary), grpc.ChainStreamInterceptor(i.Stream)}
}

// Unary is a grpc.UnaryServerInterceptor.
func (i *Interceptors) Unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	x := i.begin(ctx, Call{info.FullMethod, request})
	if x == nil {
		return handler(ctx, request)
	}
	x.unary = handler
	x.serve()
	return x.response, x.err
}

// Stream is a grpc.StreamServerInterceptor. A stream is charged when it opens,
// and holds its places until its handler returns.
func (i *Interceptors) Stream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	x := i.begin(stream.Context(), Call{Method: info.FullMethod})
	if x == nil {
		return handler(service, stream)
	}
	x.stream = &serverStream{stream, x, service, handler}
	x.serve()
	return x.err
}

// ErrNotHeld is [Settle]'s error when the call has no open charge to the
// limit: [WithSettle] does not cover it, no rule charged it, or it is settled already.
var ErrNotHeld = limits.ErrNotHeld

// Settle corrects what the call was charged to the limit, which [WithSettle] must cover.
// ctx is the handler's, or its stream's. A cost of 0 refunds the charge; a cost above the
// rule's is charged even into debt. It may be called after the handler has returned. The
// error is [ErrNotHeld], or a negative cost.
func Settle(ctx context.Context, limit string, cost int64) error {
	return exchangeIn(ctx).reachableTrail().Settle(limit, cost)
}

// Keep is for work that outlasts its handler. The call's places in flight are then held until
// Release, unless the handler panics. Call it before the handler returns.
func Keep(ctx context.Context) *rules.Kept { return exchangeIn(ctx).reachableTrail().Keep() }
