package keys

import (
	"crypto/sha256"
	"fmt"
	"hash/maphash"
	"net/netip"
	"net/textproto"
	"regexp"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/internal/address"
)

var kindNames = [...]string{
	Global: "global", Client: "client", Path: "path", Header: "header", Value: "value", IP: "ip", Plain: "key", Shadow: "shadow",
	Param: "param", Query: "query", Cookie: "cookie", Host: "host", Network: "network",
	Domain: "envoy", Entry: "entry", Period: "period", Database: "db",
}

// Token matches an HTTP token, such as a header's name or a method.
var Token = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]{1,128}$")

// ParsePart reads a part's name as a rule gives it: "ip", "header:X-Org".
func ParsePart(text string) (Part, bool) {
	word, name, hasName := strings.Cut(text, ":")
	for kind := Global; kind < Domain; kind++ {
		if kind == Plain || kind == Shadow || !strings.EqualFold(strings.TrimSpace(word), kindNames[kind]) {
			continue
		}
		part := Part{kind, strings.TrimSpace(name)}
		if kind == Header {
			part.Name = textproto.CanonicalMIMEHeaderKey(part.Name)
		} else if kind.Repeats() {
			part.Name = strings.ToLower(part.Name)
		}
		// Only a query's names have brackets, as in filter[org].
		valid := Token.MatchString(part.Name) || kind == Query && Token.MatchString(strings.NewReplacer("[", "", "]", "").Replace(part.Name))
		return part, part.named() == hasName && (!hasName || valid)
	}
	return Part{}, false
}

func (p Part) String() string {
	if p.named() {
		return kindNames[p.Kind] + ":" + quote(p.Name)
	}
	return kindNames[p.Kind]
}

// String returns the key as printable ASCII, such as "ip=203.0.113.7" or
// "client=acme path=/export". Whatever may be a credential is masked: header
// values, named values, query parameters, cookies, and plain keys other than addresses.
func (k Key) String() string {
	text := view.String(k)
	if text == "" || text[0] != Marker {
		return "key=" + displayPlain(text)
	}
	var words []string
	for rest := text[1:]; rest != ""; {
		part := Part{Kind: Kind(rest[0])}
		if part.Kind < Global || int(part.Kind) >= len(kindNames) {
			return "key=" + Mask(text)
		}
		rest = rest[1:]
		if part.named() {
			part.Name, _, rest = cutField(rest)
		}
		value, whole, after := cutField(rest)
		words, rest = append(words, part.display(value, whole)), after
	}
	return strings.Join(words, " ")
}

// cutField undoes appendField. whole is false for a digest.
func cutField(text string) (field string, whole bool, rest string) {
	if text == "" {
		return "", true, ""
	}
	n := int(text[0])
	if whole = n != digested; !whole {
		n = sha256.Size
	}
	n = min(1+n, len(text))
	return text[1:n], whole, text[n:]
}

func (p Part) display(value string, whole bool) string {
	switch {
	case p.Kind == Global || p.Kind == Shadow:
		return p.String()
	case !whole:
		value = "..." + tag(value)
	case p.Kind == Database:
		value = displayPlain(value)
	case p.Kind == IP:
		value = displayAddr(value)
	case p.Kind == Network:
		value = displayNetwork(value)
	case p.Kind == Client || p.Kind == Path || p.Kind == Param || p.Kind == Host,
		p.Kind == Domain || p.Kind == Period || p.Kind == Entry && IsPublic(p.Name, value):
		value = quote(value)
	default:
		value = Mask(value)
	}
	return p.String() + "=" + value
}

func displayPlain(text string) string {
	if _, err := netip.ParseAddr(text); err == nil && !strings.Contains(text, "%") {
		return text
	}
	return Mask(text)
}

func displayAddr(value string) string {
	switch len(value) {
	case 4:
		return netip.AddrFrom4([4]byte([]byte(value))).String()
	case 17:
		return netip.PrefixFrom(netip.AddrFrom16([16]byte([]byte(value[1:]))), int(value[0])).String()
	}
	return "unix"
}

func displayNetwork(value string) string {
	var b [16]byte
	if copy(b[:], value); len(value) == 3 {
		return address.Network(netip.AddrFrom4([4]byte(b[:]))).String()
	}
	return netip.PrefixFrom(netip.AddrFrom16(b), 48).String()
}

// Mask shows at most half of a secret, and a tag that tells it from others.
func Mask(secret string) string {
	head, tail := min(len(secret)/4, 6), min(len(secret)/4, 4)
	return quote(secret[:head] + "..." + secret[len(secret)-tail:] + tag(secret))
}

// tagSeed is random, so that a tag is no help in guessing the rest of a secret.
var tagSeed = maphash.MakeSeed()

func tag(secret string) string { return fmt.Sprintf("~%08x", uint32(maphash.String(tagSeed, secret))) }

// quote leaves a word of printable ASCII alone, and quotes anything else.
func quote(text string) string {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' }) {
		return strconv.QuoteToASCII(text)
	}
	return text
}

// Term is a part and its value, as an operator writes them.
type Term struct {
	Part
	Value string
}

// ParseTerms reads the form that Key.String writes, with the values unmasked. It
// returns nil for text that is not in that form.
func ParseTerms(text string) []Term {
	if text == kindNames[Global] {
		return []Term{{Part: Part{Kind: Global}}}
	}
	var terms []Term
	isDescriptor := strings.HasPrefix(text, kindNames[Domain]+"=") && strings.Contains(text, " "+kindNames[Entry]+":")
	for text != "" {
		name, rest, found := strings.Cut(text, "=")
		part, ok := ParsePart(name)
		if isDescriptor {
			part, ok = parseDescriptorPart(name)
		} else if !ok && terms == nil {
			part, ok = parsePlainPart(name)
		}
		if !found || !ok || part.Kind == Global {
			return nil
		}
		value, after, _ := strings.Cut(rest, " ")
		if quoted, err := strconv.QuotedPrefix(rest); err == nil && rest[0] == '"' {
			value, _ = strconv.Unquote(quoted) // QuotedPrefix vouches for it
			after = rest[len(quoted):]
		} else if part.Kind == Plain || part.Kind == Database {
			value, after = rest, ""
		}
		terms, text = append(terms, Term{part, value}), strings.TrimLeft(after, " ")
	}
	return terms
}

var maskedValue = regexp.MustCompile(`(?s)\.\.\..{0,4}~[0-9a-f]{8}$`)

// Masked reports whether the value is what Mask made of one.
func (t Term) Masked() bool { return maskedValue.MatchString(t.Value) }
