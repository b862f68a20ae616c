package keys

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/view"
)

// The key of one of Envoy's descriptors is its Domain, then each Entry in the
// descriptor's own order, and then a Period if the limit counts several.

// maxDescriptor is the longest such key that is kept whole.
const maxDescriptor = 1024

// Shorten bounds the descriptor's key that starts at buf[start], and ends buf.
// A long one becomes its domain and a digest.
func Shorten(buf []byte, start int) []byte {
	if len(buf)-start <= maxDescriptor {
		return buf
	}
	sum := Digest(view.String(buf[start:]))
	_, _, entries := cutField(view.String(buf[start+2:]))
	return append(append(buf[:len(buf)-len(entries)], byte(Plain), digested), sum[:]...)
}

// IsDescriptor reports whether k is the key of a descriptor.
func (k Key) IsDescriptor() bool { return len(k) > 1 && k[0] == Marker && Kind(k[1]) == Domain }

// Descriptor returns the terms of a descriptor's key. It returns nil for another kind of key, and if a value was too long to keep.
func (k Key) Descriptor() (terms []Term) {
	for term, whole := range k.descriptorTerms {
		if !whole {
			return nil
		}
		terms = append(terms, term)
	}
	return terms
}

func (k Key) descriptorTerms(yield func(_ Term, whole bool) bool) {
	if !k.IsDescriptor() {
		return
	}
	for rest := view.String(k[1:]); rest != ""; {
		term, whole := Term{Part: Part{Kind: Kind(rest[0])}}, false
		if rest = rest[1:]; term.named() {
			term.Name, _, rest = cutField(rest)
		}
		if term.Value, whole, rest = cutField(rest); !yield(term, whole) {
			return
		}
	}
}

// HasEntry reports whether k is the key of a descriptor in which some entry has the value.
func (k Key) HasEntry(value string) bool {
	if len(value) >= digested {
		sum := Digest(value)
		value = string(sum[:])
	}
	for term := range k.descriptorTerms {
		if term.Kind == Entry && term.Value == value {
			return true
		}
	}
	return false
}

// Unmasked is String with a descriptor's values shown whole. One with a value that was too long to keep stays masked.
func (k Key) Unmasked() string {
	var words []string
	for _, term := range k.Descriptor() {
		words = append(words, term.String()+"="+quote(term.Value))
	}
	if words == nil {
		return k.String()
	}
	return strings.Join(words, " ")
}

// IsPublic reports whether the value of a descriptor's entry cannot be a credential: it is
// an address or a bare path, or Envoy takes it from its own configuration.
func IsPublic(name, value string) bool {
	switch name {
	case "generic_key", "header_match", "query_match", "source_cluster", "destination_cluster", "masked_remote_address", value:
		return true
	}
	if strings.HasPrefix(value, "/") && strings.Contains(strings.ToLower(name), "path") {
		return !strings.ContainsAny(value, "?#;")
	}
	_, err := netip.ParseAddr(value)
	return value == "" || err == nil && !strings.Contains(value, "%")
}

// parseDescriptorPart reads the name of a part of a descriptor's key, as Part.String writes it.
func parseDescriptorPart(text string) (Part, bool) {
	if name, ok := strings.CutPrefix(text, kindNames[Entry]+":"); ok {
		if unquoted, err := strconv.Unquote(name); err == nil {
			name = unquoted
		}
		return Part{Entry, name}, true
	}
	for _, kind := range []Kind{Domain, Period} {
		if text == kindNames[kind] {
			return Part{Kind: kind}, true
		}
	}
	return Part{}, false
}
