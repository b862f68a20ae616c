package envoy

import (
	"context"
	"fmt"
	"net/http"
	"runtime/debug"
	"sync"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/server/internal/service"
)

// register adds the generated service, with a handler that reads a [request].
func (s *Server) register(g *grpc.Server) {
	desc := rls.RateLimitService_ServiceDesc
	desc.Methods = []grpc.MethodDesc{{MethodName: desc.Methods[0].MethodName, Handler: s.shouldRateLimit}}
	g.RegisterService(&desc, nil)
}

// codec is protobuf's, but for a [request].
type codec struct{ encoding.CodecV2 }

// maxOtherMessage bounds the requests of health and reflection, which hold one name.
const maxOtherMessage = 2 << 10

func (c codec) Unmarshal(data mem.BufferSlice, into any) error {
	switch r, ok := into.(*request); {
	case ok:
		r.message = r.message[:0]
		for _, part := range data {
			r.message = append(r.message, part.ReadOnlyData()...)
		}
		return nil
	case data.Len() > maxOtherMessage:
		return fmt.Errorf("the message is longer than %d bytes", maxOtherMessage)
	}
	return c.CodecV2.Unmarshal(data, into)
}

// Marshal is the last use of a request, which stands for its response.
func (c codec) Marshal(message any) (mem.BufferSlice, error) {
	r, ok := message.(*request)
	if !ok {
		return c.CodecV2.Marshal(message)
	}
	data, err := proto.Marshal(&r.response.message)
	if r.reusable {
		requests.Put(r)
	}
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

var requests = sync.Pool{New: func() any { return new(request) }}

// So that clients do not choose the daemon's size, a request is not reused if it is longer than keptBytes
// or has many descriptors, and only maxLarge of the latter are decided at a time.
const keptBytes, maxLarge = 8 << 10, 16

//nolint:revive // the order of the parameters is gRPC's
func (s *Server) shouldRateLimit(_ any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (_ any, err error) {
	r := requests.Get().(*request)
	if err := receive(r); err != nil {
		s.countUnread(err)
		return nil, err
	}
	large := r.hasMany()
	if large {
		select {
		case s.large <- struct{}{}:
			defer func() { <-s.large }()
		case <-ctx.Done():
			return nil, status.FromContextError(ctx.Err()).Err()
		}
	}
	timing, outcome := s.calls.Begin(), http.StatusInternalServerError
	defer func() {
		if cause := recover(); cause != nil {
			s.options.Panics.Add(1)
			s.options.Log.Error("a handler panicked", "panic", cause, "stack", string(debug.Stack()))
			err = status.Error(codes.Internal, "the daemon failed on this request; its log has the cause")
		}
		s.calls.End(timing, outcome)
	}()
	var over bool
	r.Deadline, _ = ctx.Deadline()
	if r.parse(); r.err == nil {
		over, r.err = s.svc.Decide(&r.Query)
	}
	if r.err != nil {
		caller, _ := peer.FromContext(ctx)
		s.mistakes.log(caller.Addr, r.err)
	} else if r.UnknownDomain {
		caller, _ := peer.FromContext(ctx)
		s.unknownDomains.log(caller.Addr, fmt.Errorf("no file has the domain %.80q", r.Domain))
	}
	switch {
	case r.err != nil && service.KindOf(r.err) == service.TooLarge:
		outcome = http.StatusRequestEntityTooLarge
		return nil, status.Error(codes.ResourceExhausted, r.err.Error())
	case r.err != nil:
		outcome = http.StatusBadRequest
		return nil, status.Error(codes.InvalidArgument, r.err.Error())
	case over:
		outcome = http.StatusTooManyRequests
	default:
		outcome = http.StatusOK
	}
	r.reusable = len(r.message) <= keptBytes && !large
	r.response.fill(r.Descriptors, over)
	return r, nil
}
