package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

func runWeir(args ...string) (string, error) {
	var out strings.Builder
	parser := newParser()
	parser.Stdout = &out
	command, err := parser.Parse(args)
	if err == nil {
		err = command.Run()
	}
	return out.String(), err
}

// inFolderWith makes the present folder a new one that has the files.
func inFolderWith(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, text := range files {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func readText(t *testing.T, name string) string {
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

const oneRequest = `203.0.113.7 - - [04/Jan/2027:14:05:00 +0000] "GET / HTTP/1.1" 200 1` + "\n"

func TestReplayKeepsTextAsText(t *testing.T) {
	const hostile = `</td><script>alert(1)</script>\u001b[2J\t\u202e\"'><img src=x>`
	line := `{"ts":1799071500,"request":{"remote_ip":"10.0.0.1","method":"GET","uri":"/` + hostile + `?token=querysecret",` +
		`"headers":{"X-User":["` + hostile + `"],"X-Token":["a-long-header-secret"]}}}` + "\n"
	inFolderWith(t, map[string]string{
		"rules.yaml": "trusted_proxies: [10.0.0.1]\nlimits: {a: 1/min}\nclients: {id_header: X-User}\n" +
			"rules: [{limit: a, key: path}, {limit: a, key: client}, {limit: a, key: 'header:X-Token'}]",
		"<img>\x1b.log": line + line + "<script>\x1b[2J\xff\n" + line[:len(line)-5],
	})
	text, err := runWeir("replay", "rules.yaml", "<img>\x1b.log", "--html", "page.html")
	if err != nil {
		t.Fatal(err)
	}
	asJSON, err := runWeir("replay", "rules.yaml", "<img>\x1b.log", "--json")
	var top struct{ Requests, Denied, Unreadable int }
	if err != nil || json.Unmarshal([]byte(asJSON), &top) != nil || fmt.Sprint(top) != "{2 1 2}" || strings.Contains(asJSON, "null") {
		t.Errorf("%v: %s", err, asJSON)
	}
	page := readText(t, "page.html")
	for _, out := range []string{text, asJSON, page} {
		if strings.ContainsAny(out, "\x1b\t\u202e") || strings.Contains(out, "querysecret") || strings.Contains(out, "header-secret") {
			t.Errorf("a control character or a secret is in:\n%s", out)
		}
		if !strings.Contains(out, "alert(1)") || !strings.Contains(out, "header:X-Token=a-lon...cret~") {
			t.Errorf("a key is missing from:\n%s", out)
		}
	}
	for _, markup := range []string{"<script", "<img", "ZgotmplZ", "http://", "https://"} {
		if strings.Contains(page, markup) {
			t.Errorf("the page has %s", markup)
		}
	}
}

func TestReplayArguments(t *testing.T) {
	inFolderWith(t, map[string]string{
		"rules.yaml": "limits: {a: 1/min, unused: 1/h}\nrules: [{limit: a}]", "a.log": oneRequest + oneRequest, "empty.log": "",
		"block.yaml": "limits: {a: 1/min}\nrules: [{ip: 203.0.113.0/24, block: true, name: pests}]",
		"years.log":  oneRequest + strings.Replace(oneRequest, "2027", "2199", 1),
	})
	for _, c := range []struct {
		args, want string
		fails      bool
	}{
		{args: "rules.yaml a.log empty.log --html a.html", want: "1 would have been denied (50.0%)"},
		{args: "block.yaml a.log --html a.html", want: "BLOCKED  RULE\n2        pests"},
		{args: "rules.yaml -", want: "2 requests, 2027-01-04 14:05:00 UTC"},
		{args: "rules.yaml --html a.html", want: "2 requests"},
		{args: "rules.yaml years.log --html a.html", want: "to 2199-01-04"},
		{args: "rules.yaml empty.log", want: "the logs are empty; the formats are common", fails: true},
		{args: "rules.yaml rules.yaml", want: "rules.yaml: no line can be read", fails: true},
		{args: "rules.yaml a.log ./a.log", want: "given twice", fails: true},
		{args: "rules.yaml .", want: "is a folder", fails: true},
		{args: "rules.yaml absent.log", want: "absent.log", fails: true},
		{args: "rules.yaml --html a.log years.log", want: "would overwrite a.log", fails: true},
	} {
		in, err := os.Open("a.log")
		if err != nil {
			t.Fatal(err)
		}
		stdin := os.Stdin
		os.Stdin = in
		out, err := runWeir(strings.Fields("replay " + c.args)...)
		os.Stdin = stdin
		in.Close()
		if (err != nil) != c.fails || !strings.Contains(fmt.Sprint(out, err), c.want) {
			t.Errorf("%s: %v\n%s", c.args, err, out)
		}
	}
}

func TestReplayProgress(t *testing.T) {
	inFolderWith(t, map[string]string{"a.log": oneRequest})
	in := new(logFiles)
	defer in.close()
	if err := in.open("a.log"); err != nil {
		t.Fatal(err)
	}
	if _, err := in.logs[0].Reader.Read(make([]byte, len(oneRequest)/2)); err != nil {
		t.Fatal(err)
	}
	if got := in.progress(20000, time.Unix(1799071500, 0).UTC()); got != "50%: 20,000 requests, up to 2027-01-04 14:05:00" {
		t.Error(got)
	}
}
