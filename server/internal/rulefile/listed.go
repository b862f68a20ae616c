package rulefile

import (
	"maps"
	"os"
	"slices"
)

// A configuration is compiled by Parse, for its mistakes, and again to be put in force,
// since the program may have changed it meanwhile. Listing the API keys can be nearly
// all of that work, so it is done again only if something that it reads has changed.

// listed is what listKeys has read, and what it made of that.
type listed struct {
	in          Clients
	ruleTiers   map[string]bool
	environment []string

	keys             keyTable
	tiers            map[string]Tier
	origins          []tierOrigin
	doubts, warnings []*Error
}

// listKeysOnce has the effect of listKeys. A clients file outlives only a compile without mistakes, so there are none to repeat.
func (c *compiler) listKeysOnce() {
	p, d, in := c.plan, &c.plan.Clients, c.Clients
	if l := c.file.listed; l != nil && maps.Equal(l.in.Keys, in.Keys) && slices.Equal(l.in.Tiers, in.Tiers) &&
		maps.Equal(l.ruleTiers, c.ruleTiers) && slices.Equal(l.environment, os.Environ()) {
		d.keys, d.tiers, d.origins = l.keys, l.tiers, l.origins
		p.Doubts, p.warnings = append(p.Doubts, l.doubts...), append(p.warnings, l.warnings...)
		return
	}
	doubts, warnings := len(p.Doubts), len(p.warnings)
	if c.listKeys(); !c.file.again {
		return
	}
	// The rules may yet add tiers to the directory, and the program may change its Config.
	c.file.listed = &listed{
		in: Clients{Keys: maps.Clone(in.Keys), Tiers: slices.Clone(in.Tiers)}, ruleTiers: c.ruleTiers, environment: os.Environ(),
		keys: d.keys, tiers: maps.Clone(d.tiers), origins: slices.Clone(d.origins),
		doubts: slices.Clone(p.Doubts[doubts:]), warnings: slices.Clone(p.warnings[warnings:]),
	}
}
