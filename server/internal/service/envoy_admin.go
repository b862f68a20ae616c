package service

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/server/admin"
	"github.com/weir/weir/server/internal/descriptor"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
	"github.com/weir/weir/server/rules"
)

// What operators see in place of a rate: that of one of Envoy's limits, and that of a key for which the files have none.
const perDescriptor, perOverride = "per descriptor", "per override"

var errNoDescriptor = Errorf(NotFound, "no descriptor with that value has been seen lately: give it in full, as in 'envoy=DOMAIN entry:KEY=VALUE'")

// isEnvoys reports whether a limit counts for Envoy's files.
func (s *Service) isEnvoys(l *rules.Limiter) bool {
	tree, _ := s.Set.Descriptors()
	return tree != nil && descriptor.IsLimit(l.Name())
}

// inUse reports whether a target has usage or a ban. A ban of its sender from everything does not count.
func (t target) inUse() bool { return limits.BansKey(t.lim, t.key) || t.lim.Usage(t.key).Used > 0 }

// entryValue returns the value of a descriptor's entry that an operator's text can be, or "".
func entryValue(text string) string {
	switch terms := keys.ParseTerms(text); {
	case terms == nil:
		return text
	case len(terms) == 1 && terms[0].Kind == keys.IP:
		return terms[0].Value
	}
	return ""
}

// withDescriptors corrects the targets that were found for an operator's text, where Envoy's limits
// are among the limiters. A descriptor is a target under each of those, since an edit or an override can
// move it to another. Any other key is a target there only if it is in use: a ban of it would seem to work, and stop no call.
func (s *Service) withDescriptors(limiters []*rules.Limiter, text string, found []target) ([]target, error) {
	tree, registry := s.Set.Descriptors()
	envoys := slices.DeleteFunc(slices.Clone(limiters), func(l *rules.Limiter) bool { return !s.isEnvoys(l) })
	if len(envoys) == 0 {
		return found, nil
	}
	found = slices.DeleteFunc(found, func(t target) bool {
		if t.key.IsDescriptor() {
			return !s.isEnvoys(t.lim)
		}
		return s.isEnvoys(t.lim) && !t.inUse()
	})
	if value := entryValue(text); value != "" {
		for _, key := range s.descriptorsWith(value, tree, registry, envoys) {
			for _, l := range envoys {
				found = append(found, target{l, rules.Key(key)})
			}
		}
	} else if len(found) > 1 && found[0].key.IsDescriptor() {
		if err := s.checkDescriptor(found[0].key, tree); err != nil && !slices.ContainsFunc(found, target.inUse) {
			return nil, err
		}
	}
	return found, nil
}

// checkDescriptor refuses a descriptor under which nothing is counted, as far as the daemon knows.
func (s *Service) checkDescriptor(key rules.Key, tree *descriptor.Tree) error {
	terms := key.Descriptor()
	switch rule, counted := tree.Find(terms); {
	case terms == nil, bytes.Equal(counted, key), len(s.keysSeen(func(seen rules.Key) bool { return bytes.Equal(seen, key) })) > 0:
		return nil
	case rule == nil:
		return errors.New("no limit in Envoy's files is for this descriptor; if it comes with an override, name that unit's limit")
	default:
		return fmt.Errorf("this descriptor shares a count with all that meet the wildcard of %q; give that wildcard as the value", rule.Label)
	}
}

// descriptorsWith returns the keys that have the value in some entry, and that have usage or a ban or have been seen lately.
func (s *Service) descriptorsWith(value string, tree *descriptor.Tree, registry *limits.Registry, envoys []*rules.Limiter) []string {
	found := map[string]bool{}
	note := func(key rules.Key) bool {
		if key.HasEntry(value) {
			found[string(key)] = true
		}
		return false // so that keysSeen goes on to the end
	}
	s.keysSeen(note)
	for _, l := range envoys {
		for _, ban := range l.Bans() {
			note(ban.Key)
		}
	}
	// The files lead to those from before a restart, or from another daemon.
	var claims []limits.Claim
	for key, rule := range tree.KeysWith(value) {
		claims = append(claims, limits.Claim{Limiter: underRate(registry.Find(rule.LimitName()), rule.Rate), Key: view.Bytes(key), Verb: limits.Usage})
	}
	var b limits.Batch
	for b.Claims = range slices.Chunk(claims, MaxBatch) {
		b.TakeEach()
		for i, c := range b.Claims {
			if b.Usages[i].Used > 0 || limits.BansKey(c.Limiter, c.Key) {
				found[string(c.Key)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// underRate returns one of Envoy's limits under a file's rate. No limit has a rate of 0, so 1 stands in for that.
func underRate(l *limits.Limiter, r descriptor.Rate) *limits.Limiter {
	under, _ := l.Under(limits.Rate{Rate: string(r.AppendWithCount(nil, int64(max(r.Count, 1))))}) // every such rate is valid
	return under
}

// ruleOf returns the rule in Envoy's files that counts a target, or nil.
func (s *Service) ruleOf(t target) *descriptor.Rule {
	tree, _ := s.Set.Descriptors()
	if rule, key := tree.Find(t.key.Descriptor()); rule != nil && rule.LimitName() == t.lim.Name() && bytes.Equal(key, t.key) {
		return rule
	}
	return nil
}

// isIdle reports whether a target is a descriptor under a limit that has nothing to do with it.
func (s *Service) isIdle(t target) bool {
	return t.key.IsDescriptor() && s.ruleOf(t) == nil && !t.inUse()
}

// descriptorRow is row for a descriptor under one of Envoy's limits, which keeps only its usage.
func (s Operator) descriptorRow(t target) admin.KeyStatus {
	rule := s.ruleOf(t)
	if rule == nil {
		row := s.rowUnder(t, t.lim, perOverride)
		if !t.lim.Limit().Algorithm.IsAligned() {
			row.ResetAfterMs = row.BannedForMs // the rest depends on a rate that only a call has
		}
		return row
	}
	row := s.rowUnder(t, underRate(t.lim, rule.Rate), units.FormatRate(int64(rule.Count), rule.Period()))
	if rule.Count == 0 {
		row.Capacity, row.Remaining = 0, 0
	}
	return row
}
