package wire

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// Job is what a program took to run to its end.
type Job struct {
	Seconds float64
	Memory  uint64 // the most bytes that were seen resident
	Output  []byte
}

// Path returns a name for a file in the lab's folder.
func (l *Lab) Path(name string) string { return filepath.Join(l.dir, name) }

// WeirProgram returns the path of the checkout's command.
func (l *Lab) WeirProgram() (string, error) { return l.build("cmd/weir") }

// Finish runs a program to its end, on one core or on all.
func (l *Lab) Finish(oneCore bool, program string, args ...string) (job Job, err error) {
	cmd := exec.Command(program, args...)
	if oneCore {
		if cmd, err = l.pinned(serverCore, program, args...); err != nil {
			return job, err
		}
	}
	var output, messages bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &messages
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return job, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	// The kernel's own peak for a child includes the memory of its parent, so this looks for itself.
	child := process.Process{Pid: int32(cmd.Process.Pid)}
	for {
		select {
		case err := <-ended:
			if err != nil {
				return job, fmt.Errorf("%s: %w\n%s", program, err, &messages)
			}
			return Job{time.Since(start).Seconds(), job.Memory, output.Bytes()}, nil
		case <-time.After(10 * time.Millisecond):
			if memory, err := child.MemoryInfo(); err == nil {
				job.Memory = max(job.Memory, memory.RSS)
			}
		}
	}
}
