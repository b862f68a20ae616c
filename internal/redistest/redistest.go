//go:build integration && unix

// Package redistest runs redis-server on loopback for Weir's own tests, and breaks it on demand.
// The program must be on the PATH, unless WEIR_REDIS_SERVER names another. Everything it starts
// ends with the test.
package redistest

import (
	"cmp"
	"context"
	"fmt"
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

// A Setup says how servers are run. The zero value is plain Redis.
type Setup struct {
	Program string     // in place of redis-server
	TLS     *Authority // if set, servers speak only TLS, and want a client certificate
	Args    []string   // for every server but a Sentinel
}

// Valkey returns the setup for the valkey-server that WEIR_VALKEY names, or skips the test.
func Valkey(t testing.TB) Setup {
	t.Helper()
	program := os.Getenv("WEIR_VALKEY")
	if program == "" {
		t.Skip("WEIR_VALKEY does not name a valkey-server")
	}
	return Setup{Program: program}
}

// A Server is one redis-server that saves nothing.
type Server struct {
	// Addr is the server's host and port, which a restart keeps.
	Addr string

	t     testing.TB
	setup Setup
	dir   string
	bus   string // the port on which a Cluster's members talk
	args  []string
	cmd   *exec.Cmd
}

// Start is [Setup.Start] for plain Redis.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	return Setup{}.Start(t, args...)
}

// Start runs a server, with any further arguments given, and waits until it answers.
func (setup Setup) Start(t testing.TB, args ...string) *Server {
	t.Helper()
	port := freePort(t)
	s := &Server{Addr: net.JoinHostPort("127.0.0.1", port), t: t, setup: setup, dir: t.TempDir()}
	listen := []string{"--port", port}
	if a := setup.TLS; a != nil {
		cert, key := a.Issue("127.0.0.1")
		listen = []string{
			"--port", "0", "--tls-port", port, "--tls-cluster", "yes", "--tls-replication", "yes",
			"--tls-ca-cert-file", a.File, "--tls-cert-file", cert, "--tls-key-file", key,
		}
	}
	s.args = slices.Concat(args, []string{"--bind", "127.0.0.1", "--save", "", "--dir", s.dir, "--logfile", "log"}, listen, setup.Args)
	t.Cleanup(s.Kill)
	s.Restart()
	return s
}

// Options returns what a client needs to reach the server as its default user.
func (s *Server) Options() *redis.Options {
	o := &redis.Options{Addr: s.Addr}
	if s.setup.TLS != nil {
		o.TLSConfig = s.setup.TLS.ClientConfig()
	}
	return o
}

// Client returns a new client with those options.
func (s *Server) Client() *redis.Client {
	c := redis.NewClient(s.Options())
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
	cmd := exec.Command(cmp.Or(s.setup.Program, os.Getenv("WEIR_REDIS_SERVER"), "redis-server"), s.args...)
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
		o := s.Options()
		o.Protocol = 2
		c := redis.NewClient(o)
		cmd := c.Do(context.Background(), command...)
		reply, err = fmt.Sprint(cmd.Val()), cmd.Err()
		_ = c.Close()
		if err == nil && strings.Contains(reply, text) {
			return
		}
	}
	log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	s.t.Fatalf("redis-server did not answer %v with %q, but %q, %v\n%s", command, text, reply, err, log)
}

func (s *Server) hostAndPort() (host, port string) {
	host, port, _ = net.SplitHostPort(s.Addr)
	return host, port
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
