// Package keygen makes the keys that `weir bench` and the benchmarks are timed on.
//
// A sequence's bytes lie in one block in visiting order, so that reading the
// next key costs no cache miss, as with a key just parsed from a request.
package keygen

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir/weir/internal/view"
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

// HexDigits is the length of an AppendHex key after its prefix.
const HexDigits = 12

// AppendHex appends a key that is prefix and then the low 48 bits of id in hexadecimal.
func AppendHex(dst []byte, prefix string, id uint64) []byte {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], id)
	return hex.AppendEncode(append(dst, prefix...), raw[8-HexDigits/2:])
}

// Block is keys of one length, end to end. Unlike a Sequence it spends no
// string header on a key, and can be refilled without allocating.
type Block struct {
	Bytes []byte
	Width int // the length of one key
}

// Len returns the number of keys.
func (b Block) Len() int { return len(b.Bytes) / b.Width }

// Slice returns the keys numbered from to to-1, which share b's bytes.
func (b Block) Slice(from, to int) Block { return Block{b.Bytes[from*b.Width : to*b.Width], b.Width} }

// Key returns key i, which is valid until Bytes is next written.
func (b Block) Key(i int) string { return view.String(b.Bytes[i*b.Width : (i+1)*b.Width]) }

// Sequence is a list of keys to visit, round and round.
type Sequence struct {
	Keys    []string
	Hottest float64 // the share of visits that go to the most visited key
}

// MinVisits is a length of sequence that a branch predictor cannot learn.
const MinVisits = 1 << 16

// Range returns the keys of n consecutive ids, each once.
func Range(form Form, first, n int) []string {
	return layOut(form, consecutive(first, n))
}

// Uniform visits n keys equally often, in passes that are each shuffled anew.
func Uniform(form Form, n int) Sequence {
	random := rand.New(rand.NewPCG(1, uint64(n)))
	pass := consecutive(0, n)
	var ids []uint32
	for len(ids) < min(MinVisits, 1024*n) || len(ids) < n {
		Shuffle(random, pass)
		ids = append(ids, pass...)
	}
	return Sequence{layOut(form, ids), 1 / float64(n)}
}

// Zipf visits n keys as ZipfIDs draws them.
func Zipf(form Form, n int) Sequence {
	ids := ZipfIDs(rand.New(rand.NewPCG(2, uint64(n))), n, max(MinVisits, 2*n))
	return Sequence{layOut(form, ids), Hottest(ids, n)}
}

// ZipfIDs draws count ids below n, with a Zipf exponent of 1.01.
func ZipfIDs(random *rand.Rand, n, count int) []uint32 {
	zipf := rand.NewZipf(random, 1.01, 1, uint64(n-1))
	ids := make([]uint32, count)
	for i := range ids {
		ids[i] = uint32(zipf.Uint64())
	}
	return ids
}

// Shuffle puts ids in a random order.
func Shuffle(random *rand.Rand, ids []uint32) {
	random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
}

// Hottest returns the share of ids, all below n, that the most frequent one has.
func Hottest(ids []uint32, n int) float64 {
	visits := make([]int, n)
	for _, id := range ids {
		visits[id]++
	}
	return float64(slices.Max(visits)) / float64(len(ids))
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
