package bench

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/server"
	"github.com/weir/weir/server/rules"
)

// startDaemon serves a limit that hardly refills.
func startDaemon(t *testing.T, listen, token string) *server.Server {
	t.Helper()
	return startWith(t, server.Config{Listen: listen, Token: token})
}

func startWith(t *testing.T, c server.Config) *server.Server {
	t.Helper()
	c.Rules = &rules.Config{Limits: map[string]rules.Limit{
		"default": {Rate: "5/day", Algorithm: "token-bucket"}, "brief": {Rate: "7/250ms"}, "free": {Rate: "unlimited"},
	}}
	c.RESP, c.Admin, c.StateFile, c.Logger = "127.0.0.1:0", server.Off, server.Off, slog.New(slog.DiscardHandler)
	daemon, err := server.New(c)
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- daemon.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	return daemon
}

func TestADaemonAdmitsWhatIsPermitted(t *testing.T) {
	for _, listen := range []string{"127.0.0.1:0", "unix:" + filepath.Join(t.TempDir(), "s")} {
		c := quick()
		c.Addr, c.Token = startDaemon(t, listen, "a-token-for-the-test").Addr(), "a-token-for-the-test"
		c.Algorithm, c.Keys, c.Denied = "token-bucket", 4, 0.5
		// The second run would be admitted less if it met the first one's keys.
		for _, c.Batch = range []int{1, 50, 50} {
			if r := mustRun(t, c); r.Admitted != r.Permitted || r.Admitted == 0 || r.Admitted > 10 || r.Rate != 5 || r.PeriodMs != 86_400_000 {
				t.Errorf("%s, batch %d: two open keys with a limit of 5: %+v", listen, c.Batch, r)
			}
		}
	}
}

func TestAPeriodThatTheHeadersCannotState(t *testing.T) {
	c := quick()
	c.Addr, c.Limit, c.Distribution = "http://"+startDaemon(t, "127.0.0.1:0", "").Addr(), "brief", One
	if r := mustRun(t, c); r.Rate != 7 || r.PeriodMs != 0 || r.Admitted > r.Permitted {
		t.Errorf("7 per 250 ms: %+v", r)
	}
}

func TestADaemonInShadowModeIsPermittedEveryCall(t *testing.T) {
	daemon := startWith(t, server.Config{Listen: "127.0.0.1:0", Shadow: true})
	for addr, limit := range map[string]string{daemon.Addr(): "default", "redis://" + daemon.RESPAddr(): "5/day"} {
		c := quick()
		c.Addr, c.Limit, c.Keys, c.Denied = addr, limit, 2, 0.5
		if r := mustRun(t, c); r.Admitted != r.Decisions || r.Permitted != r.Decisions || r.Rate != 0 {
			t.Errorf("%+v", r)
		}
	}
}

func TestADaemonsRefusalsAreErrors(t *testing.T) {
	addr := startDaemon(t, "127.0.0.1:0", "a-token-for-the-test").Addr()
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer other.Close()
	for _, c := range []struct{ addr, token, limit, want string }{
		{addr, "", "", "WEIR_TOKEN"},
		{addr, "a-token-for-the-test", "absent", "404"},
		{addr, "a-token-for-the-test", "free", "unlimited"},
		{other.URL, "", "", "no decision"},
		{"unix:" + filepath.Join(t.TempDir(), "none"), "", "", "no answer"},
	} {
		config := quick()
		config.Addr, config.Token, config.Limit = c.addr, c.token, c.limit
		if _, err := Run(t.Context(), config, nil); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want an error with %q, got %v", c.want, err)
		}
	}
}

// standIn answers as a daemon that admits everything, after calling observe.
func standIn(t *testing.T, observe func(*http.Request)) string {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		observe(r)
		w.Header().Set("X-RateLimit-Limit", "1000")
		w.Header().Set("RateLimit-Policy", `"default";q=1000;w=1`)
		fmt.Fprint(w, `{"allowed":true,"capacity":1000}`)
	}))
	t.Cleanup(s.Close)
	return s.URL
}

func TestEveryKeyHasTheRunsOwnPrefix(t *testing.T) {
	var (
		mu       sync.Mutex
		prefixes = map[string]bool{}
	)
	c := quick()
	c.Addr = standIn(t, func(r *http.Request) {
		key := r.URL.Query().Get("key")
		mu.Lock()
		defer mu.Unlock()
		prefixes[key[:strings.LastIndex(key, "-")+1]] = true
	})
	mustRun(t, c)
	mustRun(t, c)
	if len(prefixes) != 2 || prefixes[""] {
		t.Errorf("two runs used the prefixes %v", prefixes)
	}
}

// One request in flight sees the stall. Only timing from the intended send
// charges it to the many that were due meanwhile.
func TestAFixedRateCountsQueueing(t *testing.T) {
	var requests atomic.Int64
	c := quick()
	c.Goroutines, c.Rate, c.Duration = 1, 100, time.Second
	c.Addr = standIn(t, func(*http.Request) {
		if requests.Add(1) == 2 { // the first is the peek
			time.Sleep(500 * time.Millisecond)
		}
	})
	r := mustRun(t, c)
	if r.Latency.P90 < int64(300*time.Millisecond) {
		t.Errorf("half the requests were due during a stall of 500 ms, but p90 is %v", time.Duration(r.Latency.P90))
	}
	if r.Decisions+r.FixedRate.Unsent != 100 {
		t.Errorf("of 100 requests, %d were sent and %d were not", r.Decisions, r.FixedRate.Unsent)
	}
}
