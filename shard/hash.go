package shard

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"net/netip"
	"unsafe"

	"github.com/weir/weir/internal/view"
)

const (
	// maxDirect is the longest key that NH takes as it is.
	maxDirect = 256
	// SecretSize is the length of a Hasher's secret in bytes: a word for each
	// word of the key, and a pair for its length.
	SecretSize = maxDirect + 16
)

// A key's length is hashed with it. Digests, numbers and addresses use lengths
// that no directly hashed text has, so keys of two forms never hash the same
// input.
const (
	lengthDigest = maxDirect + 1 + iota
	lengthUint64
	lengthAddr
)

// Hasher turns keys into 64-bit fingerprints, which are never 0: that
// marks an empty slot.
//
// Keys with one fingerprint share a budget, so an attacker must not be able to
// find collisions. A seed is not enough: XXH64 has pairs that collide under
// every seed. A key is therefore first compressed to 128 bits by NH, the
// universal hash of UMAC: the sum, over each 16 bytes, of (word₀+secret₀) ×
// (word₁+secret₁). XXH64 then mixes that sum. For a key of one block, such as
// an address or a number, that would take much of a decision's
// time, so one more secret multiplication mixes it instead.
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
	return h.String(view.String(key))
}

// String returns the fingerprint of key.
func (h *Hasher) String(key string) uint64 {
	// A short block is read with loads that overlap instead of with padding.
	// For a given length they still cover every byte.
	text, n := view.Bytes(key), len(key)
	var a, b uint64
	switch {
	case uint(n-8) <= 8:
		a, b = le64(text), le64(text[n-8:])
	case n > maxDirect:
		return h.digest(text)
	case n > 16:
		return h.blocks(text, uint64(n))
	case n >= 4:
		a, b = le32(text), le32(text[n-4:])
	case n > 0:
		a = uint64(text[0]) | uint64(text[n/2])<<8 | uint64(text[n-1])<<16
	}
	return h.fold(nh(h.start(uint64(n)), a, b, &h.block[0]))
}

// Uint64 returns the fingerprint of key.
func (h *Hasher) Uint64(key uint64) uint64 {
	return h.fold(nh(h.start(lengthUint64), key, 0, &h.block[0]))
}

// Addr returns the fingerprint of key without its zone. An IPv4 address and
// its IPv4-mapped form have the same one.
func (h *Hasher) Addr(key netip.Addr) uint64 {
	// a and b are the two halves of key.As16(), which is not called because
	// reading back its copy would stall the processor.
	var a, b uint64
	switch bytes := key.AsSlice(); len(bytes) {
	case 4:
		b = 0xffff<<16 | le32(bytes)<<32
	case 16:
		a, b = le64(bytes), le64(bytes[8:])
	}
	return h.fold(nh(h.start(lengthAddr), a, b, &h.block[0]))
}

func (h *Hasher) digest(key []byte) uint64 {
	digest := sha256.Sum256(key)
	return h.blocks(digest[:], lengthDigest)
}

// blocks hashes from 17 to maxDirect bytes. The last block overlaps the one before it.
func (h *Hasher) blocks(key []byte, length uint64) uint64 {
	last := uint(len(key)-1) / 16 % uint(len(h.block))
	s := nh(h.start(length), le64(key[len(key)-16:]), le64(key[len(key)-8:]), &h.block[last])
	whole := unsafe.Slice((*[16]byte)(key), last)
	for i := range whole {
		s = nh(s, le64(whole[i][:]), le64(whole[i][8:]), &h.block[i])
	}
	return max(xxh64(s.lo, s.hi), 1)
}

// xxh64 is XXH64, with the seed 0, of the 16 bytes that two little-endian words make. A
// general implementation takes them through memory and a call, which doubles its time.
func xxh64(a, b uint64) uint64 {
	const p1, p2, p3, p4, p5 = 0x9e3779b185ebca87, 0xc2b2ae3d27d4eb4f, 0x165667b19e3779f9, 0x85ebca77c2b2ae63, 0x27d4eb2f165667c5
	h := bits.RotateLeft64((p5+16)^bits.RotateLeft64(a*p2, 31)*p1, 27)*p1 + p4
	h = bits.RotateLeft64(h^bits.RotateLeft64(b*p2, 31)*p1, 27)*p1 + p4
	h = (h ^ h>>33) * p2
	h = (h ^ h>>29) * p3
	return h ^ h>>32
}

// sum is NH's running sum.
type sum struct{ hi, lo uint64 }

// start returns the sum of the block that holds a key's length.
func (h *Hasher) start(length uint64) (s sum) {
	s.hi, s.lo = bits.Mul64(length+h.length[0], h.length[1])
	return s
}

// nh adds one block to s.
func nh(s sum, a, b uint64, secret *[2]uint64) sum {
	hi, lo := bits.Mul64(a+secret[0], b+secret[1])
	lo, carry := bits.Add64(s.lo, lo, 0)
	hi, _ = bits.Add64(s.hi, hi, carry)
	return sum{hi, lo}
}

// fold turns the sum of a one-block key into its fingerprint. It uses the second
// block's secret, which NH has not used for such a key.
func (h *Hasher) fold(s sum) uint64 {
	hi, lo := bits.Mul64(s.hi^h.block[1][0], s.lo^h.block[1][1])
	return max(hi^lo, 1)
}

func le64(b []byte) uint64 { return binary.LittleEndian.Uint64(b) }
func le32(b []byte) uint64 { return uint64(binary.LittleEndian.Uint32(b)) }
