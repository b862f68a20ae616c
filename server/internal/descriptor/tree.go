// Package descriptor matches the descriptors of Envoy's rate limit service against a
// configuration, as envoyproxy/ratelimit does. It holds no usage, and knows no protocol.
package descriptor

import (
	"cmp"
	"strings"
	"sync/atomic"

	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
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
	// Limiter is where the service caches the limit under Rate, from the first charge on.
	Limiter atomic.Pointer[limits.Limiter]
	// Metered is set by the service once a request has met the limit at no cost or at the default one.
	// A cost that a descriptor brings for it later is then taken for a report of work that is done.
	Metered atomic.Bool
}

// Tree is a configuration, by domain. Its shape does not change once it is in use.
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
	// Most nodes have one key below them, and a lookup in a map would miss the cache twice more.
	first  choices
	others map[string]*choices
}

// choices are a node's children under one key.
type choices struct {
	key       string
	exact     map[string]*Node
	wildcards wildcards
	any       *Node // has no value
}

// IsWildcard reports whether a file's value is a pattern.
func IsWildcard(value string) bool { return strings.Contains(value, "*") }

func (n *Node) choices(key string) *choices {
	if key == n.first.key {
		return &n.first
	}
	return n.others[key]
}

func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

// Add returns n's child for an entry of a file, and whether that is new.
func (n *Node) Add(e Entry) (child *Node, added bool) {
	if n.first.key == "" {
		n.first.key = e.Key
	}
	c := n.choices(e.Key)
	if c == nil {
		c = &choices{key: e.Key}
		put(&n.others, e.Key, c)
	}
	if child = c.written(e.Value); child != nil {
		return child, false
	}
	switch child = (&Node{value: e.Value}); {
	case e.Value == "":
		c.any = child
	case IsWildcard(e.Value):
		c.wildcards.add(child)
	default:
		put(&c.exact, e.Value, child)
	}
	return child, true
}

// written returns the child whose value is spelled just so in the file, or nil.
func (c *choices) written(value string) *Node {
	switch {
	case value == "":
		return c.any
	case len(c.wildcards.all) > 0 && IsWildcard(value):
		return c.wildcards.written(value)
	}
	return c.exact[value]
}

// child prefers the exact value, then the first wildcard, then the key alone.
func (n *Node) child(e *Entry) *Node {
	c := n.choices(e.Key)
	if c == nil {
		return nil
	}
	if exact := c.written(e.Value); exact != nil && e.Value != "" {
		return exact
	}
	return cmp.Or(c.wildcards.first(e.Value), c.any)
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
		buf = keys.Part{Kind: keys.Period}.Append(buf, string(r.appendPeriod(make([]byte, 0, 16))))
	}
	return keys.Shorten(buf, start)
}
