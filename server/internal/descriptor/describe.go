package descriptor

import (
	"fmt"
	"maps"
	"slices"

	"github.com/weir/weir/server/internal/keys"
)

// Public returns a file's entry as text, without a value that may be a credential.
func (e Entry) Public() string {
	switch {
	case e.Value == "":
		return e.Key
	case IsWildcard(e.Value) || keys.IsPublic(e.Key, e.Value):
		return e.Key + "=" + e.Value
	}
	return e.Key + "=..."
}

// walk visits each node below n, with its public path.
func (n *Node) walk(path string, visit func(path string, n *Node)) {
	for _, c := range n.allChoices() {
		// Only the order of wildcards matters.
		descend := func(rank int, child *Node) {
			below := fmt.Sprintf("%s %q#%d", path, Entry{c.key, child.value}.Public(), rank)
			visit(below, child)
			child.walk(below, visit)
		}
		for _, child := range c.exact {
			descend(0, child)
		}
		for rank, child := range c.wildcards.all {
			descend(rank, child)
		}
		if c.any != nil {
			descend(0, c.any)
		}
	}
}

// Outline returns a line for each node, which holds no credential. Trees that differ only in
// an order that does not matter have the same outline.
func (t *Tree) Outline() (lines []string) {
	for name, root := range t.domains {
		lines = append(lines, name)
		root.walk(name, func(path string, n *Node) {
			if r := n.Rule; r != nil {
				path += fmt.Sprintf(" %v %t %t %q %q", r.Rate, r.Unlimited, r.Shadow, r.Name, r.Replaces)
			}
			lines = append(lines, fmt.Sprint(path, " ", n.Pooled))
		})
	}
	slices.Sort(lines)
	return lines
}

// Summary counts the rules of a domain. Those in Shadow mode are among its Limits.
type Summary struct {
	Name                      string
	Limits, Shadow, Unlimited int
}

// Summaries returns one for each domain, in order of name.
func (t *Tree) Summaries() (all []Summary) {
	for _, name := range slices.Sorted(maps.Keys(t.domains)) {
		s := Summary{Name: name}
		t.domains[name].walk("", func(_ string, n *Node) {
			switch r := n.Rule; {
			case r == nil:
			case r.Unlimited:
				s.Unlimited++
			case r.Shadow:
				s.Limits, s.Shadow = s.Limits+1, s.Shadow+1
			default:
				s.Limits++
			}
		})
		all = append(all, s)
	}
	return all
}
