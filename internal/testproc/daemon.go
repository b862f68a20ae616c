//go:build unix

package testproc

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
)

var binDir string

// Main runs a package's tests, and then removes the binary. Call it from TestMain.
func Main(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "weir-bin"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

var build = sync.OnceValues(func() (string, error) {
	path := filepath.Join(binDir, "weir")
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", path, "github.com/weir/weir/cmd/weir")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building weir: %w\n%s", err, out)
	}
	return path, nil
})

// Binary returns the path of weir, which the first call builds.
func Binary(t testing.TB) string {
	t.Helper()
	if binDir == "" {
		t.Fatal("TestMain must call testproc.Main")
	}
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// ServeCommand returns `weir serve` on free ports, unless args name others. Its
// environment holds no token, and its default state folder is a temporary one.
func ServeCommand(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), append([]string{"serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"}, args...)...)
	cmd.Env = []string{"STATE_DIRECTORY=" + t.TempDir()}
	return cmd
}

// A Daemon is a `weir serve` that has become ready.
type Daemon struct {
	*Process
	Addr, Admin string // HOST:PORT
}

// Serve runs [ServeCommand] and waits until it is ready.
func Serve(t testing.TB, args ...string) *Daemon {
	t.Helper()
	return StartDaemon(t, ServeCommand(t, args...))
}

var listening = regexp.MustCompile(`msg=listening listen=(\S+) admin=(\S+) `)

// StartDaemon runs a command that becomes `weir serve`, and waits until it is ready.
func StartDaemon(t testing.TB, cmd *exec.Cmd) *Daemon {
	t.Helper()
	p := Start(t, cmd)
	p.Await("the daemon to listen", func() bool { return listening.MatchString(p.Log()) })
	addrs := listening.FindStringSubmatch(p.Log())
	return &Daemon{Process: p, Addr: addrs[1], Admin: addrs[2]}
}

var scraper = &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// Metric returns the sum of the series of that name which have all the labels,
// each written as in `outcome="allowed"`. It fails the test if there is none.
func (d *Daemon) Metric(name string, labels ...string) float64 {
	d.t.Helper()
	resp, err := scraper.Get("http://" + d.Admin + "/metrics")
	if err != nil {
		d.t.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		d.t.Fatal(err)
	}
	sum, found := 0.0, false
lines:
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") {
			continue
		}
		for _, label := range labels {
			if !strings.Contains(line, label) {
				continue lines
			}
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		if err != nil {
			d.t.Fatal(err)
		}
		sum, found = sum+value, true
	}
	if !found {
		d.t.Fatalf("/metrics has no %s %v", name, labels)
	}
	return sum
}
