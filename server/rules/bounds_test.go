package rules_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/weir/weir/server/rules"
)

// numbered repeats format, with %[1]d counting from 0.
func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestFilesPastABoundAreRefusedInLittleMemory(t *testing.T) {
	const rule = "limits: {a: 1/s}\nrules:\n  - "
	aliases := func(path string) string {
		return rule + "{limit: a, path: [&p " + path + strings.Repeat(", *p", 10_000) + "]}"
	}
	laughs := "x0: &x0 [a, a]\n"
	for i := range 100 {
		laughs += fmt.Sprintf("x%d: &x%[1]d [*x%d, *x%[2]d]\n", i+1, i)
	}
	t.Setenv("LONG", "/"+strings.Repeat("a", 8000))
	for name, c := range map[string]struct{ text, want string }{
		"aliases of 50 KB":   {aliases(strings.Repeat("/a", 25_000)), "longer than 8 KiB"},
		"aliases of text":    {aliases("/" + strings.Repeat("a", 8000)), "written out"},
		"aliases of slashes": {aliases(strings.Repeat("/a", 200)), "written out"},
		"aliases of aliases": {laughs, "written out"},
		"variables":          {aliases("${LONG}"), "written out"},
		"10 MB":              {rule + "{limit: a, path: [" + strings.Repeat("/a,", 3_400_000) + "]}", "8 MiB"},
		"flat list":          {rule + "{limit: a, path: [" + strings.Repeat("/a,", 1e6) + "]}", "commas"},
		"documents":          {strings.Repeat("---\n", 1e6), "dashes"},
		"tags":               {"%TAG ! " + strings.Repeat("a", 1e5) + "\n---\n[" + strings.Repeat("!a b,", 1e5) + "]", "%TAG"},
		"paths by hosts":     {rule + "{limit: a, path: [" + numbered("/%d,", 2000) + "], host: [" + numbered("h%d,", 2000) + "]}", "pairs"},
		"limits":             {"limits:\n" + numbered("  l%d: 1/s\n", 20_001), "20000 limits"},
	} {
		var err error
		used := allocated(func() { _, err = rules.Parse("rules.yaml", []byte(c.text)) })
		if err == nil || !strings.Contains(err.Error(), c.want) || used > 100<<20 {
			t.Errorf("%s: allocated %d MiB, and got %.300v; want %q", name, used>>20, err, c.want)
		}
	}
	for text, want := range map[string]string{strings.Repeat("\n", 2_000_001): "2000000 lines", strings.Repeat("k", 9000) + " paid": "8 KiB"} {
		if _, err := loadClients(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMistakesAreBoundedInNumber(t *testing.T) {
	_, err := loadClients(t, numbered("k%d\n", 1000))
	list, _ := errors.AsType[rules.ErrorList](err)
	equal(t, "mistakes", len(list), 100)
}

func TestTenThousandRulesLoadAndAreCompared(t *testing.T) {
	text := "limits: {low: 1/s, high: 9/s}\nrules:\n" +
		numbered("  - {path: /api/*, host: h%[1]d.example, method: [GET, POST], limit: high, key: 'header:X-Org'}\n"+
			"  - {path: /api/*, host: h%[1]d.example, limit: low, key: ip}\n", 5000) +
		"  - {path: /api/bulk, host: h4999.example, limit: high}"
	report := check(t, text)
	if len(report.Rules) != 10_001 || len(report.Warnings) != 1 || report.Warnings[0].Line != 10_003 {
		t.Errorf("%d rules, and warnings %.300v", len(report.Rules), fmt.Sprint(report.Warnings))
	}
}
