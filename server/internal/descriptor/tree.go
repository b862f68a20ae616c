// Package descriptor matches the descriptors of Envoy's rate limit service against a
// configuration, as envoyproxy/ratelimit does. It holds no usage, and knows no protocol.
package descriptor

import (
	"strings"

	"github.com/weir/weir/server/internal/keys"
)

// MaxDepth bounds the entries of a descriptor, and so the nesting of a file.
const MaxDepth = 64

// Entry is one step of a descriptor.
type Entry struct{ Key, Value string }

// Rule is the limit on the descriptors that end at one Node.
type Rule struct {
	Rate
	Unlimited, Shadow bool
	Name              string
	// Replaces names the rules that are set aside in a request that meets this one.
	Replaces []string
	// Label stands for the rule in counts and denials. It holds no credential, and so several rules may have one.
	Label string
}

// Tree is a configuration, by domain. It does not change once it is in use.
type Tree struct{ domains map[string]*Node }

// Domain returns the root of a domain, or nil. The tree may be nil.
func (t *Tree) Domain(name string) *Node {
	if t == nil {
		return nil
	}
	return t.domains[name]
}

// AddDomain returns the root of a domain, which it adds if need be.
func (t *Tree) AddDomain(name string) *Node {
	if t.domains == nil {
		t.domains = map[string]*Node{}
	}
	if t.domains[name] == nil {
		t.domains[name] = &Node{Rule: &Rule{Label: name + " override"}}
	}
	return t.domains[name]
}

// Node is one descriptor of a file, or the root of a domain.
type Node struct {
	// Rule may be nil. A root's has only a Label, which is that of the domain's overrides.
	Rule *Rule
	// Pooled gives all the values that meet this node one count.
	Pooled bool

	value string
	byKey map[string]*choices
}

// choices are a node's children under one key.
type choices struct {
	byValue   map[string]*Node // as written: a pattern is here too, and no value is ""
	wildcards wildcards
}

// IsWildcard reports whether a file's value is a pattern.
func IsWildcard(value string) bool { return strings.Contains(value, "*") }

// Add returns n's child for an entry of a file, and whether that is new.
func (n *Node) Add(e Entry) (child *Node, added bool) {
	if n.byKey == nil {
		n.byKey = map[string]*choices{}
	}
	c := n.byKey[e.Key]
	if c == nil {
		c = &choices{byValue: map[string]*Node{}}
		n.byKey[e.Key] = c
	}
	if child = c.byValue[e.Value]; child != nil {
		return child, false
	}
	child = &Node{value: e.Value}
	if c.byValue[e.Value] = child; IsWildcard(e.Value) {
		c.wildcards.add(child)
	}
	return child, true
}

// child prefers the exact value, then the first wildcard, then the key alone.
func (n *Node) child(e *Entry) *Node {
	c := n.byKey[e.Key]
	if c == nil {
		return nil
	}
	if exact := c.byValue[e.Value]; exact != nil && e.Value != "" {
		return exact
	}
	if wild := c.wildcards.first(e.Value); wild != nil {
		return wild
	}
	return c.byValue[""]
}

// Match returns the rule of the node that the last entry leads to from a root, or nil. It never
// goes back to try another branch. It replaces each value that is pooled by its pattern.
func (n *Node) Match(entries []Entry) *Rule {
	if len(entries) == 0 {
		return nil
	}
	for i := range entries {
		if n = n.child(&entries[i]); n == nil {
			return nil
		} else if n.Pooled {
			entries[i].Value = n.value
		}
	}
	return n.Rule
}

// AppendKey appends the key under which a descriptor is counted at a valid rate.
func AppendKey(buf []byte, domain string, entries []Entry, r Rate) []byte {
	start := len(buf)
	buf = keys.Part{Kind: keys.Domain}.Append(append(buf, keys.Marker), domain)
	for _, e := range entries {
		buf = keys.Part{Kind: keys.Entry, Name: e.Key}.Append(buf, e.Value)
	}
	if r.Multiplied() {
		buf = keys.Part{Kind: keys.Period}.Append(buf, string(r.AppendPeriod(make([]byte, 0, 16))))
	}
	return keys.Shorten(buf, start)
}
