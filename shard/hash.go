package shard

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"net/netip"
	"unsafe"

	"github.com/cespare/xxhash/v2"
)

const (
	// maxDirect is the longest key that NH takes as it is.
	maxDirect = 256
	// SecretSize is the length of a Hasher's secret in bytes: a word for each
	// word of the key, and a pair for its length.
	SecretSize = maxDirect + 16
)

// Keys that are not short text use lengths that no short text has, so that no
// two forms of key can be made to agree.
const (
	lengthDigest = maxDirect + 1 + iota
	lengthUint64
	lengthAddr
)

// Hasher turns keys into 64-bit fingerprints, which are never 0.
//
// A fingerprint is a key's whole identity, so it must be keyed, and XXH64 has
// pairs that collide under every seed. A key is therefore first compressed to
// 128 bits by NH, the universal hash of UMAC: the sum, over each 16 bytes, of
// (word₀+secret₀) × (word₁+secret₁). xxhash then mixes that sum.
//
// Fingerprints are stored in snapshots, so the function must never change.
type Hasher struct {
	length [2]uint64
	block  [maxDirect / 16][2]uint64
}

// NewHasher returns a Hasher with a random secret.
func NewHasher() *Hasher {
	var secret [SecretSize]byte
	rand.Read(secret[:])
	return HasherOf(secret)
}

// HasherOf returns the Hasher that has the given secret.
func HasherOf(secret [SecretSize]byte) *Hasher {
	h := new(Hasher)
	for i, w := range h.words() {
		*w = binary.LittleEndian.Uint64(secret[8*i:])
	}
	return h
}

// Secret returns what HasherOf needs to make the same Hasher.
func (h *Hasher) Secret() (secret [SecretSize]byte) {
	for i, w := range h.words() {
		binary.LittleEndian.PutUint64(secret[8*i:], *w)
	}
	return secret
}

func (h *Hasher) words() []*uint64 {
	words := []*uint64{&h.length[0], &h.length[1]}
	for i := range h.block {
		words = append(words, &h.block[i][0], &h.block[i][1])
	}
	return words
}

// String returns the fingerprint of key.
func (h *Hasher) String(key string) uint64 {
	return h.Bytes(unsafe.Slice(unsafe.StringData(key), len(key)))
}

// Bytes returns the fingerprint of key, the same as String gives for its text.
func (h *Hasher) Bytes(key []byte) uint64 {
	// The last block is read with loads that overlap instead of with padding.
	// For a given length they still cover every byte.
	var hi, lo, a, b uint64
	n := len(key)
	length, last := uint64(n), &h.block[0]
	switch {
	case n > 16:
		if n > maxDirect {
			return h.digest(key)
		}
		i := 0
		for rest := key; len(rest) > 16; rest, i = rest[16:], i+1 {
			hi, lo = nh(hi, lo, le64(rest), le64(rest[8:]), &h.block[i])
		}
		a, b, last = le64(key[n-16:]), le64(key[n-8:]), &h.block[i]
	case n >= 8:
		a, b = le64(key), le64(key[n-8:])
	case n >= 4:
		a, b = uint64(binary.LittleEndian.Uint32(key)), uint64(binary.LittleEndian.Uint32(key[n-4:]))
	case n > 0:
		a = uint64(key[0]) | uint64(key[n/2])<<8 | uint64(key[n-1])<<16
	}
	hi, lo = nh(hi, lo, a, b, last)
	return mix(nh(hi, lo, length, 0, &h.length))
}

// Uint64 returns the fingerprint of key.
func (h *Hasher) Uint64(key uint64) uint64 { return h.pair(key, 0, lengthUint64) }

// Addr returns the fingerprint of key without its zone. An IPv4 address and
// its IPv4-mapped form have the same one.
func (h *Hasher) Addr(key netip.Addr) uint64 {
	b := key.As16()
	return h.pair(le64(b[:]), le64(b[8:]), lengthAddr)
}

func (h *Hasher) pair(a, b, length uint64) uint64 {
	hi, lo := nh(0, 0, a, b, &h.block[0])
	return mix(nh(hi, lo, length, 0, &h.length))
}

func (h *Hasher) digest(key []byte) uint64 {
	d := sha256.Sum256(key)
	hi, lo := nh(0, 0, le64(d[:]), le64(d[8:]), &h.block[0])
	hi, lo = nh(hi, lo, le64(d[16:]), le64(d[24:]), &h.block[1])
	return mix(nh(hi, lo, lengthDigest, 0, &h.length))
}

// nh adds one block's product to the 128-bit sum hi:lo.
func nh(hi, lo, a, b uint64, secret *[2]uint64) (uint64, uint64) {
	ph, pl := bits.Mul64(a+secret[0], b+secret[1])
	lo, carry := bits.Add64(lo, pl, 0)
	hi, _ = bits.Add64(hi, ph, carry)
	return hi, lo
}

func mix(hi, lo uint64) uint64 {
	var sum [16]byte
	binary.LittleEndian.PutUint64(sum[:], lo)
	binary.LittleEndian.PutUint64(sum[8:], hi)
	return max(xxhash.Sum64(sum[:]), 1) // 0 marks an empty slot
}

func le64(b []byte) uint64 { return binary.LittleEndian.Uint64(b) }
