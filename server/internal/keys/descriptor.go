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
