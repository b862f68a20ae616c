//go:build unix && integration

package integration

import (
	"bytes"
	"net/http"
	"strconv"
	"testing"

	"github.com/weir/weir/internal/testproc"
)

func TestIntegrationKeyFlood(t *testing.T) {
	const keys, maxKeys, batch = 20_000_000, 1_000_000, 1000
	args, _ := stateful(t, "2s")
	d := testproc.Serve(t, append(args, "--max-keys", strconv.Itoa(maxKeys))...)
	c := newAPI(t, d)
	offend(t, d)

	var resident []float64
	for sent := 0; sent < keys; {
		resp := must(c.post("batch", batchOf("scarce", sent, batch), nil))(t)
		if allowed := bytes.Count(resp.body, []byte(`"allowed":true`)); allowed != batch {
			t.Fatalf("after %d keys, %d of a batch were allowed: %.200s", sent, allowed, resp.body)
		}
		if sent += batch; sent%(maxKeys/2) != 0 {
			continue
		}
		resident = append(resident, residentMiB(d))
		if tracked := d.Metric("weir_tracked_keys", `limit="scarce"`); tracked > maxKeys {
			t.Fatalf("after %d keys, %v are tracked", sent, tracked)
		}
		c.wantOffendersDenied(t)
	}

	t.Logf("the daemon used %.1f s of CPU", d.Metric("process_cpu_seconds_total"))
	// Were every key kept, the second half would add 160 MB or more.
	wantLevel(t, "resident MiB", resident, 16)
	if evicted := d.Metric("weir_evictions_total", `limit="scarce"`); evicted < keys-maxKeys {
		t.Errorf("%v evictions are counted", evicted)
	}
	// At the cap, a new key is still limited.
	c.expect(t, http.StatusOK, "take?limit=scarce&key=late&cost=5")
	c.expect(t, http.StatusTooManyRequests, "take?limit=scarce&key=late")
}
