// Package listen opens the daemon's sockets and bounds their connections.
package listen

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"time"
)

// Split returns the network and address that HOST:PORT or unix:PATH stands for.
func Split(addr string) (network, address string) {
	if path, ok := strings.CutPrefix(addr, "unix:"); ok {
		return "unix", path
	}
	return "tcp", addr
}

// Format is the inverse of Split.
func Format(addr net.Addr) string {
	if addr.Network() == "unix" {
		return "unix:" + addr.String()
	}
	return addr.String()
}

// Open listens on HOST:PORT, or on unix:PATH with the given permissions.
func Open(addr string, mode fs.FileMode) (net.Listener, error) {
	network, address := Split(addr)
	if network == "tcp" {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return nil, fmt.Errorf("cannot listen on %q: write HOST:PORT or unix:PATH", addr)
		}
		return net.Listen(network, address)
	}
	if address == "" || address[0] == '@' {
		return nil, fmt.Errorf("cannot listen on %q: a Unix socket needs a path, whose permissions guard it", addr)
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
