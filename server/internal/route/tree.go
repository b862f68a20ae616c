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
	few     []edge[T]           // the children, while there are at most scanUpTo
	many    map[string]*node[T] // the children, once there are more
	longest int                 // of their segments
	wild    *node[T]
	exact   *T
	below   *T
}

type edge[T any] struct {
	segment string
	to      *node[T]
}

// scanUpTo is how many segments are quicker to compare than one is to hash.
const scanUpTo = 6

func (n *node[T]) find(segment string) *node[T] {
	if n.many != nil && len(segment) <= n.longest {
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
	n.longest = max(n.longest, len(segment))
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
	if path.only != "" {
		return t.root.walk(found, path.cutOnly(), 0)
	}
	var seen map[*T]bool
	for form := range path.spellings {
		found = t.walkAgain(found, path.cut(form), &seen)
	}
	return found
}

// spellings yields each way to read the path, as a view of p.buf.
func (p *Path) spellings(yield func(form string) bool) {
	// Visit every subset of the open choices.
	for made := p.open; ; made = (made - 1) & p.open {
		form := p.render(made)
		if !yield(form) {
			return
		}
		if strings.IndexByte(form, innerSlash) >= 0 {
			// A proxy may resolve the dots, and the router behind it split at %2F.
			for i, c := range p.buf {
				if c == innerSlash {
					p.buf[i] = '/'
				}
			}
			if !yield(form) {
				return
			}
		}
		if made == 0 {
			return
		}
	}
}

// walkAgain appends the values that another spelling meets, unless they have been
// found already. Once those are more than a few, seen holds them too.
func (t *Tree[T]) walkAgain(found []*T, spelling *segments, seen *map[*T]bool) []*T {
	n := len(found)
	all := t.root.walk(found, spelling, 0)
	if len(all) > 4*scanUpTo && *seen == nil {
		*seen = map[*T]bool{}
		for _, value := range found {
			(*seen)[value] = true
		}
	}
	found = all[:n]
	for _, value := range all[n:] {
		if *seen == nil && slices.Contains(found, value) || (*seen)[value] {
			continue
		}
		if found = append(found, value); *seen != nil {
			(*seen)[value] = true
		}
	}
	return found
}

// walk appends the values that the segments from depth on lead to. It reaches no node twice.
func (n *node[T]) walk(found []*T, s *segments, depth int) []*T {
	for ; n != nil; depth++ {
		if n.below != nil {
			found = append(found, n.below)
		}
		if n.exact == nil && n.longest == 0 && n.wild == nil {
			break
		}
		segment := s.at(depth)
		if segment == "" {
			if n.exact != nil {
				found = append(found, n.exact)
			}
			break
		}
		if n.wild != nil {
			found = n.wild.walk(found, s, depth+1)
		}
		if s.suffixed && s.at(depth+1) == "" {
			for i := 1; i < len(segment) && i <= n.longest; i++ {
				if segment[i] == '.' {
					found = n.find(segment[:i]).walk(found, s, depth+1)
				}
			}
		}
		n = n.find(segment)
	}
	return found
}
