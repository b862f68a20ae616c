// Package listen opens the daemon's sockets and bounds their connections.
package listen

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"github.com/weir/weir/internal/endpoint"
)

// Open listens at an endpoint. A Unix socket gets the given permissions.
func Open(at endpoint.Endpoint, mode fs.FileMode) (net.Listener, error) {
	address := at.Address
	if at.Network == "tcp" {
		return net.Listen(at.Network, address)
	}
	if err := removeStale(address); err != nil {
		return nil, err
	}
	ln, err := listenPrivate(address)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(address, mode); err != nil {
		return nil, errors.Join(err, ln.Close())
	}
	return ln, nil
}

// removeStale deletes a socket left by a dead process, and nothing else.
func removeStale(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return fmt.Errorf("cannot listen on %s: it exists and is not a socket", path)
	}
	c, err := net.DialTimeout("unix", path, time.Second)
	if err == nil {
		c.Close()
		return fmt.Errorf("cannot listen on %s: another process is listening there", path)
	}
	if !errors.Is(err, errRefused) {
		return fmt.Errorf("cannot tell whether %s is in use: %w", path, err)
	}
	return os.Remove(path)
}
