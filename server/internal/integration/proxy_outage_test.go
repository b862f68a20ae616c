//go:build unix && integration

package integration

import (
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testproc"
)

func (r *rig) testDaemonDown(t *testing.T) {
	c := r.newClient(t, r.addr)
	c.exhaust("POST /login")
	wantOutage := func() {
		t.Helper()
		if !r.failsOpen {
			c.expect(http.StatusInternalServerError, "POST /login")
			return
		}
		for _, upload := range uploads(1000) {
			resp := c.send("POST /login?a=b", upload.body(), upload.headers...)
			wantEcho(t, resp, echo("POST /login?a=b", 1000, 0))
			wantNoHeaders(t, resp)
		}
	}

	if r.failsOpen { // Traefik would wait 30 s
		r.weir.Signal(syscall.SIGSTOP)
		// The signal takes effect a moment after it is sent.
		r.weir.Await("the daemon to hang", func() bool { return c.send("POST /login", nil).status == http.StatusOK })
		began := time.Now()
		wantOutage()
		if each := time.Since(began) / time.Duration(len(uploads(0))); each < 1900*time.Millisecond {
			t.Errorf("the proxy waited %v for a hung daemon, want 2s", each)
		}
		r.weir.Signal(syscall.SIGCONT)
		c.expect(http.StatusTooManyRequests, "POST /login")
	}

	if status := r.weir.Stop(); status != 0 {
		t.Errorf("the daemon's exit status is %d", status)
	}
	if wantOutage(); r.failsOpen {
		r.testRequestHeaders(t)
	}

	// Limiting resumes with the first request after a restart, and the ban still holds.
	testproc.Serve(t, "--config", r.rules, "--listen", r.weir.Addr, "--state", filepath.Join(r.dir, "state"))
	wantDenial(t, c.send("POST /login", nil), "login", 5)
}

// Caddy finds a site's error routes by the request's Host, which the check must leave alone.
func TestIntegrationProxiesFailOpenForANamedSite(t *testing.T) {
	r := startRig(t, proxies[1], strings.NewReplacer("HTTPS.\n:", "HTTPS.\nhttp://127.0.0.1:").Replace)
	r.weir.Kill()
	r.newClient(t, r.addr).expect(http.StatusOK, "GET /api/a")
}

// The edits that the files' comments offer for failing closed.
func TestIntegrationProxiesFailClosed(t *testing.T) {
	for _, test := range []struct {
		proxy  proxy
		edit   func(string) string
		status int
	}{
		{proxies[0], func(config string) string {
			return strings.Replace(config, "= @weir_open", "= @weir_closed", 1)
		}, http.StatusInternalServerError},
		{proxies[1], func(config string) string {
			before, _, _ := strings.Cut(config, "\t\t@weir_down {")
			return before + "\t}\n}\n"
		}, http.StatusBadGateway},
	} {
		t.Run(test.proxy.name, func(t *testing.T) {
			r := startRig(t, test.proxy, test.edit)
			r.weir.Kill()
			r.newClient(t, r.addr).expect(test.status, "GET /api/a")
		})
	}
}
