package envoy

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir/weir/server/internal/descriptor"
)

func FuzzRequestReadsAsTheGeneratedCodeDoes(f *testing.F) {
	seed, _ := proto.Marshal(&rls.RateLimitRequest{Domain: "shop", HitsAddend: 3, Descriptors: []*common.RateLimitDescriptor{
		{Entries: []*common.RateLimitDescriptor_Entry{{Key: "a", Value: "b"}, {Key: "c"}}, HitsAddend: wrapperspb.UInt64(0)},
		{Limit: &common.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 300, Unit: 2, UnitMultiplier: wrapperspb.UInt32(5)}},
	}})
	f.Add(seed)
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		changed := slices.Clone(seed)
		changed[random.IntN(len(seed))] = byte(random.IntN(40))
		f.Add(changed)
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		r, want := request{message: message}, new(rls.RateLimitRequest)
		if r.parse(); proto.Unmarshal(message, want) != nil {
			return
		}
		if r.err != nil {
			// Only a group, which is an unknown field, is well formed there and not here.
			known := new(rls.RateLimitRequest)
			_ = proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(message, known)
			if errors.Is(r.err, errMalformed) && proto.Equal(known, want) {
				t.Fatalf("refused %v", want)
			}
			return
		}
		if r.Domain != want.Domain || len(r.Descriptors) != len(want.Descriptors) {
			t.Fatalf("read %+v, want %v", r.Query, want)
		}
		for i, w := range want.Descriptors {
			d, hits := &r.Descriptors[i], uint64(max(want.HitsAddend, 1))
			if w.HitsAddend != nil {
				hits = w.HitsAddend.Value
			}
			rate := descriptor.Rate{Count: w.Limit.GetRequestsPerUnit(), Unit: descriptor.Unit(w.Limit.GetUnit()), Multiplier: w.Limit.GetUnitMultiplier().GetValue()}
			sameEntries := slices.EqualFunc(d.Entries, w.Entries, func(a descriptor.Entry, b *common.RateLimitDescriptor_Entry) bool {
				return a.Key == b.Key && a.Value == b.Value
			})
			if !sameEntries || w.IsNegativeHits || d.Hits != hits || d.OwnHits != (w.HitsAddend != nil) || d.Overridden != (w.Limit != nil) || d.Override != rate {
				t.Fatalf("read %+v, want %v", d, w)
			}
		}
	})
}
