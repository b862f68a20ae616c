// Package endpoint reads the address of a daemon, for the daemon and its clients alike.
package endpoint

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
)

// Endpoint is an address in the two parts that package net takes.
type Endpoint struct{ Network, Address string }

// Parse reads HOST:PORT or unix:PATH. It also takes http://HOST:PORT/, which is
// how a browser or a log shows the first.
func Parse(text string) (Endpoint, error) {
	if path, ok := strings.CutPrefix(text, "unix:"); ok {
		if path == "" || path[0] == '@' {
			return Endpoint{}, fmt.Errorf("the address %q needs a path, whose permissions guard the socket", text)
		}
		return Endpoint{"unix", path}, nil
	}
	address := strings.TrimSuffix(strings.TrimPrefix(text, "http://"), "/")
	if strings.Contains(address, "/") {
		return Endpoint{}, fmt.Errorf("an address is HOST:PORT or unix:PATH, not a URL such as %q", text)
	}
	_, port, err := net.SplitHostPort(address)
	if _, notNumber := strconv.ParseUint(port, 10, 16); err != nil || notNumber != nil {
		return Endpoint{}, fmt.Errorf("the address %q is neither HOST:PORT nor unix:PATH", text)
	}
	return Endpoint{"tcp", address}, nil
}

// Format writes a listener's address as Parse reads it.
func Format(addr net.Addr) string {
	if addr.Network() == "unix" {
		return "unix:" + addr.String()
	}
	return addr.String()
}

// Dial connects to the endpoint. With no host, that is this machine.
func (e Endpoint) Dial(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, e.Network, e.Address)
}
