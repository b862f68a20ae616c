//go:build unix

package listen

import (
	"math"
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

// MaxFiles returns how many descriptors the process may have open.
func MaxFiles() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}
