//go:build unix

package listen

import (
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/endpoint"
)

func open(addr string, mode fs.FileMode) (net.Listener, error) {
	at, err := endpoint.Parse(addr)
	if err != nil {
		return nil, err
	}
	return Open(at, mode)
}

func TestUnixSockets(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("notes", []byte("keep"), 0o600); err != nil {
		t.Fatal(err)
	}
	live, err := open("unix:s", 0o660)
	if err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat("s"); err != nil || info.Mode().Perm() != 0o660 {
		t.Errorf("socket: %v, %v", info, err)
	}
	for addr, want := range map[string]string{
		"unix:notes": "not a socket", "unix:s": "another process", "unix:@s": "needs a path", "unix:": "needs a path", "8080": "HOST:PORT",
	} {
		if _, err := open(addr, 0o660); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", addr, err, want)
		}
	}
	if text, _ := os.ReadFile("notes"); string(text) != "keep" {
		t.Error("the file was lost")
	}
	live.(*net.UnixListener).SetUnlinkOnClose(false)
	live.Close()
	again, err := open("unix:s", 0o600)
	if err != nil {
		t.Fatalf("over a stale socket: %v", err)
	}
	again.Close()
}

type failsOnce struct {
	net.Listener
	failed bool
}

func (l *failsOnce) Accept() (net.Conn, error) {
	if !l.failed {
		l.failed = true
		return nil, syscall.EMFILE
	}
	return l.Listener.Accept()
}

func TestBoundedOutlivesAFailedAcceptAndRefusesPastMax(t *testing.T) {
	ln, err := open("127.0.0.1:0", 0)
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	var reported error
	b := &Bounded{Listener: &failsOnce{Listener: ln}, Max: 1, Refusal: []byte("full"), OnError: func(err error) { reported = err }}
	accepted := make(chan net.Conn, 2)
	go func() {
		for c, err := b.Accept(); err == nil; c, err = b.Accept() {
			accepted <- c
		}
	}()
	dial := func() net.Conn {
		c, err := net.Dial("tcp", ln.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { c.Close() })
		return c
	}
	dial()
	first := <-accepted
	first.(*Conn).Admit()
	if got, _ := io.ReadAll(dial()); string(got) != "full" || reported == nil || b.Refused() != 1 {
		t.Errorf("second connection read %q; reported %v", got, reported)
	}
	first.Close()
	first.Close()
	dial()
	defer (<-accepted).Close()
	if b.Open() != 1 {
		t.Errorf("%d open", b.Open())
	}
}
