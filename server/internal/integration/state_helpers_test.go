//go:build unix && integration

package integration

import (
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/weir/weir/internal/testproc"
	"github.com/weir/weir/server/admin"
)

// Nothing in these limits comes back during a test, so tally counts exactly.
const slowLimits = `
limits:
  tally: {rate: 1000000000/366days}
  scarce: {rate: 5/day, burst: 5}
`

const takeTally = "take?limit=tally&key=all"

// tally returns how often takeTally has been charged.
func (c api) tally(t *testing.T) int64 {
	t.Helper()
	return 1e9 - c.expect(t, http.StatusOK, "peek?limit=tally&key=all").Remaining
}

// startTally keeps calling takeTally. Its steps are the calls that were answered.
func (c api) startTally(t *testing.T, workers int) *load {
	return startLoad(t, workers, func(int) error {
		_, err := c.decide(takeTally, "")
		return err
	})
}

// fill makes a snapshot larger and slower.
func (c api) fill(t *testing.T, keys int) {
	t.Helper()
	for first := 0; first < keys; first += 1000 {
		must(c.decide("batch", batchOf("scarce", first, 1000)))(t)
	}
}

// offend exhausts one key, and bans another that has used nothing.
func offend(t *testing.T, d *testproc.Daemon) {
	t.Helper()
	newAPI(t, d).expect(t, http.StatusOK, "take?limit=scarce&key=spent&cost=5")
	must(admin.Client{Addr: d.Admin}.Ban(t.Context(), "scarce", "key=banned", time.Hour))(t)
}

func (c api) wantOffendersDenied(t *testing.T) {
	t.Helper()
	c.expect(t, http.StatusTooManyRequests, "take?limit=scarce&key=spent")
	c.expect(t, http.StatusTooManyRequests, "take?limit=scarce&key=banned")
	c.expect(t, http.StatusOK, "peek?limit=scarce&key=innocent&cost=5")
}

// stateful returns the arguments of a daemon with slowLimits, and its state file.
func stateful(t *testing.T, interval string) (args []string, state string) {
	state = filepath.Join(t.TempDir(), "folder", "state")
	return []string{"--config", rulesFile(t, slowLimits), "--state", state, "--snapshot-interval", interval}, state
}

// awaitSnapshot returns once a snapshot that began after the call has had that result.
func awaitSnapshot(d *testproc.Daemon, result string) {
	count := func() float64 { return d.Metric("weir_snapshots_total", `result="`+result+`"`) }
	before := count()
	d.Await("a snapshot's result to be "+result, func() bool { return count() >= before+2 })
}

func wantExit(t *testing.T, d *testproc.Daemon, want int) {
	t.Helper()
	if status := d.Stop(); status != want {
		t.Fatalf("the exit status is %d, want %d", status, want)
	}
}
