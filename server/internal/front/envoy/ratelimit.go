package envoy

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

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

var requests = sync.Pool{New: func() any { return new(request) }}

// So that clients do not choose the daemon's size, a request is not reused if it is longer than keptBytes
// or has many descriptors, and only maxLarge of the latter are decided at a time.
const keptBytes, maxLarge = 8 << 10, 16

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
		} else if len(r.message) <= keptBytes && !large {
			requests.Put(r)
		}
		s.calls.End(timing, outcome)
	}()
	var over bool
	if r.parse(); r.err == nil {
		over, r.err = s.svc.Decide(&r.Query)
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
	return response(r.Descriptors, over), nil
}

func code(over bool) rls.RateLimitResponse_Code {
	if over {
		return rls.RateLimitResponse_OVER_LIMIT
	}
	return rls.RateLimitResponse_OK
}

func response(descriptors []service.Descriptor, over bool) *rls.RateLimitResponse {
	// The messages of all the statuses are one allocation.
	parts := make([]struct {
		status rls.RateLimitResponse_DescriptorStatus
		limit  rls.RateLimitResponse_RateLimit
		reset  durationpb.Duration
	}, len(descriptors))
	out := &rls.RateLimitResponse{OverallCode: code(over), Statuses: make([]*rls.RateLimitResponse_DescriptorStatus, len(parts))}
	for i := range parts {
		p, d := &parts[i], &descriptors[i].Status
		out.Statuses[i], p.status.Code = &p.status, code(d.Over)
		if d.Unlimited {
			p.status.LimitRemaining = math.MaxUint32
		} else if d.Rate.Unit.Valid() {
			p.limit.Name, p.limit.RequestsPerUnit, p.limit.Unit = d.Name, d.Rate.Count, rls.RateLimitResponse_RateLimit_Unit(d.Rate.Unit)
			if d.Rate.Multiplied() {
				p.limit.UnitMultiplier = wrapperspb.UInt32(d.Rate.Multiplier)
			}
			p.reset.Seconds = int64((d.Reset-1)/time.Second + 1) // Envoy may read only the seconds
			p.status.CurrentLimit, p.status.LimitRemaining, p.status.DurationUntilReset = &p.limit, d.Remaining, &p.reset
		}
	}
	return out
}
