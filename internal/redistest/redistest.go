//go:build integration && unix

// Package redistest runs redis-server on loopback for Weir's own tests, and breaks it on demand.
// The program must be on the PATH. Everything it starts ends with the test.
package redistest

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// patience is how long a server may take to become ready on a busy machine.
const patience = 30 * time.Second

// A Server is one redis-server that saves nothing.
type Server struct {
	// Addr is the server's host and port, which a restart keeps.
	Addr string

	t    testing.TB
	dir  string
	bus  string // the port on which a Cluster's members talk
	args []string
	cmd  *exec.Cmd
}

// Start runs a server, with any further arguments given, and waits until it answers.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	port := freePort(t)
	s := &Server{Addr: net.JoinHostPort("127.0.0.1", port), t: t, dir: t.TempDir()}
	s.args = slices.Concat(args, []string{"--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", s.dir, "--logfile", "log"})
	t.Cleanup(s.Kill)
	s.Restart()
	return s
}

// Client returns a new client with default options.
func (s *Server) Client() *redis.Client {
	c := redis.NewClient(&redis.Options{Addr: s.Addr})
	s.t.Cleanup(func() { _ = c.Close() })
	return c
}

// Kill ends the server at once, with all its data.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

// Restart kills the server if it is running, starts it empty, and waits until it answers.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	cmd := exec.Command("redis-server", s.args...)
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.cmd = cmd
	// The process id shows that the answer is not from another server that took the port.
	s.Await("process_id:"+strconv.Itoa(cmd.Process.Pid)+"\r", "info", "server")
}

// Pause freezes the server: it keeps its connections and data, and answers nothing.
func (s *Server) Pause() { s.signal(syscall.SIGSTOP) }

// Resume ends a Pause. The server then runs the commands that reached it meanwhile.
func (s *Server) Resume() { s.signal(syscall.SIGCONT) }

func (s *Server) signal(sig syscall.Signal) {
	if err := s.cmd.Process.Signal(sig); err != nil {
		s.t.Fatal(err)
	}
}

// Await repeats a command until its reply contains the text.
func (s *Server) Await(text string, command ...any) {
	s.t.Helper()
	var reply string
	var err error
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		conn, refused := net.Dial("tcp", s.Addr) // go-redis would log each refusal
		if err = refused; err != nil {
			continue
		}
		_ = conn.Close()
		c := redis.NewClient(&redis.Options{Addr: s.Addr, Protocol: 2})
		reply, err = c.Do(context.Background(), command...).Text()
		_ = c.Close()
		if strings.Contains(reply, text) {
			return
		}
	}
	log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	s.t.Fatalf("redis-server did not answer %v with %q, but %q, %v\n%s", command, text, reply, err, log)
}

// StartCluster runs a Cluster of three primaries and waits until it serves every slot.
func StartCluster(t testing.TB) []*Server {
	t.Helper()
	const size, slots = 3, 16384
	var servers []*Server
	for i := range size {
		s := startMember(t)
		s.Await("OK", "cluster", "addslotsrange", i*slots/size, (i+1)*slots/size-1)
		for _, other := range servers {
			other.meet(s)
		}
		servers = append(servers, s)
	}
	for _, s := range servers {
		s.Await("cluster_state:ok", "cluster", "info")
	}
	return servers
}

// StartReplica adds a replica of one primary to the Cluster, and waits until all know of it.
func StartReplica(t testing.TB, cluster []*Server, primary *Server) *Server {
	t.Helper()
	s := startMember(t)
	for _, other := range cluster {
		s.meet(other)
	}
	id := primary.Client().ClusterMyID(t.Context()).Val()
	s.Await("OK", "cluster", "replicate", id)
	s.Await("cluster_state:ok", "cluster", "info")
	for _, other := range cluster {
		other.Await("slave "+id, "cluster", "nodes")
	}
	return s
}

func startMember(t testing.TB) *Server {
	t.Helper()
	bus := freePort(t)
	s := Start(t, "--cluster-enabled", "yes", "--cluster-port", bus)
	s.bus = bus
	return s
}

func (s *Server) meet(other *Server) {
	s.t.Helper()
	host, port, _ := net.SplitHostPort(other.Addr)
	s.Await("OK", "cluster", "meet", host, port, other.bus)
}

func freePort(t testing.TB) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}
