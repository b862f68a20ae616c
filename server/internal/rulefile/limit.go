package rulefile

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
)

func (c *compiler) compileLimits() {
	if len(c.Limits) == 0 && len(c.Envoy) == 0 {
		c.fail("limits", "no limit is defined", "add one, as in limits: {default: {rate: 100/min}}")
	}
	c.limitNames, c.brokenLimits, c.capacities = slices.Sorted(maps.Keys(c.Limits)), map[string]bool{}, map[string]capacities{}
	for _, name := range c.limitNames {
		if !validName.MatchString(name) {
			c.add(c.source.errorAt("limits", fmt.Sprintf("%.80q cannot name a limit", name), nameFix))
		}
		c.plan.Limits = append(c.plan.Limits, c.compileLimit(name, c.Limits[name]))
	}
}

func (l *Limit) own() Rate {
	return Rate{Rate: l.Rate, Burst: l.Burst, Concurrent: l.Concurrent, Zone: l.Zone, Anchor: l.Anchor}
}

// kind returns terms with the limit's algorithm and period. If its own rate is
// unlimited, they are those of the tier or client with the shortest period.
func (c *compiler) kind(field string, l *Limit) limits.Terms {
	first := l.own()
	if first.IsUnlimited() {
		first = briefest(slices.Concat(slices.Collect(maps.Values(l.Tiers)), slices.Collect(maps.Values(l.Clients))))
	}
	kind := engine.Limit{Rate: 1, Per: time.Second}
	if _, per, err := units.Rate(first.Rate); err == nil {
		kind.Per = per
	}
	switch {
	case first.Concurrent != 0 || l.Algorithm == engine.Concurrent.String():
		if kind.Algorithm, kind.Per = engine.Concurrent, 0; l.Algorithm != "" && l.Algorithm != engine.Concurrent.String() {
			c.fail(field+".algorithm", "a limit of calls in flight has no algorithm", "remove algorithm")
		}
	case l.Algorithm != "":
		kind.Algorithm = c.algorithm(field+".algorithm", l.Algorithm)
	case kind.Per >= time.Hour && first.Burst == 0 || kind.IsCalendar():
		kind.Algorithm = engine.FixedWindow
	}
	return limits.Terms{Limit: kind}
}

// briefest returns the rate with the shortest period, and of those one with a burst. Places come before all.
func briefest(rates []Rate) (best Rate) {
	shortest := time.Duration(math.MaxInt64)
	for _, r := range rates {
		if _, per, err := units.Rate(r.Rate); (err == nil || r.Concurrent != 0) && (per < shortest || per == shortest && r.Burst > best.Burst) {
			best, shortest = r, per
		}
	}
	return best
}

func (c *compiler) compileLimit(name string, l Limit) limits.Spec {
	field, settings := "limits."+name, fieldsOfLimit(name)
	terms, err := c.kind(field, &l).With(l.own())
	broken := true
	switch {
	case l.Rate == "" && l.Concurrent == 0:
		if name == limits.ThrottleLimit {
			c.fail(field+".rate", "the limit has no rate", throttleFix)
		} else if !c.failed[field+".concurrent"] {
			c.fail(field+".rate", "the limit has no rate", "add one, such as rate: 100/min")
		}
	case err != nil && (err.Field != "rate" || !c.failed[field+".algorithm"] && !c.failed[field+".burst"] || unreadable(l.Rate)):
		c.failRate(field, l.own(), err, settings)
	case c.failed[field] || c.failed[field+".algorithm"] || c.failed[field+".burst"]:
	default:
		broken = false
	}
	c.brokenLimits[name] = broken
	if l.Ban < 0 || l.Ban > limits.MaxBan {
		c.fail(field+".ban", "a ban must last from no time to "+units.FormatDuration(limits.MaxBan), "write a time such as 1h")
	} else if l.Ban > 0 && terms.Limit.Algorithm == engine.Concurrent {
		c.warn(field+".ban", "finding no place free earns no ban", "remove ban, or give it to a limit with a rate")
		l.Ban = 0
	}
	if l.MaxKeys < 0 || l.MaxKeys > math.MaxInt32 {
		c.fail(field+".max_keys", "the number of keys is out of range", fmt.Sprintf("write 1 to %d", math.MaxInt32))
	}
	p := limits.Spec{Name: name, Terms: terms, MaxKeys: l.MaxKeys, Shared: l.Shared, OnOutage: c.onOutage(field+".on_outage", &l), Ban: l.Ban}
	if l.Shared {
		p.Fleet = c.fleet
		if c.Nodes == 0 {
			c.plan.NoNodes = c.source.errorAt(field+".shared",
				"the number of nodes is not given, so while Redis is away each node admits the whole limit", "add it at the top, as in nodes: 3")
		}
		if !broken && c.program.CheckShared != nil {
			c.checkShared(p, append(settings, "nodes"))
		}
	}
	return p
}

func (c *compiler) onOutage(field string, l *Limit) limits.OnOutage {
	mode := cmp.Or(limits.OnOutage(strings.ToLower(l.OnOutage)), limits.OutageShare)
	if !slices.Contains([]limits.OnOutage{limits.OutageShare, limits.OutageAllow, limits.OutageDeny}, mode) {
		c.fail(field, fmt.Sprintf("a limit cannot %.40q during an outage", l.OnOutage), "write share, allow or deny")
	} else if l.OnOutage != "" && !l.Shared && !c.failed[strings.TrimSuffix(field, "on_outage")+"shared"] {
		c.warn(field, "the limit is not shared, so no outage affects it", "add shared: true, or remove on_outage")
	}
	return mode
}

// checkSharedRate notes what keeps a shared limit from having other terms, which are at field.
func (c *compiler) checkSharedRate(field string, spec limits.Spec, terms limits.Terms) {
	if !spec.Shared || c.program.CheckShared == nil {
		return
	}
	spec.Terms, spec.Redis = terms, "" // the URL has been checked with the limit
	for _, e := range c.program.CheckShared(spec) {
		if e.Field != "redis" {
			c.fail(field, e.Cause, e.Fix, append(fieldsOfLimit(spec.Name), fieldsOfRate(field)...)...)
		}
	}
}

func unreadable(rate string) bool {
	_, _, err := units.Rate(rate)
	return err != nil && rate != ""
}

// failRate notes a mistake in the Rate at field, whose message may quote the settings.
func (c *compiler) failRate(field string, r Rate, err *limits.RateError, settings []string) {
	if err.Field == "rate" && unreadable(r.Rate) {
		settings = nil // it quotes only the rate
	}
	c.fail(field+"."+err.Field, err.Cause, err.Fix, settings...)
}

// capacities are the least and the most that a limit's rates admit at once.
type capacities struct{ least, most int64 }

func (c *capacities) add(t limits.Terms) {
	capacity := t.Limit.Capacity()
	if t.Unlimited {
		capacity = math.MaxInt64
	}
	c.least, c.most = min(cmp.Or(c.least, capacity), capacity), max(c.most, capacity)
}

// compileRates checks the rates of the limits' tiers and clients, once the clients are known.
func (c *compiler) compileRates() {
	for i, name := range c.limitNames {
		in, spec, field := c.Limits[name], &c.plan.Limits[i], "limits."+name
		var sizes capacities
		sizes.add(spec.Terms)
		check := func(at string, r Rate) {
			if c.brokenLimits[name] || c.full() || c.failed[at] {
				return
			}
			switch terms, err := spec.With(r); {
			case err != nil:
				c.failRate(at, r, err, append(fieldsOfLimit(name), fieldsOfRate(at)...))
			case r == (Rate{}):
				c.fail(at+".rate", "nothing is changed here", "give a rate, such as 1000/min or unlimited")
			default:
				c.checkSharedRate(at, *spec, terms)
				sizes.add(terms)
			}
		}
		for _, tierName := range slices.Sorted(maps.Keys(in.Tiers)) {
			at := rateField(field+".tiers", tierName)
			tier := int(c.declareTier(tierName, "", c.source.errorAt(at, "", "")))
			if _, twice := spec.Tiers[tier]; twice && validName.MatchString(tierName) {
				c.fail(at, fmt.Sprintf("the tier %.80q is given twice, since letter case does not matter", tierName), "keep one of the two")
			} else if spec.Tiers == nil {
				spec.Tiers = map[int]Rate{}
			}
			spec.Tiers[tier] = in.Tiers[tierName]
			check(at, in.Tiers[tierName])
		}
		for _, id := range slices.Sorted(maps.Keys(in.Clients)) {
			if c.checkClientID(field+".clients", id) {
				check(field+".clients."+id, in.Clients[id])
			}
		}
		spec.Clients, c.capacities[name] = maps.Clone(in.Clients), sizes
	}
}

// checkClientID reports whether id can name a client. It may be an API key, so no message shows it whole.
func (c *compiler) checkClientID(section, id string) bool {
	d, at := &c.plan.Clients, Error{File: c.source.file, Line: c.source.lines[section+"."+id], Field: section}
	listed := d.HasID(id)
	switch {
	case id == "" || strings.ContainsFunc(id, isUnprintable) || hasReference(id):
		c.failAt(at, keys.Mask(id)+" cannot name a client", "write the client's id itself, as printable text")
		return false
	case !listed && d.Verify(id).ID != "":
		c.failAt(at, keys.Mask(id)+" is an API key, not a client's id", "give the key an id, as in KEY: paid acme, and write that here")
		return false
	case !listed && d.NumKeys() > 0 && d.IDHeader == "" && c.program.BehindProxy && len(c.plan.warnings) < maxMistakes:
		at.Cause, at.Fix = fmt.Sprintf("no listed key belongs to the client %.80q, so only client= on the HTTP API gets this rate", id), "check its spelling and letter case"
		c.plan.warnings = append(c.plan.warnings, &at)
	}
	return true
}
