package rulefile

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/internal/address"
	"github.com/weir/weir/server/internal/descriptor"
	"github.com/weir/weir/server/internal/limits"
)

// Plan is a checked Config. It holds no usage and never changes.
type Plan struct {
	Limits    []limits.Spec // in order of name
	Rules     []*PlanRule   // as written
	Clients   Directory
	Trusted   address.Ranges
	TrustUnix bool
	// AddressHeader is canonical, or empty for X-Forwarded-For.
	AddressHeader string
	IPv6Bits      int
	// Preflight is the rule for CORS preflights that others pass over, or nil. It is not among Rules.
	Preflight *PlanRule
	// Envoy has the descriptors of the Envoy files, if there are any and the program is behind a proxy.
	Envoy *descriptor.Tree
	// NoNodes is set if a limit is shared among an unstated number of nodes.
	NoNodes *Error
	// CallbackTier is set if a rule names a tier that only a program's callback can give.
	CallbackTier *Error
	// Doubts are the warnings about clients, which a program should log.
	Doubts []*Error
	// Hash is what [Hash] returns, if the program has asked for it.
	Hash string

	source   source
	files    []string
	warnings []*Error // those that need no comparison of rules
}

// ErrorAt places a mistake that shows only when the plan is put to use.
func (p *Plan) ErrorAt(field, cause, fix string) *Error {
	err := p.source.errorAt(field, cause, fix)
	err.Reads = p.files
	return err
}

// NamesClient reports whether a key, a limit or a rule has the client with that id.
func (p *Plan) NamesClient(id string) bool {
	return p.Clients.HasID(id) || slices.ContainsFunc(p.Limits, func(l limits.Spec) bool { return l.Clients[id] != Rate{} }) ||
		slices.ContainsFunc(p.Rules, func(r *PlanRule) bool { return r.MeetsClient(id) })
}

// Reference returns the text, such as "${RATE}", by which a limit takes a setting
// from the environment, or "". A report shows that instead of the limit's figures.
// Each of rates, such as "tiers.paid", names one of the limit's to look in too.
func (p *Plan) Reference(limit string, rates ...string) string {
	fields := fieldsOfLimit(limit)
	for _, rate := range rates {
		fields = append(fields, fieldsOfRate("limits."+limit+"."+rate)...)
	}
	return p.source.written(fields)
}

func fieldsOfLimit(name string) []string {
	field := "limits." + name
	return append(fieldsOfRate(field), field+".algorithm", field+".ban", field+".shared")
}

func fieldsOfRate(field string) (fields []string) {
	for _, setting := range namesOf(rateFields) {
		fields = append(fields, field+"."+setting)
	}
	return fields
}

// Program describes what will put a plan in force, so that what it cannot do is
// found with the other mistakes. The zero value can do everything.
type Program struct {
	// BehindProxy is set if a proxy asks for the verdicts, so that there is no
	// callback, no request can be delayed, and nothing says when one has ended.
	BehindProxy bool
	// CheckShared, if set, returns the Field, Cause and Fix of what keeps a limit from being shared.
	CheckShared func(limits.Spec) []*Error
}

// compiler goes on after a mistake, and leaves out those that only follow from it.
type compiler struct {
	*Config
	*mistakes
	program      Program
	file         *clientsFile
	plan         *Plan
	fleet        limits.Fleet
	limitNames   []string              // sorted
	brokenLimits map[string]bool       // whose figures mean nothing
	capacities   map[string]capacities // by limit
	ruleTiers    map[string]bool       // those that rules or limits name, in lower case
	patterns     int                   // for headers, so far
	definedTiers []string              // under clients
}

// fail notes a mistake in a field. The message may quote that field's value and
// those of others, and so is withheld if one came from the environment.
func (c *compiler) fail(field, cause, fix string, others ...string) {
	c.report(c.source.withhold(c.source.errorAt(field, cause, fix), others...))
}

// report notes a mistake unless its field has one. A field that the file lacks
// has that of the section around it, where it may be misspelt.
func (c *compiler) report(e *Error) {
	if !c.failed[e.Field] && (c.source.lines == nil || !c.failed[c.source.nearest(e.Field)]) {
		c.add(e)
	}
}

func (c *compiler) warn(field, cause, fix string) {
	c.plan.warnings = append(c.plan.warnings, c.plan.ErrorAt(field, cause, fix))
}

// Compile checks a configuration, with the keys in its clients file. The error is an [ErrorList].
func Compile(config *Config) (*Plan, error) { return Program{}.Compile(config) }

// Compile is [Compile] for this program.
func (p Program) Compile(config *Config) (*Plan, error) {
	return p.compile(config, config.clientsFile(), new(mistakes))
}

func (p Program) compile(config *Config, file *clientsFile, found *mistakes) (*Plan, error) {
	c := compiler{Config: config, mistakes: found, program: p, file: file, plan: &Plan{source: config.source, files: config.Files()}}
	c.plan.source.keys, c.plan.source.loaded = nil, nil // only compiling needs them
	if err := checkCounts(config); err != nil {
		c.add(err)
		return nil, c.errorFor(config)
	}
	for _, step := range []func(){c.compileTop, c.compileFleet, c.compileLimits, c.compileClients, c.compileRates, c.compileRules, c.checkTiersUsed, c.compilePreflight, c.compileEnvoy, c.joinFleet} {
		step()
	}
	if err := c.errorFor(config); err != nil {
		return nil, err
	}
	return c.plan, nil
}

func (c *compiler) compileTop() {
	c.plan.Trusted = c.ranges("trusted_proxies", c.TrustedProxies, &c.plan.TrustUnix)
	if c.plan.AddressHeader = c.headerName("address_header", c.AddressHeader); c.plan.AddressHeader == "X-Forwarded-For" {
		c.plan.AddressHeader = ""
	} else if c.AddressHeader != "" && len(c.TrustedProxies) == 0 && !c.failed["trusted_proxies"] {
		c.fail("address_header", "no proxy is trusted, so this header would never be believed", "list the addresses of whatever sets it in trusted_proxies")
	}
	if c.plan.IPv6Bits = cmp.Or(c.IPv6Prefix, 64); c.IPv6Prefix < 0 || c.IPv6Prefix > 128 {
		c.fail("ipv6_prefix", fmt.Sprintf("an IPv6 prefix cannot have %d bits", c.IPv6Prefix), "write 1 to 128, such as 56 or 64")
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
		} else if !c.full() {
			c.fail(item(field, i), fmt.Sprintf("%.60q is not an address or a range", text),
				"write one such as 192.0.2.7 or 2001:db8::/32, and several as a list in brackets")
		}
	}
	return address.NewRanges(prefixes)
}

// validName keeps the names of limits and tiers safe to put in headers, JSON and metrics as they are.
var validName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.:/-]{0,63}$`)

// ValidName reports whether text could name a limit or a tier.
func ValidName(text string) bool { return validName.MatchString(text) }

const maxNameSize = 64

const nameFix = "write up to 64 of the letters A to Z, digits and _ . : / -"

func (c *compiler) checkShared(spec limits.Spec, settings []string) {
	for _, e := range c.program.CheckShared(spec) {
		if e.Field == "redis" { // its messages never quote the URL
			c.report(c.source.errorAt(e.Field, e.Cause, e.Fix))
		} else {
			c.fail(e.Field, e.Cause, e.Fix, settings...)
		}
	}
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
