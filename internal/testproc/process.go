//go:build unix

// Package testproc runs the weir binary and other programs as child processes
// of a test. Everything it starts ends with the test.
package testproc

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/logtest"
)

// Patience is how long anything may take on a busy machine.
const Patience = 30 * time.Second

// A Process is a running program, or one that has ended.
type Process struct {
	t    testing.TB
	cmd  *exec.Cmd
	log  logtest.Buffer
	done chan struct{}
}

// Start runs cmd and collects its output, which a failed test prints.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.log, &p.log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait()
		close(p.done)
	}()
	t.Cleanup(func() {
		p.Kill()
		if log := p.Log(); t.Failed() {
			t.Logf("%s wrote:\n%s", filepath.Base(cmd.Path), log[max(0, len(log)-4000):])
		}
	})
	return p
}

// Log returns the standard output and error so far.
func (p *Process) Log() string { return p.log.String() }

// Signal sends sig.
func (p *Process) Signal(sig os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil {
		p.t.Errorf("sending %v: %v", sig, err)
	}
}

// Kill ends the process at once, if it is still running.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.done
}

// Stop sends SIGTERM and returns the exit status.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait returns the exit status once the process has ended.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		p.t.Fatalf("%s is still running", p.cmd.Path)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Await polls until ready, and fails the test at once if the process ends first.
func (p *Process) Await(what string, ready func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(Patience); !ready(); time.Sleep(5 * time.Millisecond) {
		select {
		case <-p.done:
			p.t.Fatalf("%s ended (%v) before %s", p.cmd.Path, p.cmd.ProcessState, what)
		default:
		}
		if time.Now().After(deadline) {
			p.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// FreeAddr returns a loopback address that nothing listened on a moment ago.
func FreeAddr(t testing.TB) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

// Memory returns the bytes that the process has resident, and the most that it
// has had. Both are 0 where there is no /proc.
func (p *Process) Memory() (resident, peak int64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	for line := range strings.Lines(string(status)) {
		_, _ = fmt.Sscanf(line, "VmRSS: %d", &resident)
		_, _ = fmt.Sscanf(line, "VmHWM: %d", &peak)
	}
	return resident << 10, peak << 10
}

// CapMemory fails the test and ends the process as soon as it has had more than
// limit bytes resident. It skips the test where that cannot be seen.
func (p *Process) CapMemory(limit int64) {
	p.t.Helper()
	if _, peak := p.Memory(); peak == 0 {
		p.t.Skip("this system does not show a process's memory in /proc")
	}
	within := func() bool {
		_, peak := p.Memory()
		if peak > limit {
			p.t.Errorf("%d MiB were resident, past the cap of %d MiB", peak>>20, limit>>20)
			p.Kill()
		}
		return peak <= limit
	}
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for within() && p.t.Context().Err() == nil {
			time.Sleep(20 * time.Millisecond)
		}
	})
	p.t.Cleanup(watcher.Wait)
}
