// Package address reads network addresses and finds the client behind proxies.
package address

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"sort"
	"strings"
)

// Parse reads an address with or without a port, brackets or a zone, and
// returns it bare, an IPv4-mapped one as IPv4. A valid address costs no allocation.
func Parse(text string) (netip.Addr, bool) {
	if addr, ok := parseIPv4(text); ok {
		return addr, true
	}
	if inner, bracketed := strings.CutPrefix(text, "["); bracketed {
		var port string
		if text, port, bracketed = strings.Cut(inner, "]"); !bracketed || !isPort(port) {
			return netip.Addr{}, false
		}
	}
	if strings.Count(text, ":") < 2 {
		return netip.Addr{}, false
	}
	text, _, _ = strings.Cut(text, "%")
	addr, err := netip.ParseAddr(text)
	return addr.Unmap(), err == nil
}

// parseIPv4 reads the common case, port and all, in one pass.
func parseIPv4(text string) (netip.Addr, bool) {
	var bits uint32 // not four bytes, which the processor would be slow to read back as one word
	i := 0
	for field := range 4 {
		if field > 0 {
			if i == len(text) || text[i] != '.' {
				return netip.Addr{}, false
			}
			i++
		}
		start, n := i, 0
		for ; i < len(text) && i-start < 3 && text[i]-'0' <= 9; i++ {
			n = n*10 + int(text[i]-'0')
		}
		if i == start || n > 255 || (text[start] == '0' && i-start > 1) {
			return netip.Addr{}, false
		}
		bits = bits<<8 | uint32(n)
	}
	if !isPort(text[i:]) {
		return netip.Addr{}, false
	}
	var octets [4]byte
	binary.BigEndian.PutUint32(octets[:], bits)
	return netip.AddrFrom4(octets), true
}

// isPort reports whether suffix is empty, or a colon and digits.
func isPort(suffix string) bool {
	for i := 1; i < len(suffix); i++ {
		if suffix[i]-'0' > 9 {
			return false
		}
	}
	return suffix == "" || (suffix[0] == ':' && len(suffix) > 1)
}

// ParseRange reads a CIDR range, or an address as the range of itself.
func ParseRange(text string) (netip.Prefix, bool) {
	if addr, err := netip.ParseAddr(text); err == nil {
		addr = addr.Unmap()
		return netip.PrefixFrom(addr, addr.BitLen()), true
	}
	prefix, err := netip.ParsePrefix(text)
	if prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix.Masked(), err == nil && prefix.IsValid()
}

var (
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")
	sixToFour  = netip.MustParsePrefix("2002::/16")
	teredo     = netip.MustParsePrefix("2001::/32")
)

// Embedded returns the IPv4 address of a visitor who comes through a translator
// or a tunnel. By their IPv6 /64s, such visitors would share one budget, or have many.
func Embedded(addr netip.Addr) (netip.Addr, bool) {
	switch b := addr.As16(); {
	case nat64.Contains(addr), localNAT64.Contains(addr) && b[12] != 0:
		return netip.AddrFrom4([4]byte(b[12:])), true
	case sixToFour.Contains(addr):
		return netip.AddrFrom4([4]byte(b[2:])), true
	case teredo.Contains(addr):
		return netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]}), true
	}
	return netip.Addr{}, false
}

// IsInternal reports whether addr cannot be that of a visitor from the internet.
func IsInternal(addr netip.Addr) bool {
	if addr.Is4() { // this is asked of every request
		b := addr.As4()
		return b[0] == 10 || b[0] == 127 || b[0] == 172 && b[1]>>4 == 1 || b[0] == 192 && b[1] == 168 || // private or loopback
			b[0] == 169 && b[1] == 254 || b[0] == 100 && b[1]>>6 == 1 // link-local, or behind a carrier's NAT
	}
	return !addr.IsValid() || addr.IsPrivate() || addr.IsLoopback() || addr.IsLinkLocalUnicast()
}

// Ranges is a set of addresses: disjoint prefixes in ascending order.
type Ranges []netip.Prefix

// NewRanges returns the union of masked prefixes.
func NewRanges(prefixes []netip.Prefix) Ranges {
	var set Ranges
	for _, p := range slices.SortedFunc(slices.Values(prefixes), netip.Prefix.Compare) {
		if len(set) == 0 || !set[len(set)-1].Contains(p.Addr()) {
			set = append(set, p)
		}
	}
	return set
}

// Contains reports whether addr is in the set.
func (r Ranges) Contains(addr netip.Addr) bool {
	if len(r) <= 4 { // quicker to try than to search
		for i := range r {
			if r[i].Contains(addr) {
				return true
			}
		}
		return false
	}
	above := sort.Search(len(r), func(i int) bool { return addr.Less(r[i].Addr()) })
	return above > 0 && r[above-1].Contains(addr)
}

// Network returns the IPv4 /24 or the IPv6 /48 of addr, or that of the IPv4 address embedded in it.
func Network(addr netip.Addr) netip.Prefix {
	if inner, ok := Embedded(addr); ok {
		addr = inner
	}
	return netip.PrefixFrom(addr, 24*(1+Family(addr))).Masked()
}
