//go:build integration && unix

package main

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testproc"
	"github.com/weir/weir/server/admin"
)

// serveRules starts a daemon process on the text of a rules file.
func serveRules(t *testing.T, rules string, args ...string) *testproc.Daemon {
	file := filepath.Join(t.TempDir(), "weir.yaml")
	if err := os.WriteFile(file, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	return testproc.Serve(t, append(args, "--config", file, "--state", "off")...)
}

// callTimes sends a daemon a request n times, with headers as names and values.
func callTimes(t *testing.T, d *testproc.Daemon, n int, path string, headers ...string) {
	for range n {
		req, _ := http.NewRequest(http.MethodGet, "http://"+d.Addr+path, nil)
		for i := 0; i < len(headers); i += 2 {
			req.Header.Set(headers[i], headers[i+1])
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
	}
}

func TestIntegrationTailFollowsSeveralDaemons(t *testing.T) {
	t.Setenv("WEIR_TOKEN", "")
	const rules, take = "limits: {api: {rate: 1/365days}}", "/v1/take?limit=api&key="
	a, b := serveRules(t, rules, "--decision-log", "-"), serveRules(t, rules, "--shadow")
	t.Setenv("WEIR_ADMIN", a.Admin+","+b.Admin)
	callTimes(t, a, 3, take+"secret-of-both")
	callTimes(t, b, 4, take+"secret-of-both")
	callTimes(t, a, 2, take+"another-secret")

	out, err := runCommand("top --by usage -n 1 --json", io.Discard)
	var top []admin.Spending
	if json.Unmarshal([]byte(out), &top) != nil || len(top) != 1 || top[0].Spent != 2 || top[0].ID != "" {
		t.Fatalf("top gave %s (%v)", out, err)
	}
	// Only one of the daemons masks the key like that.
	tail := testproc.Start(t, exec.Command(testproc.Binary(t), "tail", "--json", top[0].Key))
	counts := func(log string) map[string]int64 {
		sums := map[string]int64{}
		for line := range strings.Lines(log) {
			var row tailRow
			if json.Unmarshal([]byte(line), &row) == nil {
				sums[row.Daemon+" "+row.Outcome] += row.Count
			}
		}
		return sums
	}
	await := func(denied, shadowed int64) {
		tail.Await("the counts", func() bool {
			sums := counts(tail.Log())
			return sums[a.Admin+" denied"] == denied && sums[b.Admin+" shadowed"] == shadowed
		})
	}
	await(2, 3)
	callTimes(t, a, 5, take+"secret-of-both")
	await(7, 3)
	a.Await("the decision log", func() bool { return counts(a.Log())[" denied"] == 8 })
	a.Stop()
	tail.Await("word that a daemon is away", func() bool { return strings.Contains(tail.Log(), "cannot reach") })
	callTimes(t, b, 1, take+"secret-of-both")
	await(7, 4)
	if status := tail.Stop(); status != 0 || strings.Contains(tail.Log()+a.Log(), "secret-of-both") {
		t.Errorf("tail ended with status %d, or a secret was shown", status)
	}
	if out, err = runCommand("tail --no-follow", io.Discard); err == nil || !regexp.MustCompile(`DAEMON .*\n.*`+b.Admin+` +4 .* shadowed`).MatchString(out) {
		t.Errorf("with one daemon away, tail gave %v and:\n%s", err, out)
	}
}

// manualSteps returns the commands in a section of operations.md, each at [1] with its output at [2].
func manualSteps(t *testing.T, heading string) [][]string {
	_, section, _ := strings.Cut(readText(t, "../../docs/operations.md"), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	steps := regexp.MustCompile("(?m)^\\$ (.*)\n((?:[^$`].*\n)*)").FindAllStringSubmatch(section, -1)
	if len(steps) < 3 {
		t.Fatalf("the section has %d commands", len(steps))
	}
	return steps
}

func TestIntegrationTheManualShutsOutAnAbuser(t *testing.T) {
	d := serveRules(t, readText(t, "../../docs/deploy/weir.yaml"))
	for _, step := range manualSteps(t, "Shut out an abuser") {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", step[1])
		cmd.Env = []string{"PATH=" + filepath.Dir(testproc.Binary(t)), "WEIR_ADMIN=" + d.Admin}
		if out, err := cmd.CombinedOutput(); err != nil || string(out) != step[2] {
			t.Errorf("%s: %v, and printed\n%swhere the manual has\n%s", step[1], err, out, step[2])
		}
	}
	if banned := d.Metric("weir_banned_senders"); banned != 2 {
		t.Errorf("%v senders are banned", banned)
	}
}

func TestIntegrationTheManualSaysWhyACustomerWasLimited(t *testing.T) {
	steps := manualSteps(t, "Why was a customer limited?")

	// The commands run in a zone where it is now 14:05, on a daemon that has just denied the customer.
	if second := time.Now().Second(); second > 50 {
		time.Sleep(time.Duration(61-second) * time.Second)
	}
	now := time.Now().UTC()
	zone := writeZone(t, 14*time.Hour+5*time.Minute-now.Sub(now.Truncate(24*time.Hour)).Truncate(time.Minute))
	d := serveRules(t, `
limits: {api: {rate: 10/h, algorithm: token-bucket, tiers: {paid: 100/h}}, exports: {rate: 5/h, algorithm: token-bucket}}
clients: {keys: {k-1: paid acme, k-2: paid globex}}
rules: [{name: api, path: /api/*, limit: api, key: client}, {name: exports, path: /api/export, limit: exports, key: client}]`)
	request := func(n int, apiKey, addr, target string) {
		callTimes(t, d, n, "/v1/auth/nginx", "X-Forwarded-Method", "GET", "X-Forwarded-Uri", target, "X-Forwarded-For", addr, "X-API-Key", apiKey)
	}
	request(17, "k-1", "203.0.113.7", "/api/export?format=csv")
	request(90, "k-2", "198.51.100.9", "/api/items")

	// Times are all that may differ.
	times := regexp.MustCompile(`\w{3} \d\d 14:05:\d\d|\b(\d+(ms|min|[hms]))+\b|-( |$)`)
	plain := func(text string) string {
		return times.ReplaceAllString(strings.Join(strings.Fields(text), " ")+" ", "")
	}
	for _, step := range steps {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", step[1])
		cmd.Env = []string{"PATH=" + filepath.Dir(testproc.Binary(t)), "WEIR_ADMIN=" + d.Admin, "TZ=" + zone}
		out, err := cmd.CombinedOutput()
		if err != nil || !slices.Equal(strings.Fields(plain(string(out))), strings.Fields(plain(step[2]))) {
			t.Errorf("%s: %v, and printed\n%swhere the manual has\n%s", step[1], err, out, step[2])
		}
	}
}

// writeZone returns the path of a time zone's file, in the format of RFC 8536, with one fixed offset.
func writeZone(t *testing.T, offset time.Duration) string {
	data := append([]byte("TZif"), make([]byte, 16)...)
	for _, n := range []uint32{0, 0, 0, 0, 1, 2, uint32(int32(offset.Seconds()))} { // one type and its short name, then that type's offset
		data = binary.BigEndian.AppendUint32(data, n)
	}
	file := filepath.Join(t.TempDir(), "zone")
	if err := os.WriteFile(file, append(data, 0, 0, 'X', 0), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}
