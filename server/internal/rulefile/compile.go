package rulefile

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/server/internal/address"
	"github.com/weir/weir/server/internal/limits"
)

// Plan is a checked Config. It holds no usage and never changes.
type Plan struct {
	Limits    []limits.Spec // in order of name
	Rules     []*PlanRule   // as written
	Clients   Directory
	Trusted   address.Ranges
	TrustUnix bool
	IPv6Bits  int
	// Preflight is the rule for CORS preflights that others pass over, or nil. It is not among Rules.
	Preflight *PlanRule
	// NoNodes is set if a limit is shared among an unstated number of nodes.
	NoNodes *Error
	// CallbackTier is set if a rule names a tier that only a program's callback
	// can give. Where there can be none, it is a mistake.
	CallbackTier *Error

	source source
	files  []string
}

// ErrorAt places a mistake that shows only when the plan is put to use.
func (p *Plan) ErrorAt(field, cause, fix string) *Error {
	err := p.source.errorAt(field, cause, fix)
	err.Reads = p.files
	return err
}

// compiler keeps the first mistake that it meets.
type compiler struct {
	*Config
	file         *clientsFile
	plan         *Plan
	definedTiers []string // under clients
	err          *Error
}

func (c *compiler) fail(field, cause, fix string) {
	if c.err == nil {
		c.err = c.source.errorAt(field, cause, fix)
	}
}

// Compile checks a configuration, with the keys in its clients file.
func Compile(config *Config) (*Plan, error) { return compile(config, config.clientsFile()) }

func compile(config *Config, file *clientsFile) (*Plan, error) {
	c := compiler{Config: config, file: file, plan: &Plan{source: config.source, files: config.Files()}}
	for _, step := range []func(){c.compileTop, c.compileLimits, c.compileClients, c.compileRules, c.checkTiersUsed, c.compilePreflight} {
		if step(); c.err != nil {
			c.err.Reads = config.Files()
			return nil, c.err
		}
	}
	return c.plan, nil
}

func (c *compiler) compileTop() {
	c.plan.Trusted = c.ranges("trusted_proxies", c.TrustedProxies, &c.plan.TrustUnix)
	if c.plan.IPv6Bits = cmp.Or(c.IPv6Prefix, 64); c.IPv6Prefix < 0 || c.IPv6Prefix > 128 {
		c.fail("ipv6_prefix", fmt.Sprintf("an IPv6 prefix cannot have %d bits", c.IPv6Prefix), "write 1 to 128, such as 56 or 64")
	}
	if c.Nodes < 0 {
		c.fail("nodes", "the number of nodes is negative", "write 1 or more")
	}
	// The URL may hold a password, so the message leaves it out.
	if u, err := url.Parse(c.Redis); c.Redis != "" && (err != nil || !slices.Contains([]string{"redis", "rediss", "unix"}, u.Scheme)) {
		c.fail("redis", "this is not a Redis URL", "write one such as redis://127.0.0.1:6379")
	}
}

// ranges reads addresses and ranges, and the word "unix" if unix is not nil.
func (c *compiler) ranges(field string, texts []string, unix *bool) address.Ranges {
	var prefixes []netip.Prefix
	for i, text := range texts {
		if prefix, ok := address.ParseRange(text); ok {
			prefixes = append(prefixes, prefix)
		} else if unix != nil && strings.EqualFold(text, "unix") {
			*unix = true
		} else {
			c.fail(item(field, i), fmt.Sprintf("%.60q is not an address or a range", text),
				"write one such as 192.0.2.7 or 2001:db8::/32, and several as a list in brackets")
		}
	}
	return address.NewRanges(prefixes)
}

// validName keeps the names of limits and tiers safe to put in headers, JSON and metrics as they are.
var validName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.:/-]{0,63}$`)

const nameFix = "write up to 64 of the letters A to Z, digits and _ . : / -"

func (c *compiler) compileLimits() {
	if len(c.Limits) == 0 {
		c.fail("limits", "no limit is defined", "add one, as in limits: {default: {rate: 100/min}}")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Limits)) {
		if !validName.MatchString(name) {
			c.fail("limits."+name, fmt.Sprintf("%.80q cannot name a limit", name), nameFix)
			c.err.Field = "limits"
		}
		if c.err != nil {
			return
		}
		c.plan.Limits = append(c.plan.Limits, c.compileLimit(name, c.Limits[name]))
	}
}

func (c *compiler) compileLimit(name string, l Limit) limits.Spec {
	field := "limits." + name
	count, per, err := units.Rate(l.Rate)
	if l.Rate == "" {
		c.fail(field+".rate", "the limit has no rate", "add one, such as rate: 100/min")
	} else if err != nil {
		c.fail(field+".rate", err.Cause, err.Fix)
	}
	limit := engine.Limit{Rate: count, Per: per, Burst: l.Burst}
	if l.Algorithm != "" {
		limit.Algorithm = c.algorithm(field+".algorithm", l.Algorithm)
	} else if per >= time.Hour && l.Burst == 0 {
		limit.Algorithm = engine.FixedWindow
	}
	switch invalid := limit.Validate(); {
	case l.Burst != 0 && !limit.Algorithm.IsBucket():
		c.fail(field+".burst", fmt.Sprintf("a %v has no burst", limit.Algorithm), "remove burst, or write algorithm: token-bucket")
	case invalid != nil:
		c.fail(field+".rate", invalid.Error(), "write a rate and burst within that bound")
	case l.Ban < 0 || l.Ban > limits.MaxBan:
		c.fail(field+".Ban", "a ban must last from no time to "+units.FormatDuration(limits.MaxBan), "write a time such as 1h")
	case l.MaxKeys < 0:
		c.fail(field+".max_keys", "the number of keys is negative", "write 1 or more")
	case l.Shared && !limit.Algorithm.Shareable():
		c.fail(field+".shared", fmt.Sprintf("a %v cannot be shared", limit.Algorithm), "write algorithm: token-bucket, fixed-window or sliding-log")
	}
	p := limits.Spec{Name: name, Limit: limit, MaxKeys: l.MaxKeys, Shared: l.Shared, Ban: l.Ban}
	if l.Shared {
		p.Redis, p.Nodes = c.Redis, cmp.Or(c.Nodes, 1)
		if c.Nodes == 0 {
			c.plan.NoNodes = c.source.errorAt(field+".shared",
				"the number of nodes is not given, so while Redis is away each node admits the whole limit", "add it at the top, as in nodes: 3")
		}
	}
	return p
}

func (c *compiler) algorithm(field, text string) engine.Algorithm {
	a, ok := engine.ParseAlgorithm(text)
	if !ok {
		var names []string
		for _, a := range engine.Algorithms() {
			names = append(names, a.String())
		}
		c.fail(field, fmt.Sprintf("unknown algorithm %.40q", text), suggest(text, names))
	}
	return a
}
