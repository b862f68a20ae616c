package rulefile

import (
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
)

// Tier numbers a plan's tiers. 0 is Anonymous.
type Tier int32

// Client is a verified identity. The zero value is an anonymous client.
type Client struct {
	ID   string
	Tier Tier
}

// Directory holds the API keys and tiers.
type Directory struct {
	Header, IDHeader, TierHeader string // canonical; Header is empty if no key is listed

	keys    keyTable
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
	c, _ := d.Identify(key)
	return c
}

// Identify is Verify, with the client's keys.OfClient where that is at hand. It must not be written to.
func (d *Directory) Identify(key string) (Client, keys.Key) {
	var e entry
	if !d.keys.find(byKey, key, &e) && !d.findByDigest(key, &e) {
		return Client{}, nil
	}
	return e.Client, keys.OfPrefixedClient(e.prefixedID)
}

func (d *Directory) findByDigest(key string, e *entry) bool {
	if onlyPlain := d.keys.count[byKey] == d.NumKeys(); onlyPlain && d.keys.count[byBareDigest] == 0 {
		return false
	}
	sum := keys.Digest(key)
	return d.keys.find(byDigest, view.String(sum[:]), e) || d.keys.find(byBareDigest, view.String(sum[:]), e)
}

// Lists reports whether text is a listed API key or client id.
func (d *Directory) Lists(text string) bool { return d.HasID(text) || d.Verify(text).ID != "" }

// HasID reports whether a listed key belongs to the client with that id.
func (d *Directory) HasID(id string) bool { return d.keys.find(byID, id, new(entry)) }

// TierOf returns the tier of the last key of the client with that id, or Anonymous if none is listed.
func (d *Directory) TierOf(id string) Tier {
	if e := new(entry); d.keys.find(byID, id, e) {
		return e.Tier
	}
	return 0
}

// NumKeys returns the number of API keys.
func (d *Directory) NumKeys() int { return d.keys.count[byDigest] }

// Diff returns how many API keys d has that old lacks, and how many it lacks
// that old has. A key and its digest are the same key.
func (d *Directory) Diff(old *Directory) (added, removed int) {
	if old.NumKeys() == 0 {
		return d.NumKeys(), 0
	}
	for _, e := range d.keys.pages.all() {
		if !old.has(e) {
			added++
		}
	}
	return added, old.NumKeys() - (d.NumKeys() - added)
}

// has reports whether the entry's key is listed, in either form.
func (d *Directory) has(e *entry) bool {
	if !e.hashed && d.keys.find(byKey, e.key, new(entry)) {
		return true
	}
	sum := e.digest()
	return d.keys.find(byDigest, view.String(sum[:]), new(entry))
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
