package rulefile

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/internal/units"
)

// reader takes values from a YAML tree strictly, and notes their lines. A value
// with a mistake reads as zero, and the reading goes on.
type reader struct {
	*mistakes
	source *source
	homes  map[string]string
	env    environment
}

// value is a node and the field that it was found in.
type value struct {
	*yaml.Node
	field string
}

func (v value) empty() bool {
	return len(v.Content) == 0 && (v.Kind != yaml.ScalarNode || v.Tag == "!!null")
}

func (r *reader) fail(line int, field, cause, fix string) {
	r.add(&Error{File: r.source.file, Line: line, Field: field, Cause: cause, Fix: fix})
}

// failValue is fail for a message that may quote the value.
func (r *reader) failValue(v value, cause, fix string) {
	r.add(r.source.withhold(&Error{File: r.source.file, Line: v.Line, Field: v.field, Cause: cause, Fix: fix}))
}

func resolve(n *yaml.Node, field string) value { return value{cmp.Or(n.Alias, n), field} }

func (r *reader) note(v value, field string, line int) value {
	r.source.lines[field] = line
	return value{v.Node, field}
}

// entries yields the keys and values of a mapping, and then what "<<" merges
// into it. The first value for a name counts, and a merged mapping comes with
// all its own merges before the next one does.
func (r *reader) entries(section value, fix string) iter.Seq2[*yaml.Node, value] {
	return func(yield func(*yaml.Node, value) bool) {
		var earlier map[string]int // the names in the mappings before this one
		for stack := []*yaml.Node{section.Node}; len(stack) > 0 && !r.full(); {
			m := resolve(stack[len(stack)-1], section.field)
			own := make(map[string]int, len(m.Content)/2) // the line of each name
			stack = stack[:len(stack)-1]
			if m.Kind != yaml.MappingNode && !m.empty() {
				r.fail(m.Line, m.field, "expected names with values here", fix)
				continue
			}
			var merged []*yaml.Node
			for i := 0; i+1 < len(m.Content) && !r.full(); i += 2 {
				key, v := resolve(m.Content[i], m.field), resolve(m.Content[i+1], m.field)
				switch {
				case key.Kind != yaml.ScalarNode:
					r.fail(key.Line, m.field, "expected a name before the colon", fix)
				case key.Tag == "!!merge" && v.Kind == yaml.SequenceNode:
					merged = append(merged, v.Content...)
				case key.Tag == "!!merge":
					merged = append(merged, v.Node)
				case own[key.Value] != 0:
					r.fail(key.Line, m.field, fmt.Sprintf("%s is already given on line %d", shown(m.field, key.Value), own[key.Value]), "keep one of the two")
				case i > 0 && v.empty() && r.splitNumber(m.Content[i-1], key):
					r.markFailed(m.field + "." + m.Content[i-2].Value)
					r.markFailed(m.field + "." + m.Content[i-2].Value + ".rate")
				default:
					if own[key.Value] = key.Line; earlier[key.Value] == 0 && !yield(key.Node, v) {
						return
					}
				}
			}
			if earlier == nil {
				earlier = own
			} else {
				maps.Copy(earlier, own)
			}
			slices.Reverse(merged)
			stack = append(stack, merged...)
		}
	}
}

var threeDigits = regexp.MustCompile(`^\d{3}\b`)

// splitNumber catches {rate: 1,000/min}, which YAML cuts in two at the comma.
func (r *reader) splitNumber(before *yaml.Node, key value) bool {
	if before.Tag != "!!int" || !threeDigits.MatchString(key.Value) {
		return false
	}
	r.fail(key.Line, key.field, fmt.Sprintf("the comma in %.40q is ambiguous", before.Value+","+key.Value),
		fmt.Sprintf("write %.40q, or group digits with _", before.Value+key.Value))
	return true
}

// shown quotes a name for a message. Under clients.keys it is an API key.
func shown(section, name string) string {
	if section == "clients.keys" {
		return showKey(name)
	}
	return fmt.Sprintf("%.60q", name)
}

func (r *reader) items(list value, fix string) iter.Seq2[int, value] {
	return func(yield func(int, value) bool) {
		if list.Kind != yaml.SequenceNode && !list.empty() {
			r.fail(list.Line, list.field, "expected a list here", fix)
			return
		}
		for i, n := range list.Content {
			if r.full() || !yield(i, r.note(resolve(n, ""), item(list.field, i), n.Line)) {
				return
			}
		}
	}
}

// text returns a single value, with what it takes from the environment. It is
// empty only after a mistake.
func (r *reader) text(v value) string {
	written := trim(v.Value)
	if len(v.Content) > 0 {
		r.fail(v.Line, v.field, "expected a single value here", "write one value, in quotes if it holds a colon and a space")
		return ""
	} else if v.empty() || written == "" {
		r.fail(v.Line, v.field, "the value is missing", "give one, or remove the field")
		return ""
	}
	text, err := r.env.expand(written)
	if err != nil {
		r.fail(v.Line, v.field, err.Cause, err.Fix)
	} else if hasReference(written) {
		r.source.references[v.field] = reference{written, text}
	}
	return text
}

// texts reads one value or a list of them.
func (r *reader) texts(v value) (texts []string) {
	if v.Kind != yaml.SequenceNode || v.empty() {
		texts = []string{r.text(v)}
		if ref, ok := r.source.references[v.field]; ok {
			r.source.references[item(v.field, 0)] = ref
		}
		return texts
	}
	for _, v := range r.items(v, "") {
		texts = append(texts, r.text(v))
	}
	return texts
}

func quantity[T int64 | time.Duration](r *reader, v value, parse func(string) (T, *units.Error)) T {
	text := r.text(v)
	n, err := parse(text)
	if err != nil && text != "" {
		r.failValue(v, err.Cause, err.Fix)
	}
	return n
}

func (r *reader) count(v value) int64            { return quantity(r, v, units.Count) }
func (r *reader) duration(v value) time.Duration { return quantity(r, v, units.Duration) }

func (r *reader) size(v value) int {
	n := r.count(v)
	if n > math.MaxInt32 {
		r.failValue(v, fmt.Sprintf("%d is too large", n), "write a smaller number")
		return 0
	}
	return int(n)
}

func (r *reader) flag(v value) bool { return r.parseFlag(v, r.text(v)) }

// parseFlag reads v's text as a boolean of YAML 1.1. No text is false.
func (r *reader) parseFlag(v value, text string) bool {
	switch strings.ToLower(text) {
	case "true", "yes", "y", "on":
		return true
	case "false", "no", "n", "off", "":
	default:
		r.failValue(v, fmt.Sprintf("%.40q is neither true nor false", text), "write true or false")
	}
	return false
}
