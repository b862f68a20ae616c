//go:build integration

package sharedlimit

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/engine/fleet"
	"github.com/weir/weir/internal/redistest"
	"github.com/weir/weir/server/httplimit"
	"github.com/weir/weir/server/rules"
)

var even, skewed = [3]int{34, 33, 33}, [3]int{90, 5, 5}

func (c *cast) checkAccuracy(percent [3]int) {
	var runs map[string]run
	c.undisturbed(func() { runs = c.load(percent, func() { time.Sleep(4 * time.Second) }) })
	for limit, algorithm := range busyLimits {
		r := runs[limit]
		got, exact, bound := r.admitted(), r.exact(c.t, algorithm), r.bound(algorithm)
		c.t.Logf("%v, %s: admitted %d of %d; one limiter %d, the bound %d", percent, limit, got, len(r), exact, bound)
		if got*100 < exact*95 || got > bound {
			c.t.Errorf("%v, %s: admitted %d, want from 95%% of %d to %d", percent, limit, got, exact, bound)
		}
	}
}

func (c *cast) checkLogins() {
	c.t.Helper()
	for _, limit := range []string{"login-bucket", "login-log", "login-window"} {
		var got int
		if c.undisturbed(func() { got = c.race(limit, c.newKey()) }); got != 5 {
			c.t.Errorf("%s admitted %d of 5", limit, got)
		}
	}
}

func TestIntegrationThreeDaemons(t *testing.T) {
	c := startCast(t, "redis://"+redistest.Start(t).Addr)
	c.checkAccuracy(even)
	c.checkAccuracy(skewed)
	for range 5 {
		c.checkLogins()
	}

	var before, after, reset int
	c.undisturbed(func() {
		key := c.newKey()
		reload := func(logins int) {
			c.writeRules(logins)
			for _, d := range c.daemons {
				if status, body := c.post(d.Admin, "/v1/reload"); status != http.StatusOK {
					t.Fatalf("reload: %d %s", status, body)
				}
			}
		}
		reload(5)
		before = c.race("login-bucket", key)
		reload(12)
		after = c.race("login-bucket", key)
		c.post(c.daemons[0].Admin, "/v1/reset?limit=login-bucket&key="+key)
		time.Sleep(time.Second) // the other nodes remember their denials
		reset = c.race("login-bucket", key)
	})
	if before != 5 || after != 7 || reset != 12 {
		t.Errorf("admitted %d at 5, %d more at 12, and %d after a reset", before, after, reset)
	}

	for _, d := range c.daemons {
		if status := d.Stop(); status != 0 {
			t.Errorf("exit status %d", status)
		}
	}
}

func TestIntegrationThreeDaemonsOnACluster(t *testing.T) {
	servers := redistest.StartCluster(t)
	c := startCast(t, "redis://"+servers[0].Addr+"?addr="+servers[1].Addr+"&addr="+servers[2].Addr)
	c.checkAccuracy(skewed)
	for _, s := range servers {
		s.Await("OK", "script", "flush")
	}
	for range 3 {
		c.checkLogins()
	}
}

func TestIntegrationThreeDaemonsLoseRedis(t *testing.T) {
	server := redistest.Start(t)
	c := startCast(t, "redis://"+server.Addr)
	outage := func(begin, end func()) func() {
		return func() {
			begin()
			c.awaitDegraded(3)
			time.Sleep(1500 * time.Millisecond) // longer than it takes Redis's bucket to refill
			end()
			c.awaitDegraded(0)
		}
	}
	for _, fault := range []struct {
		name            string
		inflict         func()
		outages, losses int
	}{
		{"scripts flushed", func() { server.Await("OK", "script", "flush") }, 0, 0},
		{"data flushed", func() { server.Await("OK", "flushall") }, 0, 1},
		{"paused", outage(server.Pause, server.Resume), 1, 0},
		{"killed and restarted empty", outage(server.Kill, server.Restart), 1, 1},
	} {
		c.awaitDegraded(0)
		before := c.metric("weir_shared_outages_total")
		runs := c.load(even, func() {
			time.Sleep(1200 * time.Millisecond)
			fault.inflict()
			time.Sleep(1200 * time.Millisecond)
		})
		// The metric counts each node's outages, and with them any that a busy machine added.
		outages := max(fault.outages, c.metric("weir_shared_outages_total")-before-2*fault.outages)
		for limit, algorithm := range busyLimits {
			r := runs[limit]
			bound := r.bound(algorithm) + (outages+fault.losses)*(rate+2) // three shares, rounded up
			if limit != "bucket" {
				bound += outages * (rate + 2) // an outage has two ends, each in a window
			}
			got, exact := r.admitted(), r.exact(t, algorithm)
			t.Logf("%s, %s: admitted %d; one limiter %d, the bound %d; slowest answer %v", fault.name, limit, got, exact, bound, r.slowest())
			if got > bound || got < exact*2/3 || r.slowest() > 2500*time.Millisecond {
				t.Errorf("%s, %s: too many admissions, too few, or a hang", fault.name, limit)
			}
		}
		c.checkLogins()
	}
	for _, d := range c.daemons {
		log, outages := d.Log(), int(d.Metric("weir_shared_outages_total", `limit="bucket"`))
		if strings.Count(log, "Redis is unavailable") != outages || strings.Count(log, "\n") > 1+2*outages {
			t.Errorf("%d outages were logged as:\n%s", outages, log)
		}
	}
}

// A request that one shared limit denies must not stay charged to another.
func TestIntegrationMiddleware(t *testing.T) {
	server := redistest.Start(t)
	config, err := rules.Parse("rules.yaml", []byte(`
nodes: 2
limits:
  all:   {rate: 10/365days, shared: true}
  login: {rate: 2/15min, algorithm: sliding-log, shared: true}
rules:
  - {path: /*, limit: all, key: ip}
  - {path: /login, limit: login, key: ip}
`))
	if err != nil {
		t.Fatal(err)
	}
	var sets []*rules.Set
	var handlers []http.Handler
	for range 2 {
		set, err := rules.New(config, WithClient(server.Client(), fleet.WithTimeout(30*time.Second)))
		if err != nil {
			t.Fatal(err)
		}
		defer set.Close()
		sets, handlers = append(sets, set), append(handlers, httplimit.New(set)(http.NotFoundHandler()))
	}
	admitted := func(path string, calls int) (n int) {
		for i := range calls {
			w := httptest.NewRecorder()
			if handlers[i%2].ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil)); w.Code != http.StatusTooManyRequests {
				n++
			}
		}
		return n
	}
	if logins, others := admitted("/login", 2000), admitted("/other", 12); logins != 2 || others != 8 {
		t.Errorf("admitted %d logins and %d other requests, want 2 and 8", logins, others)
	}
	if stats, _ := Stats(sets[0].Limiter("all")); stats.RedisCalls > 100 {
		t.Errorf("refused logins cost the other limit %d calls to Redis", stats.RedisCalls)
	}
}
