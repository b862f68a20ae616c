package address

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
)

// Index finds an address among many Ranges in a step or two. It cuts the span that
// each family's ranges cover into about as many equal parts as there are ranges.
type Index struct{ families [2]parts }

type parts struct {
	ranges Ranges
	low    uint64 // the first range's position
	shift  int
	starts []int32 // for each part, the first range that begins in it or later
}

// position returns the leading bits of addr.
func position(addr netip.Addr) uint64 {
	b := addr.As16()
	if addr.Is4() {
		return uint64(binary.BigEndian.Uint32(b[12:]))
	}
	return binary.BigEndian.Uint64(b[:])
}

// Family returns 0 for an IPv4 address, and 1 for any other.
func Family(addr netip.Addr) int {
	if addr.Is4() {
		return 0
	}
	return 1
}

// NewIndex indexes the ranges, and keeps them.
func NewIndex(r Ranges) *Index {
	v4 := 0
	for v4 < len(r) && r[v4].Addr().Is4() {
		v4++
	}
	return &Index{[2]parts{newParts(r[:v4]), newParts(r[v4:])}}
}

func newParts(r Ranges) parts {
	if len(r) == 0 {
		return parts{}
	}
	p := parts{ranges: r, low: position(r[0].Addr())}
	p.shift = max(bits.Len64(position(r[len(r)-1].Addr())-p.low)-bits.Len(uint(len(r))), 0)
	for i, prefix := range r {
		for part := (position(prefix.Addr()) - p.low) >> p.shift; uint64(len(p.starts)) <= part; {
			p.starts = append(p.starts, int32(i))
		}
	}
	p.starts = append(p.starts, int32(len(r)))
	return p
}

// Contains is [Ranges.Contains].
func (x *Index) Contains(addr netip.Addr) bool {
	p, at := &x.families[Family(addr)], position(addr)
	if len(p.ranges) == 0 || at < p.low || !addr.IsValid() {
		return false
	}
	part := min((at-p.low)>>p.shift, uint64(len(p.starts)-2))
	return p.ranges[max(p.starts[part]-1, 0):p.starts[part+1]].Contains(addr) // the range before may reach into the part
}
