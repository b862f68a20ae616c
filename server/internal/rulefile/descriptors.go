package rulefile

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/server/internal/descriptor"
)

// The fields of a file of envoyproxy/ratelimit, by section.
var (
	envoyTopFields   = []string{"domain", "descriptors", "name"}
	descriptorFields = []string{"key", "value", "rate_limit", "descriptors", "shadow_mode", "share_threshold", "detailed_metric", "value_to_metric", "quota_mode", "metadata"}
	rateLimitFields  = []string{"unit", "requests_per_unit", "unlimited", "name", "replaces"}
	replacesFields   = []string{"name"}
	allEnvoyFields   = slices.Concat(envoyTopFields, descriptorFields, rateLimitFields)
)

// descriptorReader reads one such file. Its text is taken as it stands, since that
// format has no references to the environment, and spaces in a value count.
type descriptorReader struct {
	reader
	files  *envoyFiles
	domain string
}

func (f *envoyFiles) parse(name string, data []byte) {
	r := descriptorReader{reader: reader{mistakes: new(mistakes), source: &source{file: name, lines: map[string]int{}}}, files: f}
	root := r.document(data)
	if f.size += max(len(data), r.env.used.bytes); len(r.list) == 0 {
		r.top(root)
	}
	slices.SortStableFunc(r.list, r.source.compare)
	for _, e := range r.list {
		if e.Fix == smallerFix || e.Fix == joinFix {
			e.Fix = "split it into several files, which may have one domain"
		}
		e.Field = strings.TrimSuffix("envoy."+e.Field, ".")
		f.add(e)
	}
}

// section has the values of some fields. One that is absent or null has no Node.
type section struct {
	names  []string
	values [10]value
}

func (s *section) get(name string) value { return s.values[slices.Index(s.names, name)] }

// section reads a mapping. Like envoyproxy/ratelimit, it lets a known field stand in the wrong place.
func (r *descriptorReader) section(v value, names []string) (s section) {
	s.names = names
	for key, v := range r.entries(v, "write fields, each as NAME: VALUE") {
		switch i := slices.Index(names, key.Value); {
		case i >= 0 && v.Tag != "!!null":
			s.values[i] = value{v.Node, key.Value}
		case i >= 0:
		case slices.Contains(allEnvoyFields, key.Value):
			r.warn(key.Line, key.Value, "this has no effect here, where the fields are "+strings.Join(names, ", "), "check its indentation")
		default:
			r.fail(key.Line, v.field, fmt.Sprintf("unknown or unsupported field %.60q", key.Value), suggest(key.Value, names))
		}
	}
	return s
}

func (r *descriptorReader) warn(line int, field, cause, fix string) {
	r.files.warnAt(place{r.source.file, line}, field, cause, fix)
}

// literal returns a single value as it is written, or "" if there is none.
func (r *descriptorReader) literal(v value) string {
	if v.Node == nil {
		return ""
	} else if v.Kind != yaml.ScalarNode {
		r.fail(v.Line, v.field, "expected a single value here", "write one value, in quotes if it holds a colon, a brace or a bracket")
	}
	return r.files.intern(v.Value)
}

// matched is literal for a text that calls must match exactly. What comes with pasted text stays
// in it, as under envoyproxy/ratelimit, but draws a warning. A plain space is there only by choice.
func (r *descriptorReader) matched(v value) string {
	text := r.literal(v)
	if trimCurlyQuotes(trim(text)) != strings.Trim(text, " ") {
		r.warn(v.Line, v.field, "this starts or ends with a curly quote or an invisible character, so only calls that have it too will match", "type it again")
	}
	return text
}

func (r *descriptorReader) boolean(v value) bool { return r.parseFlag(v, r.literal(v)) }

// mappings returns the items of a list, which may be absent.
func (r *descriptorReader) mappings(list value, fix string) (items []value) {
	if list.Node == nil {
		return nil
	} else if list.Kind != yaml.SequenceNode {
		r.fail(list.Line, list.field, "expected a list here", fix)
		return nil
	}
	for _, n := range list.Content {
		if v := resolve(n, list.field); v.Kind == yaml.MappingNode {
			items = append(items, v)
		} else {
			r.fail(n.Line, list.field, "expected names with values here", fix)
		}
	}
	return items
}

func (r *descriptorReader) top(root value) {
	if root.Kind == yaml.MappingNode && slices.ContainsFunc(root.Content, func(n *yaml.Node) bool { return n.Value == "ConfigMap" }) &&
		slices.ContainsFunc(root.Content, func(n *yaml.Node) bool { return n.Value == "apiVersion" }) {
		r.fail(root.Line, "", "this is the manifest of a ConfigMap", "name the folder at which it is mounted, or save each file under its data by itself")
		return
	}
	s := r.section(root, envoyTopFields)
	if r.domain = r.matched(s.get("domain")); r.domain == "" && len(r.list) == 0 {
		r.fail(root.Line, "domain", "the file has no domain", "add the one that Envoy's filter names, as in domain: shop")
	}
	r.descriptors(s.get("descriptors"), r.files.tree.AddDomain(r.domain), r.domain, 1)
}

func (r *descriptorReader) descriptors(list value, parent *descriptor.Node, path string, depth int) {
	for _, v := range r.mappings(list, "start each descriptor with a dash, as in - key: remote_address") {
		if depth > descriptor.MaxDepth {
			r.fail(v.Line, v.field, fmt.Sprintf("descriptors are nested more than %d deep", descriptor.MaxDepth), "use fewer levels")
			return
		} else if r.full() || r.files.size > maxEnvoySize {
			return
		}
		r.descriptor(v, parent, path, depth)
	}
}

func (r *descriptorReader) descriptor(v value, parent *descriptor.Node, path string, depth int) {
	known := len(r.list)
	s := r.section(v, descriptorFields)
	entry := descriptor.Entry{Key: r.matched(s.get("key")), Value: r.matched(s.get("value"))}
	cover := parent.Covering(entry)
	node, added := parent.Add(entry)
	switch first := r.files.places[node]; {
	case len(r.list) > known:
	case entry.Key == "":
		r.fail(v.Line, "key", "the descriptor has no key", "add one, as in key: remote_address")
	case !added:
		r.fail(v.Line, v.field, fmt.Sprintf("%.80q is already given at %s:%d", entry.Public(), first.file, first.line), "join the two")
	case cover != nil:
		first = r.files.places[cover]
		r.warn(v.Line, "value", fmt.Sprintf("the wildcard at %s:%d comes first, and takes every value that this one would", first.file, first.line), "move this one above it")
	}
	if added {
		r.files.places[node] = place{r.source.file, v.Line}
	}
	path = r.files.intern(path + " " + entry.Public())
	r.files.size += len(path)
	if node.Pooled = r.boolean(s.get("share_threshold")); node.Pooled && !descriptor.IsWildcard(entry.Value) {
		r.fail(s.get("share_threshold").Line, "share_threshold", "only the values that meet a wildcard can share a count", "put a * in the value, or remove this")
	}
	if quota := s.get("quota_mode"); r.boolean(quota) {
		r.fail(quota.Line, quota.field, "quota_mode is not supported", "remove it, and each limit then denies by itself")
	}
	if metadata := s.get("metadata"); metadata.Node != nil && !metadata.empty() {
		r.warn(metadata.Line, metadata.field, "no metadata is returned to Envoy", "remove it, unless another service reads this file")
	}
	r.boolean(s.get("detailed_metric"))
	r.boolean(s.get("value_to_metric"))
	if shadow, limit := r.boolean(s.get("shadow_mode")), s.get("rate_limit"); limit.Node != nil {
		node.Rule = r.rule(limit)
		if node.Rule.Shadow, node.Rule.Label = shadow, path; node.Rule.Name != "" {
			node.Rule.Label = r.domain + " " + node.Rule.Name
		}
	}
	r.descriptors(s.get("descriptors"), node, path, depth+1)
}

func (r *descriptorReader) rule(v value) *descriptor.Rule {
	known := len(r.list)
	s := r.section(v, rateLimitFields)
	unit, count := s.get("unit"), s.get("requests_per_unit")
	rule := &descriptor.Rule{Name: r.literal(s.get("name")), Unlimited: r.boolean(s.get("unlimited"))}
	unitText := r.literal(unit)
	rule.Count, rule.Unit = r.requests(count), descriptor.ParseUnit(unitText)
	switch {
	case rule.Unlimited && rule.Unit.Valid():
		r.fail(unit.Line, unit.field, "what is unlimited has no unit", "remove one of the two")
	case rule.Unlimited:
	case unitText != "" && !rule.Unit.Valid():
		r.fail(unit.Line, unit.field, fmt.Sprintf("%.40q is not a unit", unitText), suggest(unitText, descriptor.UnitNames))
	case len(r.list) > known:
	case unitText == "":
		r.fail(v.Line, v.field, "the limit has no unit", "add one, as in unit: minute, or write unlimited: true")
	case count.Node == nil:
		r.warn(v.Line, v.field, "there is no requests_per_unit, so every request is denied", "add it, as 0 if that is meant")
	}
	const fix = "list the names of other limits, as in replaces: [{name: general}]"
	for _, v := range r.mappings(s.get("replaces"), fix) {
		replaced := r.section(v, replacesFields)
		name := r.literal(replaced.get("name"))
		switch name {
		case "":
			r.fail(v.Line, v.field, "a name is missing", fix)
		case rule.Name:
			r.fail(v.Line, v.field, "a limit cannot replace itself", fix)
		}
		rule.Replaces = append(rule.Replaces, name)
		r.files.replaced = append(r.files.replaced, replacement{limitName{r.domain, name}, place{r.source.file, v.Line}})
	}
	r.files.named[limitName{r.domain, rule.Name}] = true
	return rule
}

// requests reads a whole number as YAML spells one.
func (r *descriptorReader) requests(v value) uint32 {
	text := r.literal(v)
	n, err := strconv.ParseUint(strings.TrimPrefix(text, "+"), 0, 32)
	if err != nil && v.Node != nil && v.Kind == yaml.ScalarNode {
		r.fail(v.Line, v.field, fmt.Sprintf("%.40q is not a whole number from 0 to %d", text, uint32(math.MaxUint32)), "write digits only, such as 100")
	} else if len(text) > 1 && text[0] == '0' && strconv.FormatUint(n, 10) != strings.TrimLeft(text, "0") {
		r.warn(v.Line, v.field, fmt.Sprintf("YAML reads %.40s as %d", text, n), "write it with no 0 in front")
	}
	return uint32(n)
}
