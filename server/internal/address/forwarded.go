package address

import (
	"net/netip"
	"strings"
)

// Forwarded returns the client of a trusted peer: the rightmost address in a header's
// lines that is not a trusted proxy. All to its left was written by the client, so
// an unreadable entry ends the walk at the hop that wrote it. more reports that
// entries were left unread. With standard set, the header is RFC 7239's Forwarded.
func Forwarded(peer netip.Addr, lines []string, trusted Ranges, standard bool) (client netip.Addr, more bool) {
	client = peer
	for n := len(lines) - 1; n >= 0; n-- {
		for line := lines[n]; line != ""; {
			comma := strings.LastIndexByte(line, ',')
			if standard {
				comma = lastUnquoted(line, ',')
			}
			entry := strings.TrimSpace(line[comma+1:])
			line = line[:max(comma, 0)]
			if entry == "" {
				continue
			}
			if standard {
				entry = forNode(entry)
			}
			hop, ok := Parse(entry)
			if !ok {
				return client, false
			}
			if client = hop; !trusted.Contains(hop) {
				return client, line != "" || n > 0
			}
		}
	}
	return client, false
}

// lastUnquoted is LastIndexByte outside quoted strings. It reads from the right, so
// that a client's open quote cannot swallow what a proxy has added.
func lastUnquoted(text string, c byte) int {
	quoted := false
	for i := len(text) - 1; i >= 0; i-- {
		switch {
		case text[i] == '"' && (!quoted || i == 0 || text[i-1] != '\\'):
			quoted = !quoted
		case text[i] == c && !quoted:
			return i
		}
	}
	return -1
}

// forNode returns the address in one element of Forwarded, or "".
func forNode(element string) string {
	for element != "" {
		start := lastUnquoted(element, ';')
		name, value, _ := strings.Cut(strings.TrimSpace(element[start+1:]), "=")
		if element = element[:max(start, 0)]; strings.EqualFold(name, "for") {
			node, _, _ := strings.Cut(strings.Trim(value, `"`), ":_") // a port may be a label
			return node
		}
	}
	return ""
}
