package rules_test

import (
	"strings"
	"testing"

	"github.com/weir/weir/server/rules"
)

const hashedRules = `
redis: redis://:password@127.0.0.1:1
ipv6_prefix: ${BITS}
trusted_proxies: ${PROXY}
limits:
  api: {rate: 10/min, burst: "${BURST}", tiers: {paid: "${PAID}"}, clients: {acme: {rate: "${PAID}"}}}
  log_in: {rate: 5/min, ban: "${BAN}", max_keys: "${BURST}"}
clients: {keys: {a-secret: paid, "${KEY}": paid acme}}
rules:
  - {path: [/api/*, "/hook/${KEY}"], limit: api, key: client}
  - {path: /login, limit: log_in, key: ip}
  - {header: {X-Pass: open-sesame}, except: {path: /open, header: {X-Staff: let-me-in}}, block: true}
`

func TestTheHashShowsEveryChangeButThoseOfSecrets(t *testing.T) {
	setEnv := func(values ...string) {
		for i, name := range []string{"BITS", "PROXY", "BURST", "PAID", "BAN", "KEY"} {
			t.Setenv(name, values[i])
		}
	}
	hash := func(text string) string {
		t.Helper()
		config, err := rules.Parse("weir.yaml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		set, err := rules.New(config, rules.WithCounting())
		if err != nil {
			t.Fatal(err)
		}
		defer set.Close()
		return set.Hash()
	}
	setEnv("56", "10.0.0.1", "5", "100/min", "1h", "first")
	first := hash(hashedRules)
	setEnv("48", "10.0.0.2", "6", "200/min", "2h", "second")
	for _, c := range []struct {
		old, new string
		same     bool
	}{
		{"", "", true}, // but for the environment
		{"password", "another", true},
		{"a-secret", "z-secret", true},
		{"{path: /login, limit: log_in, key: ip}", "{key: [ip], limit: 'log_in', path: /login} # why", true},
		{"open-sesame", "shibboleth", true},
		{"let-me-in", "shibboleth", true},
		{"X-Staff", "X-Other", false},
		{"/open", "/shut", false},
		{"10/min", "11/min", false},
		{"${BAN}", "1h", false},
		{"/api/*", "/v2/*", false},
		{"key: ip", "key: ip, shadow: true", false},
		{"acme: {", "other: {", false},
		{"a-secret: paid", "a-secret: free", false},
		{"a-secret: paid", "a-secret: paid, b-secret: paid", false},
		{"redis: redis://:password@127.0.0.1:1", "", false},
	} {
		if got := hash(strings.Replace(hashedRules, c.old, c.new, 1)); (got == first) != c.same {
			t.Errorf("with %q for %q the hash is %s, and was %s", c.new, c.old, got, first)
		}
	}
}
