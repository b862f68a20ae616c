// Package keys encodes the keys that rules give to the engine.
//
// A key is either plain text that does not start with Marker, or Marker and then
// parts. A part is its Kind, a name if its kind has names, and a value;
// names and values carry their lengths. So parts cannot run together, and no
// text in one kind spells a key of another. State files hold these keys and their
// hashes: changing the encoding forgets every user's usage and bans.
package keys

import (
	"cmp"
	"crypto/sha256"
	"math"
	"net/netip"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/address"
)

// Key says whose budget is meant. It is the same after a reload or a restart.
type Key []byte

// Marker starts a key made of parts. It occurs in no UTF-8 text.
const Marker = 0xFF

// Kind says where a part's value comes from. Parts stand in order of kind, then
// name, except that an address comes last.
type Kind byte

// The kinds of part.
const (
	Global Kind = iota + 1
	Client
	Path
	Header
	Value
	IP
	Plain  // plain text that could not stand as it is
	Shadow // ends the key under which a shadow rule counts
	Param
	Query
	Cookie
	Host
	Network
	Domain // and the next two: see descriptor.go
	Entry
	Period
	Database // plain text in a Redis client's database other than 0; its name is the number
)

// Repeats reports whether a request can have several values for a part of this kind.
func (k Kind) Repeats() bool { return k == Param || k == Query || k == Cookie }

// Chosen reports whether a client can make up any value for a part of this kind.
func (k Kind) Chosen() bool { return k == Header || k == Query || k == Cookie }

func (k Kind) order() Kind {
	if k == IP {
		return math.MaxUint8
	}
	return k
}

// digested is the length byte of a value that was too long to keep. Its SHA-256
// follows, which bounds the size of a key and so of the ban table.
const digested = 0xFF

// Part names one part of a key.
type Part struct {
	Kind Kind
	Name string
}

// Compare gives the order of parts in a key.
func (p Part) Compare(q Part) int {
	if p.Kind == Entry && q.Kind == Entry { // their order is part of their meaning
		return 0
	}
	return cmp.Or(cmp.Compare(p.Kind.order(), q.Kind.order()), cmp.Compare(p.Name, q.Name))
}

// Append adds the part with its value to key.
func (p Part) Append(key []byte, value string) []byte {
	key = append(key, byte(p.Kind))
	if p.named() {
		key = appendField(key, p.Name)
	}
	return appendField(key, value)
}

func (p Part) named() bool {
	return p.Kind == Header || p.Kind == Value || p.Kind.Repeats() || p.Kind == Entry || p.Kind == Database
}

func appendField(key []byte, text string) []byte {
	if len(text) < digested {
		return append(append(key, byte(len(text))), text...)
	}
	sum := Digest(text)
	return append(append(key, digested), sum[:]...)
}

// Sender returns the address or the client that is all of the key. Plain text may be either.
func (k Key) Sender() (addr netip.Addr, client string) {
	switch text := view.String(k); {
	case text == "" || text[0] != Marker:
		addr, _ = address.Parse(text)
		return addr, text
	case len(k) > 1 && Kind(k[1]) == Database:
		_, text, _ = k.InDatabase()
		addr, _ = address.Parse(text)
		return addr, text
	case len(k) < 3 || len(k) != 3+int(k[2]):
	case Kind(k[1]) == Client:
		return addr, text[3:]
	case Kind(k[1]) == IP && k[2] > 0:
		addr, _ = netip.AddrFromSlice(k[3+k[2]/17:]) // an IPv6 network's length comes first
	}
	return addr, ""
}

// OfClient returns the key under which a rule keyed by client charges that id.
func OfClient(id string) Key {
	return Part{Kind: Client}.Append(append(make([]byte, 0, min(len(id), digested)+3), Marker), id)
}

// ClientPrefixSize is the length of a [ClientPrefix].
const ClientPrefixSize = 3

// ClientPrefix returns what to store before an id, so that [OfPrefixedClient] need not copy it.
func ClientPrefix(id string) [ClientPrefixSize]byte {
	return [...]byte{Marker, byte(Client), byte(len(id))}
}

// OfPrefixedClient is OfClient as a view of the text, or nil if the id is too long to stand in a key.
func OfPrefixedClient(text string) Key {
	if len(text)-ClientPrefixSize >= digested {
		return nil
	}
	return view.Bytes(text)
}

// Client returns the id in a key whose first part is a client, or "".
func (k Key) Client() string {
	if len(k) < 3 || k[0] != Marker || Kind(k[1]) != Client || k[2] == digested || len(k) < 3+int(k[2]) {
		return ""
	}
	return string(k[3 : 3+int(k[2])])
}

// Digest returns the SHA-256 of text without copying it.
func Digest(text string) [sha256.Size]byte {
	return sha256.Sum256(view.Bytes(text))
}

// AppendAddr adds an IP part: an IPv4 address, also one embedded in an IPv6 one;
// the first ipv6Bits of any other; or nothing for a peer that has no address.
func AppendAddr(key []byte, addr netip.Addr, ipv6Bits int) []byte {
	switch {
	case addr.Is4():
		b := addr.As4()
		return append(key, byte(IP), 4, b[0], b[1], b[2], b[3])
	case addr.Is6():
		if inner, ok := address.Embedded(addr); ok {
			return AppendAddr(key, inner, ipv6Bits)
		}
		b := netip.PrefixFrom(addr, ipv6Bits).Masked().Addr().As16()
		return append(append(key, byte(IP), 17, byte(ipv6Bits)), b[:]...)
	}
	return append(key, byte(IP), 0)
}

// AppendNetwork adds a Network part, or nothing for a peer that has no address.
func AppendNetwork(key []byte, addr netip.Addr) []byte {
	if !addr.IsValid() {
		return key
	}
	network := address.Network(addr)
	b := network.Addr().As16()
	if network.Addr().Is4() {
		return append(append(key, byte(Network), 3), b[12:15]...)
	}
	return append(append(key, byte(Network), 6), b[:6]...)
}

// FromText returns the key for plain text, which is nearly always text itself.
func FromText(text []byte) Key {
	if len(text) == 0 || (text[0] != Marker && len(text) <= digested) {
		return text
	}
	return Part{Kind: Plain}.Append([]byte{Marker}, view.String(text))
}

// AppendShadow appends the key under which a shadow rule counts key, apart from
// the rules that enforce.
func AppendShadow(dst []byte, key Key) []byte {
	return Part{Kind: Shadow}.Append(append(dst, key...), "")
}
