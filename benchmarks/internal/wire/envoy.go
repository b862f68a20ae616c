package wire

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"
)

// WeirForEnvoy starts the daemon on a file of envoyproxy/ratelimit. The server's address is that of its rate limit service.
func (l *Lab) WeirForEnvoy(limits string) (*Server, error) {
	file, err := l.write(limits)
	if err != nil {
		return nil, err
	}
	addr, err := freeAddr()
	if err != nil {
		return nil, err
	}
	s, err := l.Weir(fmt.Sprintf("envoy: %q", file), true, "--envoy", addr)
	if err != nil {
		return nil, err
	}
	// The daemon answers once all of its listeners are open.
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(10 * time.Millisecond) {
		if _, _, err = s.verdicts(); err == nil || time.Now().After(deadline) {
			s.Addr = addr
			return s, err
		}
	}
}

// EmptyForEnvoy starts a grpc-go server with the daemon's options, whose ShouldRateLimit does nothing.
func (l *Lab) EmptyForEnvoy() (*Server, error) { return l.empty("envoy") }

// EnvoyLoad is the calls of ShouldRateLimit that envoyload makes.
type EnvoyLoad struct {
	Keys, InFlight, Descriptors int
	Denying                     bool // whether a limiter is meant to deny most of them
}

// ShouldRateLimit loads a rate limit service.
func (l *Lab) ShouldRateLimit(s *Server, load EnvoyLoad) (Turn, error) {
	program, err := l.build("benchmarks/internal/wire/envoyload")
	return func(d time.Duration) (Sample, error) {
		return l.generate(s, load.Denying, func(out []byte, sample *Sample) error { return json.Unmarshal(out, sample) }, program, "-duration", d.String(),
			"-keys", strconv.Itoa(load.Keys), "-in-flight", strconv.Itoa(load.InFlight), "-descriptors", strconv.Itoa(load.Descriptors), s.Addr)
	}, err
}
