//go:build unix && integration

package integration

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testproc"
)

// edition returns rules in which the limit marker has a rate of n. From one to
// the next, rules swap places and edited changes its rate.
func edition(n int) string {
	rules := []string{"{path: /a, limit: edited, key: ip}", "{path: /b, limit: marker, key: ip}"}
	return slowLimits + fmt.Sprintf("  marker: {rate: %d/s}\n  edited: {rate: %d/366days}\nrules: [%s, %s]\n",
		n, editedRate(n), rules[n%2], rules[1-n%2])
}

func editedRate(n int) int64 { return 1e9 + int64(n) }

func TestIntegrationReloadUnderLoad(t *testing.T) {
	t.Run("SIGHUP", func(t *testing.T) {
		testReloads(t, 50, func(d *testproc.Daemon) { d.Signal(syscall.SIGHUP) })
	})
	t.Run("watch", func(t *testing.T) {
		testReloads(t, 5, func(*testproc.Daemon) {}, "--watch")
	})
}

func testReloads(t *testing.T, editions int, prompt func(*testproc.Daemon), args ...string) {
	file := rulesFile(t, edition(1))
	d := testproc.Serve(t, append(args, "--config", file)...)
	c := newAPI(t, d)
	offend(t, d)
	id := c.expect(t, http.StatusOK, "reserve?limit=scarce&key=held&cost=5").ID

	takes := c.startTally(t, 2)
	edits := startLoad(t, 2, func(int) error {
		_, err := c.decide("take?limit=edited&key=all", "")
		return err
	})
	auths := startLoad(t, 2, func(int) error {
		resp, err := c.auth("/a", "203.0.113.7")
		if err == nil && (resp.status != http.StatusOK || !strings.HasPrefix(resp.header.Get("RateLimit"), `"edited"`)) {
			err = fmt.Errorf("/v1/auth answered %d %v", resp.status, resp.header)
		}
		return err
	})

	running := func(n int) bool {
		return c.expect(t, http.StatusOK, "peek?limit=marker&key=k").Remaining == int64(n)
	}
	for n := 2; n <= editions; n++ {
		writeFile(t, file, edition(n))
		prompt(d)
		d.Await(fmt.Sprint("edition ", n), func() bool { return running(n) })
	}
	for text, cause := range map[string]string{"limits: {tally: {rate: 5/fortnight}}": "fortnight", slowLimits: "no rule is left"} {
		writeFile(t, file, text)
		prompt(d)
		d.Await("the log to say "+cause, func() bool { return strings.Contains(d.Log(), cause) })
		d.Await("the metric to say so", func() bool { return d.Metric("weir_reload_failing") == 1 })
		if !running(editions) {
			t.Errorf("%q was not refused", text)
		}
	}

	for _, l := range []*load{takes, edits, auths} {
		if check(t, l.stop()); l.steps.Load() == 0 {
			t.Error("a load made no call")
		}
	}
	if got := c.tally(t); got != takes.steps.Load() {
		t.Errorf("%d calls are charged, and %d were made", got, takes.steps.Load())
	}
	if got := editedRate(editions) - c.expect(t, http.StatusOK, "peek?limit=edited&key=all").Remaining; got != edits.steps.Load() {
		t.Errorf("%d calls are charged to the edited limit, and %d were made", got, edits.steps.Load())
	}
	if got := d.Metric("weir_rule_decisions_total", `limit="edited"`, `outcome="allowed"`); got != float64(auths.steps.Load()) {
		t.Errorf("the rule counts %v requests, and %d were made", got, auths.steps.Load())
	}
	c.wantOffendersDenied(t)
	c.expect(t, http.StatusOK, "settle?cost=0&id="+id)
	c.expect(t, http.StatusOK, "take?limit=scarce&key=held&cost=5")
}
