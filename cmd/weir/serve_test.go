//go:build unix

package main

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
)

// runCommand runs a command line in process and returns what it printed.
func runCommand(line string, stderr io.Writer) (string, error) {
	var out strings.Builder
	parser := newParser()
	parser.Stdout, parser.Stderr = &out, stderr
	command, err := parser.Parse(strings.Fields(line))
	if err == nil {
		err = command.Run()
	}
	return out.String(), err
}

func TestServeWithItsSignalsAndAdminCommands(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"weir.yaml": "limits: {api: {rate: 5/15min}}", "token": "open-sesame\n"} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	logs, stderr := io.Pipe()
	done := make(chan error, 1)
	go func() {
		_, err := runCommand("serve -c weir.yaml --listen 127.0.0.1:0 --admin unix:a.sock --socket-mode 600 --state state "+
			"--snapshot-interval 5min --token-file token --log-format json", stderr)
		stderr.Close()
		done <- err
	}()
	messages := make(chan string, 100)
	go func() {
		defer close(messages)
		for lines := bufio.NewScanner(logs); lines.Scan(); {
			var entry struct{ Msg string }
			_ = json.Unmarshal(lines.Bytes(), &entry)
			messages <- entry.Msg
		}
	}()
	await := func(want string) {
		for msg := range messages {
			if msg == want {
				return
			}
		}
		t.Fatalf("the daemon ended before logging %q: %v", want, <-done)
	}
	signal := func(sig syscall.Signal) {
		if err := syscall.Kill(os.Getpid(), sig); err != nil {
			t.Fatal(err)
		}
	}
	await("listening")

	t.Setenv("WEIR_ADMIN", "unix:a.sock")
	t.Setenv("WEIR_TOKEN", "")
	if _, err := runCommand("top", io.Discard); err == nil || !strings.Contains(err.Error(), "WEIR_TOKEN") {
		t.Errorf("without the token: %v", err)
	}
	t.Setenv("WEIR_TOKEN", "open-sesame")
	for _, step := range [][2]string{
		{"inspect", "api 5/15min token-bucket 5 0 0"},
		{"inspect alice", "5 of 5 - - -"},
		{"ban alice --for 2days", "48h"},
		{"bans --json", `"bannedForMs":172`},
		{"unban alice -l api", "- -"},
		{"unban alice", "not banned"},
		{"reset alice", "had used nothing"},
		{"top", "No key"},
		{"top --json", "[]"},
		{"reload", "5/15min"},
	} {
		out, err := runCommand(step[0], io.Discard)
		if err != nil || !strings.Contains(strings.Join(strings.Fields(out), " "), step[1]) {
			t.Errorf("weir %s: %v, want %q in:\n%s", step[0], err, step[1], out)
		}
	}
	await("reloaded")
	signal(syscall.SIGHUP)
	await("reloaded")
	signal(syscall.SIGTERM)
	if err := <-done; err != nil {
		t.Error(err)
	}
	if _, err := os.Stat("state"); err != nil {
		t.Error(err)
	}
	if _, err := runCommand("top", io.Discard); err == nil || !strings.Contains(err.Error(), "cannot reach") {
		t.Errorf("with the daemon gone: %v", err)
	}
}

func TestBadFlagsNameTheCause(t *testing.T) {
	for line, want := range map[string]string{
		"serve --max-conns 0":                "at least 1",
		"top --admin https://127.0.0.1:0":    "not a URL",
		"serve --socket-mode 999":            "octal",
		"serve --snapshot-interval soon":     "snapshot-interval",
		"serve --token-file " + os.DevNull:   "empty",
		"serve --listen 0.0.0.0:0 --watch":   "no rules file",
		"ban alice --for 0s --admin unix:no": "--for",
	} {
		if _, err := runCommand(line, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("weir %s: %v, want %q", line, err, want)
		}
	}
}

func TestVersionComesFromTheLinker(t *testing.T) {
	version = "v1.2.3"
	defer func() { version = "" }()
	if out, err := runCommand("version", io.Discard); err != nil || out != "weir v1.2.3\n" {
		t.Errorf("%q, %v", out, err)
	}
}
