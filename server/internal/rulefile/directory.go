package rulefile

import (
	"crypto/sha256"

	"github.com/weir/weir/server/internal/keys"
)

// Tier numbers a plan's tiers. 0 is Anonymous.
type Tier int32

// Client is a verified identity. The zero value is an anonymous client.
type Client struct {
	ID   string
	Tier Tier
}

type digest = [sha256.Size]byte

// Directory holds the API keys and tiers.
type Directory struct {
	Header, IDHeader, TierHeader string // canonical; Header is empty if no key is listed

	plain  map[string]Client
	hashed map[digest]Client
	// bare has the plain keys that may be digests without their "sha256:".
	bare    map[digest]Client
	ids     map[string]Tier // that of the client's last key
	tiers   map[string]Tier // by name in lower case
	origins []tierOrigin    // by tier
}

// tierOrigin is a tier's name, and where it was first given.
type tierOrigin struct {
	name  string
	shown string // name, or the reference that gave it
	at    *Error
}

// Verify returns the client that an API key stands for.
func (d *Directory) Verify(key string) Client {
	if c, ok := d.plain[key]; ok || len(d.hashed)+len(d.bare) == 0 {
		return c
	}
	sum := keys.Digest(key)
	if c, ok := d.hashed[sum]; ok {
		return c
	}
	return d.bare[sum]
}

// Lists reports whether text is a listed API key or client id.
func (d *Directory) Lists(text string) bool { return d.HasID(text) || d.Verify(text).ID != "" }

// HasID reports whether a listed key belongs to the client with that id.
func (d *Directory) HasID(id string) bool {
	_, listed := d.ids[id]
	return listed
}

// TierOf returns the tier of the client with that id, or Anonymous if no key of its is listed.
func (d *Directory) TierOf(id string) Tier { return d.ids[id] }

// NumKeys returns the number of API keys.
func (d *Directory) NumKeys() int { return len(d.plain) + len(d.hashed) }

// Diff returns how many API keys d has that old lacks, and how many it lacks
// that old has. A key and its digest are the same key.
func (d *Directory) Diff(old *Directory) (added, removed int) {
	if old.NumKeys() == 0 {
		return d.NumKeys(), 0
	}
	gone := map[digest]bool{}
	old.eachNotIn(d, func(sum digest) { gone[sum] = true })
	d.eachNotIn(old, func(sum digest) {
		if !gone[sum] {
			added++
		}
		delete(gone, sum)
	})
	return added, len(gone)
}

// eachNotIn visits the keys that other does not list in the same form.
func (d *Directory) eachNotIn(other *Directory, visit func(digest)) {
	for key := range d.plain {
		if _, ok := other.plain[key]; !ok {
			visit(keys.Digest(key))
		}
	}
	for sum := range d.hashed {
		if _, ok := other.hashed[sum]; !ok {
			visit(sum)
		}
	}
}

// Tier returns the tier of that name, in any letter case. One that is not defined is Anonymous.
func (d *Directory) Tier(name string) (t Tier, defined bool) {
	var lower [maxNameSize]byte
	if len(name) > len(lower) {
		return 0, false
	}
	for i := range len(name) {
		if lower[i] = name[i]; name[i]-'A' <= 'Z'-'A' {
			lower[i] += 'a' - 'A'
		}
	}
	t, defined = d.tiers[string(lower[:len(name)])]
	return t, defined
}

// TierName returns a tier's name.
func (d *Directory) TierName(t Tier) string { return d.origins[t].name }
