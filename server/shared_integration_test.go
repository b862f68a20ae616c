//go:build integration

package server

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/clock"
	"github.com/weir/weir/internal/redistest"
)

// A testFleet starts daemons on one Redis and one manual clock.
type testFleet struct {
	*testing.T
	servers []*redistest.Server
	clock   *clock.Manual
}

func onOneServer(t *testing.T) *testFleet {
	return &testFleet{t, []*redistest.Server{redistest.Start(t)}, clock.NewManual(epoch)}
}

func onServerAndCluster(t *testing.T, test func(*testFleet)) {
	t.Run("one server", func(t *testing.T) { test(onOneServer(t)) })
	t.Run("Cluster", func(t *testing.T) { test(&testFleet{t, redistest.StartCluster(t), clock.NewManual(epoch)}) })
}

func (f *testFleet) rules(nodes int) string {
	return fmt.Sprintf(`
redis: redis://%s
nodes: %d
redis_timeout: 10s
limits:
  default: {rate: 1000/month, shared: true}
  bucket:  {rate: 200/200h, algorithm: token-bucket, shared: true}
  counter: {rate: 1000/d, algorithm: sliding-counter, shared: true}
  log:     {rate: 1000/d, algorithm: sliding-log, shared: true, ban: 1h}
  places:  {concurrent: 10, shared: true}
  local:   {rate: 1000/d}
`, f.servers[0].Addr, nodes)
}

// config returns a daemon's, which serves again to restart it. A bound of 0 is the default.
func (f *testFleet) config(maxReservations int) Config {
	cfg := configFor(f, f.rules(2))
	cfg.Clock, cfg.MaxReservations = f.clock, maxReservations
	return cfg
}

// records counts those of reservations in Redis.
func (f *testFleet) records() (n int) {
	for _, s := range f.servers {
		client := s.Client()
		n += len(client.Keys(f.Context(), "weir:{*}:"+strings.Repeat("?", 18)).Val())
		_ = client.Close()
	}
	return n
}

// setFull makes Redis refuse writes, which is an outage that keeps its data, or take them again.
func (f *testFleet) setFull(full bool) {
	for _, s := range f.servers {
		s.Await("OK", "config", "set", "maxmemory", map[bool]string{true: "1", false: "0"}[full])
	}
}

// advanceUntil moves the clock on, a sweep of the nodes at a time.
func (f *testFleet) advanceUntil(what string, done func() bool) {
	f.Helper()
	eventually(f, what, func() bool {
		f.clock.Advance(250 * time.Millisecond)
		return done()
	})
}

func (d *daemon) reserve(query string) (id string) {
	d.t.Helper()
	return d.do("POST /v1/reserve?" + query).want(200).decision().ID
}
