//go:build unix && integration

package integration

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/redistest"
)

// The proxies let a request pass if the daemon is slow to answer, so Redis must never make it slow.
func TestIntegrationProxiesPassNoSpentLoginWhileRedisIsSlow(t *testing.T) {
	for _, p := range proxies[:2] {
		t.Run(p.name, func(t *testing.T) {
			relay := redistest.StartRelay(t, redistest.Start(t).Addr, 0)
			r := startRig(t, p, strings.Clone)
			r.editRules(t, "limits:", "redis: redis://"+relay.Addr+"\nnodes: 3\nlimits:")
			// With no ban, which would refuse the key without Redis.
			r.editRules(t, "ban: 1h}", "shared: true}")
			degraded := func() bool { return r.weir.Metric("weir_shared_degraded") > 0 }
			for _, fault := range []func(){func() { relay.SetRoundTrip(220 * time.Millisecond) }, relay.Freeze} {
				c := r.newClient(t, r.addr)
				c.exhaust("POST /login")
				time.Sleep(1200 * time.Millisecond) // the daemon repeats a denial for a second without asking Redis
				fault()
				var sent, passed atomic.Int64
				var wg sync.WaitGroup
				for end, i := time.Now().Add(2*time.Second), 0; i < 8; i++ {
					wg.Go(func() {
						for ; time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
							if sent.Add(1); c.send("POST /login", nil).status != http.StatusTooManyRequests {
								passed.Add(1)
							}
						}
					})
				}
				wg.Wait()
				if t.Logf("%d of %d passed", passed.Load(), sent.Load()); passed.Load() > 0 {
					t.Error("a spent login passed")
				}
				r.weir.Await("an outage", degraded)
				if rows := must(r.admin().Inspect(t.Context(), "login", "ip="+c.ip))(t); len(rows) != 1 || !rows[0].Degraded {
					t.Errorf("inspect does not say that Redis is away: %+v", rows)
				}
				relay.SetRoundTrip(0)
				relay.Thaw()
				r.weir.Await("its end", func() bool { return !degraded() })
			}
		})
	}
}
