package main

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/server"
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

// checkFile runs weir check, and returns its standard output.
func checkFile(t *testing.T, text string, flags ...string) (file, out string, err error) {
	t.Helper()
	file = filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	var stdout strings.Builder
	parser := newParser()
	parser.Stdout = &stdout
	command, err := parser.Parse(append([]string{"check", file}, flags...))
	if err != nil {
		t.Fatal(err)
	}
	err = command.Run()
	return file, stdout.String(), err
}

func TestCheckRefusesWhatServeDoes(t *testing.T) {
	const (
		shared = "limits: {a: {rate: 5/s, shared: true}}\nnodes: 2\n"
		redis  = shared + "redis: redis://"
	)
	t.Setenv("REDIS_URL", "redis://:/hunter2@127.0.0.1:1")
	for _, c := range []struct {
		text, want string
		middleware bool // can use it
	}{
		{"limits: {a: {rate: 5/s, algorithm: leaky-bucket}}\nrules: [{limit: a}]", ":2: rules[0].limit: a leaky bucket", true},
		{"limits: {a: 5/s}\nrules: [{limit: a, key: value:account}]", ":2: rules[0].key[0]: only a program's callback", true},
		{shared, "needs a server", true},
		{"limits: {a: {rate: 1000003/day, burst: 20000000000, shared: true}}\nredis: redis://127.0.0.1:1", ":1: limits.a.shared", false},
		{"limits: {a: {rate: 5/s, shared: true}}\nredis: redis://127.0.0.1:1\nnodes: 2000000", "number of nodes", false},
		{shared + "redis: ${REDIS_URL}", ":3: redis: the password", false},
		{redis + ":/hunter2@127.0.0.1:1", "%2F", false},
		{redis + "127.0.0.1:1?hunter2@127.0.0.1:1", "%3F", false},
		{redis + "127.0.0.1:1#hunter2@127.0.0.1:1", "%23", false},
		{redis + ":hunter2%@127.0.0.1:1", "percent-encode", false},
		{redis + ":hunter2@127.0.0.1:1/zero", "DATABASE-NUMBER", false},
		{redis + ":hunter2@127.0.0.1:1?timeot=1s", "option timeot", false},
		{redis + "127.0.0.1:1?pool_size=9999999999", "option pool_size", false},
		{redis + "127.0.0.1:1?master_name=m&route_randomly=true", "option route_randomly", false},
	} {
		file, _, checked := checkFile(t, c.text)
		if checked == nil || !strings.Contains(checked.Error(), c.want) || strings.Contains(checked.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q and no password", c.text, checked, c.want)
			continue
		}
		_, served := server.New(server.Config{RulesFile: file, Listen: "127.0.0.1:0", Admin: server.Off, StateFile: server.Off})
		if served == nil || served.Error() != checked.Error() {
			t.Errorf("%q: check says %v, and serve %v", c.text, checked, served)
		}
		if _, _, err := checkFile(t, c.text, "--middleware"); (err == nil) != c.middleware {
			t.Errorf("%q with --middleware: %v", c.text, err)
		}
	}
}

func TestCheckConnectsToNothing(t *testing.T) {
	redis, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer redis.Close()
	text := "limits: {a: {rate: 5/s, shared: true}}\nnodes: 2\nredis: redis://" + redis.Addr().String() + "?min_idle_conns=2"
	if _, _, err := checkFile(t, text, "--strict"); err != nil {
		t.Fatal(err)
	}
	_ = redis.(*net.TCPListener).SetDeadline(time.Now().Add(50 * time.Millisecond))
	if conn, err := redis.Accept(); err == nil {
		conn.Close()
		t.Error("check connected")
	}
}

func TestCheckGivesEveryMistakeAsJSON(t *testing.T) {
	_, out, err := checkFile(t, "limits:\n  a: 10000/1M\n  b: {rate: 1/s, brust: 2}\nrules: [{limit: b, key: value:account}]", "--json")
	var got struct {
		Valid  bool
		Errors []errorJSON
	}
	if err == nil || json.Unmarshal([]byte(out), &got) != nil || got.Valid || len(got.Errors) != 3 {
		t.Fatalf("got %s and %v", out, err)
	}
	for i, e := range got.Errors {
		if e.Line != i+2 || e.Cause == "" || e.Fix == "" {
			t.Errorf("mistake %d is %+v", i, e)
		}
	}
}

func TestCheckShowsAReferenceInsteadOfItsFigures(t *testing.T) {
	t.Setenv("RATE", "737/min")
	for _, flag := range []string{"--strict", "--json"} {
		if _, out, err := checkFile(t, "limits: {a: ${RATE}}", flag); err != nil || strings.Contains(out, "737") || !strings.Contains(out, "${RATE}") {
			t.Errorf("got %s and %v", out, err)
		}
	}
}

func TestCheckShowsTheBanAndScopeOfAnUnlimitedLimit(t *testing.T) {
	_, out, err := checkFile(t, "redis: redis://127.0.0.1:1\nnodes: 2\nlimits: {cl.throttle: {rate: unlimited, shared: true, ban: 10min}}")
	if err != nil || !strings.Contains(strings.Join(strings.Fields(out), " "), "cl.throttle unlimited - - - 10min shared") {
		t.Errorf("got %v and\n%s", err, out)
	}
}
