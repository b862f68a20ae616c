package rulefile

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"maps"
	"net/textproto"
	"regexp"
	"slices"
	"strings"
	"unicode"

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
	d.plain, d.hashed, d.bare, d.ids = map[string]Client{}, map[digest]Client{}, map[digest]Client{}, map[string]Tier{}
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
	listed := map[digest]bool{}
	for _, key := range slices.Sorted(maps.Keys(in.Keys)) {
		origin := c.source.keys[key]
		l := listing{key: key, writtenKey: cmp.Or(origin.key, key), tierReference: origin.client}
		l.at = Error{File: c.source.file, Line: origin.line, Field: "clients.keys"}
		if words := strings.Fields(in.Keys[key]); len(words) == 1 || len(words) == 2 {
			l.tier, l.id = trim(words[0]), trim(strings.Join(words[1:], ""))
			c.addKey(&l, listed)
		} else {
			c.failAt(l.at, listingCause, "write them in that order, as in KEY: paid acme")
		}
	}
	if in.File != "" {
		for l := range c.fileListings {
			c.addKey(l, listed)
		}
	}
	for _, origin := range d.origins {
		c.definedTiers = append(c.definedTiers, origin.shown)
	}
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

// notKeys are texts that stand where a key was meant. As keys they would leave
// the client anonymous, and some would let anyone in who guessed them. marks
// spares most keys the pattern: a text that it meets has one of them.
var notKeys = []struct {
	marks      string
	pattern    *regexp.Regexp
	cause, fix string
}{
	{"$%{", regexp.MustCompile(`^(\$[A-Z_][A-Z0-9_]*|\$env:\w+|\$\(\w+\)|%\w+%|\{\{.*\}\})$`), "looks like a variable", "write ${NAME} for one from the environment"},
	{":=$", regexp.MustCompile(`^((?i:sha-?\d+|md5)[:=][[:xdigit:]]{32,}$|\$(2[aby]|argon2id?|apr1)\$)`), "is a kind of digest that is not read", digestFix},
	{"\"'`", regexp.MustCompile("^[\"'`]|[\"'`]$"), "has a stray quote", "remove the quote"},
	{"*/-.", regexp.MustCompile(`^[*/.-]+$`), "has no letter or digit", "start a comment with #, and limit everyone else as tier: anonymous"},
	{"+", regexp.MustCompile(`^\d([.,]\d+)?[Ee]\+\d+$`), "is a number that a spreadsheet has rounded", "format the column as text, and enter the key again"},
}

const digestFix = "write sha256: and what `printf %s KEY | sha256sum` prints"

// checkKey reports whether a plain key is one that a client could send, and was meant to.
func (c *compiler) checkKey(l *listing) bool {
	if l.key == "" {
		c.failAt(l.at, "the key is missing", "give one, or remove the entry")
		return false
	}
	if strings.ContainsFunc(l.key, unicode.IsSpace) {
		c.failAt(l.at, "the key has a space in it", "write the key alone, and start a title or a note with #")
		return false
	}
	if strings.ContainsFunc(l.key, isUnprintable) {
		c.failAt(l.at, "the key has a character that is invisible, or not UTF-8", "type the key again, and save the file as UTF-8")
		return false
	}
	for _, not := range notKeys {
		if strings.ContainsAny(l.key, not.marks) && not.pattern.MatchString(l.key) {
			c.failAt(l.at, fmt.Sprintf("the key %s %s", showKey(l.writtenKey), not.cause), not.fix+"; if it is the key itself, list its sha256: digest")
			return false
		}
	}
	return true
}

func isUnprintable(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }

func parseDigest(text string) (sum digest, ok bool) {
	if len(text) != hex.EncodedLen(len(sum)) {
		return sum, false
	}
	_, err := hex.Decode(sum[:], []byte(text))
	return sum, err == nil
}

func (c *compiler) addKey(l *listing, listed map[digest]bool) {
	const scheme = "sha256:"
	var sum digest
	var ok bool
	hashed := len(l.key) >= len(scheme) && strings.EqualFold(l.key[:len(scheme)], scheme)
	if !hashed {
		sum, ok = keys.Digest(l.key), c.checkKey(l)
	} else if sum, ok = parseDigest(l.key[len(scheme):]); !ok {
		c.failAt(l.at, "sha256: is not followed by 64 hexadecimal digits", digestFix)
	}
	switch {
	case !ok:
		return
	case listed[sum]:
		c.failAt(l.at, fmt.Sprintf("the key %s is listed twice", showKey(l.writtenKey)), "keep one of the two")
	case strings.ContainsRune(l.id, unicode.ReplacementChar):
		c.failAt(l.at, "the client id is not UTF-8", "save the file as UTF-8")
	}
	listed[sum] = true
	id := l.id
	if id == "" { // the digest names the client, so the key itself is never shown or stored
		id = "key-" + hex.EncodeToString(sum[:8])
	}
	d, tier := &c.plan.Clients, c.declareTier(l.tier, l.tierReference, &l.at)
	if hashed {
		id = strings.Clone(id) // or it would keep the whole file in memory
		d.hashed[sum], d.ids[id] = Client{id, tier}, tier
		return
	}
	// Side by side, the key and its id cost a look-up one cache miss, not two.
	both := l.key + id
	who := Client{both[len(l.key):], tier}
	d.plain[both[:len(l.key)]], d.ids[who.ID] = who, tier
	// `openssl rand -hex 32` and sha256sum print the same kind of text, so either may be meant.
	if bare, ok := parseDigest(l.key); ok && !hasReference(l.writtenKey) {
		if len(d.bare) == 0 {
			c.doubt(l.at, "64 hexadecimal digits may be a key, or a digest without its sha256:, so here and below both the text and the key with that digest are accepted",
				"put sha256: before a digest, and list such a key by its digest")
		}
		d.bare[bare] = who
	}
}
