package shard

import (
	"net/netip"
	"strconv"
	"strings"
	"testing"
)

func BenchmarkHash(b *testing.B) {
	h := NewHasher()
	for _, n := range []int{8, 36, 200, 1000} {
		key := strings.Repeat("k", n)
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			for b.Loop() {
				h.String(key)
			}
		})
	}
	for _, text := range []string{"203.0.113.7", "2001:db8::1"} {
		addr := netip.MustParseAddr(text)
		b.Run(text, func(b *testing.B) {
			for b.Loop() {
				h.Addr(addr)
			}
		})
	}
}
