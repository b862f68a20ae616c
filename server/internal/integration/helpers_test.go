//go:build unix && (integration || soak)

package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/internal/testproc"
)

func TestMain(m *testing.M) { testproc.Main(m) }

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writeFile replaces path in one step, so that no reload reads half of it.
func writeFile(t testing.TB, path, text string) string {
	t.Helper()
	check(t, os.WriteFile(path+".new", []byte(text), 0o600))
	check(t, os.Rename(path+".new", path))
	return path
}

func rulesFile(t testing.TB, text string) string {
	t.Helper()
	return writeFile(t, filepath.Join(t.TempDir(), "weir.yaml"), text)
}

type response struct {
	status int
	header http.Header
	body   []byte
}

// roundTrip uses no http.Client, which would follow redirects.
func roundTrip(transport *http.Transport, req *http.Request) (response, error) {
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return response{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return response{resp.StatusCode, resp.Header, body}, err
}

// answer is the union of the decision routes' JSON.
type answer struct {
	Status     int `json:"-"`
	Allowed    bool
	Remaining  int64
	ID         string
	Settled    bool
	Error      string
	Message    string
	RetryAfter int
	Limit      string
	Results    []struct{ Allowed bool }
}

// api calls one daemon's decision routes.
type api struct {
	addr      string
	transport *http.Transport
}

func newAPI(t testing.TB, d *testproc.Daemon) api {
	transport := &http.Transport{MaxIdleConnsPerHost: 32, ResponseHeaderTimeout: testproc.Patience}
	t.Cleanup(transport.CloseIdleConnections)
	return api{d.Addr, transport}
}

// post posts to /v1/route. net/http never repeats a POST that it has sent, so
// no retry hides a failure or doubles a charge.
func (c api) post(route, body string, header http.Header) (response, error) {
	req, err := http.NewRequest(http.MethodPost, "http://"+c.addr+"/v1/"+route, strings.NewReader(body))
	if err != nil {
		return response{}, err
	}
	maps.Copy(req.Header, header)
	return roundTrip(c.transport, req)
}

func (c api) call(route, body string) (answer, error) {
	resp, err := c.post(route, body, nil)
	if err != nil {
		return answer{}, err
	}
	a := answer{Status: resp.status}
	return a, json.Unmarshal(resp.body, &a)
}

// decide is call for a request that must be allowed or denied.
func (c api) decide(route, body string) (answer, error) {
	a, err := c.call(route, body)
	if err == nil && a.Status != http.StatusOK && (a.Status != http.StatusTooManyRequests || a.Limit == "") {
		err = fmt.Errorf("%s: status %d: %s", route, a.Status, a.Message)
	}
	return a, err
}

func (c api) expect(t testing.TB, status int, route string) answer {
	t.Helper()
	a := must(c.call(route, ""))(t)
	if a.Status != status {
		t.Fatalf("%s: got %+v, want status %d", route, a, status)
	}
	return a
}

// auth asks about a request as a proxy would.
func (c api) auth(target, client string) (response, error) {
	return c.post("auth/caddy", "", http.Header{"X-Forwarded-Method": {"GET"}, "X-Forwarded-Uri": {target}, "X-Forwarded-For": {client}})
}

// batchOf is a batch that takes 1 from each of n numbered keys.
func batchOf(limit string, first, n int) string {
	body := []byte(`{"requests":[`)
	for i := range n {
		body = fmt.Appendf(body, `{"limit":"%s","key":"k%d"},`, limit, first+i)
	}
	return string(body[:len(body)-1]) + "]}"
}

// load is some goroutines that each repeat a step until it fails or they are stopped.
type load struct {
	steps   atomic.Int64 // that succeeded
	stopped atomic.Bool
	workers sync.WaitGroup
	errs    []error
}

func startLoad(t testing.TB, workers int, step func(worker int) error) *load {
	l := &load{errs: make([]error, workers)}
	for w := range workers {
		l.workers.Go(func() {
			for !l.stopped.Load() {
				if l.errs[w] = step(w); l.errs[w] != nil {
					return
				}
				l.steps.Add(1)
			}
		})
	}
	t.Cleanup(func() { _ = l.stop() })
	return l
}

// stop returns the errors that ended workers.
func (l *load) stop() error {
	l.stopped.Store(true)
	l.workers.Wait()
	return errors.Join(l.errs...)
}

// wantLevel checks that samples stop rising: the peak of their second half is
// within a quarter, and slack, of the peak of the first.
func wantLevel(t *testing.T, what string, samples []float64, slack float64) {
	t.Helper()
	early, late := slices.Max(samples[:len(samples)/2]), slices.Max(samples[len(samples)/2:])
	t.Logf("%s: peak %.0f in the first half, %.0f in the second", what, early, late)
	if late > 1.25*early+slack {
		t.Errorf("%s went on rising: %.0f", what, samples)
	}
}

func residentMiB(d *testproc.Daemon) float64 {
	return d.Metric("process_resident_memory_bytes") / (1 << 20)
}
