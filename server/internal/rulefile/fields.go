package rulefile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/server/internal/keys"
	"github.com/weir/weir/server/internal/limits"
)

// A field is one name in a section of the file, and how its value is read into a T.
type field[T any] struct {
	name string
	read func(*reader, value, *T)
}

var (
	topFields = []field[Config]{
		{"limits", func(r *reader, v value, c *Config) { c.Limits = r.limits(v) }},
		{"rules", func(r *reader, v value, c *Config) { c.Rules = r.rules(v) }},
		{"clients", func(r *reader, v value, c *Config) { readFields(r, v, clientFields, &c.Clients) }},
		{"trusted_proxies", func(r *reader, v value, c *Config) {
			if !v.empty() {
				c.TrustedProxies = r.texts(v)
			}
		}},
		{"address_header", func(r *reader, v value, c *Config) { c.AddressHeader = r.text(v) }},
		{"ipv6_prefix", func(r *reader, v value, c *Config) { c.IPv6Prefix = r.size(v) }},
		{"redis", func(r *reader, v value, c *Config) { c.Redis = r.text(v) }},
		{"redis_timeout", func(r *reader, v value, c *Config) { c.RedisTimeout = r.duration(v) }},
		{"envoy", func(r *reader, v value, c *Config) { c.Envoy = r.paths(v) }},
		{"nodes", func(r *reader, v value, c *Config) { c.Nodes = r.size(v) }},
	}
	limitFields = []field[Limit]{
		{"rate", func(r *reader, v value, l *Limit) { l.Rate = r.text(v) }},
		{"algorithm", func(r *reader, v value, l *Limit) { l.Algorithm = r.text(v) }},
		{"burst", func(r *reader, v value, l *Limit) { l.Burst = r.count(v) }},
		{"concurrent", func(r *reader, v value, l *Limit) {
			if l.Concurrent = r.places(v, &l.Rate); l.Concurrent == 0 && l.Rate == limits.Unlimited {
				l.Algorithm = cmp.Or(l.Algorithm, engine.Concurrent.String())
			}
		}},
		{"zone", func(r *reader, v value, l *Limit) { l.Zone = r.text(v) }},
		{"anchor", func(r *reader, v value, l *Limit) { l.Anchor = r.anchor(v) }},
		{"tiers", func(r *reader, v value, l *Limit) { l.Tiers = r.rates(v, "paid") }},
		{"clients", func(r *reader, v value, l *Limit) { l.Clients = r.rates(v, "acme") }},
		{"ban", func(r *reader, v value, l *Limit) { l.Ban = r.duration(v) }},
		{"shared", func(r *reader, v value, l *Limit) { l.Shared = r.flag(v) }},
		{"on_outage", func(r *reader, v value, l *Limit) { l.OnOutage = r.text(v) }},
		{"max_keys", func(r *reader, v value, l *Limit) { l.MaxKeys = r.size(v) }},
	}
	rateFields = []field[Rate]{
		{"rate", func(r *reader, v value, rate *Rate) { rate.Rate = r.text(v) }},
		{"burst", func(r *reader, v value, rate *Rate) { rate.Burst = r.count(v) }},
		{"concurrent", func(r *reader, v value, rate *Rate) { rate.Concurrent = r.places(v, &rate.Rate) }},
		{"zone", func(r *reader, v value, rate *Rate) { rate.Zone = r.text(v) }},
		{"anchor", func(r *reader, v value, rate *Rate) { rate.Anchor = r.anchor(v) }},
	}
	clientFields = []field[Clients]{
		{"header", func(r *reader, v value, c *Clients) { c.Header = r.text(v) }},
		{"keys", func(r *reader, v value, c *Clients) { c.Keys = r.apiKeys(v) }},
		{"file", func(r *reader, v value, c *Clients) { c.File = r.text(v) }},
		{"id_header", func(r *reader, v value, c *Clients) { c.IDHeader = r.text(v) }},
		{"tier_header", func(r *reader, v value, c *Clients) { c.TierHeader = r.text(v) }},
		{"tiers", func(r *reader, v value, c *Clients) { c.Tiers = r.texts(v) }},
	}
	matcherFields = []field[Matchers]{
		{"path", func(r *reader, v value, m *Matchers) { m.Path = r.texts(v) }},
		{"method", func(r *reader, v value, m *Matchers) { m.Method = r.texts(v) }},
		{"host", func(r *reader, v value, m *Matchers) { m.Host = r.texts(v) }},
		{"tier", func(r *reader, v value, m *Matchers) { m.Tier = r.texts(v) }},
		{"ip", func(r *reader, v value, m *Matchers) { m.IP = r.texts(v) }},
		{"client", func(r *reader, v value, m *Matchers) { m.Client = r.texts(v) }},
		{"header", func(r *reader, v value, m *Matchers) { m.Header = r.headers(v) }},
	}
	ruleFields = []field[Rule]{
		{"name", func(r *reader, v value, rule *Rule) { rule.Name = r.text(v) }},
		{"path", func(r *reader, v value, rule *Rule) { rule.Path = r.texts(v) }},
		{"method", func(r *reader, v value, rule *Rule) { rule.Method = r.texts(v) }},
		{"host", func(r *reader, v value, rule *Rule) { rule.Host = r.texts(v) }},
		{"tier", func(r *reader, v value, rule *Rule) { rule.Tier = r.texts(v) }},
		{"ip", func(r *reader, v value, rule *Rule) { rule.IP = r.texts(v) }},
		{"client", func(r *reader, v value, rule *Rule) { rule.Client = r.texts(v) }},
		{"header", func(r *reader, v value, rule *Rule) { rule.Header = r.headers(v) }},
		{"except", func(r *reader, v value, rule *Rule) { rule.Except = r.exceptions(v) }},
		{"block", func(r *reader, v value, rule *Rule) { rule.Block = r.flag(v) }},
		{"exempt", func(r *reader, v value, rule *Rule) { rule.Exempt = r.flag(v) }},
		{"limit", func(r *reader, v value, rule *Rule) { rule.Limit = r.text(v) }},
		{"key", func(r *reader, v value, rule *Rule) { rule.Key = r.texts(v) }},
		{"cost", func(r *reader, v value, rule *Rule) { rule.Cost = r.count(v) }},
		{"shadow", func(r *reader, v value, rule *Rule) { rule.Shadow = r.flag(v) }},
	}
)

func namesOf[T any](fields []field[T]) (names []string) {
	for _, f := range fields {
		names = append(names, f.name)
	}
	return names
}

// homes says in which section each field belongs, for the message about a misplaced one.
func homes() map[string]string {
	homes := map[string]string{}
	add := func(home string, names []string) {
		for _, name := range names {
			homes[name] = strings.TrimPrefix(homes[name]+", or "+home, ", or ")
		}
	}
	add("at the top of the file, without indentation", namesOf(topFields))
	add("under clients", namesOf(clientFields))
	add("in a limit, under limits", namesOf(limitFields))
	add("in a rule, under rules", namesOf(ruleFields))
	return homes
}

// readFields reads a section into a T, and refuses a name that is not among its fields.
func readFields[T any](r *reader, section value, fields []field[T], into *T) {
	known := namesOf(fields)
	for key, v := range r.entries(section, "write fields, each as NAME: VALUE, from "+strings.Join(known, ", ")) {
		name := key.Value
		if i := slices.Index(known, name); i >= 0 {
			fields[i].read(r, r.note(v, strings.TrimPrefix(section.field+"."+name, "."), key.Line), into)
			continue
		}
		fix, home := suggest(name, known), r.homes[strings.ToLower(name)]
		switch {
		case home != "" && levenshtein.ComputeDistance(strings.ToLower(name), nearest(name, known)) > 1:
			fix = "it belongs " + home
		case section.field == "" && (name == "domain" || name == "descriptors"):
			fix = "if this is a file of envoyproxy/ratelimit, name it in a rules file, as in envoy: limits.yaml"
		case v.empty() && section.Style == yaml.FlowStyle:
			fix = "put a space after each colon and several values in brackets, as in method: [GET, POST]"
		}
		shown := fmt.Sprintf("%.60q", name)
		if section.field == "clients" && nearest(name, known) == "" && home == "" { // it may be an API key
			shown = keys.Mask(name)
		}
		r.fail(key.Line, section.field, "unknown field "+shown, fix)
	}
}

func (r *reader) limits(section value) map[string]Limit {
	all := map[string]Limit{}
	for key, v := range r.entries(section, "write a name and a rate on each line, as in free: {rate: 100/min}") {
		var l Limit
		if !validName.MatchString(key.Value) {
			r.fail(key.Line, section.field, fmt.Sprintf("%.80q cannot name a limit", key.Value), nameFix)
			continue
		}
		if v = r.note(v, "limits."+key.Value, key.Line); v.Kind == yaml.ScalarNode && !v.empty() {
			l.Rate = r.text(r.note(v, v.field+".rate", key.Line))
		} else {
			readFields(r, v, limitFields, &l)
		}
		all[key.Value] = l
	}
	return all
}

// rates reads those of a limit's tiers or clients.
func (r *reader) rates(section value, example string) map[string]Rate {
	all := map[string]Rate{}
	for key, v := range r.entries(section, "write a name and a rate for each, as in {"+example+": 1000/min}") {
		var rate Rate
		name := trimCurlyQuotes(trim(key.Value))
		if v = r.note(v, rateField(section.field, name), key.Line); v.Kind == yaml.ScalarNode && !v.empty() {
			rate.Rate = r.text(r.note(v, v.field+".rate", key.Line))
		} else {
			readFields(r, v, rateFields, &rate)
		}
		all[name] = rate
	}
	return all
}

// rateField returns the field of one of a limit's rates. A tier's letter case does not matter.
func rateField(section, name string) string {
	if strings.HasSuffix(section, ".tiers") {
		name = strings.ToLower(name)
	}
	return section + "." + name
}

// anchor reads a day of the month.
func (r *reader) anchor(v value) int {
	return int(quantity(r, v, func(text string) (int64, *units.Error) {
		day, err := units.Count(text)
		if err != nil || day > 31 {
			return 0, &units.Error{Cause: fmt.Sprintf("%.40q is not a day of the month", text), Fix: "write 1 to 31; 31 is the last day of every month"}
		}
		return day, nil
	}))
}

// places reads a number of places. If that is unlimited, it sets rate instead.
func (r *reader) places(v value, rate *string) int64 {
	if strings.EqualFold(trim(v.Value), limits.Unlimited) && *rate == "" {
		*rate = limits.Unlimited
		return 0
	}
	return r.count(v)
}

func (r *reader) rules(list value) (all []Rule) {
	for i, v := range r.items(list, "start each rule with a dash, as in - {path: /login, limit: login, key: ip}") {
		all = append(all, Rule{})
		readFields(r, v, ruleFields, &all[i])
	}
	return all
}

func (r *reader) headers(section value) map[string][]string {
	all := map[string][]string{}
	const fix = `write a name and a pattern, as in {User-Agent: "*bot*"}`
	for key, v := range r.entries(section, fix) {
		name := trim(key.Value)
		all[name] = r.texts(r.note(v, section.field+"."+name, key.Line))
	}
	if section.empty() {
		r.fail(section.Line, section.field, "no header is named", fix)
	}
	return all
}

// exceptions reads one set of matchers, or a list of them.
func (r *reader) exceptions(v value) (all []Matchers) {
	if v.Kind != yaml.SequenceNode || v.empty() {
		v.Node = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{v.Node}}
	}
	for i, v := range r.items(v, "") {
		all = append(all, Matchers{})
		readFields(r, v, matcherFields, &all[i])
	}
	return all
}

func (r *reader) apiKeys(section value) map[string]string {
	all := make(map[string]string, len(section.Content)/2)
	r.source.keys = make(map[string]keyOrigin, len(section.Content)/2)
	name := &yaml.Node{Kind: yaml.ScalarNode} // each key in turn, to be read as a value is
	for key, v := range r.entries(section, "write each key and its tier, as in {KEY: free}") {
		written := keyOrigin{line: key.Line, key: trimCurlyQuotes(trim(key.Value))}
		name.Value, name.Line = written.key, key.Line
		apiKey, client := r.text(value{name, v.field}), r.text(v)
		if hasReference(v.Value) {
			written.client = v.Value
		}
		if first, twice := r.source.keys[apiKey]; twice {
			r.fail(key.Line, v.field, fmt.Sprintf("%s is the key that is already given on line %d", showKey(written.key), first.line), "keep one of the two")
		} else if apiKey != "" && client != "" {
			all[apiKey], r.source.keys[apiKey] = client, written
		}
	}
	return all
}
