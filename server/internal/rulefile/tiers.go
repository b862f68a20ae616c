package rulefile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
)

// declareTiers starts the directory's tiers with those of clients.tiers, and notes which the rules name.
func (c *compiler) declareTiers() {
	d := &c.plan.Clients
	d.tiers, d.origins = map[string]Tier{Anonymous: 0}, []tierOrigin{{name: Anonymous, shown: Anonymous}}
	c.ruleTiers = map[string]bool{}
	for _, r := range c.Rules {
		for _, m := range append([]Matchers{{Tier: r.Tier}}, r.Except...) {
			for _, name := range m.Tier {
				c.ruleTiers[strings.ToLower(name)] = true
			}
		}
	}
	for _, l := range c.Limits {
		for name := range l.Tiers {
			c.ruleTiers[strings.ToLower(name)] = true
		}
	}
	for i, name := range c.Clients.Tiers {
		if field := item("clients.tiers", i); !c.failed[c.source.nearest(field)] || name != "" {
			c.declareTier(name, c.source.references[field].written, c.source.errorAt(field, "", ""))
		}
	}
}

// declareTier returns the tier of that name, adding it if need be. reference is
// the text that gave the name, if it came from the environment.
func (c *compiler) declareTier(name, reference string, at *Error) Tier {
	d := &c.plan.Clients
	t, known := d.Tier(name)
	if known {
		return t
	}
	if !validName.MatchString(name) {
		c.failAt(*at, fmt.Sprintf("%.80s cannot name a tier", cmp.Or(reference, keys.Mask(name))), nameFix)
		return 0
	}
	name, t = strings.Clone(name), Tier(len(d.origins))
	d.tiers[strings.ToLower(name)], d.origins = t, append(d.origins, tierOrigin{name, cmp.Or(reference, name), new(*at)})
	return t
}

// tierOf returns the tier that a rule names. One that clients does not define
// is no mistake: its last key may just have been revoked, and refusing the file
// would keep that key in force.
func (c *compiler) tierOf(field, name string) Tier {
	if t, known := c.plan.Clients.Tier(name); known || c.full() || (name == "" && c.failed[c.source.nearest(field)]) {
		return t
	}
	shown, in := c.source.show(field, name), &c.Clients
	at := c.source.errorAt(field, fmt.Sprintf("the tier %.80q is not defined, so no client is in it", shown), "list a key in it, or declare it under clients, as in tiers: [NAME]")
	switch {
	case !c.ruleTiers[Anonymous] && len(name) <= len(Anonymous) && nearest(name, []string{Anonymous}) != "":
		c.fail(field, fmt.Sprintf("the tier %.80q is not defined", name), "write "+Anonymous)
	case len(c.plan.Doubts) >= maxMistakes:
	case shown == name && len(c.plan.Clients.origins) <= maxChoices && nearest(name, c.definedTiers) != "":
		c.doubt(*at, at.Cause, suggest(name, c.definedTiers)+", or "+at.Fix)
	case len(in.Tiers) == 0 && in.TierHeader != "":
	case len(in.Tiers) == 0 && in.Keys == nil && in.File == "":
		c.plan.CallbackTier = cmp.Or(c.plan.CallbackTier, at)
	default:
		c.doubt(*at, at.Cause, at.Fix)
	}
	return c.declareTier(name, c.source.references[field].written, at)
}

// checkTiersUsed refuses a tier that no rule names: its clients would escape the anonymous rules.
// Where only limits tell clients apart they get those limits' own rates, so it is at most a doubt.
func (c *compiler) checkTiersUsed() {
	if c.failed[""] || c.failed["rules"] || slices.ContainsFunc(c.list, mayHideTier) {
		return
	}
	var used []string
	var unused []tierOrigin
	for _, origin := range c.plan.Clients.origins {
		if origin.name == Anonymous || c.ruleTiers[strings.ToLower(origin.name)] {
			used = append(used, origin.shown)
		} else if len(unused) < maxMistakes {
			unused = append(unused, origin)
		}
	}
	rated := func(has func(limits.Spec) bool) bool { return slices.ContainsFunc(c.plan.Limits, has) }
	harmless := (rated(limits.Spec.Rated) || slices.ContainsFunc(c.plan.Rules, (*PlanRule).ChoosesClients)) && !slices.ContainsFunc(c.Rules, func(r Rule) bool { return len(r.Tier) > 0 })
	tiered := rated(func(l limits.Spec) bool { return len(l.Tiers) > 0 })
	for _, origin := range unused {
		name := origin.shown
		if len(name) >= 20 && name == origin.name { // more likely a key written in the tier's place
			name = keys.Mask(name)
		}
		if harmless {
			if tiered && !strings.HasPrefix(origin.at.Field, "clients.tiers") {
				c.doubt(*origin.at, fmt.Sprintf("no limit has a rate for the tier %.80q, so its clients get the same as anonymous ones", name),
					suggest(name, used)+", or list it in clients.tiers if that is meant")
			}
			continue
		}
		fix := fmt.Sprintf("add a rule with tier: %.80s, or give it a rate under a limit's tiers", name)
		if len(used) > 1 || nearest(name, used) != "" {
			fix += ", or " + suggest(name, used)
		}
		if origin.at.Field == "" { // in the clients file
			fix += "; start a title or a note with #"
		}
		c.failAt(*origin.at, fmt.Sprintf("no rule names the tier %.80q", name), fix)
	}
}

// mayHideTier reports whether a mistake may be why a rule's tier was not read.
func mayHideTier(e *Error) bool {
	return strings.HasPrefix(e.Field, "limits.") && (strings.Contains(e.Field, ".tiers") || e.Fix == "write tiers") ||
		strings.HasPrefix(e.Field, "rules[") && (strings.Contains(e.Field, ".tier") || e.Fix == "write tier")
}
