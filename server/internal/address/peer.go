package address

import (
	"net"
	"net/netip"
)

// OfPeer returns the address of a connection's other end, if it has one, or whether it is on a Unix socket.
func OfPeer(remote net.Addr) (addr netip.Addr, unix bool) {
	switch remote := remote.(type) {
	case nil:
	case *net.TCPAddr:
		addr, _ = netip.AddrFromSlice(remote.IP)
	case *net.UnixAddr:
		unix = true
	default:
		addr, _ = Parse(remote.String())
	}
	return addr.Unmap(), unix
}
