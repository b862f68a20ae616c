// Package keys prepares the key sequences that contestants are timed on.
//
// A sequence's bytes lie in one block in visiting order, so that reading the
// next key costs no cache miss, as with a key just parsed from a request.
package keys

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
)

// Form appends the key of an id to dst. Distinct ids give distinct keys.
type Form func(dst []byte, id uint32) []byte

// scatter is a bijection, so that consecutive ids do not look consecutive.
func scatter(id uint32) (b [4]byte) {
	binary.BigEndian.PutUint32(b[:], (id+1)*0x9e3779b1)
	return b
}

// IPv4 keys are dotted addresses, of 7 to 15 bytes.
func IPv4(dst []byte, id uint32) []byte {
	return netip.AddrFrom4(scatter(id)).AppendTo(dst)
}

// RemoteAddr keys are addresses with a port, as in an http.Request.
func RemoteAddr(dst []byte, id uint32) []byte {
	return append(IPv4(dst, id), ":50000"...)
}

// RawIPv4 keys are the four bytes of an address.
func RawIPv4(dst []byte, id uint32) []byte {
	b := scatter(id)
	return append(dst, b[:]...)
}

// Sized keys have the given length, at least 8. They differ only at the end,
// so a comparison of two has to read all of both.
func Sized(length int) Form {
	prefix := strings.Repeat("tenant/", length)[:length-8]
	return func(dst []byte, id uint32) []byte {
		b := scatter(id)
		return hex.AppendEncode(append(dst, prefix...), b[:])
	}
}

// Sequence is a list of keys to visit, round and round.
type Sequence struct {
	Keys    []string
	Hottest float64 // the share of visits that go to the most visited key
}

// minVisits is longer than a branch predictor can learn by heart.
const minVisits = 1 << 16

// Range returns the keys of n consecutive ids, each once.
func Range(form Form, first, n int) []string {
	return layOut(form, consecutive(first, n))
}

// Uniform visits n keys equally often, in passes that are each shuffled anew.
func Uniform(form Form, n int) Sequence {
	random := rand.New(rand.NewPCG(1, uint64(n)))
	pass := consecutive(0, n)
	var ids []uint32
	for len(ids) < min(minVisits, 1024*n) || len(ids) < n {
		random.Shuffle(n, func(i, j int) { pass[i], pass[j] = pass[j], pass[i] })
		ids = append(ids, pass...)
	}
	return Sequence{layOut(form, ids), 1 / float64(n)}
}

// Zipf draws from n keys with a Zipf exponent of 1.01.
func Zipf(form Form, n int) Sequence {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(2, uint64(n))), 1.01, 1, uint64(n-1))
	ids := make([]uint32, max(minVisits, 2*n))
	visits := make([]int, n)
	for i := range ids {
		ids[i] = uint32(zipf.Uint64())
		visits[ids[i]]++
	}
	return Sequence{layOut(form, ids), float64(slices.Max(visits)) / float64(len(ids))}
}

func consecutive(first, n int) []uint32 {
	ids := make([]uint32, n)
	for i := range ids {
		ids[i] = uint32(first + i)
	}
	return ids
}

func layOut(form Form, ids []uint32) []string {
	bytes := make([]byte, 0, len(ids)*(len(form(nil, 0))+2)) // addresses vary a little in length
	ends := make([]int, len(ids))
	for i, id := range ids {
		bytes = form(bytes, id)
		ends[i] = len(bytes)
	}
	block, start := string(bytes), 0
	keys := make([]string, len(ids))
	for i, end := range ends {
		keys[i], start = block[start:end], end
	}
	return keys
}
