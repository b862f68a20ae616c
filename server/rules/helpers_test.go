package rules_test

import (
	"bytes"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/server/rules"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// midnight starts a window of every length that the tests use.
var midnight = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func parse(t testing.TB, text string) *rules.Config {
	t.Helper()
	config, err := rules.Parse("rules.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func read(t testing.TB, file string) string {
	t.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func write(t testing.TB, dir, name, text string) string {
	t.Helper()
	file := filepath.Join(dir, name)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

// fixture is a Set on a manual clock, with counting on and its log kept.
type fixture struct {
	*rules.Set
	t     testing.TB
	clock *clock.Manual
	log   *bytes.Buffer
}

func start(t testing.TB, text string, opts ...rules.Option) *fixture {
	t.Helper()
	f := &fixture{t: t, clock: clock.NewManual(midnight), log: new(bytes.Buffer)}
	opts = append(opts, rules.WithClock(f.clock), rules.WithCounting(), rules.WithLogger(slog.New(slog.NewTextHandler(f.log, nil))))
	var err error
	if f.Set, err = rules.New(parse(t, text), opts...); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return f
}

// request reads "[METHOD] TARGET [PEER]", and headers as "Name: value".
func request(line string, headers ...string) *rules.Request {
	words := strings.Fields(line)
	if words[0] != strings.ToUpper(words[0]) || words[0][0] == '/' {
		words = append([]string{"GET"}, words...)
	}
	words = append(words, "203.0.113.7")
	header := http.Header{}
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		header.Add(name, value)
	}
	peer, _ := rules.ParseAddr(words[2])
	return &rules.Request{Method: words[0], Target: words[1], Peer: peer, Unix: words[2] == "unix", Host: header.Get("Host"), Header: rules.HeaderMap(header)}
}

func (f *fixture) decide(line string, headers ...string) *rules.Verdict {
	v := new(rules.Verdict)
	f.Decide(request(line, headers...), v)
	return v
}

// expect sends the request once for each letter of want: A is allowed, D denied.
func (f *fixture) expect(want, line string, headers ...string) {
	f.t.Helper()
	got := ""
	for range want {
		got += map[bool]string{true: "A", false: "D"}[f.decide(line, headers...).Allowed]
	}
	if got != want {
		f.t.Errorf("%s %q: got %s, want %s", line, headers, got, want)
	}
}

func (f *fixture) reload(text string) {
	f.t.Helper()
	if err := f.Reload(parse(f.t, text)); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) key(limit, text string) rules.Key {
	f.t.Helper()
	found, err := f.Resolve(f.Limiter(limit), text)
	if err != nil || len(found) != 1 {
		f.t.Fatalf("Resolve(%q) = %v, %v; want one key", text, found, err)
	}
	return found[0]
}

func explain(t testing.TB, config *rules.Config, req *rules.Request, opts ...rules.Option) *rules.Explanation {
	t.Helper()
	e, err := config.Explain(req, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// met lists the names of the rules that a request meets.
func met(t testing.TB, config *rules.Config, req *rules.Request) string {
	t.Helper()
	var names []string
	for _, r := range explain(t, config, req).Rules {
		names = append(names, r.Rule)
	}
	return strings.Join(names, " ")
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// allocations counts those of the best run, since the race detector makes pools drop some of what they hold.
func allocations(run func()) float64 {
	least := 1e9
	for range 100 {
		least = min(least, testing.AllocsPerRun(1, run))
	}
	return least
}
