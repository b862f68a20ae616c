package rulefile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// In YAML's flow style a brace ends a plain value, so {rate: ${RATE}} would not
// parse. Two noncharacters, which no text holds, stand in for a reference's
// braces until it has.
const openBrace, closeBrace = "\uFDD0", "\uFDD1"

var (
	bracedName    = regexp.MustCompile(`\$\{([^\s{}\[\],"']*)\}`)
	restoreBraces = strings.NewReplacer(openBrace, "{", closeBrace, "}")
)

// document parses the file. Unless it notes a mistake, the tree has no cycle and
// is within the bounds, with its aliases written out.
func (r *reader) document(data []byte) value {
	root := value{Node: &yaml.Node{Line: 1}}
	if len(data) > maxRulesSize {
		r.fail(1, "", tooLarge(maxRulesSize).Error(), smallerFix)
		return root
	}
	text, _ := decode(bytes.NewReader(data), int64(len(data))) // only reading can fail
	if err := cmp.Or(checkIsText(text), checkBeforeParsing(text)); err != nil {
		r.fail(err.Line, "", err.Cause, err.Fix)
		return root
	}
	parsed := text
	if strings.Contains(text, "${") { // or it would be copied twice for nothing
		parsed = bracedName.ReplaceAllString(text, "$$"+openBrace+"${1}"+closeBrace)
	}
	decoder := yaml.NewDecoder(strings.NewReader(parsed))
	for len(r.list) == 0 {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			r.failSyntax(err, text)
		} else if next := resolve(doc.Content[0], ""); root.empty() {
			root = next
		} else if !next.empty() {
			r.fail(doc.Line, "", "a second YAML document starts here", joinFix)
		}
	}
	if len(r.list) == 0 {
		r.env.used = r.measure(root.Node, map[*yaml.Node]*extent{})
	}
	return r.note(root, "", root.Line)
}

// measure returns a node's extent, and restores its braces. It visits each node
// once: anchors has the extents of those with an anchor, or nil while inside one.
func (r *reader) measure(n *yaml.Node, anchors map[*yaml.Node]*extent) extent {
	line := n.Line
	if n = cmp.Or(n.Alias, n); n.Anchor != "" {
		if known, met := anchors[n]; known != nil {
			return *known
		} else if met {
			r.fail(line, "", "this alias is inside its own anchor", "remove it")
			return extent{}
		}
		anchors[n] = nil
	}
	if strings.Contains(n.Value, openBrace) {
		n.Value = restoreBraces.Replace(n.Value)
	}
	if len(n.Value) > maxValueSize {
		r.fail(line, "", valueTooLong.Cause, valueTooLong.Fix)
	}
	total := extentOf(n.Value)
	for i := 0; i < len(n.Content) && len(r.list) == 0; i++ {
		if err := total.add(r.measure(n.Content[i], anchors)); err != nil && len(r.list) == 0 {
			r.fail(n.Content[i].Line, "", err.Cause, err.Fix)
		}
	}
	if n.Anchor != "" {
		anchors[n] = new(total)
	}
	return total
}

var syntaxError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

// strays are the usual reasons for a syntax error that are hard to see in an editor.
var strays = []struct {
	pattern *regexp.Regexp
	fix     string
}{
	{regexp.MustCompile(`(?m)^[^#\n]*"[^"\\\n]*\\/`), "write / with no backslash before it"}, // first, since JSON has these, and may have tabs
	{regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`(?m)^[^#\n]*\x{A0}`), "replace the no-break space on this line with a plain one"},
	{regexp.MustCompile(`(?m)^[ -]*key: +(header|value): +\S`), "write no space after the second colon, as in key: header:X-Org"},
	{regexp.MustCompile("(?m)^```"), "remove the ``` lines"},
	{regexp.MustCompile(`[\x00-\x08\x0B\x0C\x0E-\x1F\x7F\x{FFFD}]`), "save the file as UTF-8 text"},
}

func (r *reader) failSyntax(err error, text string) {
	line, cause := 1, err.Error()
	if m := syntaxError.FindStringSubmatch(cause); m != nil {
		line, _ = strconv.Atoi(cmp.Or(m[1], "1"))
		cause = restoreBraces.Replace(m[2])
	}
	fix := "check the indentation, brackets and quotes around here, and quote a value that starts with * or holds { or ["
	for _, stray := range strays {
		if at := stray.pattern.FindStringIndex(text); at != nil {
			line, fix = 1+strings.Count(text[:at[0]], "\n"), stray.fix
			break
		}
	}
	r.fail(line, "", fmt.Sprintf("not valid YAML: %.200s", cause), fix)
}

const joinFix = "remove the --- and join the two"
