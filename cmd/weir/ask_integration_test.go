//go:build integration && unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testproc"
	"github.com/weir/weir/server/admin"
)

func TestMain(m *testing.M) { testproc.Main(m) }

// The daemons are processes, since each process masks keys in its own way.
func TestIntegrationCommandsAskSeveralDaemons(t *testing.T) {
	t.Setenv("WEIR_TOKEN", "")
	file := filepath.Join(t.TempDir(), "weir.yaml")
	if err := os.WriteFile(file, []byte("limits: {api: {rate: 1/365days}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	// The key that is denied most in all is the first on neither daemon.
	var addrs []string
	for _, denials := range []map[string]int{{"the-first-key": 5, "secret-of-both": 4}, {"the-second-key": 6, "secret-of-both": 3}} {
		d := testproc.Serve(t, "--config", file, "--state", "off")
		addrs = append(addrs, d.Admin)
		for key, n := range denials {
			for range 1 + n {
				resp, err := http.Post("http://"+d.Addr+"/v1/take?limit=api&key="+key, "", nil)
				if err != nil {
					t.Fatal(err)
				}
				_ = resp.Body.Close()
			}
		}
	}
	t.Setenv("WEIR_ADMIN", strings.Join(addrs, ","))
	want := func(line, pattern string) {
		t.Helper()
		out, err := runCommand(line, io.Discard)
		if err != nil || !regexp.MustCompile(pattern).MatchString(strings.Join(strings.Fields(out), " ")) {
			t.Errorf("weir %s: %v, want %q in:\n%s", line, err, pattern, out)
		}
	}
	want("top", `^DENIED LIMIT KEY 7 api key=sec\S+ 6 api \S+ 5 api \S+$`)
	want("top --admin "+addrs[0]+" --admin "+addrs[0], `KEY 5 api \S+ 4 api \S+$`)
	want("inspect", `SHADOWED api \S+ \S+ 1 4 0 4 18 0$`)
	want("inspect the-second-key", `RATE api \S+ 0 of 1 \S+ \S+ - 1 \S+$`)

	out, _ := runCommand("top -n 1 --json", io.Discard)
	var top []admin.Denials
	if err := json.Unmarshal([]byte(out), &top); err != nil || len(top) != 1 || top[0].Denied != 7 || top[0].ID != "" {
		t.Fatalf("top -n 1 gave %s", out)
	}
	want("ban "+top[0].Key, "1h")
	for _, addr := range addrs {
		want("inspect secret-of-both --admin "+addr, ` (1h|59m59s) `)
	}
	want("bans", `REASON api key=sec\S+ \S+ -$`)
	want("unban secret-of-both", "key=sec")
	want("bans", "No key is banned")

	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	out, err = runCommand(fmt.Sprintf("top --timeout 2s --admin %s,%s,unix:%s.absent", silent.Addr(), addrs[1], file), io.Discard)
	for _, text := range []string{"leaves out 2 of 3", silent.Addr().String() + " did not answer within 2s", ".absent"} {
		if !strings.Contains(fmt.Sprint(err), text) || !strings.Contains(out, "6") {
			t.Errorf("want the rows of the daemon that answers, and %q; got %v and:\n%s", text, err, out)
		}
	}
}
