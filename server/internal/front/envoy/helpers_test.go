package envoy_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	types "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/internal/logtest"
	"github.com/weir/weir/server"
	"github.com/weir/weir/server/admin"
)

const patience = 30 * time.Second

// epoch is 19.5 s past noon on a Friday.
var epoch = time.Date(2027, 1, 1, 12, 0, 19, 5e8, time.UTC)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// shopRules writes a rules file that names testdata/shop.yaml.
func shopRules(t testing.TB, more string) string {
	return write(t, filepath.Join(t.TempDir(), "weir.yaml"), fmt.Sprintf("envoy: %q\n%s", must(filepath.Abs("testdata/shop.yaml")), more))
}

// daemon is a server in this process, on a clock that stands still.
type daemon struct {
	*server.Server
	clock *clock.Manual
	logs  *logtest.Buffer
	admin admin.Client
	stop  func() error
}

func start(t testing.TB, cfg server.Config) *daemon {
	t.Helper()
	d := &daemon{clock: clock.NewManual(epoch), logs: new(logtest.Buffer)}
	if cfg.RulesFile == "" {
		cfg.RulesFile = shopRules(t, "")
	}
	if cfg.StateFile == "" {
		cfg.StateFile = server.Off
	}
	cfg.Listen, cfg.Admin, cfg.Envoy = "127.0.0.1:0", "127.0.0.1:0", "127.0.0.1:0"
	cfg.Clock, cfg.Logger = d.clock, slog.New(slog.NewTextHandler(d.logs, nil))
	var err error
	d.Server, err = server.New(cfg)
	check(t, err)
	d.admin = admin.Client{Addr: d.AdminAddr(), Token: cfg.Token}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- d.Run(ctx) }()
	d.stop = sync.OnceValue(func() error { cancel(); return <-done })
	t.Cleanup(func() { _ = d.stop() })
	return d
}

// client is go-control-plane's, on a connection of its own.
type client struct {
	*grpc.ClientConn
	t   testing.TB
	ctx context.Context
}

func dial(t testing.TB, addr string, opts ...grpc.DialOption) client {
	conn := must(grpc.NewClient("passthrough:///"+addr, append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, opts...)...))
	ctx, cancel := context.WithTimeout(t.Context(), 4*patience)
	t.Cleanup(func() { cancel(); _ = conn.Close() })
	return client{conn, t, ctx}
}

func (c client) send(req *rls.RateLimitRequest) string {
	resp, err := rls.NewRateLimitServiceClient(c).ShouldRateLimit(c.ctx, req)
	if err != nil {
		return status.Code(err).String()
	}
	return describe(resp)
}

func (c client) ask(text string) string { return c.send(parse(text)) }

// want checks the start of the answer.
func (c client) want(text, answer string) {
	c.t.Helper()
	if got := c.ask(text); !strings.HasPrefix(got, answer) {
		c.t.Fatalf("%.200s: got %q, want %q", text, got, answer)
	}
}

// parse reads a request whose descriptors are set apart by semicolons. A word is an entry KEY=VALUE, an
// override N/UNIT or N/UNIT/MULTIPLIER, the descriptor's +HITS, "refund", the request's xHITS, or its @DOMAIN.
func parse(text string) *rls.RateLimitRequest {
	req := &rls.RateLimitRequest{Domain: "shop"}
	number := func(text string) uint64 { return must(strconv.ParseUint(text, 10, 64)) }
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ';' }) {
		d := new(common.RateLimitDescriptor)
		for word := range strings.FieldsSeq(part) {
			switch key, value, isEntry := strings.Cut(word, "="); {
			case isEntry:
				d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: key, Value: value})
			case word == "refund":
				d.IsNegativeHits = true
			case word[0] == '@':
				req.Domain = word[1:]
			case word[0] == 'x':
				req.HitsAddend = uint32(number(word[1:]))
			case word[0] == '+':
				d.HitsAddend = wrapperspb.UInt64(number(word[1:]))
			default:
				f := strings.Split(word, "/")
				d.Limit = &common.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: uint32(number(f[0])), Unit: types.RateLimitUnit(types.RateLimitUnit_value[strings.ToUpper(f[1])])}
				if len(f) > 2 {
					d.Limit.UnitMultiplier = wrapperspb.UInt32(uint32(number(f[2])))
				}
			}
		}
		req.Descriptors = append(req.Descriptors, d)
	}
	return req
}

// describe writes every field that the service sets.
func describe(resp *rls.RateLimitResponse) string {
	var statuses []string
	for _, s := range resp.Statuses {
		text := strings.ToLower(strings.TrimSuffix(s.Code.String(), "_LIMIT"))
		if l := s.CurrentLimit; l != nil {
			text += fmt.Sprintf(" %d of %d/%s", s.LimitRemaining, l.RequestsPerUnit, strings.ToLower(l.Unit.String()))
			if l.UnitMultiplier != nil {
				text += fmt.Sprint("/", l.UnitMultiplier.Value)
			}
			text = strings.TrimSpace(fmt.Sprintf("%s %v %s", text, s.DurationUntilReset.AsDuration(), l.Name))
		} else if s.LimitRemaining > 0 {
			text += fmt.Sprint(" ", s.LimitRemaining)
		}
		statuses = append(statuses, text)
	}
	return strings.TrimSuffix(resp.OverallCode.String(), "_LIMIT") + ": " + strings.Join(statuses, "; ")
}
