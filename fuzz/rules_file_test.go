package fuzz_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/server/rules"
)

// A rate that is accepted is positive, ignores letter case, and is the same
// when written back as `weir check` shows it.
func FuzzRate(f *testing.F) {
	for _, seed := range []string{"100/min", "100 per minute", "5/15m", "10_000/day", "1,000/min", "100/month", "1/1h30.5m", "9 rps", "0/0s", "1/99999999999w", "/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		count, per, err := units.Rate(text)
		if err != nil {
			return
		}
		spellings := []string{strings.ToLower(text), " " + text + "\r\n", fmt.Sprintf("%d/%v", count, per)}
		if report, err := (&rules.Config{Limits: map[string]rules.Limit{"a": {Rate: text}}}).Check(); err == nil {
			spellings = append(spellings, report.Limits[0].Rate)
		}
		for _, again := range spellings {
			if c, p, err := units.Rate(again); err != nil || c != count || p != per || c <= 0 || p <= 0 {
				t.Errorf("%q is %d per %v, but %q is %d per %v (%v)", text, count, per, again, c, p, err)
			}
		}
	})
}

// A file is refused with a place, a cause and a fix, or else it can be put in force.
func FuzzRulesFile(f *testing.F) {
	api, err := os.ReadFile("../server/rules/testdata/api.yaml")
	if err != nil {
		f.Fatal(err)
	}
	const secret = "zq7xk"
	f.Setenv("S", secret)
	f.Add(api)
	for _, seed := range []string{
		"", "limits: {a: {rate: 1,000/min}}", "limits: &l {<<: [*l]}", "\uFEFFlimits:\r\n  a: 1/s\r\n---\r\n", "? [a]\n: b",
		"limits: {a: {rate: ${S}, burst: ${S}}}\nclients: {keys: {${S}: ${S}}}\nrules: [{path: /${S}/, tier: ${S}, limit: ${S}, key: $${S}}]",
		"limits: {a: {rate: 5/s, max_keys: 1}}\nrules: [{host: '*.a', ip: '::/0', limit: a, key: [path, 'header:X', 'value:v']}]",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if strings.Contains(string(data), "file") {
			t.Skip("the input could name any file on this machine")
		}
		config, err := rules.Parse("rules.yaml", data)
		if err != nil {
			list, _ := errors.AsType[rules.ErrorList](err)
			if len(list) == 0 || slices.ContainsFunc(list, func(e *rules.Error) bool { return e.File == "" || e.Line < 1 || e.Cause == "" || e.Fix == "" }) {
				t.Fatalf("an incomplete error: %v", err)
			}
			if strings.Contains(strings.ToLower(err.Error()), secret) && !strings.Contains(strings.ToLower(string(data)), secret) {
				t.Fatalf("the environment is shown: %v", err)
			}
			return
		}
		report, err := config.Check()
		if err != nil {
			t.Fatal(err)
		}
		set, err := rules.New(config)
		for _, l := range report.Limits {
			if (l.Shared || l.Reference != "") && err != nil {
				return
			}
		}
		if err != nil {
			t.Fatalf("the file is valid, but New says: %v", err)
		}
		defer set.Close()
		var v rules.Verdict
		if set.Decide(&rules.Request{Method: "POST", Host: "b.a", Target: "/api/../login"}, &v); !v.Allowed {
			t.Errorf("the first request is denied by %s", v.Rule)
		}
	})
}

// A clients file is refused with a line, a cause and a fix, or else it can be put in force.
func FuzzClientsFile(f *testing.F) {
	for _, seed := range []string{"k9 paid hooli # ours\r\n", "key;tier\n\"k9\";paid;;\n", "\xff\xfek\x00 \x00", "k9: 'paid'", "${A} $${B}"} {
		f.Add([]byte(seed))
	}
	file := filepath.Join(f.TempDir(), "clients")
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := os.WriteFile(file, data, 0o600); err != nil {
			t.Fatal(err)
		}
		config := rules.Config{
			Limits: map[string]rules.Limit{"a": {Rate: "1/s"}}, Clients: rules.Clients{File: file}, Rules: []rules.Rule{{Tier: []string{"paid"}, Limit: "a"}},
		}
		_, err := config.Check()
		if e, ok := errors.AsType[*rules.Error](err); err != nil && (!ok || e.File != file || e.Line < 1 || e.Cause == "" || e.Fix == "") {
			t.Fatalf("an incomplete error: %v", err)
		}
	})
}
