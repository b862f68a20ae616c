package descriptor

import (
	"slices"
	"strings"
)

// wildcards are the patterns under one key, in which "*" is any text. They are filed by
// what precedes their first "*", so that a value is tried only against those that it starts with.
type wildcards struct {
	byPrefix map[string][]wildcard // in order of rank
	lengths  []int                 // of the prefixes, ascending
	count    int
}

type wildcard struct {
	*Node
	rank int // in the order of the file
}

func (w *wildcards) add(n *Node) {
	prefix, _, _ := strings.Cut(n.value, "*")
	if w.byPrefix == nil {
		w.byPrefix = map[string][]wildcard{}
	}
	w.byPrefix[prefix] = append(w.byPrefix[prefix], wildcard{n, w.count})
	w.count++
	if at, known := slices.BinarySearch(w.lengths, len(prefix)); !known {
		w.lengths = slices.Insert(w.lengths, at, len(prefix))
	}
}

// first returns the node of the earliest pattern that matches, or nil.
func (w *wildcards) first(value string) *Node {
	best := wildcard{rank: w.count}
	for _, n := range w.lengths {
		if n > len(value) {
			break
		}
		for _, next := range w.byPrefix[value[:n]] {
			if next.rank > best.rank {
				break
			} else if matchesAfterStar(next.value[n+1:], value[n:]) {
				best = next
			}
		}
	}
	return best.Node
}

// matchesAfterStar reports whether "*" and then pattern matches text.
func matchesAfterStar(pattern, text string) bool {
	for {
		piece, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(text, piece)
		}
		_, after, found := strings.Cut(text, piece)
		if !found {
			return false
		}
		pattern, text = rest, after
	}
}
