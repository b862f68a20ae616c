//go:build unix && integration

package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

// wantLoginsDenied has a client that has spent its logins go on trying, while
// some others repeat a request as fast as they can.
func (r *rig) wantLoginsDenied(t *testing.T, others int, line string) {
	spent, crowd := r.newClient(t, r.addr), r.newClient(t, r.addr)
	spent.exhaust("POST /login")
	spent.transport.MaxIdleConnsPerHost, crowd.transport.MaxIdleConnsPerHost = others, others

	var mu sync.Mutex
	statuses, tries := map[int]int{}, 0
	const guessers = 16
	clients := startLoad(t, others+guessers, func(worker int) error {
		if worker >= guessers {
			_, _ = roundTrip(crowd.transport, crowd.request(line, nil)) // any answer will do, or none
			return nil
		}
		resp, _ := roundTrip(spent.transport, spent.request("POST /login", nil))
		mu.Lock()
		defer mu.Unlock()
		statuses[resp.status]++
		tries++
		return nil
	})
	time.Sleep(3 * time.Second)
	check(t, clients.stop())
	t.Logf("%d requests; the logins' statuses: %v", clients.steps.Load(), statuses)
	if passed := statuses[http.StatusOK]; passed > 0 || tries == statuses[0] {
		t.Errorf("a spent login passed %d times in %d", passed, tries)
	}
}

func TestIntegrationProxiesUnderLoad(t *testing.T) {
	for _, p := range proxies[:2] {
		t.Run(p.name+"/past the connection cap", func(t *testing.T) {
			r := startRig(t, p, unedited, "--max-conns", "100")
			r.wantLoginsDenied(t, 1000, "GET /api/a")
			t.Logf("%v connections were refused", r.weir.Metric("weir_connections_refused_total"))
		})
		t.Run(p.name+"/a crowd", func(t *testing.T) {
			startRig(t, p, unedited).wantLoginsDenied(t, 1000, "GET /about")
		})
		t.Run(p.name+"/odd paths against many rules", func(t *testing.T) {
			r := startRig(t, p, unedited)
			var rules strings.Builder
			for i := range 9990 {
				fmt.Fprintf(&rules, "  - {path: /p%d/*, limit: whole-api, key: path}\n", i)
			}
			r.editRules(t, "\nrules:\n", "\nrules:\n"+rules.String())
			r.wantLoginsDenied(t, 1000, `GET /x/..;/%2e%2e//a%2fb\c/`+strings.Repeat("a", 600))
		})
	}
}
