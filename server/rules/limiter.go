package rules

import (
	"bytes"
	"slices"
	"strings"

	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
)

type (
	// Limiter is one named limit of a [Set]. It has a Name, a Limit and Counts;
	// the engine's verbs Take, Peek, Charge, Reserve, Usage, Under and Reset; and Ban and Unban.
	Limiter = limits.Limiter
	// Key says whose budget is meant. Get one from [Set.Budget], [PlainKey] or [Set.Resolve].
	// Its String masks whatever may be a credential.
	Key = keys.Key
	// Counts are the totals Allowed, Denied, Shadowed and Bans. They stay at zero
	// without [WithCounting].
	Counts = limits.Counts
)

// Limiter returns the limit of that name, or nil. Look it up for each use: a
// reload replaces it.
func (s *Set) Limiter(name string) *Limiter { return s.current.Load().limits.Find(name) }

// Limiters returns every limit, in order of name; the built-in one on preflights comes last.
func (s *Set) Limiters() []*Limiter { return slices.Clone(s.Registry().All) }

// PlainKey returns the key for text that a caller chose, as in /v1/take. It
// never shares a budget with a key that a rule builds.
func PlainKey(text []byte) Key { return keys.FromText(text) }

// Resolve returns the keys that an operator may mean by text under a limit.
// "ip=203.0.113.7", "client=acme" and the other forms of a Key's String are one
// key, and the masked form will do for one that is banned. Bare text is every
// key that the limit's rules could make of it, and the plain key.
func (s *Set) Resolve(l *Limiter, text string) ([]Key, error) {
	if strings.Contains(text, "...") {
		for _, ban := range l.Bans() {
			if ban.Key.String() == text {
				return []Key{ban.Key}, nil
			}
		}
	}
	found, err := s.current.Load().matcher.Resolve(l.Name(), text)
	// Text that a budget is already kept under is an id, though nothing lists it.
	if client := keys.OfClient(text); err == nil && keys.ParseTerms(text) == nil && !slices.ContainsFunc(found, func(k Key) bool { return bytes.Equal(k, client) }) &&
		(l.Usage(client).Used > 0 || l.Banned(client) > 0) {
		found = append(found, client)
	}
	return found, err
}

// RuleCounts are the totals of one rule.
type RuleCounts struct {
	Rule  string // unique in a Set
	Limit string // empty for a rule that exempts or blocks
	Counts
}

// RuleCounts returns every rule's totals, in the order of the rules.
func (s *Set) RuleCounts() (all []RuleCounts) {
	g := s.current.Load()
	for i, r := range g.matcher.Rules {
		if all = append(all, RuleCounts{Rule: r.Name, Counts: g.ruleCounts[i].Read()}); r.Limits() {
			all[i].Limit = g.limits.All[r.Limit].Name()
		}
	}
	return all
}
