//go:build integration && unix

package envoy_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/internal/testproc"
	"github.com/weir/weir/server"
)

func TestMain(m *testing.M) { testproc.Main(m) }

// serve starts `weir serve`, and returns it with the address of its rate limit service.
func serve(t *testing.T, rules string, args ...string) (*testproc.Daemon, string) {
	d := testproc.Serve(t, append([]string{"--config", rules, "--envoy", "127.0.0.1:0"}, args...)...)
	return d, regexp.MustCompile(`msg=listening .* envoy=(\S+)`).FindStringSubmatch(d.Log())[1]
}

// grpcurl returns a function that sends requests through that program, which knows the service only by reflection.
func grpcurl(t *testing.T, addr string, flags ...string) func(*rls.RateLimitRequest) string {
	program, err := exec.LookPath(cmp.Or(os.Getenv("WEIR_GRPCURL"), "grpcurl"))
	if err != nil {
		t.Skip("neither WEIR_GRPCURL nor the PATH has grpcurl")
	}
	return func(req *rls.RateLimitRequest) string {
		cmd := exec.CommandContext(t.Context(), program, append(flags, "-d", "@", addr, method[1:])...)
		cmd.Stdin = bytes.NewReader(must(protojson.Marshal(req)))
		out, _ := cmd.CombinedOutput()
		var resp rls.RateLimitResponse
		if refusal := regexp.MustCompile(`Code: (\w+)`).FindSubmatch(out); refusal != nil {
			return string(refusal[1])
		} else if protojson.Unmarshal(out, &resp) != nil {
			return string(out)
		}
		return describe(&resp)
	}
}

func TestIntegrationGrpcurlGetsEveryAnswer(t *testing.T) {
	d := start(t, server.Config{Token: "secret"})
	runCases(t, d, grpcurl(t, d.EnvoyAddr(), "-plaintext", "-H", "authorization: Bearer secret"))
}

func TestIntegrationEveryAnswerIsTheSameOverRedis(t *testing.T) {
	d := start(t, server.Config{RulesFile: shopRules(t, redisAt(redistest.Start(t), 1))})
	runCases(t, d, dial(t, d.EnvoyAddr()).send)
}

func redisAt(s *redistest.Server, nodes int) string {
	return fmt.Sprintf("redis: redis://%s\nredis_timeout: 10s\nnodes: %d\n", s.Options().Addr, nodes)
}

func TestIntegrationClientCertificatesAndARestart(t *testing.T) {
	authority, rules := redistest.NewAuthority(t), shopRules(t, "")
	cert, key := authority.Issue("127.0.0.1")
	args := []string{"--envoy-cert", cert, "--envoy-key", key, "--envoy-client-ca", authority.File, "--state", filepath.Join(t.TempDir(), "state")}
	for _, want := range []string{"OK: ok 1 of 3/year", "OVER: over 1 of 3/year"} {
		d, addr := serve(t, rules, args...)
		req := parse("remote_address=192.0.2.1 x2")
		if got := grpcurl(t, addr, "-cacert", authority.File, "-connect-timeout", "1")(req); !strings.Contains(got, "Failed") {
			t.Errorf("without a certificate: %s", got)
		}
		wantText(t, grpcurl(t, addr, "-cacert", authority.File, "-cert", cert, "-key", key)(req), want)
		if status := d.Stop(); status != 0 {
			t.Fatalf("the daemon ended with %d", status)
		}
	}
}

func TestIntegrationTwoDaemonsShareTheLimits(t *testing.T) {
	redis := redistest.Start(t)
	rules := shopRules(t, redisAt(redis, 2))
	var nodes [2]client
	for i := range nodes {
		_, addr := serve(t, rules, "--state", "off")
		nodes[i] = dial(t, addr)
	}
	for i, want := range []string{"OK: ok 2 of 3/year", "OK: ok 1 of 3/year", "OK: ok 0 of 3/year", "OVER: over 0 of 3/year", "OVER: over 0 of 3/year"} {
		nodes[i%2].want("remote_address=192.0.2.1; all=1 9/month", want)
	}
	nodes[1].want("all=1 9/month +0", "OK: ok 6 of 9/month")

	reads := func() (n int) {
		must(fmt.Sscan(redis.Client().InfoMap(t.Context(), "stats").Item("Stats", "total_reads_processed"), &n))
		return n
	}
	const requests = 100
	before := reads()
	for i := range requests {
		nodes[0].want(fmt.Sprintf("a=%d 5/year; b=%[1]d 6/year; c=%[1]d 7/month; d=%[1]d 8/day", i), "OK")
	}
	if trips := reads() - before; trips > requests*3/2 {
		t.Errorf("%d requests of four descriptors took %d round trips", requests, trips)
	}
}

func TestIntegrationAFrozenRedisDoesNotOutlastEnvoysTimeout(t *testing.T) {
	redis := redistest.Start(t)
	_, addr := serve(t, shopRules(t, redisAt(redis, 2)), "--state", "off")
	patient := dial(t, addr)
	patient.want("remote_address=192.0.2.1", "OK: ok 2 of 3/year")
	redis.Pause()
	// This call shares no round trip with those in a hurry, and so still gets Redis's answer.
	waited := make(chan string, 1)
	go func() { waited <- patient.ask("remote_address=192.0.2.1") }()
	for _, step := range [][2]string{{"a=1 4/year x2; b=1 4/year +0", "OK"}, {"a=1 4/year; c=1 4/year", "OVER"}} {
		ctx, cancel := context.WithTimeout(t.Context(), 700*time.Millisecond) // far less than redis_timeout
		client{patient.ClientConn, t, ctx}.want(step[0], step[1])
		cancel()
	}
	redis.Resume()
	wantText(t, <-waited, "OK: ok 1 of 3/year")
}

func TestIntegrationAValueIsFoundThroughAnotherDaemon(t *testing.T) {
	cfg := server.Config{RulesFile: shopRules(t, redisAt(redistest.Start(t), 2))}
	c, other := dial(t, start(t, cfg).EnvoyAddr()), start(t, cfg).admin
	c.want("route=/cart/a x2", "OK")
	wantRows(t, must(other.Inspect(t.Context(), "", "/cart/a")), "envoy/minute used 2, 0 of 2, 2/min")
	wantRows(t, must(other.Reset(t.Context(), "", "/cart/a")), "envoy/minute used 0, 2 of 2, 2/min")
}
