package suite

import (
	"github.com/weir/weir/benchmarks/internal/contestant"
	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/internal/keygen"
	"github.com/weir/weir/server/grpclimit"
	"github.com/weir/weir/server/rules"
)

func grpcAndOutgoing(c Config) ([]*result.Table, error) {
	const bare, three, five, peer = "no limiter", "Weir", "Weir, 5 headers", "x/time/rate"
	alone := requestTable("interceptor", "The interceptor alone",
		"One limit by address, with no network and the collector on. The peer is an interceptor written for this, on a map of x/time/rate's limiters. "+
			"It and Weir write the three `x-ratelimit` trailers, and a `RetryInfo` in a denial; by default Weir writes five.")
	whole := requestTable("grpc-call", "A whole gRPC call", "The same in an empty unary call over loopback, one at a time, with the client's time included.")
	sending := requestTable("outgoing", "Outgoing requests",
		"A token bucket for each host, with no network and no waiting. The peer calls `Wait` on a map of x/time/rate's limiters, which it never sweeps. "+
			"In the last row Weir is `PerHost`, whose sliding log keeps every request of a period.")

	var inProcess, overLoopback []contestant.Contestant
	for _, i := range []contestant.Interceptor{
		contestant.BareGRPC(bare),
		contestant.GRPCLimit(three, grpclimit.WithHeaders(rules.HeaderLimit, rules.HeaderRemaining, rules.HeaderReset)),
		contestant.GRPCLimit(five),
		contestant.RateInterceptor(peer),
	} {
		inProcess, overLoopback = append(inProcess, i.InProcess()), append(overLoopback, i.OverLoopback())
	}
	transports := []contestant.Contestant{contestant.BareTransport(bare), contestant.BucketTransport(three), contestant.RateTransport(peer)}
	againstPeer := func(h heat) {
		h.Ratio("peer / Weir", peer, three, noTarget)
		h.checkAllocations(noTarget, three, five)
	}
	return []*result.Table{alone, whole, sending}, c.race(
		race{table: alone, label: "admitting", contestants: inProcess, load: inUse, keys: 10_000, form: keygen.RawIPv4, collect: true, judge: againstPeer},
		race{table: alone, label: "denying", contestants: inProcess[1:], load: longWait, keys: 10_000, form: keygen.RawIPv4, collect: true, judge: againstPeer},
		race{table: whole, label: "admitting", contestants: overLoopback, load: inUse, keys: 1, collect: true,
			judge: func(h heat) { h.Ratio("5 headers / no limiter", five, bare, noTarget) }},
		race{table: sending, label: "sending", contestants: transports, load: inUse, keys: 1, collect: true, judge: againstPeer},
		race{table: sending, label: "sending", contestants: transports, load: inUse, keys: 10_000, collect: true, judge: againstPeer},
		race{table: sending, label: "sending by a sliding log", load: logged, keys: 1, collect: true, judge: againstPeer,
			contestants: []contestant.Contestant{contestant.PerHost(three), contestant.RateTransport(peer)}},
	)
}
