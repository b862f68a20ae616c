// Package wire runs servers and load generators as processes on loopback, the
// servers pinned to one core and the generators to another. It needs Linux.
package wire

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

const (
	serverCore    = "0"
	generatorCore = "1"
	startTimeout  = 20 * time.Second
)

// Lab is a scratch folder and the servers started in it.
type Lab struct {
	root, dir string
	built     map[string]string // program by package
	stops     []func()
}

// NewLab returns a lab that builds programs from the Weir checkout at root.
func NewLab(root string) (*Lab, error) {
	dir, err := os.MkdirTemp("", "weir-bench")
	return &Lab{root: root, dir: dir, built: map[string]string{}}, err
}

// Close stops the servers and removes the folder.
func (l *Lab) Close() {
	for _, stop := range l.stops {
		stop()
	}
	os.RemoveAll(l.dir)
}

// write puts text in a new file and returns its path.
func (l *Lab) write(text string) (string, error) {
	file, err := os.CreateTemp(l.dir, "")
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(text)
	return file.Name(), errors.Join(err, file.Close())
}

// build compiles the command in a folder of the checkout, once.
func (l *Lab) build(folder string) (string, error) {
	if program, ok := l.built[folder]; ok {
		return program, nil
	}
	program := filepath.Join(l.dir, filepath.Base(folder))
	cmd := exec.Command("go", "build", "-o", program, ".")
	cmd.Dir, cmd.Env = filepath.Join(l.root, folder), append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", folder, err, out)
	}
	l.built[folder] = program
	return program, nil
}

func (l *Lab) pinned(core, program string, args ...string) (*exec.Cmd, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("taskset", append([]string{"-c", core, path}, args...)...)
	// The user's own WEIR_ settings, such as a token, must not reach the lab's daemons.
	cmd.Dir, cmd.Env = l.dir, []string{"GOMAXPROCS=1", "HOME=" + l.dir}
	return cmd, nil
}

// Server is a running server.
type Server struct {
	Addr    string // HOST:PORT or unix:PATH
	process *process.Process
	// verdicts returns how many calls it has admitted and denied, if it counts them.
	verdicts func() (admitted, denied int64, err error)
}

// Process returns the server's process.
func (s *Server) Process() *process.Process { return s.process }

func freeAddr() (string, error) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return ln.Addr().String(), ln.Close()
}

// serve starts a program and waits until it accepts connections at addr.
func (l *Lab) serve(addr, program string, args ...string) (*Server, error) {
	cmd, err := l.pinned(serverCore, program, args...)
	if err != nil {
		return nil, err
	}
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // it ends by being killed
		close(ended)
	}()
	l.stops = append(l.stops, func() {
		_ = cmd.Process.Kill() // fails only if it has ended
		<-ended
	})
	network, address := "tcp", addr
	if path, ok := strings.CutPrefix(addr, "unix:"); ok {
		network, address = "unix", path
	}
	for deadline := time.After(startTimeout); ; {
		if conn, err := net.Dial(network, address); err == nil {
			conn.Close()
			p, err := process.NewProcess(int32(cmd.Process.Pid))
			return &Server{Addr: addr, process: p}, err
		}
		select {
		case <-ended:
			return nil, fmt.Errorf("%s ended at once:\n%s", program, &output)
		case <-deadline:
			return nil, fmt.Errorf("%s did not listen on %s within %v", program, addr, startTimeout)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// Versions names the outside programs that are installed, with their versions.
func Versions() (versions []string) {
	for _, program := range []string{"nginx", "redis-server", "wrk"} {
		out, _ := exec.Command(program, "-v").CombinedOutput() // wrk prints its version, then fails
		if version := versionNumber.Find(out); version != nil {
			versions = append(versions, program+" "+string(version))
		}
	}
	return versions
}

var versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+`)
