package rules_test

import (
	"strings"
	"testing"
)

func TestWarningsSayWhatWillHappen(t *testing.T) {
	const (
		head   = "limits: {low: 5/min, high: 1000/min, daily: 1000/day}\nrules: "
		tiers  = "\nclients: {tiers: [free, paid]}"
		others = "{path: /api/*, tier: [anonymous, free], limit: low}, {path: /other, limit: low, tier: [anonymous, free, paid]}"
	)
	for text, want := range map[string]string{
		"[{path: /api/, limit: low}]":         "nothing below it",
		"[{path: /api/, exempt: true}]":       "nothing below it",
		"[{path: [/api/, /api], limit: low}]": "",
		"[{path: /, limit: low}]":             "home page",

		"[{path: /, limit: low}, {limit: high}]":                                    "",
		"[{path: /api/*, limit: low}, {path: /api/bulk, limit: high}]":              "still held to the lower limit of the rule on line 2",
		"[{limit: low, key: ip}, {host: a.example, limit: high}]":                   "still held",
		"[{host: '*.example', limit: low}, {host: a.example, limit: high}]":         "still held",
		"[{path: /api/*, limit: high}, {path: /api/bulk, limit: low}]":              "",
		"[{path: /api/*, limit: low}, {path: /api/*, limit: daily}]":                "",
		"[{path: /api/*, limit: low}, {path: /api/*, limit: high, key: global}]":    "",
		"[{path: /api/*, limit: low, method: GET}, {path: /api/bulk, limit: high}]": "",
		"[{path: /api/*, limit: low}, {path: /api/bulk, limit: high, cost: 500}]":   "",
		"[{path: /api/*, exempt: true}, {path: /api/login, limit: low}]":            "exempts every request",

		"[{limit: low}]\nredis: redis://127.0.0.1": "only an operator's bans",
		"[{limit: low}]\nnodes: 3":                 "no limit is shared",

		"[" + others + "]" + tiers:                                           `leave out the tier "paid"`,
		"[" + others + ", {limit: high, key: global}]" + tiers:               `leave out the tier "paid"`,
		"[" + others + ", {limit: high}]" + tiers:                            "",
		"[" + others + ", {path: /api/*, tier: paid, exempt: true}]" + tiers: "",
		"[{tier: [free, paid], limit: low}]" + tiers:                         `leave out the tier "anonymous"`,
		"[{tier: [anonymous, free, paid, piad], limit: low}]" + tiers:        "write paid",

		"[{limit: low}]\nclients: {header: X-Key}":                             "no key is listed",
		"[{limit: low}]\nclients: {keys: {" + hexDigest("k") + ": anonymous}}": "without its sha256:",
	} {
		got := check(t, head+text).Warnings
		if (want == "" && len(got) != 0) || (want != "" && (len(got) != 1 || !strings.Contains(got[0].Error(), want))) {
			t.Errorf("%s: got %v, want %q", text, got, want)
		}
	}
}

func TestShippedRulesHaveNoWarning(t *testing.T) {
	for _, file := range []string{"testdata/api.yaml", "../../docs/deploy/weir.yaml"} {
		if got := check(t, read(t, file)).Warnings; len(got) > 0 {
			t.Errorf("%s: %v", file, got)
		}
	}
}
