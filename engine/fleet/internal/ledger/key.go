package ledger

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/view"
)

// A Namespace turns the keys of one limit into Redis keys.
type Namespace [sha256.Size]byte

// NewNamespace hashes everything that decides how a value in Redis is read, so that nodes which
// disagree on the algorithm or on a window's period use different keys. The rate is left out, because
// usage is kept when it changes. The leading 1 is the version of the values' format.
func NewNamespace(secret, name string, limit engine.Limit) Namespace {
	return sha256.Sum256(fmt.Appendf(nil, "1 %q %q %v %d", secret, name, limit.Algorithm, limit.Window()))
}

// Key returns "weir:{HASH}", with 192 bits of SHA-256. The braces are a Cluster hash tag, which
// lets a probe reach the same slot; no text of the client's appears, so it cannot add its own.
func (n *Namespace) Key(key string) string {
	name := n.name(key)
	return string(name[:])
}

// Matches reports whether name is Key(key), without allocating.
func (n *Namespace) Matches(key, name string) bool {
	own := n.name(key)
	return string(own[:]) == name
}

const (
	prefix   = "weir:{"
	hashSize = 24
)

func (n *Namespace) name(key string) (name [len(prefix) + hashSize/3*4 + 1]byte) {
	h := sha256.New()
	h.Write(n[:])
	h.Write(view.Bytes(key)) // a hash only reads its input
	var sum [sha256.Size]byte
	h.Sum(sum[:0])
	base64.RawURLEncoding.Encode(name[copy(name[:], prefix):], sum[:hashSize])
	name[len(name)-1] = '}'
	return name
}
