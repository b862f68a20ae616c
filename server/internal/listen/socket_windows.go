package listen

import (
	"math"
	"net"
	"syscall"
)

const errRefused = syscall.Errno(10061) // WSAECONNREFUSED

// listenPrivate leaves access to the folder's ACL, which the socket inherits.
func listenPrivate(path string) (net.Listener, error) {
	return net.Listen("unix", path)
}

// MaxFiles returns how many descriptors the process may have open.
func MaxFiles() int { return math.MaxInt32 }
