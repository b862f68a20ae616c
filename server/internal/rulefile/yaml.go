package rulefile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/server/internal/keys"
)

// reader takes values from a YAML tree strictly, and notes their lines. It
// keeps the first mistake, and after one yields nothing more.
type reader struct {
	source *source
	homes  map[string]string
	err    *Error
	budget int // how many more values may be read; aliases could otherwise multiply them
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
	if r.err == nil {
		r.err = &Error{File: r.source.file, Line: line, Field: field, Cause: cause, Fix: fix}
	}
}

func (r *reader) document(data []byte) value {
	r.budget = len(data) + 100_000
	root := value{Node: &yaml.Node{Line: 1}}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); r.err == nil; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			r.failSyntax(err, data)
		} else if next := r.child(doc.Content[0], ""); root.empty() {
			root = next
		} else if !next.empty() {
			r.fail(doc.Line, "", "a second YAML document starts here", "remove the --- and join the two")
		}
	}
	return r.note(root, "", root.Line)
}

var syntaxError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

// strays are the usual reasons for a syntax error that are hard to see in an editor.
var strays = []struct {
	pattern *regexp.Regexp
	fix     string
}{
	{regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`(?m)^[^#\n]*\x{A0}`), "replace the no-break space on this line with a plain one"},
	{regexp.MustCompile(`(?m)^[ -]*key: +(header|value): +\S`), "write no space after the second colon, as in key: header:X-Org"},
	{regexp.MustCompile("(?m)^```"), "remove the ``` lines"},
	{regexp.MustCompile(`[\x00-\x08\x0B\x0C\x0E-\x1F\x7F\x{FFFD}]`), "save the file as UTF-8 text"},
}

func (r *reader) failSyntax(err error, data []byte) {
	line, cause := 1, err.Error()
	if m := syntaxError.FindStringSubmatch(cause); m != nil {
		line, _ = strconv.Atoi(cmp.Or(m[1], "1"))
		cause = m[2]
	}
	fix := "check the indentation, brackets and quotes around here, and quote a value that starts with * or holds { or ["
	for _, stray := range strays {
		if at := stray.pattern.FindIndex(data); at != nil {
			line, fix = 1+bytes.Count(data[:at[0]], []byte("\n")), stray.fix
			break
		}
	}
	r.fail(line, "", "not valid YAML: "+cause, fix)
}

func (r *reader) child(n *yaml.Node, field string) value {
	if r.budget--; r.budget < 0 {
		r.fail(n.Line, field, "aliases expand to too many values", "use fewer aliases")
	}
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	return value{n, field}
}

func (r *reader) note(v value, field string, line int) value {
	r.source.lines[field] = line
	return value{v.Node, field}
}

// entries yields the keys and values of a mapping, and then what "<<" merges into it.
func (r *reader) entries(section value, fix string) iter.Seq2[*yaml.Node, value] {
	return func(yield func(*yaml.Node, value) bool) {
		seen, merged := map[string]int{}, map[*yaml.Node]bool{}
		for queue := []value{section}; len(queue) > 0 && r.err == nil; queue = queue[1:] {
			m, own := value{queue[0].Node, section.field}, map[string]bool{}
			if merged[m.Node] { // a mapping can merge itself
				continue
			}
			merged[m.Node] = true
			if m.Kind != yaml.MappingNode && !m.empty() {
				r.fail(m.Line, m.field, "expected names with values here", fix)
			}
			for i := 0; i+1 < len(m.Content) && r.err == nil; i += 2 {
				key, v := r.child(m.Content[i], m.field), r.child(m.Content[i+1], m.field)
				switch {
				case key.Kind != yaml.ScalarNode:
					r.fail(key.Line, m.field, "expected a name before the colon", fix)
				case key.Tag == "!!merge" && v.Kind == yaml.SequenceNode:
					queue = append(queue, r.items(v, fix)...)
				case key.Tag == "!!merge":
					queue = append(queue, v)
				case own[key.Value]:
					r.fail(key.Line, m.field, fmt.Sprintf("%s is already given on line %d", shown(m.field, key.Value), seen[key.Value]), "keep one of the two")
				case i > 0 && v.empty() && r.splitNumber(m.Content[i-1], key):
				case seen[key.Value] == 0:
					own[key.Value], seen[key.Value] = true, key.Line
					if !yield(key.Node, v) {
						return
					}
				}
			}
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
		return keys.Mask(name)
	}
	return fmt.Sprintf("%.60q", name)
}

func (r *reader) items(list value, fix string) (items []value) {
	if list.Kind != yaml.SequenceNode && !list.empty() {
		r.fail(list.Line, list.field, "expected a list here", fix)
	}
	for i := 0; i < len(list.Content) && r.err == nil; i++ {
		items = append(items, r.note(r.child(list.Content[i], ""), item(list.field, i), list.Content[i].Line))
	}
	return items
}

func (r *reader) text(v value) string {
	text := strings.TrimSpace(v.Value)
	if len(v.Content) > 0 {
		r.fail(v.Line, v.field, "expected a single value here", "write one value, in quotes if it holds a colon and a space")
	} else if v.empty() || text == "" {
		r.fail(v.Line, v.field, "the value is missing", "give one, or remove the field")
	}
	return text
}

// texts reads one value or a list of them.
func (r *reader) texts(v value) (texts []string) {
	if v.Kind != yaml.SequenceNode || v.empty() {
		return []string{r.text(v)}
	}
	for _, v := range r.items(v, "") {
		texts = append(texts, r.text(v))
	}
	return texts
}

func (r *reader) count(v value) int64 {
	n, err := units.Count(r.text(v))
	if err != nil {
		r.fail(v.Line, v.field, err.Cause, err.Fix)
	}
	return n
}

func (r *reader) size(v value) int {
	n := r.count(v)
	if n > math.MaxInt32 {
		r.fail(v.Line, v.field, fmt.Sprintf("%d is too large", n), "write a smaller number")
	}
	return int(n)
}

func (r *reader) duration(v value) time.Duration {
	d, err := units.Duration(r.text(v))
	if err != nil {
		r.fail(v.Line, v.field, err.Cause, err.Fix)
	}
	return d
}

func (r *reader) flag(v value) bool {
	switch text := r.text(v); strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		r.fail(v.Line, v.field, fmt.Sprintf("%.40q is neither true nor false", text), "write true or false")
	}
	return false
}
