package listen

import (
	"net"
	"syscall"
)

const errRefused = syscall.Errno(10061) // WSAECONNREFUSED

// listenPrivate leaves access to the folder's ACL, which the socket inherits.
func listenPrivate(path string) (net.Listener, error) {
	return net.Listen("unix", path)
}
