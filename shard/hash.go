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

// Bytes returns the fingerprint of key, the same as String gives for its text.
func (h *Hasher) Bytes(key []byte) uint64 {
	return h.String(unsafe.String(unsafe.SliceData(key), len(key)))
}

// String returns the fingerprint of key.
func (h *Hasher) String(key string) uint64 {
	// The last block is read with loads that overlap instead of with padding.
	// For a given length they still cover every byte.
	text, n := unsafe.Slice(unsafe.StringData(key), len(key)), len(key)
	hi, lo := bits.Mul64(uint64(n)+h.length[0], h.length[1])
	switch {
	case uint(n-8) <= 8:
		hi, lo = nh(hi, lo, le64(text), le64(text[n-8:]), &h.block[0])
	case n > maxDirect:
		return h.digest(text)
	case n > 16:
		i := 0
		for rest := text; len(rest) > 16; rest, i = rest[16:], i+1 {
			hi, lo = nh(hi, lo, le64(rest), le64(rest[8:]), &h.block[i])
		}
		hi, lo = nh(hi, lo, le64(text[n-16:]), le64(text[n-8:]), &h.block[i])
	case n >= 4:
		hi, lo = nh(hi, lo, le32(text), le32(text[n-4:]), &h.block[0])
	case n > 0:
		hi, lo = nh(hi, lo, uint64(text[0])|uint64(text[n/2])<<8|uint64(text[n-1])<<16, 0, &h.block[0])
	default:
		hi, lo = nh(hi, lo, 0, 0, &h.block[0])
	}
	return notZero(mix(hi, lo))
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
	return notZero(mix(nh(hi, lo, length, 0, &h.length)))
}

func (h *Hasher) digest(key []byte) uint64 {
	d := sha256.Sum256(key)
	hi, lo := nh(0, 0, le64(d[:]), le64(d[8:]), &h.block[0])
	hi, lo = nh(hi, lo, le64(d[16:]), le64(d[24:]), &h.block[1])
	return notZero(mix(nh(hi, lo, lengthDigest, 0, &h.length)))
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
	return xxhash.Sum64(sum[:])
}

// notZero keeps fingerprints clear of the mark of an empty slot. It is apart
// from mix so that both are small enough to inline.
func notZero(fp uint64) uint64 { return max(fp, 1) }

func le64(b []byte) uint64 { return binary.LittleEndian.Uint64(b) }
func le32(b []byte) uint64 { return uint64(binary.LittleEndian.Uint32(b)) }
