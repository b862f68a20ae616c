//go:build unix && soak

package integration

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testproc"
	"github.com/weir/weir/server/admin"
)

var soakFor = flag.Duration("soak", 5*time.Minute, "how long TestSoak keeps up its load")

func TestSoak(t *testing.T) {
	file := rulesFile(t, soakRules(0))
	d := testproc.Serve(t, "--config", file, "--watch", "--snapshot-interval", "1s", "--max-keys", "50000")
	c, operator := newAPI(t, d), admin.Client{Addr: d.Admin}
	idleGoroutines := d.Metric("go_goroutines")

	began := time.Now()
	mix := newMix(c)
	loads := map[string]*load{
		"decisions":   startLoad(t, len(mix.rngs), mix.step),
		"bad clients": startLoad(t, len(badClients)*4, func(w int) error { return badClients[w%len(badClients)](d.Addr) }),
		"admin calls": startLoad(t, 1, func(int) error { return operate(t, operator) }),
	}

	// The first fifth warms up: tables, pools and the heap reach their working size.
	var goroutines, resident, heapGoal []float64
	for n := 1; time.Since(began) < *soakFor; n++ {
		writeFile(t, file, soakRules(n))
		switch n % 20 {
		case 0:
			time.Sleep(500 * time.Millisecond) // still for long enough that --watch acts
		case 10:
			must(operator.Reload(t.Context()))(t)
		default:
			d.Signal(syscall.SIGHUP)
		}
		time.Sleep(50 * time.Millisecond)
		if n%5 == 0 && time.Since(began) > *soakFor/5 {
			goroutines = append(goroutines, d.Metric("go_goroutines"))
			resident = append(resident, residentMiB(d))
			heapGoal = append(heapGoal, d.Metric("go_memstats_next_gc_bytes")/(1<<20))
		}
	}
	if len(resident) < 4 {
		t.Fatalf("%v is too short to show growth", *soakFor)
	}

	if err := loads["decisions"].stop(); err == nil {
		mix.wantWithinBounds(t, time.Since(began))
	}
	for _, l := range loads {
		l.stopped.Store(true)
	}
	for name, l := range loads {
		if err := l.stop(); err != nil || l.steps.Load() == 0 {
			t.Errorf("%s: %v", name, err)
		}
		t.Logf("%s: %d", name, l.steps.Load())
	}
	t.Logf("reloads: %.0f; snapshots: %.0f; evictions: %.0f",
		d.Metric("weir_reloads_total"), d.Metric("weir_snapshots_total"), d.Metric("weir_evictions_total"))
	wantLevel(t, "goroutines", goroutines, 10)
	wantLevel(t, "resident MiB", resident, 8)
	wantLevel(t, "heap goal MiB", heapGoal, 4)
	if failures := d.Metric("weir_panics_total") + d.Metric("weir_reloads_total", `result="error"`) +
		d.Metric("weir_snapshots_total", `result="error"`); failures != 0 || strings.Contains(d.Log(), "level=ERROR") {
		t.Errorf("the daemon counts %v failures, or logged one", failures)
	}

	c.transport.CloseIdleConnections()
	d.Await("connections to close", func() bool { return d.Metric("weir_connections", `listener="decision"`) == 0 })
	d.Await("reservations to expire", func() bool { return d.Metric("weir_reservations") == 0 })
	d.Await(fmt.Sprint("goroutines to fall back to ", idleGoroutines), func() bool {
		time.Sleep(200 * time.Millisecond)
		return d.Metric("go_goroutines") <= idleGoroutines+4
	})
	if status := d.Stop(); status != 0 {
		t.Errorf("the exit status is %d", status)
	}
}

// operate does what an operator and a dashboard would, away from the bounded limits.
func operate(t *testing.T, c admin.Client) error {
	time.Sleep(100 * time.Millisecond)
	ctx := t.Context()
	_, top := c.Top(ctx, "", 20, false)
	_, bans := c.Bans(ctx, "", 20)
	_, inspect := c.Inspect(ctx, "", "k1")
	_, ban := c.Ban(ctx, "churn", "key=k1", time.Second)
	_, unban := c.Unban(ctx, "churn", "key=k1")
	_, reset := c.Reset(ctx, "churn", "key=k2")
	return errors.Join(top, bans, inspect, ban, unban, reset)
}
