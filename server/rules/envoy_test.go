package rules

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// checkEnvoy checks a rules file that names the folder "limits", which holds the given files.
func checkEnvoy(t testing.TB, files ...string) (*Report, error) {
	dir := t.TempDir()
	for pair := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, "limits", pair[0])
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		} else if err := os.WriteFile(path, []byte(pair[1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	config, err := Parse(filepath.Join(dir, "weir.yaml"), []byte("envoy: limits"), BehindProxy())
	if err != nil {
		return nil, err
	}
	return config.Check(BehindProxy())
}

func TestMistakesInEnvoyFiles(t *testing.T) {
	const top = "domain: shop\ndescriptors:\n  - key: a\n"
	for text, want := range map[string]string{
		"":                                 "a.yaml:1: envoy.domain: the file has no domain",
		"domain: a\n---\ndomain: b":        "a.yaml:2: envoy: a second YAML document starts here; split it",
		"apiVersion: v1\nkind: ConfigMap":  "a.yaml:1: envoy: this is the manifest of a ConfigMap",
		"domain: a\ndescriptors: {key: a}": "a.yaml:2: envoy.descriptors: expected a list",
		top + "  - value: b":               "a.yaml:4: envoy.key: the descriptor has no key",
		top + "  - key: a":                 `a.yaml:4: envoy.descriptors: "a" is already given at `,
		top + "    valeu: b":               `a.yaml:4: envoy.descriptors: unknown or unsupported field "valeu"; write value`,
		top + "    quota_mode: true":       "a.yaml:4: envoy.quota_mode: quota_mode is not supported",
		top + "    share_threshold: true":  "a.yaml:4: envoy.share_threshold: only the values that meet a wildcard",
		top + "    shadow_mode: maybe":     `"maybe" is neither true nor false`,
		top + `    value: "\/login"`:       `a.yaml:4: envoy: not valid YAML: found unknown escape character; write / with no backslash`,
		top + "    rate_limit: 5":          "a.yaml:4: envoy.rate_limit: expected names with values",

		top + "    rate_limit: {requests_per_unit: 1}":                          "the limit has no unit",
		top + "    rate_limit: {unit: minutes, requests_per_unit: 1}":           `"minutes" is not a unit; write minute`,
		top + "    rate_limit: {unit: day, requests_per_unit: -1}":              `"-1" is not a whole number`,
		top + `    rate_limit: {unit: day, requests_per_unit: ""}`:              `"" is not a whole number`,
		top + "    rate_limit: {unit: day, requests_per_unit: 4294967296}":      "from 0 to 4294967295",
		top + "    rate_limit: {unit: day, requests_per_unit: 1,000}":           "the comma",
		top + "    rate_limit: {unit: day, unlimited: true}":                    "what is unlimited has no unit",
		top + "    rate_limit: {unlimited: true, replaces: [{}]}":               "a name is missing",
		top + "    rate_limit: {unlimited: true, name: x, replaces: [name: x]}": "cannot replace itself",

		"domain: a\ndescriptors: &x [{key: a, descriptors: *x}]":                                                  "inside its own anchor",
		"domain: a\ndescriptors: " + strings.Repeat("[{key: a, descriptors: ", 65) + strings.Repeat("}]", 65):     "nested more than 64 deep",
		"domain: a\ndescriptors: " + strings.Repeat("[{key: a, descriptors: ", 9999) + strings.Repeat("}]", 9999): "not valid YAML",
	} {
		if _, err := checkEnvoy(t, "a.yaml", text); err == nil || !strings.Contains(err.Error(), want) || len(err.(ErrorList)) != 1 { //nolint:errorlint // it is not wrapped
			t.Errorf("%.100q: got %v, want only %q", text, err, want)
		}
	}
	for want, files := range map[string][]string{
		"weir.yaml:1: envoy[0]: cannot read": nil,
		"holds no file of limits":            {"limits.txt", top},
		"b.yaml:3: envoy.descriptors":        {"a.yaml", top, "b.yaml", top},
	} {
		if _, err := checkEnvoy(t, files...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", files, err, want)
		}
	}
}

func TestEnvoyFilesLoadAsTheyAre(t *testing.T) {
	report, err := checkEnvoy(t, "README.md", "#", ".hidden.yaml", "?", "a.yaml", `
name: generated
domain: shop
descriptors:
  - {key: a, value: "", rate_limit: null, descriptors: [], shadow_mode: false, quota_mode: false, detailed_metric: y}
  - key: b
    value: ${NOT_FROM_THE_ENVIRONMENT}
    rate_limit: &free {requests_per_unit: 0, unit: "", unlimited: true, name: "", replaces: []}
  - {key: c, rate_limit: *free, metadata: {team: x}}
  - {key: d, rate_limit: {unit: day, requests_per_unit: 1_000, shadow_mode: true}}
  - {key: e, rate_limit: {unit: day}, shadow_mode: true}
`, "more/b.json", `{"domain": "shop", "descriptors": [{"key": "f", "rate_limit": {"unit": "DAY", "requests_per_unit": 010}}]}`, "c.yml", "domain: empty")
	if err != nil {
		t.Fatal(err)
	}
	if want := []DomainReport{{Name: "empty"}, {Name: "shop", Limits: 3, Shadow: 1, Unlimited: 2}}; !slices.Equal(report.Envoy, want) || len(report.Limits) > 0 {
		t.Errorf("got %+v", report)
	}
	warnings := fmt.Sprint(report.Warnings)
	for _, want := range []string{"README.md\" is not read", "a.yaml:9: envoy.metadata", "a.yaml:10: envoy.shadow_mode: this has no effect", "every request is denied", "reads 010 as 8"} {
		if !strings.Contains(warnings, want) || len(report.Warnings) != 5 {
			t.Errorf("want %q among five warnings: %s", want, warnings)
		}
	}
}

func TestWarningsOfEnvoyLimitsThatDoNothing(t *testing.T) {
	report, err := checkEnvoy(t, "a.yaml", `domain: shop
descriptors:
  - {key: a, value: x*y}
  - {key: a, value: x*}
  - {key: a, value: xx*y*}
  - {key: b, value: xx*, rate_limit: {unlimited: true, replaces: [name: later, name: foreign]}}
`, "b.yaml", "{domain: shop, descriptors: [{key: c, rate_limit: {unlimited: true, name: later}}]}",
		"c.yaml", "{domain: other, descriptors: [{key: c, rate_limit: {unlimited: true, name: foreign}}]}")
	if err != nil {
		t.Fatal(err)
	}
	warnings := fmt.Sprint(report.Warnings)
	for _, want := range []string{"a.yaml:5: envoy.value: the wildcard at", "a.yaml:4 comes first", `a.yaml:6: envoy.replaces: no limit of the domain is named "foreign"`} {
		if !strings.Contains(warnings, want) || len(report.Warnings) != 2 {
			t.Errorf("want %q among two warnings: %s", want, warnings)
		}
	}
}

func TestWarningsOfPastedTextInEnvoyFiles(t *testing.T) {
	report, err := checkEnvoy(t, "a.yaml", "domain: shop\u00a0\ndescriptors:\n"+
		"  - key: “user”\n"+
		"  - {key: token, value: sk-secret\u200b}\n"+
		"  - key: path\n    value: |\n      /login\n"+
		"  - {key: agent, value: ' it’s meant '}\n")
	if err != nil {
		t.Fatal(err)
	}
	warnings := fmt.Sprint(report.Warnings)
	for _, want := range []string{"a.yaml:1: envoy.domain: this starts or ends with", "a.yaml:3: envoy.key", "a.yaml:4: envoy.value", "a.yaml:6: envoy.value"} {
		if !strings.Contains(warnings, want) || len(report.Warnings) != 4 || strings.Contains(warnings, "sk-secret") {
			t.Errorf("want %q among four warnings, and no value: %s", want, warnings)
		}
	}
}

func TestAnEnvoyFileInPlaceOfTheRules(t *testing.T) {
	if _, err := Parse("a.yaml", []byte("domain: shop")); !strings.Contains(fmt.Sprint(err), "name it in a rules file") {
		t.Error(err)
	}
}

func TestAMiddlewareLeavesEnvoyFilesAlone(t *testing.T) {
	set, err := New(&Config{Envoy: []string{"missing"}, Limits: map[string]Limit{"a": {Rate: "1/s"}}})
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	if len(set.Limiters()) != 1 {
		t.Errorf("it has %d limits", len(set.Limiters()))
	}
}
