package bans

import (
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"strings"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/address"
	"github.com/weir/weir/server/internal/keys"
)

// A Sender is a range of addresses or a client, in the 16 bytes that a fleet's log has for
// a key. The first says which: a range's length, plus ipv6 for IPv6; or a client's, plus
// client. The rest is the range's leading bytes or the client's id. State files hold these.
type Sender [16]byte

const (
	ipv6     = 64
	client   = 192
	digested = 255 // a client whose id is too long, and stands as the start of its SHA-256
	// LongestIPv6 is the narrowest range that fits.
	LongestIPv6 = 120
)

// OfRange returns the Sender for a valid range, which it widens to LongestIPv6.
func OfRange(p netip.Prefix) (s Sender) {
	addr := netip.PrefixFrom(p.Addr(), min(p.Bits(), LongestIPv6)).Masked().Addr()
	if b := addr.As16(); addr.Is4() {
		s[0] = byte(p.Bits())
		copy(s[1:], b[12:])
	} else {
		s[0] = byte(ipv6 + min(p.Bits(), LongestIPv6))
		copy(s[1:], b[:])
	}
	return s
}

// OfClient returns the Sender for a client's id.
func OfClient(id string) (s Sender) {
	if s[0] = byte(client + len(id)); len(id) >= len(s) {
		sum := sha256.Sum256(view.Bytes(id))
		s[0], id = digested, view.String(sum[:])
	}
	copy(s[1:], id)
	return s
}

// Range returns the addresses that s stands for, or the zero Prefix.
func (s Sender) Range() netip.Prefix {
	switch {
	case s[0] < ipv6:
		return netip.PrefixFrom(netip.AddrFrom4([4]byte(s[1:])), int(s[0]))
	case s[0] < client:
		var b [16]byte
		copy(b[:], s[1:])
		return netip.PrefixFrom(netip.AddrFrom16(b), int(s[0]-ipv6))
	}
	return netip.Prefix{}
}

// String returns s as an operator writes it.
func (s Sender) String() string {
	switch p := s.Range(); {
	case p.IsSingleIP():
		return "ip=" + p.Addr().String()
	case p.IsValid():
		return "ip=" + p.String()
	case s[0] >= client && int(s[0]-client) < len(s):
		return keys.OfClient(string(s[1 : 1+s[0]-client])).String()
	}
	return hashed + hex.EncodeToString(s[:])
}

const hashed = "client-hash="

// ParseHashed reads the String of a client whose id is too long.
func ParseHashed(text string) (Sender, bool) {
	digits, found := strings.CutPrefix(text, hashed)
	raw, err := hex.DecodeString(digits)
	if !found || err != nil || len(raw) != len(Sender{}) || raw[0] != digested {
		return Sender{}, false
	}
	return Sender(raw), true
}

// ParseRange reads a range, or an address as what counts as one visitor under the given
// IPv6 prefix, with or without "ip=". The result is not masked, so it still has that address.
func ParseRange(text string, ipv6Bits int) (netip.Prefix, bool) {
	text = strings.TrimPrefix(text, "ip=")
	addr, single := address.Parse(text)
	if !single {
		return address.ParseRange(text)
	}
	if inner, ok := address.Embedded(addr); ok {
		addr = inner
	}
	if addr.Is4() {
		return netip.PrefixFrom(addr, 32), true
	}
	return netip.PrefixFrom(addr, ipv6Bits), true
}
