package rulefile

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"maps"
	"net/textproto"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/keys"
)

// listing is one API key's entry, in either file.
type listing struct {
	key, tier, id string
	// writtenKey is the key before references were replaced. tierReference is
	// the text that gave the tier, if it has a reference.
	writtenKey, tierReference string
	at                        Error
}

func (c *compiler) compileClients() {
	d, in := &c.plan.Clients, &c.Clients
	d.Header = c.headerName("clients.header", cmp.Or(in.Header, "X-API-Key"))
	d.IDHeader = c.headerName("clients.id_header", in.IDHeader)
	d.TierHeader = c.headerName("clients.tier_header", in.TierHeader)
	// The shipped proxy files pass these on as the client sent them.
	fromClient := []string{"X-Api-Key", "Authorization", "Origin", "Cookie", "X-Forwarded-For", "Access-Control-Request-Method",
		"User-Agent", "Referer", "Cf-Connecting-Ip", "True-Client-Ip", "X-Real-Ip", "Forwarded"}
	for i, name := range []string{d.IDHeader, d.TierHeader} {
		if slices.Contains(fromClient, name) {
			c.warn([]string{"clients.id_header", "clients.tier_header"}[i], "proxies pass on a client's own copy of this header, so clients can choose their identity",
				"name a header that only your authentication sets")
		}
	}
	if in.TierHeader != "" && in.IDHeader == "" && !c.failed["clients"] && !c.failed["clients.id_header"] {
		c.fail("clients.tier_header", "a tier counts only for a client that is named", "add id_header, the header in which the proxy names the client")
	}
	if len(in.Keys) == 0 && in.File == "" {
		if in.Header != "" && in.Keys == nil {
			c.doubt(*c.source.errorAt("clients.header", "", ""), "no key is listed, and a key that is not listed is anonymous", "add keys or file")
		}
		d.Header = ""
	}
	c.declareTiers()
	c.listKeysOnce()
	for _, origin := range d.origins {
		c.definedTiers = append(c.definedTiers, origin.shown)
	}
}

// listKeys adds the API keys of both files to the directory.
func (c *compiler) listKeys() {
	in := &c.Clients
	c.plan.Clients.keys.room = len(in.Keys) + min(strings.Count(c.file.text, "\n")+1, maxClientsLines)
	sorted := slices.AppendSeq(make([]string, 0, len(in.Keys)), maps.Keys(in.Keys))
	slices.Sort(sorted)
	for _, key := range sorted {
		origin := c.source.keys[key]
		l := listing{key: key, writtenKey: cmp.Or(origin.key, key), tierReference: origin.client}
		l.at = Error{File: c.source.file, Line: origin.line, Field: "clients.keys"}
		if words := appendFields(make([]string, 0, 2), in.Keys[key]); len(words) == 1 || len(words) == 2 {
			l.tier, l.id = trim(words[0]), trim(strings.Join(words[1:], ""))
			c.addKey(&l)
		} else {
			c.failAt(l.at, listingCause, "write them in that order, as in KEY: paid acme")
		}
	}
	if in.File != "" {
		for l := range c.fileListings {
			c.addKey(l)
		}
	}
	c.plan.Clients.keys.index()
}

const listingCause = "expected a key without spaces, a tier and perhaps a client id"

func (c *compiler) headerName(field, name string) string {
	if name != "" && !keys.Token.MatchString(name) {
		c.fail(field, fmt.Sprintf("%s cannot name a header", keys.Mask(name)), "write the name alone, such as X-API-Key or Authorization")
	}
	return textproto.CanonicalMIMEHeaderKey(name)
}

func (c *compiler) failAt(at Error, cause, fix string) {
	at.Cause, at.Fix = cause, fix
	c.add(new(at))
}

func (c *compiler) doubt(at Error, cause, fix string) {
	if at.Cause, at.Fix = cause, fix; len(c.plan.Doubts) < maxMistakes {
		c.plan.Doubts = append(c.plan.Doubts, new(at))
	}
}

func (c *compiler) addKey(l *listing) {
	const scheme = "sha256:"
	var sum digest
	var ok bool
	e := entry{Client: Client{ID: l.id}, key: l.key, hashed: len(l.key) >= len(scheme) && strings.EqualFold(l.key[:len(scheme)], scheme)}
	if !e.hashed {
		sum, ok = keys.Digest(l.key), c.checkKey(l)
	} else if sum, ok = parseDigest(l.key[len(scheme):]); ok {
		e.key = view.String(sum[:])
	} else {
		c.failAt(l.at, "sha256: is not followed by 64 hexadecimal digits", digestFix)
	}
	table := &c.plan.Clients.keys
	switch {
	case !ok:
		return
	case table.find(byDigest, view.String(sum[:]), new(entry)):
		c.failAt(l.at, fmt.Sprintf("the key %s is listed twice", showKey(l.writtenKey)), "keep one of the two")
	case !utf8.ValidString(l.id) || strings.Contains(l.id, string(unicode.ReplacementChar)):
		c.failAt(l.at, "the client id is not UTF-8", "save the file as UTF-8")
	}
	if e.ID == "" { // the digest names the client, so the key itself is never shown or stored
		e.ID = view.String(hex.AppendEncode(append(make([]byte, 0, 20), "key-"...), sum[:8]))
	}
	e.Tier = c.declareTier(l.tier, l.tierReference, &l.at)
	at := table.pages.add(&e)
	table.put(byDigest, view.String(sum[:]), at)
	// `openssl rand -hex 32` and sha256sum print the same kind of text, so either may be meant.
	if bare, ok := parseDigest(l.key); ok && !hasReference(l.writtenKey) {
		if table.count[byBareDigest] == 0 {
			c.doubt(l.at, "64 hexadecimal digits may be a key, or a digest without its sha256:, so here and below both the text and the key with that digest are accepted",
				"put sha256: before a digest, and list such a key by its digest")
		}
		table.put(byBareDigest, view.String(bare[:]), at)
	}
}
