package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir/weir/server/rules"
)

func TestValuesAndKeysComeFromTheEnvironment(t *testing.T) {
	for name, value := range map[string]string{"N": "2", "ACME_KEY": "a,b}:#${N}", "DIR": "zq7xk", "LIMIT": "a", "TIER": "paid"} {
		t.Setenv(name, value)
	}
	for _, text := range []string{
		"limits: {a: {rate: ${N}/min, burst: ${N}}}\nclients: {keys: {${ACME_KEY}: ${TIER} acme, $${N}: paid}}\n" +
			"rules: [{path: [/${DIR}/], tier: paid, limit: ${LIMIT}}] # ${WEIR_TEST_UNSET}",
		"limits:\n  a: ${N}/min\nclients:\n  keys:\n    \"${ACME_KEY}\": paid acme\n    '$${N}': paid\n" +
			"rules:\n  - path: /${DIR}/\n    tier: paid\n    limit: '${LIMIT}'",
	} {
		f := start(t, text)
		f.expect("AAD", "/zq7xk", "X-API-Key: a,b}:#${N}")
		f.expect("AAD", "/zq7xk", "X-API-Key: ${N}")
		f.expect("AAA", "/zq7xk", "X-API-Key: ${ACME_KEY}")
		report := check(t, text)
		equal(t, "name", report.Rules[0], "path=/${DIR}/ tier=paid limit=${LIMIT}")
		equal(t, "limit", report.Limits[0].Limit.Rate, 0)
		if shown := fmt.Sprint(report, f.log); strings.Contains(shown, "zq7xk") || len(report.Warnings) == 0 {
			t.Errorf("shown: %s", shown)
		}
	}
}

func TestAReferenceThatGivesNothingIsAMistake(t *testing.T) {
	t.Setenv("BLANK", " ")
	for reference, want := range map[string]string{
		"${WEIR_TEST_UNSET}": "WEIR_TEST_UNSET is not set", "${BLANK}": "BLANK is empty", "${N:-5}": "no default", "'${N'": "not followed", "${}": "not followed",
	} {
		for _, text := range []string{"limits: {a: %s}", "limits: {a: 1/s}\nclients: {keys: {%s: anonymous}}"} {
			_, err := rules.Parse("rules.yaml", fmt.Appendf(nil, text, reference))
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
				t.Errorf("%s in %q: got %v, want %q alone", reference, text, err, want)
			}
		}
	}
}

func TestNoMessageShowsTheEnvironment(t *testing.T) {
	const rule = "limits: {a: 5/min}\nrules:\n  - "
	texts := []string{
		"limits: {a: ${S}}", "limits: {a: {rate: ${S}}}\nrules: [{limit: a, cost: 999999}]", rule + "{name: ${S}, limit: a}\n  - {name: ${S}, limit: a}",
		rule + "{limit: a}\nclients: {keys: {${S}: anonymous, '${S} ': anonymous}}", rule + "{limit: a}\nclients: {keys: {k: ${S}}}",
		rule + "{limit: a, tier: gold}\nclients: {tiers: ${S}}", rule + "{limit: a, tier: ${S}, path: /a}\n  - {limit: a, tier: anonymous, path: /b}",
	}
	for format, fields := range map[string]string{
		"limits: {a: {rate: 5/min, %s: ${S}}}":          "algorithm burst ban shared max_keys",
		"limits: {a: 5/min}\n%s: ${S}":                  "trusted_proxies ipv6_prefix redis nodes",
		"limits: {a: 5/min}\nclients: {%s: ${S}}":       "header file id_header tier_header tiers",
		rule + "{limit: a, %s: ${S}}":                   "name path method host tier ip key cost shadow exempt",
		rule + "{limit: a, %s: [${S}, ${S}, /${S}/]}":   "path method host tier ip key",
		rule + "{%s: ${S}}\n  - {limit: a, path: ${S}}": "limit",
	} {
		for _, field := range strings.Fields(fields) {
			texts = append(texts, fmt.Sprintf(format, field))
		}
	}
	for _, value := range []string{"zq7xk", "zq7xk zq7xk!zq7xk/zq7xk", "5/zqxk", "/zq7xk/", "73737/min", "73,737", "73737373737373737"} {
		t.Setenv("S", value)
		for _, text := range texts {
			var report *rules.Report
			config, err := rules.Parse("rules.yaml", []byte(text))
			if err == nil {
				report, err = config.Check()
			}
			if shown := strings.ToLower(fmt.Sprint(report, err)); strings.Contains(shown, "zq") || strings.Contains(shown, "737") {
				t.Errorf("%q with %q: %s", text, value, shown)
			}
		}
	}
}
