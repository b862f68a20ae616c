package route

import (
	"cmp"
	"strings"
)

// Tree holds a T for each pattern. A look-up reads each segment of the path once,
// however many patterns there are. The zero value is empty.
type Tree[T any] struct {
	nodes []node[T] // the root first
	all   []*T
}

// A node's children are indexes into Tree.nodes; 0 means none.
type node[T any] struct {
	few     []edge           // the children, while there are at most scanUpTo
	many    map[string]int32 // the children, once there are more
	longest int              // of the children's segments
	wild    int32
	exact   *T
	below   *T
}

type edge struct {
	segment string
	to      int32
}

// scanUpTo is how many segments are quicker to compare than one is to hash.
const scanUpTo = 6

func (n *node[T]) find(segment string) int32 {
	if n.many != nil && len(segment) <= n.longest {
		return n.many[segment]
	}
	for _, e := range n.few {
		if e.segment == segment {
			return e.to
		}
	}
	return 0
}

func (n *node[T]) add(segment string, child int32) {
	n.few, n.longest = append(n.few, edge{segment, child}), max(n.longest, len(segment))
	if n.many == nil && len(n.few) > scanUpTo {
		n.many = map[string]int32{}
	}
	if n.many != nil {
		for _, e := range n.few {
			n.many[e.segment] = e.to
		}
		n.few = nil
	}
}

// At returns the pattern's value, adding a zero one if there is none.
func (t *Tree[T]) At(p *Pattern) *T {
	if t.nodes == nil {
		t.nodes = make([]node[T], 1)
	}
	var at int32
	for _, segment := range p.segments {
		n, fresh := &t.nodes[at], int32(len(t.nodes))
		if segment == wildcard {
			n.wild = cmp.Or(n.wild, fresh)
			at = n.wild
		} else if at = n.find(segment); at == 0 {
			n.add(segment, fresh)
			at = fresh
		}
		if at == fresh {
			t.nodes = append(t.nodes, node[T]{})
		}
	}
	slot := &t.nodes[at].exact
	if p.below {
		slot = &t.nodes[at].below
	}
	if *slot == nil {
		*slot = new(T)
		t.all = append(t.all, *slot)
	}
	return *slot
}

// All returns every value. The caller must not change the slice.
func (t *Tree[T]) All() []*T { return t.all }

// Match appends, once each, the value of every pattern that some spelling of path meets.
func (t *Tree[T]) Match(found []*T, path *Path) []*T {
	if path.unknown || t.nodes == nil {
		return append(found, t.all...)
	}
	// A hit is twice a node's index for the pattern that ends there, and one more for that below it.
	path.hits = path.hits[:0]
	if path.simple {
		t.walk(path, path.raw, true)
	} else {
		t.walkSpellings(path)
	}
	for _, hit := range path.hits {
		if n := &t.nodes[hit/2]; hit%2 == 0 {
			found = append(found, n.exact)
		} else {
			found = append(found, n.below)
		}
	}
	return found
}

// walkSpellings walks the path under every subset of its open choices.
func (t *Tree[T]) walkSpellings(path *Path) {
	if len(path.seen) < 2*len(t.nodes) {
		path.seen = make([]bool, 2*len(t.nodes))
	}
	for made := path.open; ; made = (made - 1) & path.open {
		form := path.render(made)
		t.walk(path, form, false)
		if strings.IndexByte(form, innerSlash) >= 0 {
			// A proxy may resolve the dots, and the router behind it split at %2F.
			for i, c := range path.buf {
				if c == innerSlash {
					path.buf[i] = '/'
				}
			}
			t.walk(path, form, false)
		}
		if made == 0 {
			break
		}
	}
	for _, hit := range path.hits {
		path.seen[hit] = false
	}
}

// walk follows the segments of rest, skipping the empty ones, and notes the
// patterns that it meets. One walk meets none twice, so if it is the only one
// it need not mark them as seen.
func (t *Tree[T]) walk(path *Path, rest string, only bool) {
	note := func(value *T, hit int32) {
		if value != nil && (only || !path.seen[hit]) {
			if path.hits = append(path.hits, hit); !only {
				path.seen[hit] = true
			}
		}
	}
	// level has the nodes that are still to be tried against segment, and next
	// those that it has led to.
	var room [2][8]int32
	level, next := room[0][:0], room[1][:0]
	segment, rest := cutSegment(rest)
	for at := int32(0); ; {
		n := &t.nodes[at]
		if note(n.below, 2*at+1); segment == "" {
			note(n.exact, 2*at)
		} else {
			if child := n.find(segment); child != 0 {
				next = append(next, child)
			}
			if n.wild != 0 {
				next = append(next, n.wild)
			}
			if path.Suffixed && rest == "" {
				next = n.appendUnsuffixed(next, segment)
			}
		}
		if len(level) == 0 {
			if len(next) == 0 {
				return
			}
			level, next = next, level[:0]
			segment, rest = cutSegment(rest)
		}
		at, level = level[len(level)-1], level[:len(level)-1]
	}
}

// appendUnsuffixed appends the children that are the segment less a suffix.
func (n *node[T]) appendUnsuffixed(children []int32, segment string) []int32 {
	for i := 1; i < len(segment) && i <= n.longest; i++ {
		if segment[i] == '.' && n.find(segment[:i]) != 0 {
			children = append(children, n.find(segment[:i]))
		}
	}
	return children
}

// cutSegment returns the first segment that is not empty, and what follows its slashes.
func cutSegment(path string) (segment, rest string) {
	start := 0
	for start < len(path) && path[start] == '/' {
		start++
	}
	end := start
	for end < len(path) && path[end] != '/' {
		end++
	}
	next := end
	for next < len(path) && path[next] == '/' {
		next++
	}
	return path[start:end], path[next:]
}
