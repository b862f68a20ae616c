package rules_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/server/rules"
)

func check(t *testing.T, text string) *rules.Report {
	t.Helper()
	report, err := parse(t, text).Check()
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestRatesAsPeopleTypeThem(t *testing.T) {
	for want, spellings := range map[string][]string{
		"100/min":   {"100/min", "100/m", "100 per minute", "100 / Minute", "100/1m", "100/60s", "100 requests per minute", "100 req/min", "100r/m", "100 RPM", "100 a minute", "100\u00a0/\u00a0min"},
		"5/15min":   {"5/15m", "5/15min", "5 per 15 minutes", "5 every 15 MINS", "5/900s", "5/0.25h"},
		"10000/day": {"10_000/day", "10000/d", "10000/24h", "10000 per DAY"},
		"2/500ms":   {"2/500ms", "2/0.5s"},
		"1/90min":   {"1/1h30m", "1/1H30M", "1 per 1 hour 30 minutes"},
		"10/7d":     {"010/week"},
	} {
		for _, text := range spellings {
			equal(t, text, check(t, "limits:\n  a:\n    rate: "+text).Limits[0].Rate, want)
		}
	}
}

func TestUntidyFilesMeanTheSame(t *testing.T) {
	clean := read(t, "testdata/api.yaml")
	want := check(t, clean)
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark":  "\uFEFF" + clean,
		"document markers": "---\n" + clean + "---\n",
		"letter case":      strings.NewReplacer("POST", "post", "sliding-log", "Sliding_Log", "/min", "/MIN", "1h", "1H", "true", "Yes").Replace(clean),
		"rate alone":       strings.Replace(clean, "{rate: 20/min}", "20/min", 1),
		"merged anchor":    strings.NewReplacer("{rate: 20/min}", "&a {rate: 20/min}", "{rate: 1000/min,", "{<<: *a, rate: 1000/min,").Replace(clean),
	} {
		if got := check(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestDefaultsAndPeaks(t *testing.T) {
	for limit, want := range map[string]struct {
		algorithm engine.Algorithm
		peak      int64
	}{
		"{rate: 10/59min}":                                {engine.TokenBucket, 20},
		"{rate: 10/h}":                                    {engine.FixedWindow, 20},
		"{rate: 10/h, burst: 3}":                          {engine.TokenBucket, 13},
		"{rate: 10/day, algorithm: token bucket}":         {engine.TokenBucket, 20},
		"{rate: 10/h, algorithm: sliding-window-log}":     {engine.SlidingLog, 10},
		"{rate: 10/h, algorithm: SLIDING-COUNTER}":        {engine.SlidingCounter, 19},
		"{rate: 10/s, algorithm: leaky-bucket, burst: 2}": {engine.LeakyBucket, 12},
	} {
		got := check(t, "limits: {a: "+limit+"}").Limits[0]
		equal(t, limit, got.Limit.Algorithm, want.algorithm)
		equal(t, limit, got.Peak, want.peak)
	}
}

func TestMistakesNameLineCauseAndFix(t *testing.T) {
	const (
		limits = "limits:\n"
		rule   = "limits: {api: 5/min, guard: {rate: 5/min, ban: 1h}}\nrules:\n  - "
		secret = "sk_live_0123456789abcdef"
	)
	for _, c := range []struct {
		text       string
		line       int
		cause, fix string
	}{
		{"", 1, "no limit", "rate: 100/min"},
		{limits + "  a: {rate: 1,000/min}", 2, "ambiguous", "1000/min"},
		{limits + "  a:\n    rate: 1,000/min", 3, "ambiguous", "1000 or 1_000"},
		{limits + "  a: 1.000/min", 2, "ambiguous", "1000"},
		{limits + "  a: {rate: 5/s, burst: 1,000}", 2, "ambiguous", "1000"},
		{limits + "  a: 100/2months", 2, "no fixed length", "30d"},
		{limits + "  a: 10000/1M", 2, "ambiguous", "30d"},
		{limits + "  a: 100/M", 2, "ambiguous", "min"},
		{limits + "  a: 100 per 3 M", 2, "ambiguous", "min"},
		{limits + "  a: {rate: 5/min, ban: 1M}", 2, "ambiguous", "30d"},
		{limits + "  a: 0.5/s", 2, "whole number", "1/2s"},
		{limits + "  a: 0/min", 2, "limits.a.rate", "1 or more"},
		{limits + "  a: -5/min", 2, "whole number", "digits"},
		{limits + "  a: 100", 2, "count and a period", "100/min"},
		{limits + "  a: 100/60", 2, "length of time", "unit"},
		{limits + "  a: 1/400d", 2, "366", "bound"},
		{limits + "  a: {burst: 5}", 2, "limits.a.rate", "rate: 100/min"},
		{limits + "  a:\n    rate: 5/min\n    algorithm: fixed-window\n    burst: 2", 5, "has no burst", "token-bucket"},
		{limits + "  a: {rate: 5/min, algorithm: sliding-window}", 2, "unknown algorithm", "sliding-log, sliding-counter"},
		{limits + "  a:\n    rate: 5/min\n    brust: 2", 4, `"brust"`, "write burst"},
		{limits + "  a: {rate: 5/min, shadow: true}", 2, `"shadow"`, "in a rule"},
		{limits + "  a: {rate: 5/min, ban: 60}", 2, "length of time", "15min"},
		{limits + "  a: 5/min\n  a: 6/min", 3, "line 2", "keep one"},
		{limits + "  \"a\\\"b\": 5/min", 2, "cannot name a limit", "letters"},
		{limits + "  a: 5/min\nlimit: 2", 3, `"limit"`, "write limits"},
		{limits + "  a: 5/min\n---\nrules: [{limit: a}]", 3, "second YAML document", "join"},
		{limits + "  a: 5/min\n\tb: 5/min", 3, "not valid YAML", "not tabs"},
		{limits + "  a: 5/min\n# caf\xe9", 3, "not valid YAML", "UTF-8"},
		{"```yaml\n" + limits + "  a: 5/min\n```", 1, "not valid YAML", "remove the ```"},
		{limits + "  a: 5/min\ntrusted_proxies:\n  - 10.0.0.0/8\n  - 10.0.0.0/33", 5, "not an address", "192.0.2.7"},
		{limits + "  a: 5/min\nipv6_prefix: 129", 3, "129 bits", "1 to 128"},
		{limits + "  a: 5/min\nredis: user:" + secret + "@host", 3, "not a Redis URL", "redis://"},
		{limits + "  a: 5/min\nrules: {limit: a}", 3, "expected a list", "dash"},
		{rule + "{path: /a, limit: apis}", 3, `"apis" is not defined`, "write api"},
		{rule + "{tier: anonymus, limit: api}", 3, `"anonymus" is not defined`, "write anonymous"},
		{rule + "limit: api\n    key: header: X-Org", 4, "not valid YAML", "header:X-Org"},
		{rule + "limit: api\n    cost: 6", 4, "can never fit", "1 to 5"},
		{rule + "{limit: api, cost: 0}", 3, "too small", "1 or more"},
		{rule + "{limit: api, rate: 5/min}", 3, `"rate"`, "in a limit"},
		{rule + "{limit: api, method: GET, POST}", 3, `"POST"`, "[GET, POST]"},
		{rule + "{limit: api, method: PSOT}", 3, "unknown method", "POST"},
		{rule + "{limit: api, method: []}", 3, "missing", "remove"},
		{rule + "{limit: api, path: }", 3, "missing", "remove"},
		{rule + "{limit: api, path: login}", 3, "not a path", "slash"},
		{rule + "{limit: api, path: /api*}", 3, "not a path", "/api/*"},
		{rule + "limit: api\n    path: /api/v[0-9]+/users", 4, "not a path", "/api/*/users"},
		{rule + "{limit: api, path: ^/login$}", 3, "not a path", "regular expressions"},
		{rule + "{limit: api, path: /(a|b)}", 3, "not a path", "regular expressions"},
		{rule + "{limit: api, path: /users/\\d+}", 3, "not a path", "regular expressions"},
		{rule + "{limit: api, path: /api/.+}", 3, "not a path", "regular expressions"},
		{rule + "{limit: api, path: /log\u200bin}", 3, "not a path", "invisible"},
		{"limits: &l {<<: [*l]}", 1, "its own anchor", "remove"},
		{rule + "{limit: api, path: /users/:id}", 3, "not a path", "/users/*"},
		{rule + "limit: api\n    path: /a, /b", 4, "not a path", "[/a, /b]"},
		{rule + "{limit: api, host: 'https://a.example'}", 3, "not a host", "no scheme"},
		{rule + "{limit: api, key: addr}", 3, "not a key", "header:NAME"},
		{rule + "{limit: api, key: [global, ip]}", 3, "combines with nothing", "remove"},
		{rule + "{limit: guard, key: global}", 3, "shut out everyone", "key: ip"},
		{rule + "{limit: api, shadow: maybe}", 3, "neither", "true or false"},
		{rule + "{path: /a}", 3, "does nothing", "limit: NAME"},
		{rule + "{exempt: true}", 3, "every request", "path"},
		{rule + "{path: /a, exempt: true, limit: api}", 3, "charges nothing", "remove"},
		{rule + "{name: x, limit: api}\n  - {name: x, limit: api}", 4, "two rules", "own name"},
		{rule + "{limit: api}\nclients:\n  keys:\n    " + secret + ": gold", 6, `tier "gold"`, "tier: gold"},
		{rule + "{limit: api}\nclients:\n  keys:\n  " + secret + ": gold", 6, "unknown field", "keys"},
		{rule + "{limit: api}\nclients:\n  keys: {gold: " + secret + "}", 5, "no rule names", "add a rule"},
		{rule + "{limit: api}\nclients:\n  keys:\n    " + secret + ": anonymous\n    " + secret + ": b", 7, "already given", "keep one"},
		{rule + "{limit: api}\nclients: {keys: {'sha256:abc': anonymous}}", 4, "64 hex", "sha256sum"},
		{rule + "{limit: api}\nclients: {tier_header: X-Tier}", 4, "named", "id_header"},
		{rule + "{limit: api}\nclients: {file: absent}", 4, "cannot read", "relative"},
	} {
		_, err := rules.Parse("rules.yaml", []byte(c.text))
		e, ok := errors.AsType[*rules.Error](err)
		if !ok || !strings.HasPrefix(e.Error(), fmt.Sprintf("rules.yaml:%d: ", c.line)) ||
			!strings.Contains(e.Field+e.Cause, c.cause) || !strings.Contains(e.Fix, c.fix) || strings.Contains(e.Error(), secret) {
			t.Errorf("%q:\n got %v\nwant line %d, cause %q, fix %q, and no secret", c.text, err, c.line, c.cause, c.fix)
		} else if strings.Contains(err.Error(), "\n") {
			t.Errorf("%q has one mistake, but got:\n%v", c.text, err)
		}
	}
}

func TestEveryMistakeIsReportedOnceInOrder(t *testing.T) {
	_, err := rules.Parse("rules.yaml", []byte(`rules:
  - {path: login, limt: a}
  - {limit: a, cost: 3, method: PSOT}
  - {limit: slow, tier: paid}
limits:
  a: {rate: 5/2months, ban: soon}
  slow: {rate: 5/s, algorithm: leaky-bucket}
clients:
  keys: {k1: paid, k2: , k3: gold}
`), rules.BehindProxy())
	list, _ := errors.AsType[rules.ErrorList](err)
	var got []string
	for _, e := range list {
		got = append(got, fmt.Sprint(e.Line, " ", e.Field))
	}
	equal(t, "mistakes", strings.Join(got, ", "),
		"2 rules[0], 2 rules[0].path[0], 3 rules[1].method[0], 4 rules[2].limit, 6 limits.a.ban, 6 limits.a.rate, 9 clients.keys, 9 clients.keys")
}

func TestMergesResolveAsTheYAMLLibraryDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		text := "limits:\n  l0: &l0 {rate: 1/min}\n"
		for i := 1; i < 8; i++ {
			fields := []string{fmt.Sprintf("<<: [*l%d, *l%d]", random.IntN(i), random.IntN(i))}
			for _, field := range []string{"rate: %d/min", "burst: %d"} {
				if random.IntN(3) == 0 {
					fields = slices.Insert(fields, random.IntN(2), fmt.Sprintf(field, i+1))
				}
			}
			text += fmt.Sprintf("  l%d: &l%[1]d {%s}\n", i, strings.Join(fields, ", "))
		}
		var want struct{ Limits map[string]rules.Limit }
		if err := yaml.Unmarshal([]byte(text), &want); err != nil {
			t.Fatal(err)
		}
		if got := parse(t, text).Limits; !reflect.DeepEqual(got, want.Limits) {
			t.Fatalf("%s: got %v, want %v", text, got, want.Limits)
		}
	}
}

func TestPathsThatOnlyLookLikeRegularExpressions(t *testing.T) {
	config := parse(t, "limits: {a: 1/s}\nrules: [{name: r, limit: a, path: ['/odata/$metadata', /Products(1), /c++, /a.json, /x%5B1%5D, \"/pasted\\u200b\"]}]")
	for _, path := range []string{"/odata/$metadata", "/Products(1)", "/c++", "/a.json", "/x[1]", "/pasted"} {
		equal(t, path, met(t, config, request(path)), "r")
	}
}

func TestGoValuesAreCheckedToo(t *testing.T) {
	_, err := rules.New(&rules.Config{
		Limits: map[string]rules.Limit{"a": {Rate: "5/min", Ban: time.Hour}},
		Rules:  []rules.Rule{{Limit: "a"}, {Limit: "a", Cost: -1}},
	})
	if err == nil || !strings.HasPrefix(err.Error(), "rules[1].cost: ") {
		t.Errorf("got %v", err)
	}
}

func TestClientsFile(t *testing.T) {
	dir := t.TempDir()
	file := write(t, dir, "rules.yaml", "limits: {a: 2/min}\nclients: {header: Authorization, file: clients.txt}\nrules: [{tier: paid, limit: a}]")
	list := write(t, dir, "clients.txt", fmt.Sprintf("\uFEFF# ours\r\n\r\nsha256:%x paid acme # first\r\nSHA256:%X\tpaid\tacme\r\nthree paid",
		sha256.Sum256([]byte("one")), sha256.Sum256([]byte("two"))))
	config, err := rules.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "files", slices.Equal(config.Files(), []string{file, list}), true)
	for header, want := range map[string]string{
		"Bearer one": "acme", "bearer  two": "acme", "one": "acme", "Bearer three": "key-8b5b9db0c13db242",
		"Bearer four": "", "Bearer ": "", fmt.Sprintf("sha256:%x", sha256.Sum256([]byte("one"))): "",
	} {
		equal(t, header, explain(t, config, request("/", "Authorization: "+header)).Client, want)
	}

	for text, line := range map[string]int{"one paid\nlonely\n": 2, "one paid\n\none paid\n": 3, "one paid\ntwo gold\n": 2, "o\x00n\x00e\x00 paid": 1} {
		write(t, dir, "clients.txt", text)
		_, err := rules.Load(file)
		if e, ok := errors.AsType[*rules.Error](err); !ok || e.File != list || e.Line != line || !slices.Equal(e.Reads, []string{file, list}) {
			t.Errorf("%q: got %v, want line %d of the clients file", text, err, line)
		}
	}
}

func TestHeaderKeyNeedsARuleBesideIt(t *testing.T) {
	for beside, warnings := range map[string]int{
		"":                                     1,
		"{limit: a, key: ip}":                  0,
		"{path: /api/*, limit: a}":             0,
		"{path: /other, limit: a, key: ip}":    1,
		"{method: POST, limit: a, key: ip}":    1,
		"{limit: a, key: ip, shadow: true}":    1,
		"{limit: a, key: global}":              1,
		"{tier: anonymous, limit: a, key: ip}": 1,
		"{tier: anonymous, limit: a, key: ip}, {tier: paid, limit: a}": 0,
	} {
		report := check(t, "limits: {a: 5/min}\nclients: {tiers: paid}\nrules: [{tier: [paid, anonymous], path: /api/x, limit: a, key: 'header:X-Org'}, "+beside+"]")
		onKey := slices.DeleteFunc(report.Warnings, func(e *rules.Error) bool { return e.Field != "rules[0].key" })
		equal(t, beside, len(onKey), warnings)
	}
}

func TestRulesDefineTheTiersOfACallbackOrProxy(t *testing.T) {
	const text = "limits: {few: 1/min, more: 2/min}\nrules: [{tier: anonymous, limit: few}, {tier: [tier1, tier2], limit: more}]\n"
	f := start(t, text)
	for tier, want := range map[string]string{"tier2": "more", "gold": "few"} {
		var v rules.Verdict
		f.Decide(&rules.Request{Identity: rules.Identity{Client: "ann", Tier: tier}}, &v)
		equal(t, tier, v.Limiter.Name(), want)
	}
	equal(t, "logged", strings.Contains(f.log.String(), "only a callback"), true)

	if w := check(t, text).Warnings; len(w) != 1 || !strings.Contains(w[0].Error(), `rules.yaml:2: rules[1].tier[0]: the tier "tier1" is not defined`) {
		t.Errorf("warnings: %v", w)
	}

	f = start(t, text+"clients: {id_header: X-User, tier_header: X-Tier}", rules.BehindProxy())
	f.expect("AAD", "/ 127.0.0.1", "X-User: ann", "X-Tier: tier1")
}

func TestSharingWithoutNodesAssumesOne(t *testing.T) {
	const text = "redis: redis://127.0.0.1:6379\nlimits: {a: {rate: 2/min, shared: true}}\nrules: [{limit: a}]"
	p := check(t, text).Warnings
	if len(p) != 1 || p[0].Line != 2 || !strings.Contains(p[0].Fix, "nodes: 3") {
		t.Errorf("warnings: %v", p)
	}
	f := start(t, text, withRemotes)
	f.expect("AAD", "/")
	equal(t, "logged", strings.Contains(f.log.String(), "assuming one node"), true)
}

func TestMethodsOfCachesAreNoSlips(t *testing.T) {
	check(t, "limits: {a: 1/s}\nrules: [{limit: a, method: [PURGE, ban, TRACK]}]")
}

func TestALoadReadsTheClientsFileOnceAndAReloadAgain(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "clients", "first paid acme\n")
	config, err := rules.Load(write(t, dir, "rules.yaml", "limits: {a: 1/s}\nclients: {file: clients}\nrules: [{tier: paid, limit: a}]"))
	if err != nil {
		t.Fatal(err)
	}
	write(t, dir, "clients", "second paid acme\n")
	equal(t, "as loaded", explain(t, config, request("/", "X-API-Key: first")).Client, "acme")
	equal(t, "when used again", explain(t, config, request("/", "X-API-Key: first")).Client, "")
}
