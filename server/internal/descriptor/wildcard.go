package descriptor

import (
	"cmp"
	"slices"
	"strings"
)

// wildcards are the patterns under one key, in which "*" is any text.
type wildcards struct {
	all   []*Node // in the order of the file
	index *index  // nil while there are few
}

const fewWildcards = 8

// index files patterns by what precedes their first "*", so that a value is tried only against those that it starts with.
type index struct {
	byPrefix  map[string][]int // their places in all, ascending
	lengths   []int            // of the prefixes, ascending
	byPattern map[string]*Node
}

func (w *wildcards) add(n *Node) {
	if w.all = append(w.all, n); len(w.all) <= fewWildcards {
		return
	}
	w.index = cmp.Or(w.index, new(index))
	for x := w.index; len(x.byPattern) < len(w.all); {
		next := len(x.byPattern)
		prefix, _, _ := strings.Cut(w.all[next].value, "*")
		put(&x.byPattern, w.all[next].value, w.all[next])
		put(&x.byPrefix, prefix, append(x.byPrefix[prefix], next))
		if at, known := slices.BinarySearch(x.lengths, len(prefix)); !known {
			x.lengths = slices.Insert(x.lengths, at, len(prefix))
		}
	}
}

// written returns the node that has just this pattern, or nil.
func (w *wildcards) written(pattern string) *Node {
	if w.index != nil {
		return w.index.byPattern[pattern]
	}
	if i := slices.IndexFunc(w.all, func(n *Node) bool { return n.value == pattern }); i >= 0 {
		return w.all[i]
	}
	return nil
}

// first returns the node of the earliest pattern that matches, or nil.
func (w *wildcards) first(value string) (found *Node) {
	if w.index == nil {
		for _, n := range w.all {
			prefix, rest, _ := strings.Cut(n.value, "*")
			if strings.HasPrefix(value, prefix) && matchesAfterStar(rest, value[len(prefix):]) {
				return n
			}
		}
		return nil
	}
	best := len(w.all)
	for _, n := range w.index.lengths {
		if n > len(value) {
			break
		}
		for _, i := range w.index.byPrefix[value[:n]] {
			if i > best {
				break
			} else if matchesAfterStar(w.all[i].value[n+1:], value[n:]) {
				best, found = i, w.all[i]
			}
		}
	}
	return found
}

// maxCompared bounds the patterns that Covering tries, which is called for each of them.
const maxCompared = 1000

// Covering returns a child of n whose wildcard takes every value that a further wildcard would, or nil.
func (n *Node) Covering(e Entry) *Node {
	c := n.choices(e.Key)
	if c == nil || !IsWildcard(e.Value) || len(c.wildcards.all) > maxCompared {
		return nil
	}
	return c.wildcards.first(e.Value) // as text, a "*" in e.Value is matched only by another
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
