package rulefile

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/textproto"
	"slices"
	"strings"
	"unicode"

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

	plain   map[string]Client
	hashed  map[[sha256.Size]byte]Client
	ids     map[string]bool
	tiers   map[string]Tier
	origins []tierOrigin // by tier
}

// tierOrigin is a tier's name, and where it was first given.
type tierOrigin struct {
	name string
	at   Error
}

// Verify returns the client that an API key stands for.
func (d *Directory) Verify(key string) Client {
	if c, ok := d.plain[key]; ok || len(d.hashed) == 0 {
		return c
	}
	return d.hashed[keys.Digest(key)]
}

// Lists reports whether text is a listed API key or client id.
func (d *Directory) Lists(text string) bool { return d.ids[text] || d.Verify(text).ID != "" }

// NumKeys returns the number of API keys.
func (d *Directory) NumKeys() int { return len(d.plain) + len(d.hashed) }

// Tier returns the tier of that name, in any letter case. One that is not defined is Anonymous.
func (d *Directory) Tier(name string) (t Tier, defined bool) {
	if t, defined = d.tiers[name]; !defined && name != "" {
		if i := slices.IndexFunc(d.origins, func(o tierOrigin) bool { return strings.EqualFold(o.name, name) }); i >= 0 {
			return Tier(i), true
		}
	}
	return t, defined
}

// TierName returns a tier's name.
func (d *Directory) TierName(t Tier) string { return d.origins[t].name }

func (c *compiler) compileClients() {
	d, in := &c.plan.Clients, &c.Clients
	d.plain, d.hashed, d.ids = map[string]Client{}, map[[sha256.Size]byte]Client{}, map[string]bool{}
	d.tiers, d.origins = map[string]Tier{Anonymous: 0}, []tierOrigin{{name: Anonymous}}
	d.Header = c.headerName("clients.header", cmp.Or(in.Header, "X-API-Key"))
	d.IDHeader = c.headerName("clients.id_header", in.IDHeader)
	d.TierHeader = c.headerName("clients.tier_header", in.TierHeader)
	if in.TierHeader != "" && in.IDHeader == "" {
		c.fail("clients.tier_header", "a tier counts only for a client that is named", "add id_header, the header in which the proxy names the client")
	}
	if len(in.Keys) == 0 && in.File == "" {
		if in.Header != "" && in.Keys == nil {
			c.fail("clients.header", "no key is listed, and a key that is not listed is anonymous", "add keys or file")
		}
		d.Header = ""
	}
	for i, name := range in.Tiers {
		c.declareTier(name, *c.source.errorAt(item("clients.tiers", i), "", ""))
	}
	listed := map[[sha256.Size]byte]bool{}
	for _, key := range slices.Sorted(maps.Keys(in.Keys)) {
		at := Error{File: c.source.file, Line: c.source.keys[key], Field: "clients.keys"}
		c.addKey(append([]string{key}, strings.Fields(in.Keys[key])...), listed, at)
	}
	if in.File != "" {
		c.addKeysOfFile(listed)
	}
	c.definedTiers = slices.Sorted(maps.Keys(d.tiers))
}

func (c *compiler) headerName(field, name string) string {
	if name != "" && !keys.Token.MatchString(name) {
		c.fail(field, fmt.Sprintf("%s cannot name a header", keys.Mask(name)), "write the name alone, such as X-API-Key or Authorization")
	}
	return textproto.CanonicalMIMEHeaderKey(name)
}

func (c *compiler) failAt(at Error, cause, fix string) {
	if at.Cause, at.Fix = cause, fix; c.err == nil {
		c.err = new(at)
	}
}

func (c *compiler) addKeysOfFile(listed map[[sha256.Size]byte]bool) {
	if err := c.file.err; err != nil {
		c.fail("clients.file", fmt.Sprintf("cannot read %q: %v", c.Clients.File, err), "give a path that is absolute, or relative to the rules file")
	}
	at := Error{File: c.Clients.File}
	for line := range strings.Lines(strings.TrimPrefix(string(c.file.data), "\uFEFF")) {
		at.Line++
		words := strings.Fields(line)
		if comment := slices.IndexFunc(words, func(w string) bool { return w[0] == '#' }); comment >= 0 {
			words = words[:comment]
		}
		if strings.ContainsRune(line, 0) || strings.ContainsRune(strings.TrimRight(line, "\r\n"), '\r') {
			c.failAt(at, "this is not UTF-8 text with a key on each line", "save the file as UTF-8, with LF or CRLF line ends")
		} else if len(words) > 0 {
			c.addKey(words, listed, at)
		}
	}
}

// addKey lists one client, given as its key, its tier and perhaps its id.
func (c *compiler) addKey(words []string, listed map[[sha256.Size]byte]bool, at Error) {
	if len(words) < 2 || len(words) > 3 || words[0] == "" || strings.ContainsFunc(words[0], unicode.IsSpace) {
		c.failAt(at, "expected a key without spaces, a tier and perhaps a client id", "write them in that order, as in sha256:HEX paid acme")
		return
	}
	const scheme = "sha256:"
	key, sum := words[0], keys.Digest(words[0])
	hashed := len(key) >= len(scheme) && strings.EqualFold(key[:len(scheme)], scheme)
	if hashed {
		decoded, err := hex.DecodeString(key[len(scheme):])
		if err != nil || len(decoded) != len(sum) {
			c.failAt(at, "sha256: is not followed by 64 hexadecimal digits", "write what `printf %s KEY | sha256sum` prints")
		}
		copy(sum[:], decoded)
	}
	if listed[sum] {
		c.failAt(at, fmt.Sprintf("the key %s is listed twice", keys.Mask(key)), "keep one of the two")
	}
	listed[sum] = true
	// Without an id the digest names the client, so the key itself is never shown or stored.
	who := Client{"key-" + hex.EncodeToString(sum[:8]), c.declareTier(words[1], at)}
	if len(words) == 3 {
		who.ID = words[2]
	}
	d := &c.plan.Clients
	if d.ids[who.ID] = true; hashed {
		d.hashed[sum] = who
		return
	}
	// Side by side, the key and its id cost a look-up one cache miss, not two.
	both := key + who.ID
	d.plain[both[:len(key)]] = Client{both[len(key):], who.Tier}
}

func (c *compiler) declareTier(name string, at Error) Tier {
	d := &c.plan.Clients
	t, known := d.tiers[name]
	if !known {
		if !validName.MatchString(name) {
			c.failAt(at, fmt.Sprintf("%s cannot name a tier", keys.Mask(name)), nameFix)
		}
		t = Tier(len(d.origins))
		d.tiers[name], d.origins = t, append(d.origins, tierOrigin{name, at})
	}
	return t
}

// tierOf returns the tier that a rule names. Where tiers come from a proxy or a
// callback and none is declared, the rules define them, unless the name looks
// like a slip.
func (c *compiler) tierOf(field, name string) Tier {
	if t, known := c.plan.Clients.tiers[name]; known || c.err != nil {
		return t
	}
	in := &c.Clients
	undefined := c.source.errorAt(field, fmt.Sprintf("the tier %.80q is not defined", name),
		suggest(name, c.definedTiers)+", or declare it under clients, as in tiers: [NAME]")
	switch {
	case len(in.Tiers) > 0 || nearest(name, c.definedTiers) != "":
		c.err = undefined
	case in.TierHeader != "":
	case in.Keys == nil && in.File == "":
		c.plan.CallbackTier = cmp.Or(c.plan.CallbackTier, undefined)
	default:
		c.err = undefined
	}
	return c.declareTier(name, *undefined)
}

// checkTiersUsed refuses a tier that no rule names: its clients would escape the anonymous rules.
func (c *compiler) checkTiersUsed() {
	used := map[string]bool{Anonymous: true}
	for _, r := range c.Rules {
		for _, name := range r.Tier {
			used[name] = true
		}
	}
	for _, origin := range c.plan.Clients.origins {
		if used[origin.name] {
			continue
		}
		name := origin.name
		if len(name) >= 20 { // more likely a key written in the tier's place
			name = keys.Mask(name)
		}
		c.failAt(origin.at, fmt.Sprintf("no rule names the tier %q", name),
			fmt.Sprintf("add a rule with tier: %s, or %s", name, suggest(name, slices.Sorted(maps.Keys(used)))))
		return
	}
}
