package envoy

import (
	"math"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir/weir/server/internal/service"
)

// response is a RateLimitResponse with the messages inside it. Reusing one reuses their memory.
type response struct {
	message rls.RateLimitResponse
	parts   []statusParts
}

type statusParts struct {
	status rls.RateLimitResponse_DescriptorStatus
	limit  rls.RateLimitResponse_RateLimit
	reset  durationpb.Duration
}

func code(over bool) rls.RateLimitResponse_Code {
	if over {
		return rls.RateLimitResponse_OVER_LIMIT
	}
	return rls.RateLimitResponse_OK
}

func (r *response) fill(descriptors []service.Descriptor, over bool) {
	if len(r.parts) < len(descriptors) {
		r.parts = make([]statusParts, len(descriptors))
	}
	r.message.OverallCode, r.message.Statuses = code(over), r.message.Statuses[:0]
	for i := range descriptors {
		p, d := &r.parts[i], &descriptors[i].Status
		r.message.Statuses = append(r.message.Statuses, &p.status)
		p.status.Code, p.status.LimitRemaining, p.status.CurrentLimit, p.status.DurationUntilReset = code(d.Over), d.Remaining, nil, nil
		if d.Unlimited {
			p.status.LimitRemaining = math.MaxUint32
		} else if d.Rate.Unit.Valid() {
			p.limit.Name, p.limit.RequestsPerUnit, p.limit.Unit = d.Name, d.Rate.Count, rls.RateLimitResponse_RateLimit_Unit(d.Rate.Unit)
			if p.limit.UnitMultiplier = nil; d.Rate.Multiplied() {
				p.limit.UnitMultiplier = wrapperspb.UInt32(d.Rate.Multiplier)
			}
			p.reset.Seconds = int64((d.Reset-1)/time.Second + 1) // Envoy may read only the seconds
			p.status.CurrentLimit, p.status.DurationUntilReset = &p.limit, &p.reset
		}
	}
}
