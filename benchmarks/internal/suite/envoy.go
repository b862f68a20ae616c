package suite

import (
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/benchmarks/internal/result"
	"github.com/weir/weir/benchmarks/internal/wire"
)

const emptyGRPC = "empty grpc-go"

// envoyLimits limits each address, and gives each customer a rate of its own.
func envoyLimits(customers, byAddress int) string {
	var file strings.Builder
	fmt.Fprintf(&file, "domain: shop\ndescriptors:\n- {key: remote_address, rate_limit: {unit: minute, requests_per_unit: %d}}\n", byAddress)
	for i := range customers {
		fmt.Fprintf(&file, "- {key: customer, value: customer-%d, descriptors: [{key: path, value: /api/*, rate_limit: {unit: hour, requests_per_unit: %d}}]}\n", i, 1_000_000+i)
	}
	return file.String()
}

func underEnvoyLoad(name string, role result.Role, serve func(*wire.Lab) (*wire.Server, error), load wire.EnvoyLoad) station {
	return station{result.Column{Name: name, Role: role}, func(lab *wire.Lab) (wire.Turn, error) {
		server, err := serve(lab)
		if err != nil {
			return nil, err
		}
		turn, err := lab.ShouldRateLimit(server, load)
		// This generator, unlike wrk, can run for part of a second.
		return func(d time.Duration) (wire.Sample, error) { return turn(d / 2) }, err
	}}
}

func envoyService(c Config) ([]*result.Table, error) {
	n := c.size(5000)
	cost := &result.Table{ID: "envoy-cpu", Title: "ShouldRateLimit's processor time", Unit: "microseconds a call", Better: result.Lower, Note: fmt.Sprintf(
		"User and system time of the server, on one core. go-control-plane's client calls from another, over loopback, about %s in turn. "+
			"Weir's file has a limit by address and a rate for each of %s, whom the second descriptor names. "+
			"The empty handler has the daemon's options for gRPC, is sent the same requests, and answers OK with no statuses.",
		counted(n, "address"), counted(n, "customer"))}
	lab, err := wire.NewLab(c.Root)
	if err != nil {
		return nil, err
	}
	defer lab.Close()
	for _, shape := range []struct {
		name      string
		byAddress int
		load      wire.EnvoyLoad
	}{
		{"one descriptor, one call at a time", 1_000_000, wire.EnvoyLoad{Keys: n, InFlight: 1, Descriptors: 1}},
		{"one descriptor, 64 calls at a time", 1_000_000, wire.EnvoyLoad{Keys: n, InFlight: 64, Descriptors: 1}},
		{"two descriptors, 64 calls at a time", 1_000_000, wire.EnvoyLoad{Keys: n, InFlight: 64, Descriptors: 2}},
		{"one descriptor, denying, 64 calls at a time", 0, wire.EnvoyLoad{Keys: n, InFlight: 64, Descriptors: 1, Denying: true}},
	} {
		if !c.wants(cost, shape.name) {
			continue
		}
		names, samples, err := c.load(lab, []station{
			underEnvoyLoad(daemon, result.Weir, func(lab *wire.Lab) (*wire.Server, error) { return lab.WeirForEnvoy(envoyLimits(n, shape.byAddress)) }, shape.load),
			underEnvoyLoad(emptyGRPC, result.Floor, (*wire.Lab).EmptyForEnvoy, shape.load),
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", shape.name, err)
		}
		if len(samples) > 0 {
			cpu := cells(samples, func(s wire.Sample) float64 { return 1e6 * s.ServerBusy / s.PerSecond() })
			cost.Add(shape.name, names, cpu).Ratio("Weir / empty", daemon, emptyGRPC, atMost(1.2))
		}
	}
	return []*result.Table{cost}, nil
}
