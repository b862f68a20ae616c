//go:build unix

package listen

import (
	"net"
	"sync"
	"syscall"
)

const errRefused = syscall.ECONNREFUSED

var umaskMu sync.Mutex

// listenPrivate creates the socket for its owner alone, so that nobody can
// connect before its mode is set. The umask is process-wide, but a file that
// another goroutine creates meanwhile only comes out more private.
func listenPrivate(path string) (net.Listener, error) {
	umaskMu.Lock()
	defer umaskMu.Unlock()
	defer syscall.Umask(syscall.Umask(0o077))
	return net.Listen("unix", path)
}
