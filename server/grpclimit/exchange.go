package grpclimit

import (
	"context"
	"strings"
	"time"

	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/weir/weir/server/internal/adapter"
	"github.com/weir/weir/server/internal/address"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/internal/respond"
	"github.com/weir/weir/server/rules"
)

// exchange is an adapter.Exchange, the source of the call's headers and costs, and the handler's context.
type exchange struct {
	context.Context
	interceptors *Interceptors
	call         Call
	outer        *exchange // that of the nearest interceptors around these, in the same call
	trail        *limits.Trail

	// One of these is set.
	unary  grpc.UnaryHandler
	stream *serverStream

	// trailer is kept by the outermost exchange. Headers would do for a call that succeeds, but
	// a client retries no call that has had any.
	trailer  metadata.MD
	response any
	err      error
}

// serverStream is a stream whose context is its exchange.
type serverStream struct {
	grpc.ServerStream
	exchange *exchange
	service  any
	handler  grpc.StreamHandler
}

func (s *serverStream) Context() context.Context { return s.exchange }

type exchangeKey struct{}

func (x *exchange) Value(key any) any {
	if key == (exchangeKey{}) {
		return x
	}
	return x.Context.Value(key)
}

func exchangeIn(ctx context.Context) *exchange {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	return x
}

// reachableTrail returns the innermost trail of the call, if any. x may be nil.
func (x *exchange) reachableTrail() *limits.Trail {
	for ; x != nil; x = x.outer {
		if x.trail != nil {
			return x.trail
		}
	}
	return nil
}

// begin returns nil for a call that these interceptors pass over, or have decided already.
func (i *Interceptors) begin(ctx context.Context, call Call) *exchange {
	if !i.limitsHealth && isHealthCheck(call.Method) {
		return nil
	}
	outer := exchangeIn(ctx)
	if outer != nil && outer.call.Method != call.Method { // a handler has made another call, which pays for itself
		outer = nil
	}
	for x := outer; x != nil; x = x.outer {
		if x.interceptors == i {
			return nil
		}
	}
	return &exchange{Context: ctx, interceptors: i, call: call, outer: outer}
}

func isHealthCheck(method string) bool {
	name, ok := strings.CutPrefix(method, "/grpc.health.v1.Health/")
	return ok && (name == "Check" || name == "Watch" || name == "List")
}

func (x *exchange) serve() {
	i := x.interceptors
	req := rules.Request{Method: "POST", Host: x.First(":authority"), Target: x.call.Method, HasBody: true, Header: x}
	if p, ok := peer.FromContext(x.Context); ok {
		req.Peer, req.Unix = address.OfPeer(p.Addr)
	}
	if i.identify != nil {
		req.Identity = i.identify(x.Context, x.call)
	}
	if i.costs != nil {
		req.Cost = x
	}
	adapter.Serve(&i.middleware, &req, x)
	switch {
	case len(x.trailer) == 0:
	case x.stream != nil:
		x.stream.SetTrailer(x.trailer)
	default:
		_ = grpc.SetTrailer(x.Context, x.trailer) // the client may have gone
	}
}

func (x *exchange) Lines(_ []string, name string) []string {
	return metadata.ValueFromIncomingContext(x.Context, name)
}

func (x *exchange) First(name string) string {
	if lines := x.Lines(nil, name); len(lines) > 0 {
		return lines[0]
	}
	return ""
}

func (x *exchange) Cost(limit string) (int64, bool) {
	if f := x.interceptors.costs[limit]; f != nil {
		return f(x.Context, x.call), true
	}
	return 0, false
}

func (x *exchange) Outer() *limits.Trail { return x.outer.reachableTrail() }

var metadataKeys = respond.NamesBy(strings.ToLower)

// Describe writes over what interceptors further out have said.
func (x *exchange) Describe(r *rules.Result, slab *adapter.Slab) {
	outermost := x
	for outermost.outer != nil {
		outermost = outermost.outer
	}
	if outermost.trailer == nil {
		outermost.trailer = metadata.MD{}
	}
	if slab.SetHeaders(outermost.trailer, metadataKeys, r, &x.interceptors.middleware); !r.Allowed && (r.Blocked || r.Limiter != nil) {
		left := respond.Patience
		if deadline, ok := x.Deadline(); ok {
			left = time.Until(deadline)
		}
		outermost.trailer[respond.PushbackKey] = slab.Line(respond.Pushback(r, left))
	}
}

func (x *exchange) Deny(r *rules.Result, _ *adapter.Slab) {
	if deny := x.interceptors.deny; deny != nil && !r.Blocked {
		if x.err = deny(x.Context, *r); x.err != nil {
			return
		}
	}
	denial := &spb.Status{Code: respond.Code(r), Message: string(respond.AppendMessage(make([]byte, 0, 128), r))}
	if delay, ok := respond.RetryDelay(r); ok {
		denial.Details = []*anypb.Any{{TypeUrl: respond.RetryInfoURL, Value: respond.RetryInfo(delay)}}
	}
	x.err = status.ErrorProto(denial)
}

func (x *exchange) Fail() { x.err = status.Error(codes.Internal, adapter.Failure) }

func (x *exchange) Wait(r *rules.Result) bool {
	x.err = status.FromContextError(r.Wait(x.Context)).Err()
	return x.err == nil
}

// Proceed always reports false: the call's context outlives its handler, and can still reach the trail.
func (x *exchange) Proceed(_ *rules.Verdict, trail *limits.Trail) (done bool) {
	if x.trail = trail; x.stream != nil {
		x.err = x.stream.handler(x.stream.service, x.stream)
	} else {
		x.response, x.err = x.unary(x, x.call.Request)
	}
	return false
}
