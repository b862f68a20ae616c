//go:build unix && integration

package integration

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testproc"
)

func TestIntegrationSIGTERM(t *testing.T) {
	args, _ := stateful(t, "1h") // so only the last snapshot can save anything
	d := testproc.Serve(t, args...)
	c := newAPI(t, d)
	offend(t, d)
	id := c.expect(t, http.StatusOK, "reserve?limit=scarce&key=held&cost=5").ID

	var answered int64
	for range 10 {
		finish := beginTally(t, d)
		load := c.startTally(t, 8)
		d.Await("load", func() bool { return load.steps.Load() > 500 })
		d.Signal(syscall.SIGTERM)
		load.workers.Wait() // each ends when it is turned away
		finish()
		if status := d.Wait(); status != 0 {
			t.Fatalf("the exit status is %d", status)
		}
		answered += load.steps.Load() + 1

		d = testproc.Serve(t, args...)
		c = newAPI(t, d)
		// More would be calls charged but not answered; fewer, calls forgotten.
		if got := c.tally(t); got != answered {
			t.Fatalf("%d calls are charged, and %d were answered", got, answered)
		}
		c.wantOffendersDenied(t)
	}

	c.expect(t, http.StatusTooManyRequests, "take?limit=scarce&key=held")
	if !c.expect(t, http.StatusOK, "settle?cost=2&id="+id).Settled {
		t.Error("the reservation was already settled")
	}
	if got := c.expect(t, http.StatusOK, "peek?limit=scarce&key=held").Remaining; got != 3 {
		t.Errorf("%d remain after settling, want 3", got)
	}
}

// beginTally leaves a call in flight: the daemon has asked for its body.
func beginTally(t *testing.T, d *testproc.Daemon) (finish func()) {
	conn := must(net.Dial("tcp", d.Addr))(t)
	check(t, conn.SetDeadline(time.Now().Add(testproc.Patience)))
	reader := bufio.NewReader(conn)
	exchange := func(text string, want int) {
		must(fmt.Fprint(conn, text))(t)
		resp, err := http.ReadResponse(reader, nil)
		if err != nil || resp.StatusCode != want {
			t.Fatalf("the call in flight got %v, %v; want status %d", resp, err, want)
		}
		resp.Body.Close()
	}
	const body = "cost=1"
	exchange(fmt.Sprintf("POST /v1/%s HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"+
		"Content-Type: application/x-www-form-urlencoded\r\nContent-Length: %d\r\n\r\n", takeTally, len(body)), http.StatusContinue)
	return func() {
		defer conn.Close()
		exchange(body, http.StatusOK)
	}
}

func TestIntegrationSIGKILL(t *testing.T) {
	const (
		kills    = 50
		workers  = 2
		interval = 40 * time.Millisecond
	)
	rng := rand.New(rand.NewPCG(5, 50))
	pause := func(most time.Duration) { time.Sleep(time.Duration(rng.Int64N(int64(most)))) }
	args, state := stateful(t, interval.String())
	saving := func() bool { _, err := os.Stat(state + ".tmp"); return err == nil }

	d := testproc.Serve(t, args...)
	c := newAPI(t, d)
	offend(t, d)
	c.fill(t, 100_000)

	midSnapshot := 0
	for kill := range kills {
		base := c.tally(t)
		load := c.startTally(t, workers)
		d.Await("load", func() bool { return load.steps.Load() > 0 })
		// All that was answered before the last finished snapshot began must survive.
		least := base + load.steps.Load()
		awaitSnapshot(d, "ok")
		if kill%2 == 0 {
			pause(2 * interval)
		} else {
			for deadline := time.Now().Add(time.Second); !saving() && time.Now().Before(deadline); {
				pause(100 * time.Microsecond)
			}
			pause(2 * time.Millisecond)
		}
		d.Kill()
		load.workers.Wait()
		most := base + load.steps.Load() + workers // each may have lost one answer
		if saving() {
			midSnapshot++
		}

		if kill%5 == 0 { // and once more while it starts
			starting := testproc.Start(t, testproc.ServeCommand(t, args...))
			pause(interval)
			starting.Kill()
		}

		d = testproc.Serve(t, args...)
		c = newAPI(t, d)
		if got := c.tally(t); got < least || got > most {
			t.Fatalf("after kill %d, %d calls are charged; want %d to %d", kill, got, least, most)
		}
		c.wantOffendersDenied(t)
		if keys := d.Metric("weir_tracked_keys", `limit="scarce"`); keys != 100_001 {
			t.Fatalf("after kill %d, %v keys are left", kill, keys)
		}
	}

	t.Logf("%d of %d kills fell within a snapshot", midSnapshot, kills)
	if midSnapshot == 0 {
		t.Error("no kill fell within a snapshot")
	}
	wantExit(t, d, 0)
	if got := must(filepath.Glob(state + "*"))(t); !slices.Equal(got, []string{state, state + ".lock"}) {
		t.Errorf("the crashes left %q", got)
	}
}

// With no prompting, what is older than the interval is on disk.
func TestIntegrationSIGKILLLosesOneInterval(t *testing.T) {
	const interval, slack = 500 * time.Millisecond, 2 * time.Second
	args, _ := stateful(t, interval.String())
	d := testproc.Serve(t, args...)
	time.Sleep(interval + interval/5) // past the first snapshot
	offend(t, d)
	time.Sleep(interval + slack)
	d.Kill()
	newAPI(t, testproc.Serve(t, args...)).wantOffendersDenied(t)
}

// The unit's ExecStart keeps its state in the folder that systemd would give it.
func TestIntegrationUnitKeepsState(t *testing.T) {
	rules, stateDir := rulesFile(t, slowLimits), t.TempDir()
	unit := shipped(t, "weir.service", "/usr/local/bin/weir", testproc.Binary(t), "/etc/weir/weir.yaml", rules)
	_, execStart, _ := strings.Cut(unit, "\nExecStart=")
	execStart, _, _ = strings.Cut(execStart, "\n")
	// The default state file is named after the address, which must therefore stay.
	args := strings.Fields(execStart + " --listen " + testproc.FreeAddr(t))[2:]
	start := func() *testproc.Daemon {
		cmd := testproc.ServeCommand(t, args...)
		cmd.Env = []string{"STATE_DIRECTORY=" + stateDir}
		return testproc.StartDaemon(t, cmd)
	}
	d := start()
	offend(t, d)
	wantExit(t, d, 0)
	newAPI(t, start()).wantOffendersDenied(t)
}
