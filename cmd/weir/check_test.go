package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCheckAndExplain(t *testing.T) {
	const api = "../../server/rules/testdata/api.yaml"
	byHeader := filepath.Join(t.TempDir(), "header.yaml")
	if err := os.WriteFile(byHeader, []byte("limits: {a: 5/min}\nrules:\n  - {host: a.example, limit: a, key: 'header:X-Org'}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		args  []string
		want  string
		fails bool
	}{
		{args: []string{"check", api}, want: "paid 1000/min token-bucket 200 1200"},
		{args: []string{"check", api}, want: "daily 10000/day fixed-window 10000 10000 in a window, 20000 across two"},
		{args: []string{"check", byHeader}, want: "header.yaml:3: rules[0].key: a client chooses its own headers"},
		{args: []string{"check", "--strict", byHeader}, want: "has 1 warning", fails: true},
		{args: []string{"check", "absent.yaml"}, want: "absent.yaml: ", fails: true},
		{args: []string{"check", "-c", api}, want: "Valid: 6 limits, 7 rules, 2 API keys."},
		{args: []string{"check"}, want: "give one rules file", fails: true},
		{args: []string{"explain", "/", "--client", "a", "--tier", "gold"}, want: `anonymous ("gold" is not defined`},
		{args: []string{"explain", "/healthz"}, want: "exempt from every limit"},
		{args: []string{"explain", "-c", api, "post", "/LOGIN/", "--ip", "2001:db8::1"}, want: "login ip=2001:db8::/64 costs 1"},
		{args: []string{"explain", "-c", api, "/api/export", "--client", "acme", "--tier", "paid"}, want: "daily client=acme costs 10 in shadow"},
		{args: []string{"explain", "-c", api, "/api", "-H", "x-api-key: k-free-1"}, want: "tier free."},
		{args: []string{"explain", "--daemon", "--ip", "unix", "-H", "X-Forwarded-For: 192.0.2.1, 192.0.2.2", "/"}, want: "From 192.0.2.2,"},
		{args: []string{"explain", "-c", byHeader, "https://a.example/x"}, want: "a ip=203.0.113.7"},
		{args: []string{"explain", "-c", byHeader, "/x"}, want: "not limited"},
		{args: []string{"explain", api, "/api/x"}, want: "limit=anonymous"},
		{args: []string{"explain", api, "POST", "/login"}, want: "limit=login"},
		{args: []string{"explain", "POST", "/login"}, want: "Under the built-in rules"},
		{args: []string{"explain", "-c", api, api, "/login"}, want: "give one request", fails: true},
		{args: []string{"explain", api, "/", "--json"}, want: `{"address":"203.0.113.7","client":"","tier":"anonymous","rules":[]}`},
		{args: []string{"explain", api, "POST", "/login", "--json"}, want: `"limit":"login","key":"ip=203.0.113.7","cost":1,`},
		{args: []string{"check", api, "--json"}, want: `{"limit":"paid","algorithm":"token-bucket","rate":1000,"periodMs":60000,"capacity":200,"mostInOnePeriod":1200,`},
		{args: []string{"check", byHeader, "--json", "--strict"}, want: `"warnings":["`, fails: true},
		{args: []string{"explain", "login"}, want: "give one request", fails: true},
		{args: []string{"explain", "/", "--ip", "home"}, want: "not an address", fails: true},
	} {
		var out strings.Builder
		parser := newParser()
		parser.Stdout = &out
		command, err := parser.Parse(c.args)
		if err == nil {
			err = command.Run()
		}
		if err != nil {
			out.WriteString(err.Error())
		}
		if got := strings.Join(strings.Fields(out.String()), " "); !strings.Contains(got, c.want) || (err != nil) != c.fails {
			t.Errorf("%q: got %q, want %q", c.args, got, c.want)
		}
	}
}
