package shard

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
)

func seededHasher(rng *rand.ChaCha8) *Hasher {
	var secret [SecretSize]byte
	_, _ = rng.Read(secret[:])
	return HasherOf(secret)
}

func newRand() *rand.ChaCha8 { return rand.NewChaCha8([32]byte{1}) }

func TestPairsThatDefeatKeyedXXH64DoNotCollide(t *testing.T) {
	anySeed := []byte("user:00000000042")
	anySeedTwin, _ := hex.DecodeString("5580660a38e5a70f30303030df7bc148")
	for seed := range uint64(3) {
		a, b := xxhash.NewWithSeed(seed), xxhash.NewWithSeed(seed)
		_, _ = a.Write(anySeed)
		_, _ = b.Write(anySeedTwin)
		if a.Sum64() != b.Sum64() {
			t.Fatalf("the pair does not collide under seed %d, so it tests nothing", seed)
		}
	}
	// Under a secret XOR pad, these collide about once in 8,000 pads.
	padded := []byte(strings.Repeat("0123456789abcdef", 4))
	paddedTwin := slices.Clone(padded)
	binary.LittleEndian.PutUint64(paddedTwin, le64(padded)^0x2a95545100000000)
	binary.LittleEndian.PutUint64(paddedTwin[32:], le64(padded[32:])^1<<63)

	rng := newRand()
	for i := range 100_000 {
		if h := seededHasher(rng); h.Bytes(anySeed) == h.Bytes(anySeedTwin) || h.Bytes(padded) == h.Bytes(paddedTwin) {
			t.Fatalf("secret %d makes a pair collide", i)
		}
	}
}

func TestTheMixerIsXXH64(t *testing.T) {
	rng := newRand()
	for range 1000 {
		var b [16]byte
		_, _ = rng.Read(b[:])
		if got, want := xxh64(le64(b[:]), le64(b[8:])), xxhash.Sum64(b[:]); got != want {
			t.Fatalf("%x hashes to %x, want %x", b, got, want)
		}
	}
}

func TestEveryBitLengthAndFormCounts(t *testing.T) {
	h := seededHasher(newRand())
	seen := map[uint64]bool{0: true}
	add := func(what string, fp uint64) {
		if seen[fp] {
			t.Fatalf("%s has a fingerprint already seen", what)
		}
		seen[fp] = true
	}
	for n := range maxDirect + 40 {
		key := make([]byte, n)
		add(strconv.Itoa(n)+" zero bytes", h.Bytes(key))
		for bit := range 8 * n {
			key[bit/8] ^= 1 << (bit % 8)
			add("one bit of "+strconv.Itoa(n)+" bytes", h.String(string(key)))
			key[bit/8] = 0
		}
	}
	add("the number 0", h.Uint64(0))
	add("the address ::", h.Addr(netip.IPv6Unspecified()))
	add("the address 0.0.0.0", h.Addr(netip.IPv4Unspecified()))
	for _, same := range [][2]string{{"203.0.113.7", "::ffff:203.0.113.7"}, {"fe80::1", "fe80::1%eth0"}} {
		if h.Addr(netip.MustParseAddr(same[0])) != h.Addr(netip.MustParseAddr(same[1])) {
			t.Errorf("%q are two keys", same)
		}
	}
}

// Sequential keys are the common case, and the hard one for a multiplicative hash.
func TestSequentialKeysSpreadEvenly(t *testing.T) {
	const keys, bins = 1 << 16, 256
	rng := newRand()
	for range 8 {
		h := seededHasher(rng)
		for name, hash := range map[string]func(i int) uint64{
			"number":  func(i int) uint64 { return h.Uint64(uint64(i)) },
			"shifted": func(i int) uint64 { return h.Uint64(uint64(i) << 48) },
			"text":    func(i int) uint64 { return h.String("user:" + strconv.Itoa(i)) },
			"address": func(i int) uint64 { return h.Addr(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})) },
		} {
			var shards, homes [bins]float64
			for i := range keys {
				fp := hash(i)
				shards[fp>>56]++
				homes[home(fp, bins)]++
			}
			for _, counts := range [][bins]float64{shards, homes} {
				var chi2 float64
				for _, n := range counts {
					chi2 += (n - keys/bins) * (n - keys/bins) / (keys / bins)
				}
				if chi2 > bins+6*math.Sqrt(2*bins) {
					t.Errorf("%s keys: chi-squared is %.0f over %d bins", name, chi2, bins)
				}
			}
		}
	}
}

func TestAFingerprintIsNeverZero(t *testing.T) {
	// Under a secret of zeros, the number 0 hashes to 0.
	if fp := HasherOf([SecretSize]byte{}).Uint64(0); fp != 1 {
		t.Fatalf("got %d", fp)
	}
}

// Snapshots store fingerprints, so these values hold for every release.
func TestFingerprintsNeverChange(t *testing.T) {
	h := HasherOf(seededHasher(newRand()).Secret())
	got := []uint64{h.Uint64(42), h.Addr(netip.MustParseAddr("2001:db8::1"))}
	for _, n := range []int{0, 3, 7, 16, 17, 256, 257} {
		got = append(got, h.String(strings.Repeat("weir:", 60)[:n]))
	}
	want := []uint64{
		0xcaa06dc12c0fe06a, 0x92f9bcd0f4daf4ba, 0xbb1bbe64adf5533f, 0x45564f1a111cec77, 0x426b28b2dfdbe7d,
		0xab069d7cef843fac, 0xc1e4e7e18e106eac, 0x67f201c4bb5b5312, 0x32cd9c4ae639f283,
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %#v", got)
	}
	if a, b := NewHasher(), NewHasher(); a.Secret() == b.Secret() {
		t.Fatal("two new hashers share a secret")
	}
}
