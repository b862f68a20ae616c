package descriptor

import (
	"maps"
	"slices"

	"github.com/weir/weir/server/internal/keys"
)

// IsLimit reports whether a name is one of those that [Limits] yields.
func IsLimit(name string) bool { return slices.Contains(limitNames[:], name) }

// Find returns the rule that a descriptor meets, or nil, and the key under which that counts it.
// A pooled value is its wildcard in that key. terms are as from [keys.Key.Descriptor].
func (t *Tree) Find(terms []keys.Term) (*Rule, keys.Key) {
	if len(terms) == 0 || t.Domain(terms[0].Value) == nil {
		return nil, nil
	}
	var entries []Entry
	for _, term := range terms[1:] {
		if term.Kind != keys.Entry {
			return nil, nil // only an override has a period
		}
		entries = append(entries, Entry{term.Name, term.Value})
	}
	rule := t.Domain(terms[0].Value).Match(entries)
	if rule == nil || rule.Unlimited {
		return nil, nil
	}
	return rule, AppendKey(nil, terms[0].Value, entries, rule.Rate)
}

// KeysWith returns each key that has the value and otherwise only values from the files, with its rule.
func (t *Tree) KeysWith(value string) map[string]*Rule {
	found := map[string]*Rule{}
	var visit func(domain string, n *Node, path []Entry)
	visit = func(domain string, n *Node, path []Entry) {
		if n.Rule != nil && !n.Rule.Unlimited && slices.ContainsFunc(path, func(e Entry) bool { return e.Value == value }) {
			found[string(AppendKey(nil, domain, path, n.Rule.Rate))] = n.Rule
		}
		for _, c := range n.allChoices() {
			met := n.child(&Entry{c.key, value})
			if met != nil && !met.Pooled {
				visit(domain, met, append(path, Entry{c.key, value}))
			}
			for _, child := range slices.AppendSeq(slices.Clip(c.wildcards.all), maps.Values(c.exact)) {
				if child.Pooled || child != met && !IsWildcard(child.value) {
					visit(domain, child, append(path, Entry{c.key, child.value}))
				}
			}
		}
	}
	for domain, root := range t.domains {
		visit(domain, root, nil)
	}
	return found
}

func (n *Node) allChoices() []*choices {
	return append(slices.Collect(maps.Values(n.others)), &n.first)
}
