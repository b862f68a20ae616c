package route

import (
	"slices"
	"strings"
)

// Tree holds a T for each pattern. A look-up costs the depth of the path,
// however many patterns there are. The zero value is empty.
type Tree[T any] struct {
	root node[T]
	all  []*T
}

type node[T any] struct {
	few   []edge[T]           // the children, while there are at most scanUpTo
	many  map[string]*node[T] // the children, once there are more
	wild  *node[T]
	exact *T
	below *T
}

type edge[T any] struct {
	segment string
	to      *node[T]
}

// scanUpTo is how many segments are quicker to compare than one is to hash.
const scanUpTo = 6

func (n *node[T]) find(segment string) *node[T] {
	if n.many != nil {
		return n.many[segment]
	}
	for _, e := range n.few {
		if e.segment == segment {
			return e.to
		}
	}
	return nil
}

// At returns the pattern's value, adding a zero one if there is none.
func (t *Tree[T]) At(p *Pattern) *T {
	n := &t.root
	for _, segment := range p.segments {
		n = n.child(segment)
	}
	slot := &n.exact
	if p.below {
		slot = &n.below
	}
	if *slot == nil {
		*slot = new(T)
		t.all = append(t.all, *slot)
	}
	return *slot
}

func (n *node[T]) child(segment string) *node[T] {
	if segment == wildcard {
		if n.wild == nil {
			n.wild = new(node[T])
		}
		return n.wild
	}
	if found := n.find(segment); found != nil {
		return found
	}
	child := new(node[T])
	if n.few = append(n.few, edge[T]{segment, child}); n.many == nil && len(n.few) > scanUpTo {
		n.many = map[string]*node[T]{}
	}
	if n.many != nil {
		for _, e := range n.few {
			n.many[e.segment] = e.to
		}
		n.few = nil
	}
	return child
}

// All returns every value. The caller must not change the slice.
func (t *Tree[T]) All() []*T { return t.all }

// Match appends, once each, the value of every pattern that some spelling of path meets.
func (t *Tree[T]) Match(found []*T, path *Path) []*T {
	if path.unknown {
		return append(found, t.all...)
	}
	if path.simple {
		return t.root.walk(found, path.raw)
	}
	// Visit every subset of the open choices.
	for made := path.open; ; made = (made - 1) & path.open {
		form := path.render(made)
		found = t.root.walk(found, form)
		if strings.IndexByte(form, innerSlash) >= 0 {
			// A proxy may resolve the dots, and the router behind it split at %2F.
			for i, c := range path.buf {
				if c == innerSlash {
					path.buf[i] = '/'
				}
			}
			found = t.root.walk(found, form)
		}
		if made == 0 {
			return found
		}
	}
}

// walk follows the segments of rest, skipping the empty ones.
func (n *node[T]) walk(found []*T, rest string) []*T {
	for n != nil {
		found = include(found, n.below)
		for rest != "" && rest[0] == '/' {
			rest = rest[1:]
		}
		if rest == "" {
			return include(found, n.exact)
		}
		if n.few == nil && n.many == nil && n.wild == nil {
			break
		}
		end := 1
		for end < len(rest) && rest[end] != '/' {
			end++
		}
		if n.wild != nil {
			found = n.wild.walk(found, rest[end:])
		}
		n, rest = n.find(rest[:end]), rest[end:]
	}
	return found
}

func include[T any](found []*T, value *T) []*T {
	if value == nil || slices.Contains(found, value) {
		return found
	}
	return append(found, value)
}
