//go:build unix && integration

package integration

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testproc"
)

// wantDecisionsUnsaved checks that a daemon which cannot save says so, and decides as ever.
func wantDecisionsUnsaved(t *testing.T, d *testproc.Daemon) {
	t.Helper()
	c := newAPI(t, d)
	load := c.startTally(t, 2)
	awaitSnapshot(d, "error")
	d.Await("load", func() bool { return load.steps.Load() > 100 })
	awaitSnapshot(d, "error")
	logged := strings.Count(d.Log(), "not being saved")
	awaitSnapshot(d, "error")
	check(t, load.stop())
	c.wantOffendersDenied(t)
	if d.Metric("weir_snapshot_failing") != 1 {
		t.Error("weir_snapshot_failing is not 1")
	}
	if now := strings.Count(d.Log(), "not being saved"); logged == 0 || now != logged {
		t.Errorf("the failure was logged %d times and then %d, want it logged and not repeated", logged, now)
	}
}

func wantFile(t *testing.T, path string, want []byte) {
	t.Helper()
	if !bytes.Equal(must(os.ReadFile(path))(t), want) {
		t.Errorf("%s has changed", path)
	}
}

// A limit on file size fails a write part-way, as a full disk does, and binds root too.
func TestIntegrationFullDisk(t *testing.T) {
	args, state := stateful(t, "20ms")
	serve := testproc.ServeCommand(t, args...)
	cmd := exec.Command("/bin/sh", append([]string{"-c", `ulimit -f 128 && exec "$@"`, "sh"}, serve.Args...)...)
	cmd.Env = serve.Env
	d := testproc.StartDaemon(t, cmd)
	offend(t, d)
	awaitSnapshot(d, "ok")

	newAPI(t, d).fill(t, 50_000)
	awaitSnapshot(d, "error")
	good := must(os.ReadFile(state))(t)
	wantDecisionsUnsaved(t, d)
	wantExit(t, d, 1)
	wantFile(t, state, good)
	if _, err := os.Stat(state + ".tmp"); err == nil {
		t.Error("a half-written file is left to fill the disk")
	}
	newAPI(t, testproc.Serve(t, args...)).wantOffendersDenied(t)
}

// A file in the folder's place makes it unwritable even for root.
func TestIntegrationUnwritableFolder(t *testing.T) {
	args, state := stateful(t, "20ms")
	folder, aside := filepath.Dir(state), filepath.Join(t.TempDir(), "aside")
	d := testproc.Serve(t, args...)
	offend(t, d)
	awaitSnapshot(d, "ok")

	// The daemon makes a missing folder again, and may get there first.
	check(t, os.Rename(folder, aside))
	d.Await("the folder to be blocked", func() bool {
		_ = os.RemoveAll(folder)
		return os.WriteFile(folder, nil, 0o600) == nil
	})
	wantDecisionsUnsaved(t, d)
	lastGood := writeFile(t, filepath.Join(aside, "copy"), string(must(os.ReadFile(filepath.Join(aside, "state")))(t)))
	newAPI(t, testproc.Serve(t, append(args, "--state", lastGood)...)).wantOffendersDenied(t)

	// Saving resumes by itself, with what was decided meanwhile.
	tally := newAPI(t, d).tally(t)
	check(t, os.Remove(folder))
	awaitSnapshot(d, "ok")
	if d.Metric("weir_snapshot_failing") != 0 {
		t.Error("weir_snapshot_failing is not 0")
	}
	d.Kill()
	if got := newAPI(t, testproc.Serve(t, args...)).tally(t); got != tally {
		t.Errorf("%d calls are charged, want %d", got, tally)
	}
}

func TestIntegrationUnwritableFromTheStart(t *testing.T) {
	args, state := stateful(t, "20ms")
	writeFile(t, filepath.Dir(state), "not a folder")
	d := testproc.Serve(t, args...)
	offend(t, d)
	wantDecisionsUnsaved(t, d)
	wantFile(t, filepath.Dir(state), []byte("not a folder"))
}
